"""Kernel ridge for any number of columns, with exact held-out margins.

With H = (K + diag(ridges))⁻¹, the coefficients are A = HY. Without the rows g, the margins on them
are Y_g − (H_gg)⁻¹ A_g, and the coefficients are A − H_{:,g} (H_gg)⁻¹ A_g.
"""

import ctypes
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from codesearch.core.arrays import Array

_LETTERS = {np.dtype(np.float32): "s", np.dtype(np.float64): "d"}
# LAPACK reads by columns, so its lower triangle is the upper one here.
_UPPER, _ANY_DIAGONAL = b"L", b"N"
_SMALL = 64
_IS_UPPER = np.triu(np.ones((_SMALL, _SMALL), bool))


def factorise(matrix: Array) -> bool:
    """Replace the upper triangle by U, where UᵀU is the matrix; False if there is no such U."""
    return _call("potrf", _UPPER, len(matrix), matrix, len(matrix))


def solved(factor: Array, targets: Array) -> Array:
    """(UᵀU)⁻¹ times rows × columns."""
    result, n = np.array(targets.T, factor.dtype, order="C"), len(factor)
    _call("potrs", _UPPER, n, len(result), factor, n, result, n)
    return result.T


def inverted(factor: Array) -> Array:
    """U⁻¹, by halves: products are several times quicker than LAPACK's own routine."""
    if len(factor) <= _SMALL:
        result = factor * _IS_UPPER[: len(factor), : len(factor)]
        _call("trtri", _UPPER, _ANY_DIAGONAL, len(result), result, len(result))
        return result
    result, half = np.zeros_like(factor), len(factor) // 2
    first = result[:half, :half] = inverted(factor[:half, :half])
    last = result[half:, half:] = inverted(factor[half:, half:])
    result[:half, half:] = first @ -factor[:half, half:] @ last
    return result


def _call(name: str, *arguments: bytes | int | Array) -> bool:
    arrays, status = [one for one in arguments if isinstance(one, np.ndarray)], ctypes.c_int()
    if not all(one.flags.c_contiguous and one.shape[1] == len(arrays[0]) for one in arrays):
        raise ValueError("LAPACK would read past the end of an array.")
    routine = _routine(_LETTERS[arrays[0].dtype] + name, len(arguments) + 1)
    routine(*map(_pointer, arguments), ctypes.byref(status))
    return status.value == 0


def _pointer(argument: bytes | int | Array) -> Any:
    if isinstance(argument, np.ndarray):
        return argument.ctypes.data
    return argument if isinstance(argument, bytes) else ctypes.byref(ctypes.c_int(argument))


@cache
def _routine(name: str, n_arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * n_arguments)(address)


class RidgeSystem:
    """One factorisation, in the precision of the Gram matrix, which it overwrites."""

    def __init__(self, gram: Array, ridges: Array) -> None:
        self.ridges, diagonal = ridges.astype(gram.dtype), gram.diagonal().copy()
        self._factor = gram = np.ascontiguousarray(gram)
        np.fill_diagonal(gram, diagonal + self.ridges)
        while not factorise(gram):  # Rounding outweighed the smallest ridges.
            if not self.ridges.min() < len(gram) * diagonal.max():
                raise np.linalg.LinAlgError("The kernel matrix is not positive definite.")
            self.ridges = np.maximum(self.ridges, 10 * self.ridges.min() + 1e-12)
            gram[:] = np.tril(gram, -1) + np.tril(gram, -1).T + np.diag(diagonal + self.ridges)

    def solve(self, targets: Array) -> Array:
        """The coefficients, as rows × columns."""
        return solved(self._factor, targets)

    @cached_property
    def inverse(self) -> Array:
        """H."""
        return self._root @ self._root.T

    @cached_property
    def _root(self) -> Array:
        return inverted(self._factor)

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
