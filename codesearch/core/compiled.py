"""One way to compile a hot loop.

A cached function goes stale when a function that it calls in another file changes, so a compiled
function calls only those of its own file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums. Infinities keep their meaning, unlike with fastmath=True.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def _compile(function: Function, **extra: Any) -> Function:
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", **extra}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile in every process.
        return cast(Function, numba.njit(**options)(function))


def compiled(function: Function) -> Function:
    """Compile a serial function that releases the GIL and is cached between runs."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """Compile a small helper into its callers, so that their loops still vectorise."""
    return _compile(function, forceinline=True)


def borrowing(function: Function) -> Function:
    """As `inlined`, for a helper that takes arrays but makes none.

    Counting references to its arguments would cost more than a short loop's work.
    """
    return _compile(function, forceinline=True, _nrt=False)
