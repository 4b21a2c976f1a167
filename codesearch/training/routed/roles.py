"""The rows of a routed design, and what each may be used for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.folds import Observations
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
    folds: Array  # −1 for a hint, and for a row that repeats: its other copies always stay
    n_folds: int
    is_lone: Array  # whether the row is all that its class has, or lies in its only group
    is_unviewed: Array  # whether the views are kept from it

    @classmethod
    def dealt(
        cls,
        data: TrainingSet,
        groups: Array | None,
        draws: Array | None,
        n_folds: int,
        rng: np.random.Generator,
        is_hint: Array | bool = False,
    ) -> "FoldRoles":
        """Classes keep their shares, and groups stay whole."""
        drawn = Observations.of(
            data.codewords, groups, None if draws is None else draws.clip(1, 2), is_hint
        )
        folds = np.full(len(data), -1)
        is_single = np.bincount(drawn.rows)[drawn.rows] == 1
        folds[drawn.rows[is_single]] = drawn.folds(n_folds, rng)[is_single]
        weights = data.weights / data.weights.mean()
        is_lone = np.bincount(drawn.rows, drawn.is_lone) > 0
        is_unviewed = (folds == CHECK) | (folds == TUNING)
        if draws is not None:  # A repeated row is as often unviewed as all its other copies are.
            is_unviewed |= (draws > 1) & (rng.random(len(data)) < (2 / n_folds) ** (draws - 1.0))
        own = groups, draws, folds, n_folds, is_lone, is_unviewed
        return cls(data.X, data.codewords, weights, *own)

    @property
    def n_classes(self) -> int:
        """The rows are sorted by class."""
        return int(self.classes[-1]) + 1

    @cached_property
    def is_check(self) -> Array:
        """These give the reported figures, together with the rows that repeat."""
        return self.folds == CHECK

    @cached_property
    def is_tuning(self) -> Array:
        """These choose the kernels, and fit the decoder."""
        return (self.folds == TUNING) | self.is_repeated

    @cached_property
    def is_searched(self) -> Array:
        """These score the search's moves."""
        return (self.folds > CHECK) | self.is_repeated

    @cached_property
    def is_repeated(self) -> Array:
        """Holding out one observation of these leaves the row in."""
        return np.zeros(len(self.folds), bool) if self.draws is None else self.draws > 1

    @cached_property
    def fold_weights(self) -> Array:
        """Each row's weight within one fold, which has only a part of a repeated row's copies."""
        return self.weights / np.where(self.is_repeated, self.n_folds, 1)

    @cached_property
    def is_learning(self) -> Array:
        """These shape the views and the subclasses. Every class has one."""
        is_learning = ~self.is_unviewed
        for spare in (self.is_tuning, self.is_check):
            is_learning |= spare & (np.bincount(self.classes, is_learning) == 0)[self.classes]
        return is_learning

    @cached_property
    def own_priors(self) -> Array:
        """For each row, how its class's priors change when the row or its group is held out."""
        units = np.arange(len(self.classes)) if self.groups is None else self.groups
        cells = np.unique(units * self.n_classes + self.classes, return_inverse=True)[1]
        kept = [
            1
            - np.bincount(cells, own * ~self.is_repeated)[cells]
            / np.bincount(self.classes, own)[self.classes]
            for own in (np.ones(len(cells)), self.weights)
        ]
        sizes, totals = np.log(np.maximum(kept, 1e-6))
        return np.column_stack([sizes, totals - sizes]).astype(np.float32)

    def left_out(self, rows: Array) -> tuple[Array, Array]:
        """What the decoder needs, to answer these rows as if their classes lacked them."""
        return self.classes[rows], self.own_priors[rows]

    @cached_property
    def probes(self) -> Array:
        """Some tuning rows, on which to try a router; any rows, if there are none."""
        rows = np.flatnonzero(self.is_tuning if self.is_tuning.any() else self.is_learning)
        return rows[:: 1 + len(rows) // _PROBES]

    def is_kept_without(self, fold: int) -> Array:
        """The rows that are left when this fold is held out."""
        return (self.folds != fold) | (self.folds < 0)
