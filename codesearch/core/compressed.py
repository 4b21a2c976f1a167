"""Sparse matrices as compiled loops take them."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows

_BLANK = {"maxprint": 50}


def single_csr(X: Rows) -> sparse.csr_array:
    """Dense or sparse rows, as CSR in single precision."""
    return sparse.csr_array(X, dtype=np.float32)


def compressed(matrix: Any) -> tuple[Array, Array, Array]:
    """The values, indices and starts of a CSR or CSC matrix. Unsigned indices are read quicker."""
    indices, starts = matrix.indices, matrix.indptr
    if indices.itemsize != 4 or starts.itemsize != 4:
        indices, starts = indices.astype(np.int32), starts.astype(np.int32)
    return matrix.data.view(np.float32), indices.view(np.uint32), starts.view(np.uint32)


def compressed_rows(X: Rows) -> tuple[Array, Array, Array]:
    """The same, of rows in any form."""
    is_ready = type(X) is sparse.csr_matrix and X.data.dtype.char == "f"
    return compressed(X if is_ready else single_csr(X))


def entries_kept(matrix: sparse.csr_array, is_kept: Array) -> sparse.csr_array:
    """A copy with only the marked entries."""
    starts = np.r_[np.int32(0), np.cumsum(is_kept, dtype=np.int32)][matrix.indptr]
    return sparse.csr_array((matrix.data[is_kept], matrix.indices[is_kept], starts), matrix.shape)


def with_values(matrix: Any, values: Array) -> Any:
    """A matrix with the same entries, which it shares."""
    return type(matrix)((values, matrix.indices, matrix.indptr), matrix.shape)


def assembled(values: Array, indices: Array, starts: Array, width: int) -> sparse.csr_matrix:
    """CSR rows from sound parts. SciPy's own checks would take longer than predicting a row."""
    matrix = sparse.csr_matrix.__new__(sparse.csr_matrix)
    shape = len(starts) - 1, width
    vars(matrix).update(_BLANK, data=values, indices=indices, indptr=starts, _shape=shape)
    return matrix
