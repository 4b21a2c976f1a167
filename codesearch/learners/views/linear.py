"""The weighted and whitened views: learned linear maps z under the kernel exp(−‖z − z′‖^power)."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.learners.adam import Parameters
from codesearch.learners.kernel.kernels import TIP
from codesearch.learners.views.descent import RATE, Backward, Descent
from codesearch.learners.views.view import (
    BaseView,
    Effort,
    Operation,
    Table,
    kernel_settings,
    single,
)

_CHANCE, _FLOOR = 2.0, 0.5  # standard deviations of a useless feature's statistic
LEARNED_MATRIX_UP_TO = 128  # features
_POWERS = 0.5, 2.0
_MATRIX_RATE = 0.3  # for a whole row of it
_PENALTY, _MATRIX_PENALTY = 10.0, 100.0
_FULL_MATRIX_UP_TO = 1024  # features
_LOW_RANK = 256
_LEAST_SHRINKAGE = 0.01


def first_log_weights(X: Array, classes: Array) -> Array:
    """By how far beyond chance each feature's class means differ. The rows are sorted by class."""
    _, starts, sizes = np.unique(classes, return_index=True, return_counts=True)
    centred, freedom = X - X.mean(axis=0, dtype=np.float64), max(1, len(sizes) - 1)
    between = (np.square(np.add.reduceat(centred, starts)) / sizes[:, None]).sum(axis=0)
    scores = (between / (centred.var(axis=0) + 1e-12) - freedom) / (2 * freedom) ** 0.5
    signals = np.maximum(scores - _CHANCE, 0) + _FLOOR
    return np.log(signals / signals.mean()) / 2


class LearnedMap(NamedTuple):
    """z = (x × `scales`) @ `matrix`, with the kernel's settings that suit z."""

    scales: Array
    matrix: Array | None
    settings: dict[str, float]


def learned_map(
    X: Array, y: Array, weights: Array, effort: Effort, rng: np.random.Generator
) -> LearnedMap:
    """With the power and, unless X is wide, the matrix."""
    width = X.shape[1]
    linear = LinearMap(X, has_matrix=width <= LEARNED_MATRIX_UP_TO, has_power=True)
    values, ridge = Descent.on(X, y, weights, effort, rng).run(linear)
    return LearnedMap(
        single(linear.scales(values) * width**0.5),
        single(np.eye(width) + values[-1]) if values[-1].size else None,
        kernel_settings(width, ridge, weights) | {"power": linear.power(values)},
    )


class LinearMap:
    """z = (x × a weight for each feature) (I + M). M and the power are learned on request."""

    def __init__(self, X: Array, has_matrix: bool = False, has_power: bool = False) -> None:
        self._X, width = single(X - X.mean(axis=0)), X.shape[1]
        spread = float(np.sqrt(2 * np.square(self._X).sum(axis=1).mean())) or 1.0
        # The logs of the overall scale and of the weights, the power's logit, and M.
        self.start = [np.array([-np.log(spread)]), np.zeros(width), np.zeros(int(has_power))]
        self.start.append(np.zeros((width, width) if has_matrix else 0))
        self.rates = [RATE, RATE, RATE, _MATRIX_RATE / width**0.5]
        self.penalties = [0.0, _PENALTY, 0.0, _MATRIX_PENALTY]

    @staticmethod
    def scales(values: Parameters) -> Array:
        """Each feature's weight."""
        return np.exp(values[0] + values[1])

    @staticmethod
    def power(values: Parameters) -> float:
        """Of the distance."""
        least, most = _POWERS
        return (
            least + (most - least) / (1 + float(np.exp(-values[2][0]))) if len(values[2]) else most
        )

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        matrix, power, scaled = values[3], self.power(values), self._X[rows] * self.scales(values)
        z = scaled + scaled @ matrix if matrix.size else scaled
        norms = np.einsum("ij,ij->i", z, z)
        squares = np.maximum((norms + TIP)[:, None] + norms - (2 * z) @ z.T, TIP)
        logs = np.log(squares) if len(values[2]) else squares
        raised = np.exp(power / 2 * logs) if len(values[2]) else squares
        at_zero = TIP ** (power / 2)

        def backward(slopes: Array) -> Parameters:
            by_power, (least, most) = values[2], _POWERS
            if len(by_power):
                turn = (power - least) * (most - power) / (most - least)
                by_tip, slopes = slopes.sum() * at_zero * np.log(TIP), slopes * raised
                by_power = np.array([(np.vdot(slopes, logs) - by_tip) / 2 * turn])
                slopes *= (power / 2) / squares
            by_z = 4 * (slopes.sum(axis=1)[:, None] * z - slopes @ z)
            by_weights = (scaled * (by_z + by_z @ matrix.T if matrix.size else by_z)).sum(axis=0)
            by_matrix = scaled.T @ by_z if matrix.size else matrix
            return [by_weights.sum(keepdims=True), by_weights, by_power, by_matrix]

        return raised - at_zero, backward


