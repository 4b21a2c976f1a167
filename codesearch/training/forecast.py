"""Roughly how long a run will take."""

import math

from codesearch.codes.decoders import losses
from codesearch.core.compiled import is_compiled
from codesearch.model.routed import router
from codesearch.training.dense.plan import USUAL_EVALUATIONS, Plan
from codesearch.training.routed.plan import RoutedPlan

# Machines differ, and hard data takes longer than easy data of the same shape.
_RANGE = 1 / 3, 2.0
_FIXED_SECONDS, _DEVICE_SECONDS = 2, 10
_ROUTED_SECONDS, _SECONDS_PER_ROW = 8, 5e-4
_THREAD_GAIN, _MOST_THREADS = 0.6, 8  # n threads are n to this power times as quick as one
_UNITS = ((3600, "h"), (60, "min"), (1, "s"))


def forecast(plan: Plan | RoutedPlan) -> str | None:
    """A sentence for the user; None if a learner's pace is unknown and the time unlimited."""
    limit = plan.settings.max_time or math.inf
    seconds = expected_seconds(plan) + _compiling_seconds(plan)
    low, high = (factor * seconds for factor in _RANGE)
    if high < limit:
        return f"This should take {_spoken(low)} to {_spoken(high)}."
    return None if limit == math.inf else f"This should take at most {limit:g} s."


def expected_seconds(plan: Plan | RoutedPlan) -> float:
    """On the machine of the benchmarks; infinite if unknown."""
    speed = min(plan.settings.resources().n_threads, _MOST_THREADS) ** _THREAD_GAIN
    if isinstance(plan, RoutedPlan):
        return (_ROUTED_SECONDS + _SECONDS_PER_ROW * plan.shape.n_rows) / speed
    settings, shape, rows, total = plan.settings, plan.shape, plan.rows, 0.0
    if settings.device:
        for_few_rows = _DEVICE_SECONDS + (settings.max_bytes or 0) ** 0.5 / 20
        return for_few_rows * min(max(rows.sample / 1400, 1), 4) ** 0.7
    effort = max(1, (settings.max_evaluations or 0) / USUAL_EVALUATIONS)
    for spec in (learner.spec for learner in plan.learners):
        if (pace := spec.pace) is None:
            return math.inf
        each = pace.base + pace.per_feature * (shape.n_nonzeros or shape.n_features)
        total += effort * (each + pace.per_class * shape.n_classes) * rows.n_searched / 1000
        sample, whole = ((n / 1000) ** spec.time_growth for n in (rows.sample, shape.n_rows))
        total += pace.validation * sample + pace.final_fit * whole * (rows.sample < shape.n_rows)
    total += _FIXED_SECONDS * len(plan.learners)
    return total / speed


def _compiling_seconds(plan: Plan | RoutedPlan) -> float:
    """Every run of a kind needs one module's loops, so that tells whether this is the first."""
    module, seconds = (router, 4) if isinstance(plan, RoutedPlan) else (losses, 12)
    return 0 if is_compiled(module) else seconds


def _spoken(seconds: float) -> str:
    """To one digit, in the largest unit of which there are two."""
    size, unit = next((one for one in _UNITS if seconds >= 2 * one[0]), _UNITS[-1])
    return f"{max(1, float(f'{seconds / size:.1g}')):,.0f} {unit}"
