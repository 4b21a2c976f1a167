"""Prediction for kernel columns: each support vector is stored and evaluated once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import (
    SINGLE_EPSILON,
    Kernel,
    Points,
    exponent_factors,
    stretched,
    swapped_extras,
)
from codesearch.learners.kernel.loops import add_radial_terms
from codesearch.learners.kernel.manhattan import negated_distances, panels_of

_FAST_FROM = 128  # rows; fewer are not worth a second copy of the support vectors
_LAPLACIAN_FAST_FROM = 8  # Its exact values have no matrix product to speed them up.
_TILE_SAMPLES, _TILE_VECTORS = 256, 256
_EXACT_BLOCK = 2**19
_MARGIN_TOLERANCE = 2e-3


@dataclass
class KernelBank:
    """margins = coefficients @ K(vectors, X) + biases.

    An RBF column may have its own multiple of γ. Its kernel values are then a power of K's.
    """

    kernel: Kernel
    vectors: Rows
    coefficients: Any  # CSR, columns × vectors
    biases: Array
    gamma_factors: Array | None = None

    def __post_init__(self) -> None:
        self._origin = self.kernel.origin(self.vectors) if self.vectors.shape[0] else None
        self._points = Points.of(self.vectors, self._origin)

    @property
    def cost(self) -> float:
        return float(self.vectors.size + self.coefficients.nnz)

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        points = Points.of(X, self._origin)
        is_many = len(points) >= (_LAPLACIAN_FAST_FROM if self._is_laplacian else _FAST_FROM)
        if is_many and self._single is not None and points.norms.max() < 1e30:
            return self._fast_margins(points, *self._single)
        margins = np.repeat(self.biases[:, None], len(points), axis=1)
        size = max(1, _EXACT_BLOCK // max(1, len(self._points)))
        for start in range(0, len(points), size):
            values = self.kernel.matrix(self._points, points[start : start + size])
            for factor, part in self._by_factor.items():
                margins[:, start : start + size] += part @ (
                    values if factor == 1 else values**factor
                )
        return margins

    @property
    def _is_laplacian(self) -> bool:
        return self.kernel.name == "laplacian"

    @cached_property
    def _by_factor(self) -> dict[float, Any]:
        """The coefficients of the columns that share each factor, with the others empty."""
        if self.gamma_factors is None:
            return {1.0: self.coefficients}
        return {
            float(factor): sparse.diags_array(1.0 * (self.gamma_factors == factor), format="csr")
            @ self.coefficients
            for factor in np.unique(self.gamma_factors)
        }

    @cached_property
    def _single(self) -> tuple[Array, list[tuple[Any, ...]]] | None:
        """The model in single precision, or None where that would cost accuracy."""
        if self._origin is None:
            return None
        gamma, points = self.kernel.gamma, self._points
        spread = replace(self.kernel, gamma=gamma * max(self._by_factor)).rounding_spread(points)
        if (
            SINGLE_EPSILON**2 * (self.coefficients.power(2) @ spread**2).max()
            > _MARGIN_TOLERANCE**2
        ):
            return None
        terms = []
        for factor, part in self._by_factor.items():
            rows = sparse.csr_array(part.T, dtype=np.float32)
            indices = rows.indptr.astype(np.int64), rows.indices.astype(np.int64)
            terms.append((np.float32(factor), *indices, rows.data))
        if self._is_laplacian:
            return stretched(points, gamma), terms
        return swapped_extras(exponent_factors(points, gamma)), terms

    def _fast_margins(self, points: Points, vectors: Array, terms: list[tuple[Any, ...]]) -> Array:
        is_l1 = self._is_laplacian
        samples = (stretched if is_l1 else exponent_factors)(points, self.kernel.gamma)
        margins = np.empty((len(self.biases), len(points)), np.float32)
        for start in range(0, len(points), _TILE_SAMPLES):
            rows = samples[start : start + _TILE_SAMPLES]
            tile = panels_of(rows) if is_l1 else np.ascontiguousarray(rows.T)
            width = tile.size // rows.shape[1]  # Panels are padded.
            sums = np.repeat(self.biases.astype(np.float32)[:, None], width, axis=1)
            for first in range(0, len(vectors), _TILE_VECTORS):
                some = vectors[first : first + _TILE_VECTORS]
                exponents = negated_distances(some, tile) if is_l1 else some @ tile
                for factor, pointers, columns, values in terms:
                    add_radial_terms(exponents, factor, pointers[first:], columns, values, sums)
            margins[:, start : start + _TILE_SAMPLES] = sums[:, : len(rows)]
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
