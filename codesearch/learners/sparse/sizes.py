"""The bytes that sparse columns take once exported, and their whole coding matrix."""

from typing import Any

import numpy as np
from scipy import sparse

VALUE_BITS, FINGERPRINT_BITS = 4, 16
_BYTES_OF_A_BUCKET = 1000  # of the size limit


def weight_bits(n_columns: int) -> int:
    """A weight has its column, its value, and a mark if it is its feature's last."""
    return (n_columns - 1).bit_length() + VALUE_BITS + 1


def table_bytes(n_weights: int, n_features: Any, groups: sparse.csc_array) -> int:
    """A feature that has weights takes two bytes, and so do a group and each of its entries."""
    weights = -(-n_weights * weight_bits(sum(groups.shape)) // 8)
    return int(weights + 2 * (n_features + groups.shape[1] + groups.nnz))


def hash_bits(max_bytes: int) -> int:
    """The bits of a term's hash: a fingerprint, and the number of a bucket of about 100 terms."""
    return FINGERPRINT_BITS + int(np.clip(np.log2(max_bytes / _BYTES_OF_A_BUCKET), 0, 12))


def whole_code(groups: sparse.csc_array) -> sparse.csc_array:
    """Classes × columns: each class's own column, and then the groups."""
    return sparse.hstack([sparse.eye_array(groups.shape[0], dtype=groups.dtype), groups], "csc")
