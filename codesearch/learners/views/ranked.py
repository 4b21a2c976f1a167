"""The ranked and curved views: each value's mid-rank, through its feature's learned curve.

A steep piece acts as a tree's threshold, and a flat curve drops the feature. Where a feature has
two values, as a category's mark or a missing flag has, its curve is one weight.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.data.features import Features
from codesearch.learners.adam import Parameters
from codesearch.learners.kernel.manhattan import Panels, distance_slopes, feature_sums
from codesearch.learners.kernel.merging import FEWEST_MERGED
from codesearch.learners.views.descent import RATE, Backward, Descent
from codesearch.learners.views.linear import LEARNED_MATRIX_UP_TO, first_log_weights, learned_map
from codesearch.learners.views.view import BaseView, Operation, Table, kernel_settings, single

_PIECES = 16
_PENALTY = 10.0
_KNOTS = 129
_SPAN = 12**0.5  # of plain ranks, whose variance is 1


class Curves:
    """Of ranks between 0 and 1."""

    def __init__(self, ranks: Array, log_weights: Array) -> None:
        self._ranks, width = ranks, ranks.shape[1]
        deviations = np.abs(ranks - ranks.mean(axis=0)).mean(axis=0)
        spread = float(2**0.5 * deviations @ np.exp(log_weights)) or 1.0
        # The logs of the overall slope, of each feature's, and of each piece's.
        self.start = [np.array([-np.log(spread)]), log_weights, np.zeros((width, _PIECES))]
        self.rates = [RATE, RATE, 0.3 * RATE]
        self.penalties = [0.0, _PENALTY, _PENALTY]

    @staticmethod
    def at(values: Parameters, ranks: Array) -> Array:
        """Each curve's height, for rows × features."""
        rises, (pieces, shares) = _rises(values), _places(ranks)
        return (rises.cumsum(axis=1) - rises).take(pieces) + shares * rises.take(pieces)

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        z = single(self.at(values, self._ranks[rows]))
        exponents = -Panels.of(z).negated_distances(z, feature_sums(z))[:, : len(z)]

        def backward(slopes: Array) -> Parameters:
            by_z, rises = distance_slopes(slopes, z, z).T, _rises(values)
            pieces, shares = (one.T for one in _places(self._ranks[rows]))
            whole, part = (
                np.bincount(pieces.ravel(), one.ravel(), rises.size).reshape(rises.shape)
                for one in (by_z, by_z * shares)
            )
            # A piece lifts the rows on it in part, and all rows above it wholly.
            by_pieces = 2 * rises * (part + whole.sum(axis=1, keepdims=True) - whole.cumsum(axis=1))
            return [by_pieces.sum().reshape(1), by_pieces.sum(axis=1), by_pieces]

        return np.maximum(exponents, 0), backward


def _rises(values: Parameters) -> Array:
    overall, by_feature, by_piece = values
    return np.exp(overall + by_feature[:, None] + by_piece) / _PIECES


def _places(ranks: Array) -> tuple[Array, Array]:
    """Each rank's piece, counted through all features, and how far along it lies."""
    pieces = np.minimum((ranks * _PIECES).astype(np.int32), _PIECES - 1)
    return pieces + _PIECES * np.arange(ranks.shape[1]), ranks * _PIECES - pieces.astype("f4")


@dataclass(frozen=True, eq=False)
class RankedView(BaseView):
    """Each feature's `knots` are joined to its `levels` by straight lines, flat at the ends."""

    knots: Table = None
    levels: Table = None

    kernel, learns_kernel = "laplacian", True

    def suits(self, features: Features) -> bool:
        return isinstance(features.matrix, np.ndarray)

    def expected_size(self, features: Features) -> int:
        n_rows, n_features = features.matrix.shape
        return 8 * n_features * _knot_count(n_rows, _KNOTS)

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        plain = plain_ranks(features.matrix, weights, _KNOTS)
        ranks, width = plain.transform(features) / _SPAN + 0.5, len(plain.knots)
        descent = Descent.on(ranks, y, weights, self.effort, rng, by_odds=True)
        values, ridge = descent.run(Curves(ranks, first_log_weights(ranks, y)))
        levels = width * Curves.at(values, plain.levels.T / _SPAN + 0.5).T
        levels -= levels.mean(axis=1, keepdims=True)
        learned = kernel_settings(width, ridge, weights)
        return replace(self, knots=plain.knots, levels=single(levels), learned=learned)

    def transform(self, features: Features) -> Array:
        X = single(features.matrix)
        ranks = np.empty_like(X)
        _interpolate(X, self.knots, self.levels, ranks)
        return ranks

    @property
    def cost(self) -> float:
        """A step of a binary search counts as one multiply-add."""
        return len(self.knots) * (2.0 + (self.knots.shape[1] - 1).bit_length())

    def pulled_back(self, gradients: Array) -> Array:
        """Along the features' ranks."""
        return gradients * (self.levels[:, -1] - self.levels[:, 0])

    def operations(self) -> list[Operation]:
        return [("ranks", {"knots": self.knots, "levels": self.levels})]

    def restored(self, state: dict[str, Array], n_inputs: int) -> Self:
        shape = (n_inputs, max(2, state["knots"].shape[-1]))
        if not state["knots"].shape == state["levels"].shape == shape:
            raise ValueError("the ranks do not fit the features")
        return super().restored(state, n_inputs)


