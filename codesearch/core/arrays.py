"""Type names for arrays, dense or sparse."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Samples by features: an array or a SciPy CSR matrix, which has no type stubs.
Rows: TypeAlias = Any


def stacked(parts: list[Rows]) -> Rows:
    """One below another, sparse if any is."""
    if all(isinstance(one, np.ndarray) for one in parts):
        return np.vstack(parts)
    from scipy import sparse

    return sparse.vstack(list(map(sparse.csr_matrix, parts)), "csr")
