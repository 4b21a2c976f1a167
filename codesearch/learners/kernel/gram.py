"""Where the solver gets rows of the kernel matrix: a whole Gram matrix, or a cache of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.kernel.kernels import (
    Kernel,
    Points,
    exponent_factors,
    powered,
    stretched,
    swapped_extras,
)
from codesearch.learners.kernel.loops import exponentiate, store_exponentials, store_mirrored
from codesearch.learners.kernel.manhattan import Panels

_CACHED_ROWS = 36
# Fixed, so that rounding does not depend on the number of threads.
_BLOCK, _TILE_WIDTH = 128, 784  # Rows of an odd number of cache lines do not evict each other.
_MIRRORED_ABOVE = 32  # features; with fewer, a value is made again sooner than it is copied across


@dataclass(frozen=True)
class ExactRows:
    """Takes distances in double precision, so only the stored value is rounded."""

    kernel: Kernel
    points: Points

    def fill(self, rows: Array | slice, out: Array) -> None:
        """Write these rows of the kernel matrix into `out`."""
        self.kernel.fill(self.points[rows], self.points, out)

    def subset(self, rows: Array) -> "ExactRows":
        """The source for the matrix of these points alone."""
        return ExactRows(self.kernel, self.points[rows])


@dataclass(frozen=True)
class QuickRows:
    """RBF in single precision throughout, which multiplies the error by `rounding_spread`."""

    factors: Array
    power: float

    @classmethod
    def of(cls, points: Points, kernel: Kernel) -> "QuickRows":
        """The source for these dense points."""
        return cls(exponent_factors(points, kernel.gamma), kernel.power)

    @property
    def n_features(self) -> int:
        """Of the points."""
        return self.factors.shape[1] - 2

    def fill(self, rows: Array | slice, out: Array) -> None:
        """Write these rows of the kernel matrix into `out`, which must be contiguous."""
        np.matmul(self.factors[rows], self._by_factor, out=out)
        exponentiate(powered(out, self.power).reshape(-1))

    def exponents(self, rows: slice, columns: slice) -> Array:
        """Of one tile of the kernel matrix."""
        return powered(self.factors[rows] @ self._by_factor[:, columns], self.power)

    def subset(self, rows: Array) -> "QuickRows":
        """The source for the matrix of these points alone."""
        return QuickRows(self.factors[rows], self.power)

    @cached_property
    def _by_factor(self) -> Array:
        return np.ascontiguousarray(swapped_extras(self.factors).T)


@dataclass(frozen=True)
class LaplacianRows:
    """As `QuickRows`, for the Laplacian kernel."""

    points: Array

    @classmethod
    def of(cls, points: Points, kernel: Kernel) -> "LaplacianRows":
        """The source for these dense points."""
        return cls(stretched(points, kernel.gamma))

    @property
    def n_features(self) -> int:
        """Of the points."""
        return self.points.shape[1]

    def fill(self, rows: Array | slice, out: Array) -> None:
        """Write these rows of the kernel matrix into `out`."""
        rows, every = np.arange(len(self.points))[rows], slice(0, len(self.points))
        for start in range(0, len(rows), _CACHED_ROWS):
            some = slice(start, start + _CACHED_ROWS)
            store_exponentials(self.exponents(rows[some], every), out[some])

    def exponents(self, rows: Array | slice, columns: slice) -> Array:
        """Of one tile of the kernel matrix, perhaps with more columns at its end."""
        panels, sums = self._panels, self._panels.sums[: len(self.points)]
        part = panels.between(columns.start, columns.stop)
        return part.negated_distances(self.points[rows], sums[rows])

    def subset(self, rows: Array) -> "LaplacianRows":
        """The source for the matrix of these points alone."""
        return LaplacianRows(self.points[rows])

    @cached_property
    def _panels(self) -> Panels:
        return Panels.of(self.points)


RowSource = ExactRows | QuickRows | LaplacianRows


def gram_matrix(source: RowSource, diagonal: Array, n_threads: int = 1) -> Array:
    """The kernel value of every pair of points, in single precision."""
    gram = np.empty((len(diagonal), len(diagonal)), np.float32)

    def fill(start: int) -> None:
        rows = slice(start, start + _BLOCK)
        if isinstance(source, ExactRows) or source.n_features <= _MIRRORED_ABOVE:
            source.fill(rows, gram[rows])
            return
        for first in range(start, len(gram), _TILE_WIDTH):  # A tile stays in the cache.
            tile = source.exponents(rows, slice(first, first + _TILE_WIDTH))
            exponentiate(tile.reshape(-1))
            store_mirrored(tile, gram, start, first)

    def fill_all(starts: Array) -> None:
        for start in starts.tolist():
            stopping.check()
            fill(start)

    # Few tasks, of rows that lie together: threads that touch the same fresh page wait for it.
    tasks = np.array_split(np.arange(0, len(gram), _BLOCK), 4 * n_threads)
    list(thread_map(fill_all, tasks, n_threads))
    np.fill_diagonal(gram, diagonal)
    return gram


class KernelRows:
    """A whole kernel matrix. Row i is `rows[slot[i]]`."""

    def __init__(self, rows: Array, diagonal: Array) -> None:
        self.rows = rows
        self.diagonal = diagonal
        self.slot = np.arange(len(diagonal))

    def provide(self, wanted: Array) -> None:
        """Make sure that these rows, at most `len(self.rows)` of them, are present."""


class RowCache(KernelRows):
    """Computes rows when they are first wanted, and starts afresh when it is full."""

    def __init__(self, source: RowSource, diagonal: Array, dtype: type, memory: int) -> None:
        n = len(diagonal)
        capacity = min(n, max(_BLOCK, memory // (max(n, 1) * np.dtype(dtype).itemsize)))
        super().__init__(np.empty((capacity, n), dtype), diagonal)
        self.slot[:] = -1
        self._source, self._used = source, 0

    def provide(self, wanted: Array) -> None:
        missing = wanted[self.slot[wanted] < 0]
        if self._used + len(missing) > len(self.rows):
            self._keep_only(wanted[self.slot[wanted] >= 0])
        for start in range(0, len(missing), _BLOCK):
            stopping.check()
            block = missing[start : start + _BLOCK]
            slots = np.arange(self._used, self._used + len(block))
            out = self.rows[self._used : self._used + len(block)]
            self._source.fill(block, out)
            self.rows[slots, block] = self.diagonal[block]
            self.slot[block] = slots
            self._used += len(block)

    def _keep_only(self, kept: Array) -> None:
        self._used = len(kept)
        slots = self.slot[kept]
        holes = np.setdiff1d(np.arange(self._used), slots)
        for place, hole in zip(np.flatnonzero(slots >= self._used), holes, strict=True):
            self.rows[hole] = self.rows[slots[place]]
            slots[place] = hole
        self.slot[:] = -1
        self.slot[kept] = slots
