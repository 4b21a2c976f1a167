"""The figures of the finalists, as the lines of the comparison."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array
from codesearch.decisions.lookups import Lookups
from codesearch.scoring.metrics import column_errors
from codesearch.selection.finalist import Finalist
from codesearch.selection.judge import Judge
from codesearch.selection.ranking import by_score, fits_limits
from codesearch.selection.result import Validation
from codesearch.selection.run_data import RunData


@dataclass(frozen=True)
class Scoreboard:
    """All finalists are judged with the winner's lookups, and with the `optimism` of the choice."""

    data: RunData
    winner: Finalist
    lookups: Lookups
    optimism: float
    passed_over: list[Finalist]  # whose models of all rows did not hold up
    _judges: dict[tuple[Finalist, bytes], Judge] = field(default_factory=dict)

    def one_for_each_code(self, finalists: list[Finalist], order: list[Finalist]) -> list[Finalist]:
        """Each code with its best decoder, the winner first. Of a front, only the best is kept."""
        best: dict[tuple[str, str], Finalist] = {}
        for one in order + by_score(finalists):
            best.setdefault((one.named.name, one.named.learner.name), one)
        winner, *others = best.values()
        return [
            winner,
            *sorted(others, key=lambda one: self._judge(one).score()["check_score"] or 0),
        ]

    def line(self, one: Finalist) -> dict[str, Any]:
        """All that the table shows of one finalist."""
        shared = self._rows(one) & self._rows(self.winner)
        return {
            **_description(one),
            "chosen": one is self.winner,
            "fits_limits": fits_limits(one, self.data),
            "passed_over": one in self.passed_over,
            **self._judge(one).score(),
            **self._judge(one, shared).gap(self._judge(self.winner, shared)),
            "terms": None if one.named.terms is None else list(one.named.terms),
        }

    def validation(self) -> Validation | None:
        """More about the winner; None if no row could be held out."""
        data, winner, rows = self.data, self.winner, self._rows(self.winner)
        held_out, code, errors = winner.trained.held_out, winner.named.code, None
        if code.centres is None and not data.plan.settings.device:
            errors = column_errors(code.signs[:, held_out.classes[rows]], held_out.margins[:, rows])
        every = self._judge(winner, np.ones_like(rows)).checked
        return self._judge(winner).validation(
            every, data.plan.can_choose, data.metric.choice_title, errors
        )

    def baselines(self) -> dict[str, Any] | None:
        """On the winner's rows and folds."""
        data, samples = self.data, self.data.samples
        copies = data.sample.weights * (samples.copies / samples.data.weights)[data.origins]
        places = np.flatnonzero(data.is_held_out)[self._rows(self.winner)]
        sample, folds = (
            replace(data.scaled or data.sample, weights=copies),
            (data.folds, data.folds[places]),
        )
        return self._judge(self.winner).baselines(
            sample, places, folds, folds, data.plan.settings.random_state
        )

    def _rows(self, one: Finalist) -> Array:
        """Where no choice is made on the rows, a code may be judged on all that it never saw."""
        return (one.is_check if self.data.plan.can_choose else one.is_unseen) | self.data.is_lone

    def _judge(self, one: Finalist, rows: Array | None = None) -> Judge:
        rows = self._rows(one) if rows is None else rows
        if (key := (one, rows.tobytes())) not in self._judges:
            checked = replace(one.answers(self.data), lookups=self.lookups)[rows]
            self._judges[key] = Judge(checked, self.data.metric, self.optimism)
        return self._judges[key]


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
