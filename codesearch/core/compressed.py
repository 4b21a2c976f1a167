"""Sparse matrices as compiled loops take them."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows


def single_csr(X: Rows) -> sparse.csr_array:
    """Dense or sparse rows, as CSR in single precision."""
    return sparse.csr_array(X, dtype=np.float32)


def compressed(matrix: Any) -> tuple[Array, Array, Array]:
    """The values, indices and starts of a CSR or CSC matrix. Unsigned indices are read quicker."""
    indices, starts = (one.astype(np.int32, copy=False) for one in (matrix.indices, matrix.indptr))
    return matrix.data.view(np.float32), indices.view(np.uint32), starts.view(np.uint32)


def entries_kept(matrix: sparse.csr_array, is_kept: Array) -> sparse.csr_array:
    """A copy with only the marked entries."""
    starts = np.r_[np.int32(0), np.cumsum(is_kept, dtype=np.int32)][matrix.indptr]
    return sparse.csr_array((matrix.data[is_kept], matrix.indices[is_kept], starts), matrix.shape)


def with_values(matrix: Any, values: Array) -> Any:
    """A matrix with the same entries, which it shares."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)
