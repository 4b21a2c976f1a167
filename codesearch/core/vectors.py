"""A hint for compiled loops that arithmetic, not memory, holds back."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def _widest_vectors(_: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        # llvmlite's own `add` takes only the attributes that it lists.
        if isinstance(attributes := builder.function.attributes, set):
            set.add(attributes, '"prefer-vector-width"="512"')

    return types.void(), generate


# Called in a compiled function, it lets that one use 512-bit vectors, which LLVM avoids unasked.
use_widest_vectors: Any = _widest_vectors
