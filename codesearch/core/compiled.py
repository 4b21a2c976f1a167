"""How a hot loop is compiled.

A cached function goes stale when a function that it calls in another file changes, so a compiled
function calls only those of its own file.

A first run waits for the compiler. Each NumPy function that a loop calls is compiled too, for each
type, so let Python make the arrays.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    # Enough freedom to vectorise sums. Infinities keep their meaning, unlike with fastmath=True.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def _compile(function: Function, **extra: Any) -> Function:
    options = {"nogil": True, **_OPTIONS, **extra}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # No cache folder is writable: compile in every process.
        return cast(Function, numba.njit(**options)(function))


def compiled(function: Function) -> Function:
    """Compile a serial function that releases the GIL and is cached between runs."""
    return _compile(function)


def borrowing(function: Function) -> Function:
    """As `compiled`, for a function that makes and returns no array.

    It counts no references, which is quicker both to compile and to run.
    """
    return _compile(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A helper that is compiled into its callers. It makes no array, and Python never calls it."""
    return cast(Function, register_jitable(forceinline=True, _nrt=False, **_OPTIONS)(function))
