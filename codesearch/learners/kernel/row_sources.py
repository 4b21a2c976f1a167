"""Ways to compute rows of one set's kernel matrix: an exact one, and quick radial ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.kernel.kernels import (
    Kernel,
    Points,
    exponent_factors,
    powered,
    stretched,
    swapped_extras,
)
from codesearch.learners.kernel.loops import exponentiate, store_exponentials
from codesearch.learners.kernel.manhattan import Panels

_CACHED_ROWS = 36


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
