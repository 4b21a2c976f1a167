"""Losses of u = entry × margin. Each is ½ at u = 0."""

import math
from collections.abc import Callable

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled

BEND = 0.1  # Squareplus is nearly 0 above this margin, and nearly linear below minus it.

LOSSES: dict[str, Callable[[Array], Array]] = {
    "squareplus": lambda u: (np.sqrt(u * u + BEND**2) - u) / (2 * BEND),
    "hinge": lambda u: np.maximum(1 - u, 0) / 2,
    "linear": lambda u: (1 - u) / 2,
    "exponential": lambda u: np.exp(np.minimum(-u, 60)) / 2,
    "logistic": lambda u: np.logaddexp(0, -u) / (2 * math.log(2)),
    "quadratic": lambda u: (1 - u) ** 2 / 2,
    "hamming": lambda u: (1 - np.sign(u)) / 2,
}


@compiled
def summed_squareplus(
    margins: Array, pointers: Array, codewords: Array, signs: Array, n_codewords: int
) -> Array:
    """Each codeword's loss, in one pass over the margins. The code is given column by column."""
    sums = np.zeros((n_codewords, margins.shape[1]), margins.dtype)
    losses = np.empty((2, margins.shape[1]), margins.dtype)
    floor, slope = np.float32(BEND**2), np.float32(1 / (2 * BEND))
    for column in range(len(margins)):
        for i in range(margins.shape[1]):
            f = margins[column, i]
            root = np.sqrt(f * f + floor)
            losses[0, i], losses[1, i] = (root - f) * slope, (root + f) * slope
        for p in range(pointers[column], pointers[column + 1]):
            r, side = codewords[p], int(signs[p] < 0)
            for i in range(margins.shape[1]):
                sums[r, i] += losses[side, i]
    return sums
