"""A matrix with its trained columns, scored by its difference from another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from codesearch.codes.decoders.decoding import Decoder
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.objectives.candidate import SearchRows
from codesearch.objectives.leads import Standing, best_brier, leads_of, squashed
from codesearch.objectives.metrics import Metric
from codesearch.search.genes import Gene, signs_of
from codesearch.training.dense import table_loops
from codesearch.training.dense.cache import ColumnCache, Outputs, TrainedColumn


@dataclass
class Tables:
    """What all matrices of one search are scored from."""

    cache: ColumnCache
    labels: Array
    metric: Metric = field(default_factory=Metric)
    new_decoder: Callable[[CodingMatrix], Decoder] | None = None  # None is the plain one

    def __post_init__(self) -> None:
        data = self.cache.data
        self.rows = SearchRows(self.labels, data.codewords, data.weights, self.metric)
        self.starts = np.searchsorted(data.codewords, np.arange(len(self.labels) + 1))

    def scored(self, columns: Sequence[Gene]) -> "ScoredMatrix":
        """A matrix scored from nothing."""
        return ScoredMatrix(self, columns)

    def code_of(self, columns: Sequence[Gene]) -> CodingMatrix:
        """These columns, with their configs."""
        configs = [self.cache.configs[column.config] for column in columns]
        return CodingMatrix.of(signs_of(columns).T).configured(configs)


class _Pairs(NamedTuple):
    opposed: Array
    used: Array
    min_distance: int


class ScoredMatrix:
    """Everything is computed when it is first read."""

    def __init__(
        self, tables: Tables, columns: Sequence[Gene], base: "ScoredMatrix | None" = None
    ) -> None:
        self.tables, self.columns, self._base = tables, columns, base
        self.column_set = frozenset(columns)
        if base is None:
            added, removed = tables.cache.get(columns), []
        else:
            added = tables.cache.get(sorted(self.column_set - base.column_set))
            removed = [base.trained[column] for column in base.column_set - self.column_set]
        self._changed: list[TrainedColumn] = added + removed
        self._n_added = len(added)
        self._changed_signs = signs_of([one.column for one in self._changed])
        self._pairs: _Pairs = self._changed_pairs(
            base._pairs if base else None, self._changed_signs, len(added)
        )
        self._distinct: _Pairs = (
            self._pairs if len(tables.cache.configs) == 1 else self._distinct_pairs()
        )
        self._sums: dict[bool, Array] = {}
        self._standings: dict[bool, Standing] = {}
        self._n_support: dict[bool, int] = {}

    def varied(self, columns: Sequence[Gene]) -> "ScoredMatrix":
        """Another matrix, scored by its difference from this one."""
        if len(columns) == len(self.columns) and self.column_set.issuperset(columns):
            return self
        if self._base is not None:  # A chain of bases would keep every earlier table alive.
            for is_holdout in self._base._sums:
                self._table(is_holdout)
            self._changed, self._base = list(self.trained.values()), None
            self._changed_signs, self._n_added = signs_of(self.columns), len(self.columns)
        return ScoredMatrix(self.tables, columns, self)

    @cached_property
    def trained(self) -> dict[Gene, TrainedColumn]:
        """In the order of the matrix."""
        known = {one.column: one for one in self._changed}
        known |= {} if self._base is None else self._base.trained
        return {column: known[column] for column in self.columns}

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes. Equal signs count once."""
        return self._distinct.min_distance

    @property
    def decoder_cost(self) -> float:
        """Multiply-adds."""
        return float(self._pairs.used.sum())

    def outputs(self, is_holdout: bool) -> list[Outputs]:
        """Each column's."""
        return self.tables.cache.outputs(list(self.trained.values()), is_holdout)

    def n_support(self, is_holdout: bool) -> int:
        """Support vectors, summed over the columns."""
        if is_holdout not in self._n_support:
            counts = [o.n_support for o in self.tables.cache.outputs(self._changed, is_holdout)]
            before = self._base.n_support(is_holdout) if self._base else 0
            change = sum(counts[: self._n_added]) - sum(counts[self._n_added :])
            self._n_support[is_holdout] = before + change
        return self._n_support[is_holdout]

    def class_losses(self, is_holdout: bool) -> Array:
        """Classes × samples."""
        tables = self.tables
        if tables.new_decoder is not None:
            margins = np.array([outputs.margins for outputs in self.outputs(is_holdout)])
            return tables.new_decoder(tables.code_of(self.columns)).losses(margins)
        units = table_loops.LOSS_UNIT * np.maximum(self._pairs.used, 1, dtype=np.float32)
        return self._table(is_holdout) / units[:, None]

    def standing(self, is_holdout: bool) -> Standing:
        """How each row fares."""
        if is_holdout not in self._standings:
            self._standings[is_holdout] = self._new_standing(is_holdout)
        return self._standings[is_holdout]

    def _new_standing(self, is_holdout: bool) -> Standing:
        tables, (opposed, used, _) = self.tables, self._pairs
        if tables.new_decoder is not None:
            leads, rivals = leads_of(self.class_losses(is_holdout), tables.rows.classes)
            scale = best_brier(leads, tables.rows.shares)[1]
            return Standing(leads, rivals, squashed(scale * leads))
        leads, rivals = table_loops.nearest_rivals(
            *self._difference(is_holdout), used, tables.starts
        )
        soft_errors = table_loops.soft_errors(leads, rivals, tables.rows.classes, opposed, used)
        return Standing(leads, rivals, soft_errors)

    def _changed_pairs(self, before: _Pairs | None, signs: Array, n_added: int) -> _Pairs:
        n = len(self.tables.labels)
        opposed, used, _ = before or (np.zeros((n, n), "i4"), np.zeros(n, "i4"), 0)
        return _Pairs(*table_loops.changed_pairs(opposed, used, signs, n_added))

    def _distinct_pairs(self) -> _Pairs:
        configs, base = range(len(self.tables.cache.configs)), self._base
        gained: list[Gene] = []
        lost: list[Gene] = []
        for signs in {one.column.key for one in self._changed}:
            twins = [(signs, config) for config in configs]
            was_in = base is not None and not base.column_set.isdisjoint(twins)
            if was_in == self.column_set.isdisjoint(twins):
                (lost if was_in else gained).append(Gene(signs))
        if base is not None and not gained + lost:
            return base._distinct
        return self._changed_pairs(
            base._distinct if base else None, signs_of(gained + lost), len(gained)
        )

    def _difference(self, is_holdout: bool) -> tuple[Array, Array, Array, int]:
        shape = (len(self._pairs.used), len(self.tables.rows.classes))
        table = self._base._table(is_holdout) if self._base else np.zeros(shape, np.int32)
        outputs = self.tables.cache.outputs(self._changed, is_holdout)
        return table, np.array([one.losses for one in outputs]), self._changed_signs, self._n_added

    def _table(self, is_holdout: bool) -> Array:
        if is_holdout not in self._sums:
            self._sums[is_holdout] = table_loops.changed_table(*self._difference(is_holdout))
        return self._sums[is_holdout]
