"""Type names for arrays."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# Samples by features: an array or a SciPy CSR matrix, which has no type stubs.
Rows: TypeAlias = Any
