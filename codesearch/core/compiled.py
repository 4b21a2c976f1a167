"""How a hot loop is compiled, and cached between runs.

A cached function goes stale when a function that it calls in another file changes, so a compiled
function calls only those of its own file.

A first run waits for the compiler. Each NumPy function that a loop calls is compiled too, for each
type, so let Python make the arrays.
"""

import gc
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import caching, cgutils, codegen, compiler, serialize
from numba.core.dispatcher import Dispatcher
from numba.extending import intrinsic, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


class _CheckedCode(caching.CompileResultCacheImpl):
    """Damaged machine code would crash the process, so it is stored with a checksum."""

    def reduce(self, result: Any) -> tuple[int, bytes]:
        content = serialize.dumps(super().reduce(result))
        return zlib.crc32(content), content

    def rebuild(self, target_context: Any, payload: tuple[int, bytes]) -> Any:
        checksum, content = payload
        if zlib.crc32(content) != checksum:
            raise ValueError("The cached code is damaged.")
        return super().rebuild(target_context, pickle.loads(content))


class ForgivingCache(caching.FunctionCache):
    """Unpickling damaged bytes can raise any type of error."""

    _impl_class = _CheckedCode
    is_borrowing = False

    @property
    def has_code(self) -> bool:
        """Whether an earlier run compiled the function as it is now."""
        with suppress(Exception):
            return bool(self._cache_file._load_index())
        return False

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            # Numba would first import all that it can compile, which is slow.
            if self.is_borrowing:
                return self._load_overload(signature, target_context)
            return super().load_overload(signature, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()  # A damaged index would refuse the new code too.
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, result)


class _Library(codegen.JITCodeLibrary):
    """Where no references are counted, the passes on the whole module do all the work.

    This class and the next override numba's private methods. Should those go, code still
    compiles, only more slowly.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass


class _HelperLibrary(_Library):
    """Numba would optimise a helper and emit it, and then do both again in each caller."""

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and b"alwaysinline" in b" ".join(function.attributes):
                function.linkage = "available_externally"


class _Compiler(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        if not self.state.flags.nrt:
            kind = _HelperLibrary if self.state.flags.forceinline else _Library
            self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # The compiler makes many objects, and little garbage.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


_OPTIONS = {
    # Enough freedom to vectorise sums. Infinities keep their meaning, unlike with fastmath=True.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": _Compiler,
}


def _compile(function: Function, **extra: Any) -> Function:
    options = {"nogil": True, "forceinline": False, **_OPTIONS, **extra}
    dispatcher = numba.njit(**options)(function)
    with suppress(RuntimeError):  # No cache folder is writable: compile in every process.
        dispatcher._cache = ForgivingCache(function)  # `cache=True` puts numba's own here.
        dispatcher._cache.is_borrowing = not options.get("_nrt", True)
    return cast(Function, dispatcher)


def is_compiled(module: ModuleType) -> bool:
    """Whether any of its loops is ready, in this process or from an earlier one."""
    loops = [one for one in vars(module).values() if isinstance(one, Dispatcher)]
    return any(one.signatures or getattr(vars(one)["_cache"], "has_code", False) for one in loops)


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
    options = {"forceinline": True, "_nrt": False, "no_rewrites": True, **_OPTIONS}
    return cast(Function, register_jitable(**options)(function))


@intrinsic
def _widest_vectors(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # llvmlite's own `add` takes only the attributes that it lists.
        if isinstance(attributes := builder.function.attributes, set):
            set.add(attributes, '"prefer-vector-width"="512"')

    return types.void(), generate


# Called in a compiled function, it lets that one use 512-bit vectors, which LLVM avoids unasked.
use_widest_vectors: Any = _widest_vectors


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        first = context.make_array(array)(context, builder, values[0]).data
        offset = context.cast(builder, values[1], place, types.intp)
        address = builder.bitcast(builder.gep(first, [offset]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read data soon

    return types.void(array, place), generate


# `prefetch(array, place)` asks for an entry of a flat array, and does not wait for it.
prefetch: Any = _prefetch
