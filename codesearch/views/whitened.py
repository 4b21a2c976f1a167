"""The whitened view: the features turned and stretched so that the classes are round."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.views.view import BaseView, Operation, Table, single

_FULL_MATRIX_UP_TO = 1024  # features
_LOW_RANK = 256
_LEAST_SHRINKAGE = 0.01


@dataclass(frozen=True, eq=False)
class WhitenedView(BaseView):
    """x @ `axes`, or on wide data x + x @ `axes` @ `back`."""

    axes: Table = None
    back: Table = None

    is_linear = True

    def expected_size(self, features: Features) -> int:
        n_features = features.matrix.shape[1]
        return 4 * n_features * (n_features if n_features <= _FULL_MATRIX_UP_TO else 2 * _LOW_RANK)

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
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
            matrix = axes * gains(variances) @ axes.T
            spread = float(np.sqrt((X @ matrix).var(axis=0).mean())) or 1.0
            return replace(self, axes=single(matrix / spread))
        basis = rng.normal(size=(n_rows, min(_LOW_RANK, n_rows)))
        for _ in range(2):  # Power iteration finds the widest axes.
            basis = np.linalg.qr(residuals @ (residuals.T @ basis))[0]
        _, roots, axes = np.linalg.svd(basis.T @ residuals, full_matrices=False)
        back = (gains(roots**2) - 1)[:, None] * axes
        return replace(self, axes=single(axes.T), back=single(back))

    def transform(self, features: Features) -> Array:
        X = single(features.matrix)
        return X @ self.axes if self.back is None else X + X @ self.axes @ self.back

    def pulled_back(self, gradients: Array) -> Array:
        return self(gradients)  # The map is a symmetric matrix.

    def operations(self) -> list[Operation]:
        back = [] if self.back is None else [("residual", {"matrix": self.back})]
        return [("product", {"matrix": self.axes}), *back]
