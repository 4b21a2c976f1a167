"""Trained sparse columns, which name each row's likeliest classes."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import (
    compressed,
    compressed_rows,
    entries_kept,
    with_values,
)
from codesearch.learners.sparse.sizes import VALUE_BITS
from codesearch.model.sparse.loops import (
    N_CLUES,
    fill_odds,
    fill_shortlists,
    room_needed,
)
from codesearch.model.sparse.neighbours import Neighbours

N_NAMED = 24  # The other classes share what is left of the probability.
_NEGLIGIBLE, _LARGEST = 0.01, 6e4  # weights
ALL_ALLOWED = np.empty((0, 0), bool)
_NO_INDEX = (
    compressed(sparse.csr_array((1, 1), dtype=np.float32)),
    np.empty(0, np.int32),
    np.empty(0, np.intp),
)


class Shortlists(NamedTuple):
    """Samples × places, the best first."""

    named: Array
    clues: Array  # × clues

    def odds(self, count: int = N_NAMED) -> Array:
        """The columns' own probabilities of the first so many, and then that of all others."""
        odds = np.empty((len(self.clues), min(count, self.clues.shape[1]) + 1))
        fill_odds(self.clues, odds)
        return odds


@dataclass(frozen=True, eq=False)
class SparseColumns:
    """The probabilities are the softmax of the scores times the `sharpness`."""

    weights: sparse.csr_array  # features × columns
    groups: sparse.csc_array  # classes × groups
    biases: Array
    sharpness: float = 1.0

    def shortlists(
        self,
        rows: Rows,
        count: int = 0,
        neighbours: Neighbours | None = None,
        allowed: Array = ALL_ALLOWED,
    ) -> Shortlists:
        """Of at least so many classes, for prepared rows."""
        count, n_classes = min(max(count, N_NAMED), len(self.biases)), len(self.biases)
        index, classes, starts = _NO_INDEX if neighbours is None else neighbours.tables
        named = np.empty((rows.shape[0], count), np.int32)
        clues = np.empty((*named.shape, N_CLUES), np.float32)
        room = np.empty(room_needed(n_classes, self.weights.shape[1], len(classes)), np.float32)
        rest: Any = *self._tables, index, classes, starts, allowed, room, named, clues
        fill_shortlists(compressed_rows(rows), *rest)
        if neighbours is not None and len(neighbours.encoded):
            clues = np.dstack([clues, neighbours.encoded_clues(rows, named)])
        return Shortlists(named, clues)

    def rounded(self, is_small: bool) -> "SparseColumns":
        """As they are stored: in half precision, or in 4 bits with a byte for each bias."""
        values = self.weights.data.clip(-_LARGEST, _LARGEST)
        if not is_small:
            halves = with_values(self.weights, values.astype(np.float16).astype(np.float32))
            return replace(self, weights=entries_kept(halves, abs(values) > _NEGLIGIBLE))
        step, levels = bias_step(self.biases), _levels(values)
        values = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)]
        biases = np.round(self.biases / step) * step
        return replace(self, weights=with_values(self.weights, values), biases=biases)

    @cached_property
    def _tables(self) -> tuple[Any, Any, Array, np.float32]:
        own = compressed(self.weights), compressed(self.groups)
        return *own, self.biases, np.float32(self.sharpness)


def bias_step(biases: Array) -> np.float32:
    """A power of two, in which each bias fits a signed byte."""
    return np.float32(2 ** np.ceil(np.log2(max(float(abs(biases).max()), 0.1) / 127)))


def _levels(values: Array) -> Array:
    """Few numbers that lie near all the values, by Lloyd's method. Half precision holds them."""
    count, values = 2**VALUE_BITS, np.r_[values, 0]
    levels = np.quantile(values, (1 - np.cos(np.pi * (np.arange(count) + 0.5) / count)) / 2)
    for _ in range(20):
        places = np.searchsorted((levels[1:] + levels[:-1]) / 2, values)
        sizes = np.bincount(places, minlength=count)
        levels = np.sort(
            np.where(sizes, np.bincount(places, values, count) / sizes.clip(1), levels)
        )
    return levels.astype(np.float16).astype(np.float32)


def mean_columns(fits: Sequence[SparseColumns]) -> SparseColumns:
    """Of several fits of one code."""
    weights = reduce(operator.add, (one.weights for one in fits)) * np.float32(1 / len(fits))
    biases = np.mean([one.biases for one in fits], axis=0)
    return replace(fits[0], weights=weights, biases=biases).rounded(False)
