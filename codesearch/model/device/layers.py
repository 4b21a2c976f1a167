"""The layers of an integer model, bit for bit as `integer.h.jinja` computes them.

The tables have the types that a board stores them in. Sums are exact here, and are proved to fit
32 bits there.
"""

from dataclasses import dataclass
from typing import ClassVar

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


@dataclass(frozen=True, eq=False)
class IntegerCurves:
    """The view: straight pieces for each number, and a few levels for each category."""

    knots: Array  # int16, numbers × (pieces + 1)
    levels: Array  # uint8, numbers × (pieces + 2): at each knot, and last for a missing value
    positions: Array  # of the numbers among the features
    # Each further unit reads a category, and has a level for each of its values and for any other.
    sources: Array
    counts: Array
    marks: Array  # uint8: those levels, unit after unit

    @property
    def n_pieces(self) -> int:
        """Of each curve."""
        return self.knots.shape[1] - 1

    @property
    def width(self) -> int:
        """Its units."""
        return len(self.knots) + len(self.sources)

    def places(self, features: Array) -> Array:
        """Where each unit reads its levels, in 256ths of the step from one to the next."""
        values, knots = features[:, self.positions].astype(np.int64), self.knots.astype(np.int64)
        pieces, numbers = np.zeros_like(values), np.arange(len(knots))
        for knot in knots.T[1:-1]:
            pieces += values >= knot
        low, high = knots[numbers, pieces], knots[numbers, pieces + 1]
        places = 256 * pieces + np.where(values > low, fraction(values - low, high - low), 0)
        kinds = features[:, self.sources].astype(np.int64)
        kinds = np.where((kinds >= 0) & (kinds < self.counts), kinds, self.counts)
        return np.hstack(
            [np.where(values == MISSING, 256 * (self.n_pieces + 1), places), 256 * kinds]
        )

    @property
    def sizes(self) -> Array:
        """The levels of each unit."""
        return np.r_[np.full(len(self.knots), self.n_pieces + 2), self.counts + 1].astype(np.int64)

    def __call__(self, features: Array) -> Array:
        levels = np.r_[self.levels.ravel(), self.marks, 0].astype(np.int64)
        steps, parts = np.divmod(self.places(features), 256)
        steps += np.cumsum(self.sizes) - self.sizes
        return levels[steps] * (256 - parts) + levels[steps + 1] * parts >> 4


@dataclass(frozen=True, eq=False)
class Hyperplanes:
    """Hyperplanes, held between 0 and `top`. Without a top, they are the classes' scores."""

    weights: Array  # int8, units × inputs
    biases: Array  # int16
    bias_shift: int
    shift: int
    top: int
    n_bits: int = 8  # of a weight: 8 or 4

    kind: ClassVar = "hyperplanes"

    @property
    def stored(self) -> Array:
        """The weights on a board. Those of four bits go in pairs, each with 8 added."""
        if self.n_bits == 8:
            return self.weights
        halves = np.pad(self.weights, ((0, 0), (0, self.weights.shape[1] % 2))) + 8
        return (halves[:, ::2] + 16 * halves[:, 1::2]).astype(np.uint8)

    @property
    def width(self) -> int:
        """Its units."""
        return len(self.weights)

    def largest_sum(self, top_input: int) -> int:
        """That any input can give, at any point on the way."""
        biases = abs(self.biases.astype(np.int64)) << self.bias_shift
        return int((biases + top_input * abs(self.weights.astype(np.int64)).sum(axis=1)).max())

    def __call__(self, inputs: Array) -> Array:
        sums = (inputs @ self.weights.T.astype(np.float64)).astype(np.int64)
        sums += self.biases.astype(np.int64) << self.bias_shift
        return np.minimum(np.maximum(sums, 0) >> self.shift, self.top) if self.top else sums


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Kernel values: ½ to the power of each unit's gain × its distance."""

    weights: Array  # uint8, units × inputs: a sixteenth of each point
    gains: Array  # uint8
    power: int  # 1 for the L1 distance, 2 for the squared Euclidean one
    early_shift: int
    shift: int

    kind: ClassVar = "prototypes"

    @property
    def stored(self) -> Array:
        """The weights on a board."""
        return self.weights

    @property
    def width(self) -> int:
        """Its units."""
        return len(self.weights)

    def __call__(self, inputs: Array) -> Array:
        metric = "cityblock" if self.power == 1 else "sqeuclidean"
        from scipy.spatial.distance import cdist  # Other models do without this import.

        distances = cdist(inputs, 16.0 * self.weights, metric).astype(np.int64)
        return half_to(np.minimum(distances >> self.early_shift, FAR) * self.gains >> self.shift)


Layer = Hyperplanes | Prototypes


def largest_weight(n_bits: int) -> int:
    """Of a hyperplane, on either side of 0."""
    return (1 << n_bits - 1) - 1
