"""Type names for arrays, dense or sparse."""

import threading
from collections.abc import Iterator
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Samples by features: an array or a SciPy CSR matrix, which has no type stubs.
Rows: TypeAlias = Any
CHUNK_CELLS = 2**17


def row_chunks(n_samples: int, n_features: int) -> Iterator[slice]:
    """Split rows into pieces small enough to stay in the processor's cache."""
    step = max(CHUNK_CELLS // max(n_features, 1), 16)
    return (slice(start, start + step) for start in range(0, n_samples, step))


def stacked(parts: list[Rows]) -> Rows:
    """One below another, sparse if any is."""
    if all(isinstance(one, np.ndarray) for one in parts):
        return np.vstack(parts)
    from scipy import sparse

    return sparse.vstack(list(map(sparse.csr_matrix, parts)), "csr")


_scratch = threading.local()


def thread_zeros(size: int) -> Array:
    """At least so many, as float32, which the caller must leave as zeros. Fresh ones are slow."""
    if len(zeros := getattr(_scratch, "zeros", ())) < size:
        zeros = _scratch.zeros = np.zeros(size, np.float32)
    return cast(Array, zeros)
