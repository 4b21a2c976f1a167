"""Type names for arrays, dense or sparse."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Samples by features: an array or a SciPy CSR matrix, which has no type stubs.
Rows: TypeAlias = Any


def stacked(parts: list[Rows]) -> Rows:
    """One below another, all dense or all sparse."""
    if isinstance(parts[0], np.ndarray):
        return np.vstack(parts)
    from scipy import sparse

    return sparse.vstack(parts, "csr")
