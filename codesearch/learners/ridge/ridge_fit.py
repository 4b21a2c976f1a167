"""Kernel ridge for any number of columns, with exact held-out margins.

With H = (K + diag(ridges))⁻¹, the coefficients are A = HY. Without the rows g, the margins on them
are Y_g − (H_gg)⁻¹ A_g, and the coefficients are A − H_{:,g} (H_gg)⁻¹ A_g.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import get_lapack_funcs

from codesearch.core.arrays import Array

_LEAF = 64  # rows that LAPACK factorises at once


class RidgeSystem:
    """One factorisation, in the precision of the Gram matrix, which it overwrites."""

    def __init__(self, gram: Array, ridges: Array) -> None:
        self.ridges, diagonal = ridges.astype(gram.dtype), gram.diagonal().copy()
        while True:
            np.fill_diagonal(gram, diagonal + self.ridges)
            try:
                self._factor = _inverse_cholesky(gram)
                break
            except np.linalg.LinAlgError:  # Rounding outweighed the smallest ridges.
                if not self.ridges.min() < len(gram) * diagonal.max():
                    raise
                self.ridges = np.maximum(self.ridges, 10 * self.ridges.min() + 1e-12)

    def solve(self, targets: Array) -> Array:
        """The coefficients, as rows × columns."""
        return self._factor.T @ (self._factor @ targets.astype(self._factor.dtype))

    @cached_property
    def inverse(self) -> Array:
        """H."""
        return self._factor.T @ self._factor

    @property
    def log_determinant(self) -> float:
        """Of K + diag(ridges)."""
        return -2 * float(np.log(self._factor.diagonal()).sum())

    def residuals(self, coefficients: Array) -> Array:
        """Targets less margins, on the training rows."""
        return self.ridges[:, None] * coefficients

    def left_out_residuals(self, coefficients: Array, shares: Array | float = 1.0) -> Array:
        """Each row's residuals by the fit without it, or without this share of its weight."""
        kept = self.ridges * np.einsum("ij,ij->j", self._factor, self._factor)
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


def _inverse_cholesky(matrix: Array, out: Array | None = None) -> Array:
    """L⁻¹, where LLᵀ is the matrix.

    By halves, since NumPy's products let other threads run, and SciPy's LAPACK does not.
    """
    out, half = np.zeros_like(matrix) if out is None else out, len(matrix) // 2
    if len(matrix) <= _LEAF:
        factorise, invert = get_lapack_funcs(("potrf", "trtri"), (matrix,))
        lower, failed = factorise(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
        out[:] = invert(lower, lower=True)[0]
        return out
    first = _inverse_cholesky(matrix[:half, :half], out[:half, :half])
    link = matrix[half:, :half] @ first.T
    second = _inverse_cholesky(matrix[half:, half:] - link @ link.T, out[half:, half:])
    np.matmul(second, -(link @ first), out=out[half:, :half])
    return out
