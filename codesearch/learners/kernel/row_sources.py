"""Two ways to compute rows of one set's kernel matrix: an exact one, and a quick one for RBF."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.kernel.kernels import Kernel, Points, exponent_factors, swapped_extras
from codesearch.learners.kernel.loops import exponentiate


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
    """Works in single precision throughout, which multiplies the error by `rounding_spread`."""

    factors: Array

    @classmethod
    def of(cls, points: Points, gamma: float) -> "QuickRows":
        """The source for these dense points."""
        return cls(exponent_factors(points, gamma))

    def fill(self, rows: Array | slice, out: Array) -> None:
        """Write these rows of the kernel matrix into `out`, which must be contiguous."""
        np.matmul(swapped_extras(self.factors[rows]), self.factors.T, out=out)
        exponentiate(out.reshape(-1))

    def subset(self, rows: Array) -> "QuickRows":
        """The source for the matrix of these points alone."""
        return QuickRows(self.factors[rows])


RowSource = ExactRows | QuickRows
