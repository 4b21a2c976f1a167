"""The figures of the finalists, as the lines of the comparison."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array
from codesearch.scoring.metrics import (
    column_errors,
    confusion_matrix,
    mean_and_error,
    wilson_widened,
)
from codesearch.selection.findings import never_predicted
from codesearch.selection.job import Job
from codesearch.selection.ranking import by_score, fits_limits
from codesearch.selection.result import Validation
from codesearch.selection.validation import Finalist

_MOST_SUSPECTS = 10
_SUSPECT_ODDS = 3  # of another class against a row's label


@dataclass(frozen=True)
class Comparison:
    """Every figure includes the `optimism`, so that their differences stay as measured."""

    job: Job
    winner: Finalist
    optimism: float

    def one_for_each_code(self, finalists: list[Finalist], order: list[Finalist]) -> list[Finalist]:
        """Each code with its best decoder, the winner first. Of a front, only the best is kept."""
        best: dict[tuple[str, str], Finalist] = {}
        for one in order + by_score(finalists):
            best.setdefault((one.entry.name, one.entry.learner.name), one)
        winner, *others = best.values()
        return [winner, *sorted(others, key=lambda one: self.line(one)["check_score"] or 0)]

    def line(self, one: Finalist) -> dict[str, Any]:
        """All that the table shows of one finalist."""
        rows, losses = self._rows(one), one.result.losses
        score, error = self._figure(losses, rows)
        groups, is_share = self.job.rows.groups_of(rows), self.job.metric.is_plain_error
        if score is not None and error is not None and groups is not None and is_share:
            error = wilson_widened(score, error, int(groups.max()) + 1)
        behind, behind_error = self._figure(
            losses - self.winner.result.losses, rows & self._rows(self.winner)
        )
        return _description(one) | {
            "chosen": one is self.winner,
            "fits_limits": fits_limits(one, self.job),
            "check_score": None if score is None else score + self.optimism,
            "check_score_se": error,
            "difference": behind,
            "difference_se": behind_error,
            "terms": None if one.entry.terms is None else list(one.entry.terms),
        }

    def validation(self) -> Validation | None:
        """More about the winner; None if no row could be held out."""
        job, winner, rows = self.job, self.winner, self._rows(self.winner)
        if not rows.any():
            return None
        held_out, code, n_classes = (
            winner.trained.held_out,
            winner.entry.code,
            len(job.samples.labels),
        )
        classes, predicted = held_out.classes[rows], winner.result.predicted[rows]
        errors = None
        if code.centres is None:
            errors = column_errors(code.signs[:, classes], held_out.margins[:, rows])
        distinct, origins = job.samples.distinct, job.rows.origins[job.rows.is_held_out][rows]
        copies = np.bincount(distinct.position, distinct.share > 0)
        counts = copies[origins] * held_out.weights[rows] / distinct.weights[origins]
        totals = np.bincount(job.samples.data.codewords, job.samples.data.weights, n_classes)
        groups = job.rows.groups_of(rows)
        return Validation(
            n_rows=int(rows.sum()),
            n_groups=None if groups is None else int(groups.max()) + 1,
            can_choose=job.rows.can_choose,
            optimism=self.optimism,
            is_weighted=not np.allclose(distinct.weights / copies, distinct.weights[0] / copies[0]),
            plain_error=float(np.average(classes != predicted, weights=counts)),
            baseline=job.metric.of_best_constant(totals),
            never_predicted=never_predicted(
                job.samples.labels, held_out.classes, winner.result.predicted
            ),
            confusion=confusion_matrix(classes, predicted, np.ones(len(classes)), n_classes),
            column_errors=errors,
            suspects=self._suspects(),
        )

    def _suspects(self) -> list[dict[str, Any]]:
        job, result, classes = self.job, self.winner.result, self.winner.trained.held_out.classes
        shares, labels = result.decoding.probabilities(result.class_losses), job.samples.labels
        own, likeliest = shares[classes, np.arange(len(classes))], shares.argmax(axis=0)
        rows = job.samples.distinct.rows[job.rows.origins[job.rows.is_held_out]]
        order = np.argsort(own, kind="stable")
        order = order[(shares.max(axis=0) > _SUSPECT_ODDS * own)[order]]
        order = order[np.sort(np.unique(rows[order], return_index=True)[1])]  # Copies count once.
        return [
            {"row": int(rows[at]), "label": str(labels[classes[at]])}
            | {"predicted": str(labels[likeliest[at]]), "label_probability": float(own[at])}
            for at in order[:_MOST_SUSPECTS]
        ]

    def _rows(self, one: Finalist) -> Array:
        """Where no choice is made on the rows, a code may be judged on all that it never saw."""
        return one.is_validation if self.job.rows.can_choose else one.is_unseen

    def _figure(self, values: Array, rows: Array) -> tuple[float | None, float | None]:
        groups = self.job.rows.groups_of(rows)
        if not rows.any() or (groups is not None and not groups.any()):
            return None, None
        return mean_and_error(values[rows], self.winner.trained.held_out.weights[rows], groups)


def _description(one: Finalist) -> dict[str, Any]:
    """The figures that do not depend on any held-out row."""
    code, support = one.entry.code, one.trained.support
    return {
        "code": one.entry.name,
        "learner": one.entry.learner.name,
        "decoder": one.decoder.name,
        "n_columns": code.n_columns,
        "views": dict(Counter(config.view for config in code.column_configs).most_common()),
        "min_distance": int(min_distance(usable_columns(code.signs).T, code.row_classes)),
        "cost": None if math.isnan(one.cost) else round(one.cost),
        "n_support_vectors": support and int(np.count_nonzero(support.row_counts)),
        "delta": support and support.delta,
        "delta_kind": support and support.kind,
    }
