"""From a model's answers to decisions: which to accept, and which classes remain possible."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.model.answers import Answers
from codesearch.model.decisions.histograms import DriftWatch
from codesearch.model.decisions.profile import VERY_UNFAMILIAR, Profile
from codesearch.model.decisions.track_record import RowKind, TrackRecord
from codesearch.model.model import Model

_ACCURACIES = (0.999, 0.995, *(percent / 100 for percent in range(99, 0, -1)))


class Examined(NamedTuple):
    """A chunk of rows, with all that decisions need."""

    rows: slice
    answers: Answers
    kinds: Array
    unfamiliarity: Array  # 0 unless it was asked for


@dataclass(frozen=True)
class Acceptance:
    """The confidence that an accuracy needs in each kind of row; infinite where none will do."""

    thresholds: Array
    shortfall: str | None  # If no row can be accepted, this says what can be had.

    @classmethod
    def of(cls, model: Model, accuracy: float, level: int | None = None) -> "Acceptance":
        """For this share of right answers among the accepted ones, at any level of a scheme."""
        _check_share("The accuracy to accept at", accuracy)
        record = record_of(model, level)
        if np.isfinite(thresholds := record.accepts_from(accuracy)).any():
            return cls(thresholds, None)
        n_rows, n_groups = int(record.counts.sum()), len(np.unique(record.groups))
        is_grouped, advice = n_groups < len(record.groups), "Train"
        for lower in (one for one in _ACCURACIES if one < accuracy):
            is_taken = record.confidences >= record.accepts_from(lower)[record.kinds]
            if is_taken.any():
                share = np.average(is_taken, weights=record.weights)
                advice = (
                    f"The most that they support is {lower:g}, for about {share:.0%} of the rows. "
                    "Ask for that, or train"
                )
                break
        return cls(
            thresholds,
            f"No row is accepted: the model's {n_rows:,} held-out rows"
            f"{f' in {n_groups:,} groups' * is_grouped} cannot show that {100 * accuracy:g}% would "
            f"be right. {advice} on more {'groups' if is_grouped else 'rows'}.",
        )

    def __call__(self, chunk: Examined) -> Array:
        confidences = chunk.answers.probability_of(chunk.answers.predicted)
        return self.takes(confidences, chunk.kinds, chunk.unfamiliarity)

    def takes(self, confidences: Array, kinds: Array, unfamiliarity: Array | float = 0.0) -> Array:
        """Which of these rows are accepted."""
        return (confidences >= self.thresholds[kinds]) & (unfamiliarity < VERY_UNFAMILIAR)


def lowest_candidates(model: Model, coverage: float, level: int | None = None) -> Array:
    """For each kind of row, the probability from which a class is a candidate."""
    _check_share("The coverage of the sets", coverage)
    record = record_of(model, level)
    if coverage <= record.highest_coverage:
        return record.candidates_from(coverage)
    cause = f"The model's {record.counts.sum():,.0f} held-out rows are too few for sets that are"
    if coverage > 1 - record.unknown_share:
        cause = (
            f"About {record.unknown_share:.1%} of new rows will be of classes that the model "
            "lacks, as so many training rows are alone in their class. So no sets can be"
        )
    raise InputError(
        f"{cause} right {100 * coverage:g}% of the time. Ask for "
        f"{_rounded_down(record.highest_coverage):g} at most, or train on more rows."
    )


def examined(
    model: Model,
    X: Any,
    n_threads: int = 1,
    top: int = 0,
    with_unfamiliarity: bool = True,
) -> Iterator[Examined]:
    """Each chunk of rows in turn."""
    size = model.scorer.chunk_rows
    task = partial(examine, model, top=top, with_unfamiliarity=with_unfamiliarity)
    for number, part in enumerate(model.each_chunk(X, task, n_threads)):
        yield part._replace(rows=slice(number * size, (number + 1) * size))


def examine(
    model: Model,
    X: Any,
    rows: Rows,
    top: int,
    with_unfamiliarity: bool,
    allowed: Array | None = None,
    with_kinds: bool = True,
) -> Examined:
    """Of a matched X, which is prepared as `rows`. `allowed` is samples × classes."""
    kinds, unfamiliarity = np.zeros(rows.shape[0], np.int8), np.zeros(rows.shape[0])
    if with_unfamiliarity:
        record_of(model)
        answers, novelty = model.scorer.answers_and_novelty(rows, model.profile, top)
        unfamiliarity = _unfamiliarity(model, X, novelty)
    if allowed is not None:
        answers = model.scorer.answers_within(rows, allowed, top)
    elif not with_unfamiliarity:
        answers = model.scorer.answers(rows, top)
    if found := model.findings(X, rows):
        kinds = found.kinds(found.lookups.has_new_value(rows)) if with_kinds else kinds
        if not found.is_idle:
            answers = found.mixed_into(answers)
            answers = answers if allowed is None else answers.within(allowed)
            unfamiliarity = unfamiliarity * (kinds != RowKind.REPEAT)
    return Examined(slice(None), answers, kinds, unfamiliarity)


def _unfamiliarity(model: Model, X: Any, novelty: Array) -> Array:
    """The model reads a far number as the mean, which would look most usual."""
    profile = profile_of(model)
    assert profile.familiarity is not None
    shares = profile.familiarity.unfamiliarity(novelty)
    for rows, positions in model.preprocessor.far_values(X):
        assert profile.histograms is not None
        shares[rows[~np.isin(positions, profile.histograms.wild)]] = 1
    return shares


def drift_watch(model: Model) -> DriftWatch | None:
    """None for a model that knows nothing of its training columns."""
    histograms = model.profile and model.profile.histograms
    return DriftWatch(histograms, model.preprocessor) if histograms else None


def profile_of(model: Model) -> Profile:
    """Or an error with the remedy."""
    if model.profile is None:
        raise InputError(
            "This model is from release 0.2 or earlier, which kept no record of its held-out "
            "rows. Train it again with this release."
        )
    return model.profile


def record_of(model: Model, level: int | None = None) -> TrackRecord:
    """Of the answers at one level of the scheme, or of the classes."""
    if (record := profile_of(model).record) is None:
        raise InputError(
            "No training row could be held out, so the model cannot know how often it is right. "
            "Train it on more rows, or more groups, of each class."
        )
    return record if level is None else record.at_level(level)


def _check_share(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} is {value!r}. Give a share between 0 and 1, such as 0.95.")


def _rounded_down(share: float) -> float:
    """With one digit past any nines."""
    scale = 10 ** max(2, 1 + int(-math.log10(1 - share)))
    return math.floor(share * scale) / scale
