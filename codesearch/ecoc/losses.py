"""Losses of u = entry × margin. Each is ½ at u = 0."""

import math
from collections.abc import Callable

import numpy as np

from codesearch.core.arrays import Array

_BEND = 0.1  # Squareplus is nearly 0 above this margin, and nearly linear below minus it.

LOSSES: dict[str, Callable[[Array], Array]] = {
    "squareplus": lambda u: (np.sqrt(u * u + _BEND**2) - u) / (2 * _BEND),
    "hinge": lambda u: np.maximum(1 - u, 0) / 2,
    "linear": lambda u: (1 - u) / 2,
    "exponential": lambda u: np.exp(np.minimum(-u, 60)) / 2,
    "logistic": lambda u: np.logaddexp(0, -u) / (2 * math.log(2)),
    "quadratic": lambda u: (1 - u) ** 2 / 2,
    "hamming": lambda u: (1 - np.sign(u)) / 2,
}
