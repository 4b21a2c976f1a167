"""Makes every figure of a run from held-out answers, whatever kind of model gave them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.trainer import TrainingSet
from codesearch.objectives.metrics import (
    Metric,
    Resolution,
    confusion_cells,
    gap_errors,
    mean_and_error,
)
from codesearch.training.baselines import MODEL, affordable_rows, baseline_answers, errors_of
from codesearch.training.held_out import HeldOutAnswers

_ROWS_TO_MISS, _SHARE_TO_MISS = 10, 0.01  # A class below both can go unpredicted by chance.


@dataclass(frozen=True)
class Validation:
    """How the winner did on the check rows."""

    n_rows: int
    n_groups: int | None
    measure: str  # what decides among codes that the metric cannot tell apart
    can_choose: bool  # False with too few groups, where the safe code is kept
    optimism: float  # what the figures were raised by, for the choice among them
    is_weighted: bool
    plain_error: float
    top_five_error: float
    unknown_share: float  # of the rows, that are alone in their class and so count as errors
    levels: list[dict[str, Any]]  # of a scheme
    baseline: float  # the metric of always giving one answer
    never_predicted: list[Any]
    confusion: list[list[int]]  # true class, answer and rows, of each cell that has any
    column_errors: Array | None  # on the rows that each column uses
    suspects: list[dict[str, Any]]  # held-out rows that were surely put in another class


class BaselineRows(NamedTuple):
    """What the baselines learn from, and how they hold out the winner's check rows."""

    data: TrainingSet
    places: Array  # of the check rows, in `data`
    # Each is for all of `data`, and then for the check rows; as for `baseline_answers`.
    folds: tuple[Array, Array]
    units: tuple[Array, Array]


@dataclass(frozen=True, eq=False)
class Judge:
    """Of one model on its check rows. Every figure includes the `optimism` of the run's choice."""

    checked: HeldOutAnswers
    metric: Metric
    optimism: float = 0.0

    def score(self) -> dict[str, float | None]:
        """The metric, and its standard error."""
        score = error = None
        if self._can_measure:
            checked = self.checked
            score, error = mean_and_error(
                self._losses, checked.weights, checked.groups, checked.counts
            )
            error = self._resolution.widened(score := score + self.optimism, error)
        return {"check_score": score, "check_score_se": error}

    def gap(self, winner: "Judge") -> dict[str, float | None]:
        """How far it is behind a model that has answered the same rows."""
        gap = error = None
        if self._can_measure:
            weights, groups = self.checked.weights, self.checked.groups
            parts = weights / weights.sum() * np.array([self._losses, winner._losses])
            gap, totals = float(np.sum(parts[0] - parts[1])), parts / np.sqrt(self.checked.counts)
            if groups is not None:
                totals = np.array([np.bincount(groups, one) for one in parts])
            error = (
                0.0 if self is winner else float(gap_errors(totals, self._resolution.step)[0, 1])
            )
        return {"difference": gap, "difference_se": error}

    def validation(
        self,
        every: HeldOutAnswers,
        can_choose: bool,
        measure: str,
        column_errors: Array | None = None,
    ) -> Validation | None:
        """More about the winner. Suspect labels are looked for in `every` held-out row."""
        checked, samples = self.checked, self.checked.samples
        if not len(checked.rows):
            return None
        data, distinct, found = samples.data, samples.distinct, every.verdicts
        n_given = np.bincount(distinct.position, distinct.share > 0)
        rows_alike = checked.weights * (n_given / distinct.weights)[checked.rows]
        sizes = np.bincount(found.classes, every.counts * found.is_known)
        is_missable = sizes >= min(_ROWS_TO_MISS, _SHARE_TO_MISS * every.counts.sum())
        return Validation(
            n_rows=int(checked.counts.sum()),
            n_groups=None if checked.groups is None else len(np.unique(checked.groups)),
            measure=measure,
            can_choose=can_choose,
            optimism=self.optimism,
            is_weighted=not np.allclose(
                distinct.weights / n_given, distinct.weights[0] / n_given[0]
            ),
            plain_error=float(np.average(~checked.verdicts.is_right, weights=rows_alike)),
            top_five_error=float(np.average(~checked.verdicts.is_in_top, weights=checked.weights)),
            unknown_share=float(np.average(~checked.verdicts.is_known, weights=checked.copies)),
            levels=checked.verdicts.level_figures(checked.weights) if samples.hierarchy else [],
            baseline=self.metric.of_best_constant(
                np.bincount(data.codewords, data.weights * ~samples.is_hint)
            ),
            never_predicted=samples.labels[
                np.setdiff1d(np.flatnonzero(is_missable), found.predicted)
            ].tolist(),
            confusion=confusion_cells(found.classes, found.predicted, every.counts),
            column_errors=column_errors,
            suspects=found.suspects(distinct.rows[every.rows], samples.labels),
        )

    def baselines(self, rows: BaselineRows, seed: int, n_threads: int) -> dict[str, Any] | None:
        """The errors of plain classifiers, and the model's on the same rows."""
        data, places, folds, units = rows
        if not len(places):
            return None
        some, weights = affordable_rows(data, self.checked.copies, seed)
        found = self.checked.verdicts[some]
        seen = np.flatnonzero(data.weights)  # Plain classifiers get no hints.
        folds, units = ((one[seen], own[some]) for one, own in (folds, units))
        answers = {MODEL: found.predicted} | baseline_answers(
            data.subset(seen), data.X[places[some]], folds, units, n_threads
        )
        errors = errors_of(answers, np.where(found.is_known, found.classes, -1), weights)
        errors[MODEL] += self.optimism * (self.metric.title == "error")
        return {"n_rows": int(self.checked.counts[some].sum()), "errors": errors}

    @property
    def _can_measure(self) -> bool:
        """One group alone shows no spread."""
        groups = self.checked.groups
        return bool(len(self.checked.rows) and (groups is None or np.ptp(groups)))

    @cached_property
    def _resolution(self) -> Resolution:
        checked = self.checked
        counts = checked.counts if checked.groups is None else 1
        return self.metric.resolution(
            checked.verdicts.classes, checked.weights, checked.groups, counts
        )

    @cached_property
    def _losses(self) -> Array:
        checked, found = self.checked, self.checked.verdicts
        if own := self.metric.own:
            groups = (
                checked.groups
                if checked.groups is None
                else np.unique(checked.groups, return_inverse=True)[1]
            )
            return own.row_losses(found.classes, checked.answers, checked.weights, groups)
        answers = found.classes, found.predicted, found.likelihoods
        return self.metric.row_losses(*answers, checked.weights, len(checked.samples.labels))
