"""Hamming distances between ternary codewords."""

import numpy as np
from numpy.typing import ArrayLike

from codesearch.core.arrays import Array


def hamming_distances(matrix: ArrayLike, *, zeros_count_half: bool = False) -> Array:
    """The distance between each two codewords. Leading axes are a stack of matrices.

    Opposed entries count 1. A column where either has a zero counts ½ or nothing.
    """
    values = np.array(matrix, dtype=np.float32)
    agreement = values @ np.swapaxes(values, -1, -2)
    if zeros_count_half:
        return (values.shape[-1] - agreement) / 2
    np.abs(values, out=values)
    return (values @ np.swapaxes(values, -1, -2) - agreement) / 2


def min_distance(
    entries: Array, row_classes: Array | None = None, zeros_count_half: bool = False
) -> float:
    """The smallest distance between codewords of different classes."""
    classes = np.arange(len(entries)) if row_classes is None else row_classes
    distances = hamming_distances(entries, zeros_count_half=zeros_count_half)
    return float(distances[classes[:, None] != classes].min())
