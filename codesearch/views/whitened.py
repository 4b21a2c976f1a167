"""The whitened view: a learned linear map, which starts from one that makes the classes round."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.views.linear_map import learned_map
from codesearch.views.view import BaseView, Operation, Table, single

_FULL_MATRIX_UP_TO = 1024  # features
_LOW_RANK = 256
_LEAST_SHRINKAGE = 0.01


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
