"""Kernel ridge for any number of columns, with exact held-out margins.

With H = (K + diag(ridges))⁻¹, the coefficients are A = HY. Without the rows g, the margins on them
are Y_g − (H_gg)⁻¹ A_g, and the coefficients are A − H_{:,g} (H_gg)⁻¹ A_g.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.ridge import cholesky


class RidgeSystem:
    """One factorisation, in the precision of the Gram matrix, which it overwrites."""

    def __init__(self, gram: Array, ridges: Array) -> None:
        self.ridges, diagonal = ridges.astype(gram.dtype), gram.diagonal().copy()
        self._factor = gram = np.ascontiguousarray(gram)
        np.fill_diagonal(gram, diagonal + self.ridges)
        while not cholesky.factorise(gram):  # Rounding outweighed the smallest ridges.
            if not self.ridges.min() < len(gram) * diagonal.max():
                raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
            self.ridges = np.maximum(self.ridges, 10 * self.ridges.min() + 1e-12)
            gram[:] = np.tril(gram, -1) + np.tril(gram, -1).T + np.diag(diagonal + self.ridges)

    def solve(self, targets: Array) -> Array:
        """The coefficients, as rows × columns."""
        return cholesky.solved(self._factor, targets)

    @cached_property
    def inverse(self) -> Array:
        """H."""
        return self._root @ self._root.T

    @cached_property
    def _root(self) -> Array:
        return cholesky.inverted(self._factor)

    @property
    def log_determinant(self) -> float:
        """Of K + diag(ridges)."""
        return 2 * float(np.log(self._factor.diagonal()).sum())

    def residuals(self, coefficients: Array) -> Array:
        """Targets less margins, on the training rows."""
        return self.ridges[:, None] * coefficients

    def left_out_residuals(self, coefficients: Array, shares: Array | float = 1.0) -> Array:
        """Each row's residuals by the fit without it, or without this share of its weight."""
        kept = self.ridges * np.einsum("ij,ij->i", self._root, self._root)
        return self.residuals(coefficients) / (1 - shares + shares * kept)[:, None]

    def left_out_groups(
        self, coefficients: Array, groups: Array
    ) -> Iterator[tuple[int, Array, Array]]:
        """Each group with its rows, and their residuals by the fit without them."""
        order = np.argsort(groups, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            among = self.inverse[np.ix_(rows, rows)]
            yield groups[rows[0]], rows, np.linalg.solve(among, coefficients[rows])


def loss_changes(residuals: Array, left_out_residuals: Array) -> Array:
    """How each squared loss changes when its own row is left out. The mean over rows is δ."""
    return np.abs(np.square(left_out_residuals) - np.square(residuals))