def plain_ranks(X: Array, weights: Array, n_knots: int) -> RankedView:
    """The ranked view without its learned curves.

    A knot is the mean of a few neighbouring values, since features that rise together would
    spell out whole rows. No value is in two knots, unless there are hardly any.
    """
    values, ranks = mid_ranks(np.asarray(X, np.float32), weights)
    width, count = min(FEWEST_MERGED, len(X)), _knot_count(len(X), n_knots)
    places = np.linspace(0, len(X) - width, count).astype(int)[:, None] + np.arange(width)
    knots, ranks = (single(a[:, places].mean(axis=2, dtype=np.float64)) for a in (values, ranks))
    return RankedView(knots, (ranks - np.float32(0.5)) * np.float32(_SPAN))


def mid_ranks(X: Array, weights: Array) -> tuple[Array, Array]:
    """Each feature's sorted values, and for each the share of weight below it plus half its own."""
    order = np.argsort(X.T, axis=1)
    values, shares = np.take_along_axis(X.T, order, axis=1), (weights / weights.sum())[order]
    above = np.cumsum(shares, axis=1)
    is_step = np.diff(values, axis=1) > 0
    starts = np.where(np.pad(is_step, ((0, 0), (1, 0))), above - shares, 0)
    ends = np.where(np.pad(is_step, ((0, 0), (0, 1))), above, 1)
    ranks = np.maximum.accumulate(starts, axis=1) / 2
    ranks += np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1] / 2
    return np.ascontiguousarray(values), single(ranks)


def _knot_count(n_rows: int, most: int) -> int:
    return max(2, min(most, n_rows // FEWEST_MERGED))


@borrowing
def _interpolate(X: Array, knots: Array, levels: Array, result: Array) -> None:
    last = knots.shape[1] - 1
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            x, least, most, count = X[i, j], knots[j, 0], knots[j, last], np.int32(0)
            x = least if x < least else (most if x > most else x)
            for k in range(last):  # In vectors, this beats a binary search's wrong guesses.
                count = np.int32(count + np.int32(knots[j, k] <= x))
            low = count - (count > 0)
            width = knots[j, low + 1] - knots[j, low]
            share = (x - knots[j, low]) / width if width > 0 else np.float32(0)
            result[i, j] = levels[j, low] + share * (levels[j, low + 1] - levels[j, low])


@dataclass(frozen=True, eq=False)
class CurvedView(RankedView):
    """The curves' heights @ `axes`. On wide data, the `levels` hold a weight in its place."""

    axes: Table = None

    kernel, builds_on = "rbf", "ranked"

    def suits(self, features: Features) -> bool:
        return BaseView.suits(self, features)

    def expected_size(self, features: Features) -> int:
        width = features.matrix.shape[1]
        return super().expected_size(features) + 4 * width**2 * (width <= LEARNED_MATRIX_UP_TO)

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        found = learned_map(self.transform(features), y, weights, self.effort, rng)
        levels = self.levels * found.scales[:, None]
        return replace(self, levels=levels, axes=found.matrix, learned=found.settings)

    def transform(self, features: Features) -> Array:
        heights = super().transform(features)
        return heights if self.axes is None else heights @ self.axes

    @property
    def cost(self) -> float:
        return super().cost + (0 if self.axes is None else self.axes.size)

    def pulled_back(self, gradients: Array) -> Array:
        return super().pulled_back(gradients if self.axes is None else gradients @ self.axes.T)

    def operations(self) -> list[Operation]:
        product = [] if self.axes is None else [("product", {"matrix": self.axes})]
        return [*super().operations(), *product]
