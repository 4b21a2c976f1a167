"""A rising curve of each feature's rank, under the Laplacian kernel.

A steep piece acts as a tree's threshold, and a flat curve drops the feature. Where a feature has
two values, as a category's mark or a missing flag has, its curve is one weight.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.core.vectors import use_widest_vectors
from codesearch.learners.kernel.manhattan import Panels, feature_sums
from codesearch.views.adam import Parameters
from codesearch.views.descent import RATE, Backward
from codesearch.views.view import single

_PIECES, _CACHED_ROWS = 16, 16
_PULL = 10.0


class Curves:
    """Of ranks between 0 and 1."""

    def __init__(self, ranks: Array, log_weights: Array) -> None:
        self._ranks, width = ranks, ranks.shape[1]
        deviations = np.abs(ranks - ranks.mean(axis=0)).mean(axis=0)
        spread = float(2**0.5 * deviations @ np.exp(log_weights)) or 1.0
        # The logs of the overall slope, of each feature's, and of each piece's.
        self.start = [np.array([-np.log(spread)]), log_weights, np.zeros((width, _PIECES))]
        self.rates = [RATE, RATE, 0.3 * RATE]
        self.pulls = [0.0, _PULL, _PULL]

    @staticmethod
    def at(values: Parameters, ranks: Array) -> Array:
        """Each curve's height, for rows × features."""
        rises, (pieces, shares) = _rises(values), _places(ranks)
        return (rises.cumsum(axis=1) - rises).take(pieces) + shares * rises.take(pieces)

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        z = single(self.at(values, self._ranks[rows]))
        exponents = -Panels.of(z).negated_distances(z, feature_sums(z))[:, : len(z)]

        def backward(slopes: Array) -> Parameters:
            by_z, rises = np.zeros((z.shape[1], len(z)), np.float32), _rises(values)
            _signed_sums(single(slopes), single(z.T), by_z)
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


@borrowing
def _signed_sums(slopes: Array, z: Array, sums: Array) -> None:
    """sums[k, i] = Σⱼ slopes[i, j] × sign(z[k, i] − z[k, j])."""
    use_widest_vectors()
    for first in range(0, len(slopes), _CACHED_ROWS):
        for k in range(len(z)):
            for i in range(first, min(first + _CACHED_ROWS, len(slopes))):
                own, below, above = z[k, np.uint64(i)], np.float32(0), np.float32(0)
                for j in range(len(slopes)):
                    slope = slopes[np.uint64(i), j]
                    below += slope if z[k, j] < own else np.float32(0)
                    above += slope if z[k, j] > own else np.float32(0)
                sums[k, i] = below - above
