"""The two helpers of `templates/integer.h.jinja`, bit for bit."""

import numpy as np

from codesearch.core.arrays import Array

MISSING, LARGEST = -32768, 32767  # of a feature
GRID = 4095  # the top of the curves' outputs, and of whatever prototypes are compared with
TOP = 16383  # of any other activation
FAR = 2**24 - 1  # A distance is held here, so that a byte times it fits 32 bits.
# So many activations times a byte, with a bias, fit 31 bits.
MOST_INPUTS, MOST_UNITS = 2000, 1000
MOST_CLASSES = 200


def fraction(part: Array, whole: Array) -> Array:
    """256 × part / whole, rounded down, and 255 at most. C finds it bit by bit."""
    return np.where(part >= whole, 255, (part << 8) // np.maximum(whole, 1))


def half_to(power: Array) -> Array:
    """`TOP` × 2 ** (−power / 256), within half a percent."""
    rest = power & 255
    return (TOP - (rest * (44032 - 44 * rest) >> 10)) >> np.minimum(power >> 8, 14)
