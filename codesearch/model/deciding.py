"""From a model's answers to decisions: which to accept, and which classes remain possible."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.decisions.experience import Experience
from codesearch.decisions.familiarity import VERY_UNFAMILIAR
from codesearch.decisions.histograms import DriftWatch
from codesearch.decisions.track_record import TrackRecord
from codesearch.model.answers import Answers
from codesearch.model.routed_model import AnyModel


@dataclass(frozen=True)
class Acceptance:
    """The confidence that an accuracy needs. It is infinite if the held-out rows support none."""

    threshold: float
    shortfall: str | None  # Then this says what can be had.

    @classmethod
    def of(cls, model: AnyModel, accuracy: float) -> "Acceptance":
        """For this share of right answers among the accepted ones."""
        _check_share("The accuracy to accept at", accuracy)
        record = _record_of(model)
        curve = record.curve
        if (threshold := curve.threshold_for(accuracy)) < math.inf:
            return cls(threshold, None)
        best = _rounded_down(curve.bounds.max())
        n_rows, n_groups = len(record.groups), len(np.unique(record.groups))
        return cls(
            math.inf,
            f"No row is accepted: the model's {n_rows:,} held-out rows"
            f"{f' in {n_groups:,} groups' * (n_groups < n_rows)} cannot show that "
            f"{100 * accuracy:g}% would be right. The most that they support is {best:g}, for "
            f"about {curve.shares[curve.place_for(best)]:.0%} of the rows. Ask for that, or train "
            f"on more {'groups' if n_groups < n_rows else 'rows'}.",
        )

    def __call__(self, answers: Answers, unfamiliarity: Array) -> Array:
        is_sure = answers.probability_of(answers.predicted) >= self.threshold
        return is_sure & (unfamiliarity < VERY_UNFAMILIAR)


def lowest_candidate(model: AnyModel, coverage: float) -> float:
    """The probability from which a class is a candidate."""
    _check_share("The coverage of the sets", coverage)
    record = _record_of(model)
    if coverage > record.highest_coverage:
        raise InputError(
            f"The model's {len(record.weights):,} held-out rows are too few for sets that are "
            f"right {100 * coverage:g}% of the time. Ask for "
            f"{_rounded_down(record.highest_coverage):g} at most, or train on more rows."
        )
    return record.lowest_candidate(coverage)


def examined(
    model: AnyModel, X: Any, n_threads: int = 1, top: int = 0
) -> Iterator[tuple[slice, Answers, Array]]:
    """Each chunk of rows, with its answers and its unfamiliarity."""
    _record_of(model)
    X, experience = model.matched(X), experience_of(model)
    assert experience.familiarity is not None
    # The model reads a far number as the mean, which would look most usual.
    is_far = np.zeros(X.shape[0], bool)
    for rows, positions in model.preprocessor.far_values(X):
        assert experience.histograms is not None
        is_far[rows[~np.isin(positions, experience.histograms.wild)]] = True
    parts = model.each_chunk(X, lambda rows: model.answers_and_oddities(rows, top), n_threads)
    for number, (answers, oddities) in enumerate(parts):
        some = slice(number * model.chunk_rows, (number + 1) * model.chunk_rows)
        yield (
            some,
            answers,
            np.maximum(experience.familiarity.unfamiliarity(oddities), is_far[some]),
        )


def drift_watch(model: AnyModel) -> DriftWatch | None:
    """None for a model that knows nothing of its training columns."""
    histograms = model.experience and model.experience.histograms
    return DriftWatch(histograms, model.preprocessor) if histograms else None


def experience_of(model: AnyModel) -> Experience:
    """Or an error with the remedy."""
    if model.experience is None:
        raise InputError(
            "This model is from release 0.2 or earlier, which kept no record of its held-out "
            "rows. Train it again with this release."
        )
    return model.experience


def _record_of(model: AnyModel) -> TrackRecord:
    if (record := experience_of(model).record) is None:
        raise InputError(
            "No training row could be held out, so the model cannot know how often it is right. "
            "Train it on more rows, or more groups, of each class."
        )
    return record


def _check_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a share between 0 and 1, such as 0.95.")


def _rounded_down(share: float) -> float:
    """With one digit past any nines."""
    scale = 10 ** max(2, 1 + int(-math.log10(1 - share)))
    return math.floor(share * scale) / scale
