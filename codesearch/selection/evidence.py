"""How far apart finalists are in the run's metric. The choice and the table both go by this."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.scoring.metrics import CLEAR_GAP, gap_errors
from codesearch.selection.finalist import Finalist
from codesearch.selection.run_data import RunData


@dataclass(frozen=True)
class Evidence:
    """Some finalists on the same held-out rows. An observation is a group, or else a row."""

    finalists: list[Finalist]
    rows: Array
    shares: Array  # each row's part of the weight
    observations: Array  # the one that each row belongs to
    step: float  # what one more wrong row would add

    @classmethod
    def of(cls, data: RunData, finalists: list[Finalist], rows: Array) -> "Evidence":
        """`rows` marks some of the held-out rows."""
        held_out, groups = finalists[0].trained.held_out, data.groups_of(rows)
        weights = held_out.weights[rows]
        step = data.metric.resolution(held_out.classes[rows], weights).step
        observations = np.arange(len(weights)) if groups is None else groups
        return cls(finalists, rows, weights / weights.sum(), observations, step)

    def totals(self, values: Iterable[Array]) -> Array:
        """Each observation's part of the mean, for several arrays over the held-out rows."""
        return np.array(
            [np.bincount(self.observations, self.shares * v[self.rows]) for v in values]
        )

    @cached_property
    def losses(self) -> Array:
        """Finalists × observations. A finalist's sum is its metric."""
        return self.totals(one.result.losses for one in self.finalists)

    def gaps(self, counts: Array | float = 1.0) -> tuple[Array, Array]:
        """How far each finalist is behind each other one, and the standard error of that."""
        means = (self.losses * counts).sum(axis=1)
        return means[:, None] - means, gap_errors(self.losses, self.step, counts)

    def is_beaten(self, counts: Array | float = 1.0) -> Array:
        """For each finalist, whether another is clearly better. `counts` gives a resample."""
        gaps, errors = self.gaps(counts)
        return (gaps - CLEAR_GAP * errors).max(axis=1) > 0
