"""A matrix with its trained columns. Every term is computed when it is first read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.ecoc.decoders import by_class
from codesearch.scoring import table_loops
from codesearch.scoring.cache import LOSS_UNIT, ColumnCache, Key, Outputs, TrainedColumn, signs_of
from codesearch.scoring.metrics import Metric
from codesearch.scoring.predictions import Predictions

# A row's soft error falls from ½ to about 0.15 as its lead, for each column that opposes it to
# its rival, grows to this. In a column's margin that is about 0.2.
_SMOOTHING = 2.0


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
        return Candidate(self, {column.key: column for column in self.cache.get(keys)})


class Candidate:
    """A coding matrix under trial, as an objective sees it.

    Its rows are those that the search optimises, sorted by class. The terms about predictions
    are those of `training`; `holdout` has the same ones on out-of-fold margins.
    """

    def __init__(
        self, problem: Problem, columns: dict[Key, TrainedColumn], base: "Candidate | None" = None
    ) -> None:
        self._problem, self._columns, self._base = problem, columns, base
        known = {} if base is None else base._columns
        added = [column for key, column in columns.items() if key not in known]
        removed = [column for key, column in known.items() if key not in columns]
        self._changed, self._n_added = added + removed, len(added)
        self._changed_signs = signs_of([column.key for column in self._changed])
        n = len(problem.row_classes)
        opposed, used = (
            (base._opposed, base._used) if base else (np.zeros((n, n), "i4"), np.zeros(n, "i4"))
        )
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
        return signs_of(list(self._columns)).T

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
        return len(self._columns)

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
        count = sum(column.n_support for column in self._supported())
        return count / (self.n_columns * len(self._problem.classes))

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
        losses = self._table(is_holdout) * self._scales()[:, None]
        return by_class(losses, self._problem.row_classes)

    def _supported(self) -> list[TrainedColumn]:
        if self._problem.cache.trainer.support is None:
            raise InputError(
                "This learner has no support vectors, so it has no δ. Leave δ out of the "
                "objective, or use candidate.holdout."
            )
        return list(self._columns.values())

    def _varied(self, keys: Sequence[Key]) -> "Candidate":
        """Another matrix, scored by its difference from this one."""
        new = [key for key in keys if key not in self._columns]
        known = self._columns | dict(zip(new, self._problem.cache.get(new), strict=True))
        if len(known) == len(self._columns) == len(keys):
            return self
        if self._base is not None:  # A chain of bases would keep every earlier table alive.
            for is_holdout in self._base._tables:
                self._table(is_holdout)
            self._base, self._changed = None, list(self._columns.values())
            self._changed_signs, self._n_added = signs_of(list(self._columns)), self.n_columns
        return Candidate(self._problem, {key: known[key] for key in keys}, self)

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

    def _scales(self) -> Array:
        return 1 / (LOSS_UNIT * np.maximum(self._used, 1, dtype=np.float32))

    def _standing(self, is_holdout: bool) -> tuple[Array, Array, Array]:
        """Each row's lead over its nearest rival, that rival's class, and its soft error."""
        if is_holdout not in self._leads:
            problem = self._problem
            leads, rivals = table_loops.nearest_rivals(
                *self._difference(is_holdout), self._scales(), problem.row_classes, problem.starts
            )
            used = self._used.astype(np.float32)
            opposed = np.maximum(self._opposed, 1, dtype=np.float32)
            units = (used[:, None] + used) / (2 * _SMOOTHING * opposed)
            codewords = problem.cache.trainer.data.codewords
            doubts = table_loops.soft_errors(leads, rivals, codewords, units)
            self._leads[is_holdout] = leads, problem.row_classes[rivals], doubts
        return self._leads[is_holdout]
