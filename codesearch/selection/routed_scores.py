"""The figures of a routed code, from the exact held-out answers of its check rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.block_search.block_candidate import BlockCandidate
from codesearch.block_search.block_design import BlockDesign
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import RIDGE, SHORTLIST
from codesearch.decisions.suspects import suspects_among
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.routed_fitting import held_out_answers
from codesearch.model.samples import Samples
from codesearch.routed.shortlist_decoder import leaned
from codesearch.scoring.metrics import Metric, confusion_cells, mean_and_error
from codesearch.scoring.own_metric import MOST_TUNING_ROWS
from codesearch.selection.baselines import MODEL, affordable_rows, baseline_answers, errors_of
from codesearch.selection.result import Validation

_CHUNK = 8192
_ROWS_TO_MISS = 10  # A class of fewer can go unpredicted by chance.


@dataclass(frozen=True)
class _Verdicts:
    predicted: Array
    likelihoods: Array  # of each row's own class
    likeliest: Array
    highest: Array  # the probability of the likeliest


@dataclass(frozen=True)
class RoutedScores:
    """With too few groups to choose on, the tuning rows count as check rows too."""

    design: BlockDesign
    samples: Samples
    metric: Metric
    can_choose: bool

    def line(self, name: str, candidate: BlockCandidate) -> dict[str, Any]:
        """All that the comparison shows of one code."""
        is_chosen = candidate is self.design.candidate
        figures: list[float | None] = [None] * 4
        rows, weights, groups = self._rows, self._weights, self._groups
        if len(rows) and (groups is None or np.ptp(groups)):  # One group alone shows no spread.
            losses = self._own_losses if is_chosen else self._losses(candidate)
            score, error = mean_and_error(losses, weights, groups)
            resolution = self.metric.resolution(self.samples.data.codewords[rows], weights, groups)
            gap = mean_and_error(losses - self._own_losses, weights, groups)
            figures = [score, resolution.widened(score, error), *gap]
        names = "check_score", "check_score_se", "difference", "difference_se"
        return dict(zip(names, figures, strict=True)) | {
            "code": name,
            "learner": RIDGE,
            "decoder": SHORTLIST,
            "n_columns": candidate.n_columns,
            "views": dict.fromkeys(candidate.views, candidate.n_columns),
            "min_distance": candidate.min_distance,
            "confusion_distance": candidate.distance,
            "cost": round(candidate.cost),
            "n_support_vectors": candidate.n_support_vectors,
            "delta": candidate.delta,
            "delta_kind": "leave-one-out",
            "chosen": is_chosen,
            "fits_limits": True,
            "passed_over": False,
            "terms": None,
            "size": None,
        }

    def validation(self) -> Validation | None:
        """More about the chosen code. Each class has few check rows, so its tables count all."""
        if not len(self._rows):
            return None
        data, distinct, labels = self.samples.data, self.samples.distinct, self.samples.labels
        held_out = np.flatnonzero(self.design.training.roles.folds >= 0)
        classes, verdicts = (
            data.codewords[held_out],
            self._verdicts(self.design.candidate, held_out),
        )
        copies = np.bincount(distinct.position, distinct.share > 0)
        is_wrong = (verdicts.predicted != classes)[np.searchsorted(held_out, self._rows)]
        unused = np.setdiff1d(
            np.flatnonzero(np.bincount(classes) >= _ROWS_TO_MISS), verdicts.predicted
        )
        doubts = verdicts.likelihoods, labels[verdicts.likeliest], verdicts.highest
        return Validation(
            n_rows=len(self._rows),
            n_groups=None if self._groups is None else len(np.unique(self._groups)),
            measure="Brier score",
            can_choose=self.can_choose,
            optimism=0.0,
            is_weighted=not np.allclose(distinct.weights / copies, distinct.weights[0] / copies[0]),
            plain_error=float(np.average(is_wrong, weights=copies[self._rows])),
            baseline=self.metric.of_best_constant(np.bincount(data.codewords, data.weights)),
            never_predicted=labels[unused].tolist(),
            confusion=confusion_cells(classes, verdicts.predicted),
            column_errors=None,
            suspects=suspects_among(distinct.rows[held_out], labels[classes], *doubts),
        )

    def own_offsets(self) -> Array:
        """Those that the user's own metric likes best, on rows that give no figure."""
        roles, candidate = self.design.training.roles, self.design.candidate
        rows = np.setdiff1d(np.flatnonzero(roles.folds >= 0), self._rows)
        answers = self._answers(candidate, rows := rows[:: 1 + len(rows) // MOST_TUNING_ROWS])

        def leaning(offsets: Array, some: Array) -> ShortlistAnswers:
            named = answers.named[some]
            return replace(answers, named=named, odds=leaned(answers.odds[some], named, offsets))

        with progress.step(f"Judging by {self.metric.own.name}"):
            return self.metric.own.best_offsets(roles.classes[rows], leaning, roles.weights[rows])

    def baselines(self, seed: int) -> dict[str, Any] | None:
        """The nearest row is held out as the blocks' rows are, and regression as the router's."""
        roles, data = (
            self.design.training.roles,
            replace(self.samples.data, weights=self.samples.copies),
        )
        if not len(rows := self._rows[affordable_rows(data, len(self._rows), seed)]):
            return None
        units = np.arange(len(data)) if roles.groups is None else roles.groups
        folds, answers = roles.folds, {MODEL: self._verdicts(self.design.candidate, rows).predicted}
        pairs = ((np.where(roles.is_repeated, -1, one), one[rows]) for one in (folds, units))
        answers |= baseline_answers(data, data.X[rows], *pairs)
        return {
            "n_rows": len(rows),
            "errors": errors_of(answers, data.codewords[rows], data.weights[rows]),
        }

    @cached_property
    def _rows(self) -> Array:
        roles = self.design.training.roles
        return np.flatnonzero(roles.is_check | (roles.is_tuning & (not self.can_choose)))

    @property
    def _weights(self) -> Array:
        return self.samples.data.weights[self._rows]

    @property
    def _groups(self) -> Array | None:
        return None if self.samples.groups is None else self.samples.groups[self._rows]

    @cached_property
    def _own_losses(self) -> Array:
        return self._losses(self.design.candidate)

    def _losses(self, candidate: BlockCandidate) -> Array:
        if own := self.metric.own:
            return own.row_losses(
                self.samples.data.codewords[self._rows],
                lambda some: self._answers(candidate, self._rows[some]),
                self._weights,
                self._groups,
            )
        verdicts, classes = self._verdicts(candidate, self._rows), self.samples.data.codewords
        answers = classes[self._rows], verdicts.predicted, verdicts.likelihoods
        return self.metric.row_losses(*answers, self._weights, len(self.samples.labels))

    def _verdicts(self, candidate: BlockCandidate, rows: Array) -> _Verdicts:
        parts = []
        for own in np.array_split(rows, 1 + len(rows) // _CHUNK):
            answers = self._answers(candidate, own)
            likelihoods = answers.probability_of(self.samples.data.codewords[own])
            parts.append((answers.predicted, likelihoods, *(one[:, 0] for one in answers.top(1))))
        return _Verdicts(*map(np.concatenate, zip(*parts, strict=True)))

    def _answers(self, candidate: BlockCandidate, rows: Array) -> ShortlistAnswers:
        n_classes = len(self.samples.labels)
        return held_out_answers(self.design, candidate, n_classes, self.metric.costs, rows)
