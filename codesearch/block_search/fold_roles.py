"""The rows of a routed design, and what each may be used for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.folds import assign_folds
from codesearch.learners.trainer import TrainingSet

CHECK, TUNING = 0, 1
_PROBES = 2000


@dataclass(frozen=True)
class FoldRoles:
    """Blocks train on all rows, since their held-out margins are exact.

    Views and subclasses never see a check row or a tuning row, and no choice rests on a check row.
    """

    X: Rows
    classes: Array
    weights: Array  # with a mean of 1
    groups: Array | None
    draws: Array | None  # the observations in each row, where rows repeat by chance
    folds: Array  # −1 for a row that its class cannot do without

    @classmethod
    def dealt(
        cls,
        data: TrainingSet,
        groups: Array | None,
        draws: Array | None,
        n_folds: int,
        rng: np.random.Generator,
    ) -> "FoldRoles":
        """Classes keep their shares, and groups stay whole."""
        folds = assign_folds(data.codewords, n_folds, rng, groups)
        if draws is not None:  # A repeated row can be held out even if its class has no other.
            is_spare = (folds < 0) & (draws > 1)
            folds[is_spare] = rng.integers(n_folds, size=is_spare.sum())
        return cls(data.X, data.codewords, data.weights / data.weights.mean(), groups, draws, folds)

    @property
    def n_classes(self) -> int:
        """The rows are sorted by class."""
        return int(self.classes[-1]) + 1

    @cached_property
    def is_check(self) -> Array:
        """These give the reported figures."""
        return self.folds == CHECK

    @cached_property
    def is_tuning(self) -> Array:
        """These choose the kernels, and fit the decoder."""
        return self.folds == TUNING

    @cached_property
    def is_searched(self) -> Array:
        """These score the search's moves."""
        return self.folds > CHECK

    @cached_property
    def is_repeated(self) -> Array:
        """Holding out one observation of these leaves the row in."""
        return np.zeros(len(self.folds), bool) if self.draws is None else self.draws > 1

    @cached_property
    def is_learning(self) -> Array:
        """These shape the views and the subclasses. Every class has one."""
        is_learning = ~(self.is_check | self.is_tuning) | self.is_repeated
        for spare in (self.is_tuning, self.is_check):
            is_learning |= spare & (np.bincount(self.classes, is_learning) == 0)[self.classes]
        return is_learning

    @cached_property
    def probes(self) -> Array:
        """Some tuning rows, on which to try a router; any rows, if there are none."""
        rows = np.flatnonzero(self.is_tuning if self.is_tuning.any() else self.is_learning)
        return rows[:: 1 + len(rows) // _PROBES]

    def is_kept_without(self, fold: int) -> Array:
        """The rows that are left when this fold is held out."""
        return (self.folds != fold) | (self.folds < 0) | self.is_repeated
