"""Prediction for kernel columns: each support vector is stored and evaluated once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel_loops import add_rbf_terms
from codesearch.learners.kernels import SINGLE_EPSILON, Kernel, Points

_FAST_FROM = 128  # rows; fewer are not worth a second copy of the support vectors
_TILE_SAMPLES, _TILE_VECTORS = 256, 256
_EXACT_BLOCK = 2**19
_MARGIN_TOLERANCE = 1e-3


@dataclass
class KernelBank:
    """margins = coefficients @ K(vectors, X) + biases."""

    kernel: Kernel
    vectors: Rows
    coefficients: Any  # CSR, columns × vectors
    biases: Array

    def __post_init__(self) -> None:
        self._origin = self.kernel.origin(self.vectors) if self.vectors.shape[0] else None
        self._points = Points.of(self.vectors, self._origin)

    @property
    def cost(self) -> float:
        return float(self.vectors.size + self.coefficients.nnz)

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        points = Points.of(X, self._origin)
        if len(points) >= _FAST_FROM and self._single is not None and points.norms.max() < 1e30:
            return self._fast_margins(points, *self._single)
        size = max(1, _EXACT_BLOCK // max(1, len(self._points)))
        parts = [
            self.coefficients @ self.kernel.matrix(self._points, points[start : start + size])
            for start in range(0, len(points), size)
        ]
        return np.hstack(parts) + self.biases[:, None]

    @cached_property
    def _single(self) -> tuple[Array, Any] | None:
        """The model in single precision, or None where that would cost accuracy."""
        if self._origin is None:
            return None
        gamma, points = self.kernel.gamma, self._points
        # Near a vector v, rounding changes its kernel value by about ε(1 + 2γ‖v‖²).
        risk = self.coefficients.power(2) @ (1 + 2 * gamma * points.norms) ** 2
        if SINGLE_EPSILON * np.sqrt(risk.max()) > _MARGIN_TOLERANCE:
            return None
        # With these two extra entries, one matrix product gives the whole exponent.
        extras = [-gamma * points.norms, np.ones(len(points))]
        vectors = np.column_stack([2 * gamma * points.values, *extras]).astype(np.float32)
        return vectors, sparse.csr_array(self.coefficients.T, dtype=np.float32)

    def _fast_margins(self, points: Points, vectors: Array, by_vector: Any) -> Array:
        extras = [np.ones(len(points)), -self.kernel.gamma * points.norms]
        samples = np.column_stack([points.values, *extras]).astype(np.float32)
        pointers, columns = by_vector.indptr.astype(np.int64), by_vector.indices.astype(np.int64)
        margins = np.empty((len(self.biases), len(points)), np.float32)
        for start in range(0, len(points), _TILE_SAMPLES):
            tile = np.ascontiguousarray(samples[start : start + _TILE_SAMPLES].T)
            sums = np.repeat(self.biases.astype(np.float32)[:, None], tile.shape[1], axis=1)
            for first in range(0, len(vectors), _TILE_VECTORS):
                exponents = vectors[first : first + _TILE_VECTORS] @ tile
                add_rbf_terms(exponents, pointers[first:], columns, by_vector.data, sums)
            margins[:, start : start + _TILE_SAMPLES] = sums
        return margins


@dataclass
class PrecomputedBank:
    """Takes rows of kernel values against the training rows."""

    support: Array
    coefficients: Any
    biases: Array

    @property
    def cost(self) -> float:
        return float(self.coefficients.nnz)

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        return self.coefficients @ X[:, self.support].T + self.biases[:, None]
