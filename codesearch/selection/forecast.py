"""Roughly how long a run will take, from the shape of its data."""

import math

from scipy import sparse

from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.limits import USUAL_EVALUATIONS

# Machines differ, and hard data takes longer than easy data of the same shape.
_RANGE = 1 / 3, 2.0
_FIXED_SECONDS = 2
_THREAD_GAIN, _MOST_THREADS = 0.6, 8  # n threads are n to this power times as quick as one
_UNITS = ((3600, "h"), (60, "min"), (1, "s"))


def forecast(job: Job, learners: list[Learner]) -> str | None:
    """A sentence for the user; None if a learner's pace is unknown and the time unlimited."""
    limit = job.settings.max_time or math.inf
    low, high = (factor * expected_seconds(job, learners) for factor in _RANGE)
    if high < limit:
        return f"This should take {_spoken(low)} to {_spoken(high)}."
    return None if limit == math.inf else f"This should take at most {limit:g} s."


def expected_seconds(job: Job, learners: list[Learner]) -> float:
    """On the machine of the benchmarks; infinite if unknown."""
    settings, X, n_classes = job.settings, job.samples.data.X, len(job.samples.labels)
    n_features = X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1]
    effort = max(1, (settings.max_evaluations or 0) / USUAL_EVALUATIONS)
    total = 0.0
    for spec in (learner.spec for learner in learners):
        if (pace := spec.pace) is None:
            return math.inf
        each = pace.base + pace.per_feature * n_features + pace.per_class * n_classes
        total += _FIXED_SECONDS + effort * each * len(job.rows.searched) / 1000
        sample, whole = (
            (n_rows / 1000) ** spec.time_growth for n_rows in (len(job.rows.sample), X.shape[0])
        )
        total += pace.validation * sample + pace.final_fit * whole * job.is_sampled
    return total / min(settings.resources().n_threads, _MOST_THREADS) ** _THREAD_GAIN


def _spoken(seconds: float) -> str:
    """To one digit, in the largest unit of which there are two."""
    size, unit = next((one for one in _UNITS if seconds >= 2 * one[0]), _UNITS[-1])
    return f"{max(1, float(f'{seconds / size:.1g}')):,.0f} {unit}"
