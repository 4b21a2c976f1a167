"""LAPACK's Cholesky routines, in place. Through ctypes, since SciPy's wrappers hold the GIL."""

import ctypes
from functools import cache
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
