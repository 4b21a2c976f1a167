"""A matrix with its trained columns. Every term is computed when it is first read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.decoders.decoder import by_class
from codesearch.scoring import table_loops
from codesearch.scoring.cache import ColumnCache, Key, Outputs, TrainedColumn, signs_of
from codesearch.scoring.metrics import Metric
from codesearch.scoring.predictions import Predictions


@dataclass
class Problem:
    """What all candidates of one search share."""

    cache: ColumnCache
    labels: Array
    row_classes: Array
    metric: Metric = field(default_factory=Metric)

    def __post_init__(self) -> None:
        data = self.cache.trainer.data
        self.classes = self.row_classes[data.codewords]
        self.starts = np.searchsorted(self.classes, np.arange(len(self.labels) + 1))
        self.shares = data.weights / data.weights.sum()

    def candidate(self, keys: Sequence[Key]) -> "Candidate":
        """A candidate scored from nothing."""
        return Candidate(self, keys)


class Candidate:
    """A coding matrix under trial, as an objective sees it.

    Its rows are those that the search optimises, sorted by class. The terms about predictions
    are those of `training`; `holdout` has the same ones on out-of-fold margins.
    """

    def __init__(
        self, problem: Problem, keys: Sequence[Key], base: "Candidate | None" = None
    ) -> None:
        self._problem, self._keys, self._base = problem, keys, base
        self._key_set = frozenset(keys)
        if base is None:
            n = len(problem.row_classes)
            added, removed = problem.cache.get(keys), []
            opposed, used, n_support = np.zeros((n, n), "i4"), np.zeros(n, "i4"), 0
        else:
            added = problem.cache.get(sorted(self._key_set - base._key_set))
            removed = [base._columns[key] for key in base._key_set - self._key_set]
            opposed, used, n_support = base._opposed, base._used, base._n_support
        for column in added:
            n_support += column.n_support
        for column in removed:
            n_support -= column.n_support
        self._n_support: int = n_support
        self._changed: list[TrainedColumn] = added + removed
        self._n_added = len(added)
        self._changed_signs = signs_of([column.key for column in self._changed])
        self._opposed: Array
        self._used: Array
        self._opposed, self._used, self._min_distance = table_loops.changed_pairs(
            opposed, used, self._changed_signs, self._n_added, problem.row_classes
        )
        self._tables: dict[bool, Array] = {}
        self._leads: dict[bool, tuple[Array, Array, Array]] = {}

    @property
    def matrix(self) -> Array:
        """Codewords × columns, with entries −1, 0 and +1."""
        return signs_of(self._keys).T

    @property
    def classes(self) -> Array:
        """The label of each class, in the order of the confusion matrix."""
        return self._problem.labels.copy()

    @property
    def y(self) -> Array:
        """Each row's class, as an index into `classes`."""
        return self._problem.classes.copy()

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return len(self._keys)

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes."""
        return self._min_distance

    @property
    def training(self) -> Predictions:
        """The predictions of columns that were trained on these rows."""
        return Predictions(self, is_holdout=False)

    @property
    def holdout(self) -> Predictions:
        """Out-of-fold predictions. Reading them costs each column one more fit for each fold."""
        return Predictions(self, is_holdout=True)

    @property
    def training_error(self) -> float:
        """The weighted share of wrong rows."""
        return self.training.error

    @property
    def smoothed_error(self) -> float:
        """The training error, with rows near a boundary counted in part."""
        return self.training.smoothed_error

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        return self.training.margins

    @property
    def confusion(self) -> Array:
        """True classes × answers, on the training margins."""
        return self.training.confusion

    @property
    def delta(self) -> float:
        """δ = (2κC/m) Σᵢ Σₛ θ(αᵢˢ)."""
        trainer = self._problem.cache.trainer
        weight = sum(column.support_weight for column in self._supported())
        return 2 * trainer.kappa * trainer.C * weight / len(trainer.data)

    @property
    def delta_normalized(self) -> float:
        """The mean over columns of the fraction of rows that are support vectors."""
        self._check_support()
        return self._n_support / (self.n_columns * len(self._problem.classes))

    @property
    def n_support_vectors(self) -> int:
        """The rows that are a support vector of any column."""
        union = np.bitwise_or.reduce([column.support for column in self._supported()])
        return int(np.bitwise_count(union).sum())

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        cost = sum(column.cost for column in self._columns.values()) + self._decoder_cost()
        if np.isnan(cost):
            raise InputError(
                "This learner's prediction cost is unknown. Limit the number of columns instead."
            )
        vector_cost = self._problem.cache.trainer.vector_cost
        return cost + (vector_cost and vector_cost * self.n_support_vectors)

    def _decoder_cost(self) -> float:
        return float(self._used.sum())

    def _class_losses(self, is_holdout: bool) -> Array:
        units = table_loops.LOSS_UNIT * np.maximum(self._used, 1, dtype=np.float32)
        losses = self._table(is_holdout) / units[:, None]
        return by_class(losses, self._problem.row_classes)

    @cached_property
    def _columns(self) -> dict[Key, TrainedColumn]:
        known = {column.key: column for column in self._changed}
        known |= {} if self._base is None else self._base._columns
        return {key: known[key] for key in self._keys}

    def _supported(self) -> list[TrainedColumn]:
        self._check_support()
        return list(self._columns.values())

    def _check_support(self) -> None:
        if self._problem.cache.trainer.support is None:
            raise InputError(
                "This learner has no support vectors, so it has no δ. Leave δ out of the "
                "objective, or use candidate.holdout."
            )

    def _varied(self, keys: Sequence[Key]) -> "Candidate":
        """Another matrix, scored by its difference from this one."""
        if len(keys) == len(self._keys) and self._key_set.issuperset(keys):
            return self
        if self._base is not None:  # A chain of bases would keep every earlier table alive.
            for is_holdout in self._base._tables:
                self._table(is_holdout)
            self._changed, self._base = list(self._columns.values()), None
            self._changed_signs, self._n_added = signs_of(self._keys), self.n_columns
        return Candidate(self._problem, keys, self)

    def _outputs(self, columns: list[TrainedColumn], is_holdout: bool) -> list[Outputs]:
        if is_holdout:
            return self._problem.cache.holdout(columns)
        return [column.training for column in columns]

    def _difference(self, is_holdout: bool) -> tuple[Array, Array, Array, int]:
        shape = (len(self._used), len(self._problem.classes))
        table = self._base._table(is_holdout) if self._base else np.zeros(shape, np.int32)
        losses = np.array([outputs.losses for outputs in self._outputs(self._changed, is_holdout)])
        return table, losses, self._changed_signs, self._n_added

    def _table(self, is_holdout: bool) -> Array:
        if is_holdout not in self._tables:
            self._tables[is_holdout] = table_loops.changed_table(*self._difference(is_holdout))
        return self._tables[is_holdout]

    def _standing(self, is_holdout: bool) -> tuple[Array, Array, Array]:
        """Each row's lead over its nearest rival, that rival's class, and its soft error."""
        if is_holdout not in self._leads:
            problem, used = self._problem, self._used
            leads, rivals = table_loops.nearest_rivals(
                *self._difference(is_holdout), used, problem.row_classes, problem.starts
            )
            codewords = problem.cache.trainer.data.codewords
            doubts = table_loops.soft_errors(
                leads, rivals, codewords, self._opposed, used, problem.row_classes
            )
            self._leads[is_holdout] = leads, rivals, doubts
        return self._leads[is_holdout]