@dataclass(frozen=True, eq=False)
class WeightedView(BaseView):
    """x × `scales`."""

    scales: Table = None

    is_linear = learns_kernel = True

    def expected_size(self, features: Features) -> int:
        return 4 * features.matrix.shape[1]

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        X, width = features.matrix, features.matrix.shape[1]
        first = single(np.exp(first_log_weights(X, y)))
        values, ridge = Descent.on(X, y, weights, self.effort, rng).run(LinearMap(X * first))
        scales = single(first * LinearMap.scales(values) * width**0.5)
        return replace(self, scales=scales, learned=kernel_settings(width, ridge, weights))

    def transform(self, features: Features) -> Array:
        return single(features.matrix) * self.scales

    def pulled_back(self, gradients: Array) -> Array:
        return self(gradients)

    def operations(self) -> list[Operation]:
        return [("scale", {"scales": self.scales})]


@dataclass(frozen=True, eq=False)
class WhitenedView(BaseView):
    """x @ `axes`, or on wide data (x + x @ `axes` @ `back`) × `scales`."""

    axes: Table = None
    back: Table = None
    scales: Table = None

    is_linear = learns_kernel = True

    def expected_size(self, features: Features) -> int:
        n_features = features.matrix.shape[1]
        return 4 * n_features * (n_features if n_features <= _FULL_MATRIX_UP_TO else 2 * _LOW_RANK)

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        start = self._round(features, y, weights, rng)
        found = learned_map(start.transform(features), y, weights, self.effort, rng)
        if start.back is not None:
            return replace(start, scales=found.scales, learned=found.settings)
        axes = start.axes * found.scales
        axes = axes if found.matrix is None else axes @ found.matrix
        return replace(self, axes=axes, learned=found.settings)

    def _round(
        self, features: Features, y: Array, weights: Array, rng: np.random.Generator
    ) -> Self:
        X, (n_rows, n_features) = features.matrix.astype(np.float64), features.matrix.shape
        shares = weights / np.bincount(y, weights)[y]
        means = sparse.csr_array((shares, (y, np.arange(n_rows)))) @ X
        residuals = (X - means[y]) * np.sqrt(weights / weights.sum())[:, None]
        mean_variance = max(float(np.vdot(residuals, residuals)) / n_features, 1e-12)
        # The fewer the rows for each feature, the less the covariance is trusted.
        shrinkage = max(_LEAST_SHRINKAGE, n_features / (n_features + n_rows))

        def gains(variances: Array) -> Array:
            return (1 + (1 / shrinkage - 1) * np.maximum(variances, 0) / mean_variance) ** -0.5

        if n_features <= _FULL_MATRIX_UP_TO:
            variances, axes = np.linalg.eigh(residuals.T @ residuals)
            return replace(self, axes=single(axes * gains(variances) @ axes.T))
        basis = rng.normal(size=(n_rows, min(_LOW_RANK, n_rows)))
        for _ in range(2):  # Power iteration finds the widest axes.
            basis = np.linalg.qr(residuals @ (residuals.T @ basis))[0]
        _, roots, axes = np.linalg.svd(basis.T @ residuals, full_matrices=False)
        back = (gains(roots**2) - 1)[:, None] * axes
        return replace(self, axes=single(axes.T), back=single(back))

    def transform(self, features: Features) -> Array:
        X = single(features.matrix)
        X = X @ self.axes if self.back is None else X + X @ self.axes @ self.back
        return X if self.scales is None else X * self.scales

    def pulled_back(self, gradients: Array) -> Array:
        if self.back is None:
            return gradients @ self.axes.T
        gradients = gradients if self.scales is None else gradients * self.scales
        return gradients + gradients @ self.back.T @ self.axes.T

    def operations(self) -> list[Operation]:
        back = [] if self.back is None else [("residual", {"matrix": self.back})]
        scale = [] if self.scales is None else [("scale", {"scales": self.scales})]
        return [("product", {"matrix": self.axes}), *back, *scale]
