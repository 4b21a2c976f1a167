"""The figures of the finalists, as the lines of the comparison."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array
from codesearch.decisions.suspects import suspects_among
from codesearch.scoring.metrics import column_errors, confusion_cells, mean_and_error
from codesearch.selection.baselines import MODEL, affordable_rows, baseline_answers, errors_of
from codesearch.selection.evidence import Evidence
from codesearch.selection.finalist import Finalist
from codesearch.selection.ranking import by_score, fits_limits
from codesearch.selection.result import Validation
from codesearch.selection.run_data import RunData


@dataclass(frozen=True)
class Scoreboard:
    """Every figure includes the `optimism`, so that their differences stay as measured."""

    data: RunData
    winner: Finalist
    optimism: float
    passed_over: list[Finalist]  # whose models of all rows did not hold up

    def one_for_each_code(self, finalists: list[Finalist], order: list[Finalist]) -> list[Finalist]:
        """Each code with its best decoder, the winner first. Of a front, only the best is kept."""
        best: dict[tuple[str, str], Finalist] = {}
        for one in order + by_score(finalists):
            best.setdefault((one.named.name, one.named.learner.name), one)
        winner, *others = best.values()
        return [winner, *sorted(others, key=lambda one: self._score(one)[0] or 0)]

    def line(self, one: Finalist) -> dict[str, Any]:
        """All that the table shows of one finalist."""
        score, error = self._score(one)
        behind, behind_error = self._gap(one)
        return _description(one) | {
            "chosen": one is self.winner,
            "fits_limits": fits_limits(one, self.data),
            "passed_over": one in self.passed_over,
            "check_score": score,
            "check_score_se": error,
            "difference": behind,
            "difference_se": behind_error,
            "terms": None if one.named.terms is None else list(one.named.terms),
        }

    def validation(self) -> Validation | None:
        """More about the winner; None if no row could be held out."""
        data, winner, rows = self.data, self.winner, self._rows(self.winner)
        if not rows.any():
            return None
        held_out, code, n_classes = (
            winner.trained.held_out,
            winner.named.code,
            len(data.samples.labels),
        )
        classes, predicted = held_out.classes[rows], winner.result.predicted[rows]
        errors = None
        if code.centres is None and not data.plan.settings.device:
            errors = column_errors(code.signs[:, classes], held_out.margins[:, rows])
        distinct, origins = data.samples.distinct, data.origins[data.is_held_out][rows]
        copies = np.bincount(distinct.position, distinct.share > 0)
        counts = copies[origins] * held_out.weights[rows] / distinct.weights[origins]
        totals = np.bincount(data.samples.data.codewords, data.samples.data.weights, n_classes)
        groups, unused = (
            data.groups_of(rows),
            np.setdiff1d(held_out.classes, winner.result.predicted),
        )
        return Validation(
            n_rows=int(rows.sum()),
            n_groups=None if groups is None else int(groups.max()) + 1,
            measure=data.metric.choice_title,
            can_choose=data.plan.can_choose,
            optimism=self.optimism,
            is_weighted=not np.allclose(distinct.weights / copies, distinct.weights[0] / copies[0]),
            plain_error=float(np.average(classes != predicted, weights=counts)),
            baseline=data.metric.of_best_constant(totals),
            never_predicted=data.samples.labels[unused].tolist(),
            confusion=confusion_cells(classes, predicted),
            column_errors=errors,
            suspects=self._suspects(),
        )

    def _suspects(self) -> list[dict[str, Any]]:
        data, result, classes = self.data, self.winner.result, self.winner.trained.held_out.classes
        shares, labels = result.decoding.probabilities(result.class_losses), data.samples.labels
        own, likeliest = shares[classes, np.arange(len(classes))], labels[shares.argmax(axis=0)]
        rows = data.samples.distinct.rows[data.origins[data.is_held_out]]
        return suspects_among(rows, labels[classes], own, likeliest, shares.max(axis=0))

    def baselines(self) -> dict[str, Any] | None:
        """On the winner's rows and folds."""
        data, is_judged = self.data, self._rows(self.winner)
        if not is_judged.any():
            return None
        samples, seed = data.samples, data.plan.settings.random_state
        sample = replace(data.scaled or data.sample, weights=samples.copies_in(data.origins))
        places = np.flatnonzero(is_judged)[affordable_rows(sample, is_judged.sum(), seed)]
        rows = np.flatnonzero(data.is_held_out)[places]
        answers, folds = (
            {MODEL: self.winner.result.predicted[places]},
            (data.folds, data.folds[rows]),
        )
        answers |= baseline_answers(sample, sample.X[rows], folds, folds)
        errors = errors_of(answers, sample.codewords[rows], sample.weights[rows])
        errors[MODEL] += self.optimism * (data.metric.title == "error")
        return {"n_rows": len(rows), "errors": errors}

    def _rows(self, one: Finalist) -> Array:
        """Where no choice is made on the rows, a code may be judged on all that it never saw."""
        return one.is_check if self.data.plan.can_choose else one.is_unseen

    def _score(self, one: Finalist) -> tuple[float | None, float | None]:
        if not self._can_measure(rows := self._rows(one)):
            return None, None
        held_out, groups = one.trained.held_out, self.data.groups_of(rows)
        classes, weights = held_out.classes[rows], held_out.weights[rows]
        score, error = mean_and_error(one.result.losses[rows], weights, groups)
        score += self.optimism
        return score, self.data.metric.resolution(classes, weights, groups).widened(score, error)

    def _gap(self, one: Finalist) -> tuple[float | None, float | None]:
        if not self._can_measure(rows := self._rows(one) & self._rows(self.winner)):
            return None, None
        gaps, errors = Evidence.of(self.data, [one, self.winner], rows).gaps()
        return float(gaps[0, 1]), 0.0 if one is self.winner else float(errors[0, 1])

    def _can_measure(self, rows: Array) -> bool:
        """One group alone shows no spread."""
        groups = self.data.groups_of(rows)
        return bool(rows.any() and (groups is None or groups.any()))


def _description(one: Finalist) -> dict[str, Any]:
    """The figures that do not depend on any held-out row."""
    code, support = one.named.code, one.trained.support
    return {
        "code": one.named.name,
        "learner": one.named.learner.name,
        "decoder": one.decoder.name,
        "n_columns": code.n_columns,
        "n_ridge_columns": sum(config.is_ridge for config in code.column_configs),
        "is_pooled": code.column_weights is not None,
        "views": dict(Counter(config.view for config in code.column_configs).most_common()),
        "min_distance": int(min_distance(usable_columns(code.signs).T, code.row_classes)),
        "cost": None if math.isnan(one.cost) else round(one.cost),
        "n_support_vectors": support and int(np.count_nonzero(support.row_counts)),
        "delta": support and support.delta,
        "delta_kind": support and support.kind,
    }
