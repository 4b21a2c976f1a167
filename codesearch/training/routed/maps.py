"""The free parameters of a routed code's views, as maps for the descent."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.adam import Parameters
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.kernel.manhattan import distance_slopes
from codesearch.learners.views.descent import Backward
from codesearch.learners.views.view import single
from codesearch.model.routed.similarity import Similarity


@dataclass
class WeightsMap:
    """A weight for each part of the features. Numbers add L1 distances, and the rest squares."""

    X: Rows
    parts: Array  # of each feature
    n_numbers: int | None  # which come first in a sparse table; None for dense rows
    first: Array  # the weights at the start

    def __post_init__(self) -> None:
        self.start = [np.zeros(len(self.first)), np.zeros(1)]  # the logs of the weights, and of γ
        self.rates = [0.12, 0.1] if self.n_numbers is None else [0.15, 0.05]
        self.penalties = [0.0, 0.0]

    def weights(self, values: Parameters) -> Array:
        """Each part's weight."""
        return self.first * np.exp(values[0] + values[1])

    def view(self, weights: Array) -> Similarity:
        """The view of these weights. The scale of a squared feature is its weight's root."""
        scales = weights[self.parts]
        if self.n_numbers is not None:
            scales[self.n_numbers :] **= 0.5
        return Similarity(scales=single(scales), n_numbers=self.n_numbers)

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        points = (view := self.view(self.weights(values)))(self.X[rows])

        def backward(slopes: Array) -> Parameters:
            by_features, numbers = np.zeros(len(self.parts)), dense(points[:, : self.n_numbers])
            if self.n_numbers is not None:  # Σᵢⱼ slopesᵢⱼ (zᵢₖ − zⱼₖ)², from the stored entries
                used, places = np.unique(points.indices, return_inverse=True)
                compact = sparse.csr_array(
                    (points.data, places, points.indptr), (len(rows), len(used))
                )
                owners = np.repeat(np.arange(len(rows)), np.diff(points.indptr))
                terms = (
                    slopes.sum(axis=1)[owners] * points.data - (compact.T @ slopes)[places, owners]
                )
                by_features += np.bincount(points.indices, 2 * points.data * terms, len(self.parts))
            numbers = numbers - numbers[0]
            by_numbers = 2 * (numbers * distance_slopes(slopes, numbers, numbers)).sum(axis=0)
            by_features[: len(by_numbers)] = by_numbers
            by_weights = np.bincount(self.parts, by_features)
            return [by_weights, by_weights.sum(keepdims=True)]

        return view.distances(points, points), backward


class ProjectionMap:
    """From these axes: a weight for each feature, a shift of each entry, and a mix of the axes."""

    def __init__(self, x: Array, axes: Array) -> None:
        self._x, self._axes, n_axes = x, axes, axes.shape[1]
        self._steps = np.sqrt(np.square(axes).mean(axis=1, keepdims=True))
        # The last holds the log of γ, and the logit of half the kernel's power.
        self.start = [np.zeros((len(axes), 1)), 0 * axes, np.eye(n_axes), np.array([0, 1])]
        self.rates, self.penalties = [0.03, 0.025, 0.025 / n_axes**0.5, 0.04], [0.0] * 4

    def parts(self, values: Parameters) -> tuple[Array, Array, float]:
        """The axes before their mix, the mix, and the kernel's power."""
        log_weights, shifts, mix, (log_gamma, bend) = values
        shifted = np.exp(log_weights + log_gamma) * (self._axes + self._steps * shifts)
        return shifted, mix, 2 / float(1 + np.exp(-bend))

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        (shifted, mix, power), batch = self.parts(values), self._x[rows] - self._x[rows[0]]
        points = batch @ (shifted @ mix)
        squares = Similarity().distances(points, points, np.float64) + 1e-9
        exponents = np.exp(power / 2 * (logs := np.log(squares)))

        def backward(slopes: Array) -> Parameters:
            by_logs = slopes * exponents
            pairs = by_logs / squares * (2 * power)
            by_axes = batch.T @ (pairs.sum(axis=1, keepdims=True) * points - pairs @ points)
            by_weights = ((by_shifted := by_axes @ mix.T) * shifted).sum(axis=1, keepdims=True)
            by_bend = np.vdot(by_logs, logs) / 2 * power * (1 - power / 2)
            by_shifts = by_shifted * self._steps * np.exp(values[0] + values[3][0])
            return [
                by_weights,
                by_shifts,
                shifted.T @ by_axes,
                np.array([by_weights.sum(), by_bend]),
            ]

        return exponents, backward
