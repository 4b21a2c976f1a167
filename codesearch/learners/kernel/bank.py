"""Prediction for kernel columns: each support vector is stored and evaluated once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import (
    SINGLE_EPSILON,
    TIP,
    Kernel,
    Points,
    exponent_factors,
    powered,
    stretched,
    swapped_extras,
)
from codesearch.learners.kernel.loops import add_radial_terms, fill_exact_margins
from codesearch.learners.kernel.manhattan import Panels, feature_sums

_FAST_FROM = 128  # rows; fewer are not worth a second copy of the support vectors
_LOOP_BELOW = 8  # rows. More of a Laplacian kernel are fast at once, since no product speeds it up.
_TILE_SAMPLES, _TILE_VECTORS = 256, 256
_RUN = 8  # vectors that stay together, since they share their columns
_EXACT_BLOCK = 2**19
_MARGIN_TOLERANCE = 2e-3


@dataclass
class KernelBank:
    """margins = coefficients @ K(vectors, X) + biases."""

    kernel: Kernel
    vectors: Rows
    coefficients: Any  # CSR, columns × vectors
    biases: Array
    rows: Array | None = None  # each vector's place in the training set, while that is at hand
    holds_rows: bool = True  # whether the vectors are training rows

    def __post_init__(self) -> None:
        self._origin = self.kernel.origin(self.vectors) if self.vectors.shape[0] else None
        self._points = Points.of(self.vectors, self._origin)

    @property
    def cost(self) -> float:
        return float(self.vectors.size + self.coefficients.nnz)

    @property
    def exports_rows(self) -> bool:
        """Whether an export would hold training rows. Linear columns become hyperplanes there."""
        return self.holds_rows and self.kernel.name != "linear" and self.coefficients.nnz > 0

    @cached_property
    def mixed_order(self) -> Array:
        """Of the vectors, for sums in single precision. Class by class, those would grow large."""
        places = np.arange(len(self._points))
        return np.argsort(np.random.default_rng(0).random(len(places))[places // _RUN], stable=True)

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        if (
            type(X) is np.ndarray
            and len(X) < _LOOP_BELOW
            and self._origin is not None
            and X.shape[1] == len(self._origin)
        ):
            margins, room = np.empty((len(self.biases), len(X))), np.empty(len(self._points.norms))
            fill_exact_margins(np.ascontiguousarray(X, np.float64), *self._exact, room, margins)
            return margins
        points = Points.of(X, self._origin)
        is_many = len(points) >= (_LOOP_BELOW if self._is_laplacian else _FAST_FROM)
        if is_many and self._single is not None and points.norms.max() < 1e30:
            return self._fast_margins(points, *self._single)
        margins = np.repeat(self.biases[:, None], len(points), axis=1)
        size = max(1, _EXACT_BLOCK // max(1, len(self._points)))
        for start in range(0, len(points), size):
            values = self.kernel.matrix(self._points, points[start : start + size])
            margins[:, start : start + size] += self.coefficients @ values
        return margins

    @property
    def _is_laplacian(self) -> bool:
        return self.kernel.name == "laplacian"

    @cached_property
    def _exact(self) -> tuple[Array, tuple[bool, float, float, float], tuple[Array, ...]]:
        kernel, rows = self.kernel, sparse.csr_array(self.coefficients, dtype=np.float64)
        if rows.shape != (len(self.biases), len(self._points)):
            raise ValueError("the coefficients do not fit the vectors")
        shape = self._is_laplacian, float(kernel.gamma), kernel.power / 2, TIP
        terms = (
            self.biases.astype(np.float64),
            rows.indptr.astype(np.uint32),
            rows.indices.astype(np.uint32),
            rows.data,
        )
        return np.ascontiguousarray(self.vectors.T, np.float64), shape, terms

    @cached_property
    def _single(self) -> tuple[Array, tuple[Array, Array, Array]] | None:
        """The model in single precision, or None where that would cost accuracy."""
        if self._origin is None:
            return None
        gamma, points = self.kernel.gamma, self._points
        spread = self.kernel.rounding_spread(points)
        if (
            SINGLE_EPSILON**2 * (self.coefficients.power(2) @ spread**2).max()
            > _MARGIN_TOLERANCE**2
        ):
            return None
        points = points[self.mixed_order]
        rows = sparse.csr_array(self.coefficients.T, dtype=np.float32)[self.mixed_order]
        terms = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        if self._is_laplacian:
            return stretched(points, gamma), terms
        return swapped_extras(exponent_factors(points, gamma)), terms

    @cached_property
    def _vector_sums(self) -> Array:
        assert self._single is not None
        return feature_sums(self._single[0])

    def _fast_margins(
        self, points: Points, vectors: Array, terms: tuple[Array, Array, Array]
    ) -> Array:
        is_l1, (pointers, columns, values) = self._is_laplacian, terms
        samples = (stretched if is_l1 else exponent_factors)(points, self.kernel.gamma)
        margins = np.empty((len(self.biases), len(points)), np.float32)
        for start in range(0, len(points), _TILE_SAMPLES):
            rows = samples[start : start + _TILE_SAMPLES]
            tile: Any = Panels.of(rows) if is_l1 else np.ascontiguousarray(rows.T)
            width = len(tile.sums if is_l1 else rows)  # Panels are padded.
            sums = np.repeat(self.biases.astype(np.float32)[:, None], width, axis=1)
            for first in range(0, len(vectors), _TILE_VECTORS):
                some = slice(first, first + _TILE_VECTORS)
                if is_l1:
                    exponents = tile.negated_distances(vectors[some], self._vector_sums[some])
                else:
                    exponents = powered(vectors[some] @ tile, self.kernel.power)
                room = np.empty(exponents.shape[1], np.float32)
                add_radial_terms(exponents, (pointers[first:], columns, values), sums, room)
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
