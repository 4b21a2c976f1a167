"""The figures of a routed code, from the exact held-out answers of its check rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.block_search.block_candidate import BlockCandidate
from codesearch.block_search.block_design import BlockDesign
from codesearch.block_search.fold_roles import CHECK, TUNING
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import RIDGE, SHORTLIST
from codesearch.decisions.lookups import Lookups
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.held_out import HeldOutAnswers
from codesearch.model.routed_fitting import held_out_answers
from codesearch.model.samples import Samples
from codesearch.routed.shortlist_decoder import leaned
from codesearch.scoring.metrics import Metric
from codesearch.scoring.own_metric import MOST_TUNING_ROWS
from codesearch.selection.judge import Judge
from codesearch.selection.result import Validation


@dataclass(frozen=True)
class RoutedScores:
    """With too few groups to choose on, the tuning rows count as check rows too."""

    design: BlockDesign
    samples: Samples
    metric: Metric
    can_choose: bool
    _judges: dict[BlockCandidate, Judge] = field(default_factory=dict)

    def line(self, name: str, candidate: BlockCandidate, lookups: Lookups) -> dict[str, Any]:
        """All that the comparison shows of one code."""
        is_chosen, winner = (
            candidate is self.design.candidate,
            self._judge(self.design.candidate, lookups),
        )
        judge = self._judge(candidate, lookups)
        return {
            **judge.score(),
            **judge.gap(winner),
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

    def validation(self, lookups: Lookups) -> Validation | None:
        """More about the chosen code."""
        candidate, is_drawn = self.design.candidate, np.ones(len(self.samples.data), bool)
        every = replace(self._answers(candidate, is_drawn), lookups=lookups)
        return self._judge(candidate, lookups).validation(every, self.can_choose, "Brier score")

    def own_offsets(self) -> Array:
        """Those that the user's own metric likes best, on rows that give no figure."""
        roles, others = (
            self.design.training.roles,
            self._answers(self.design.candidate, ~self._is_check),
        )
        entries = np.flatnonzero(~roles.is_lone[others.rows])
        answers = others.of_columns(entries := entries[:: 1 + len(entries) // MOST_TUNING_ROWS])
        assert isinstance(answers, ShortlistAnswers)

        def leaning(offsets: Array, some: Array) -> ShortlistAnswers:
            named = answers.named[some]
            return replace(answers, named=named, odds=leaned(answers.odds[some], named, offsets))

        with progress.step(f"Judging by {self.metric.own.name}"):
            rows = others.rows[entries]
            return self.metric.own.best_offsets(roles.classes[rows], leaning, roles.weights[rows])

    def baselines(self, lookups: Lookups, seed: int) -> dict[str, Any] | None:
        """The nearest row is held out as the blocks' rows are, and regression as the router's."""
        roles, judge = self.design.training.roles, self._judge(self.design.candidate, lookups)
        data, rows = replace(self.samples.data, weights=self.samples.copies), judge.checked.rows
        units = np.arange(len(data)) if roles.groups is None else roles.groups
        folds = roles.folds, np.where(self._is_check[rows], roles.folds[rows], CHECK)
        return judge.baselines(
            data, rows, folds, (np.where(roles.is_repeated, -1, units), units[rows]), seed
        )

    @property
    def _is_check(self) -> Array:
        roles = self.design.training.roles
        return roles.is_check | ((roles.folds == TUNING) & (not self.can_choose))

    def _judge(self, candidate: BlockCandidate, lookups: Lookups) -> Judge:
        if candidate not in self._judges:
            checked = replace(self._answers(candidate, self._is_check), lookups=lookups)
            self._judges[candidate] = Judge(checked, self.metric)
        return self._judges[candidate]

    def _answers(self, candidate: BlockCandidate, is_drawn: Array) -> HeldOutAnswers:
        return held_out_answers(self.samples, self.design, candidate, self.metric.costs, is_drawn)
