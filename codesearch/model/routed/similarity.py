"""How a block compares rows: a view of the features, and a kernel in that view."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing, use_widest_vectors
from codesearch.core.names import STANDARD
from codesearch.learners.kernel.kernels import LARGEST_EXPONENT, dense, squared_norms
from codesearch.learners.kernel.manhattan import Panels, feature_sums
from codesearch.learners.views.view import single

PROJECTED, STRETCHED = "projected", "stretched"
_COMMON = 0.004  # of the pairs of rows, that both have a feature
_LOOP_BELOW = 12  # points
_LARGEST_VALUE = 1e15  # Its square is finite in single precision.


@dataclass(frozen=True, eq=False)
class Similarity:
    """exp(−γ d^power) between rows x, with the ridge that suits it.

    With `axes`, d is Euclidean between x @ axes. With `scales`, it is the L1 distance between
    x × scales. With neither, it is Euclidean between the rows, which may be sparse.
    With `n_numbers` too, rows stay sparse, and all later features add their squared differences.
    """

    axes: Array | None = None
    scales: Array | None = None
    power: int = 1  # 1 or 2
    gamma: float = 1.0
    ridge: float = 0.03
    n_numbers: int | None = None
    name: str | None = None

    @property
    def view(self) -> str:
        """Its name in tables."""
        if self.name:
            return self.name
        if self.axes is not None:
            return PROJECTED
        return STANDARD if self.scales is None else STRETCHED

    @property
    def cost(self) -> int:
        """The multiply-adds of the view, for one row."""
        return sum(table.size for table in (self.axes, self.scales) if table is not None)

    def __call__(self, X: Rows) -> Rows:
        """Prepared rows, in the view."""
        if sparse.issparse(X):
            X = sparse.csr_array(X, dtype=np.float32)
        else:
            X = single(X).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
        if self.axes is not None:
            return X @ self.axes
        if self.scales is not None and self.n_numbers is not None:
            return sparse.csr_array(X) @ sparse.diags_array(self.scales)
        return X if self.scales is None else dense(X) * self.scales

    def distances(self, left: Rows, right: Rows, precision: Any = np.float32) -> Array:
        """L1, or squared Euclidean, between rows in the view.

        A Gram matrix needs double precision to stay positive definite under a square root.
        """
        if sparse.issparse(right):
            cut = self.n_numbers or 0
            distances = _sparse_squares(
                left[:, cut:], right[:, cut:], precision if self.scales is None else np.float32
            )
            if cut:
                distances += self.distances(left[:, :cut].toarray(), right[:, :cut].toarray())
        elif self.scales is None:
            factors = _with_norms(left, right[0], precision)
            factors[:, :-2] *= -2
            factors[:, -2:] = factors[:, :-3:-1]
            distances = factors @ _with_norms(right, right[0], precision).T
        else:
            left, panels = left - right[0], Panels.of(right - right[0])
            distances = -panels.negated_distances(left, feature_sums(left))[:, : len(right)]
        return np.maximum(distances, 0, dtype=np.float32)

    def distances_to(self, points: Array, vectors: Array, rows: Array) -> Array:
        """To these rows of dense vectors. For few points, copying the rows would take longest."""
        if len(points) >= _LOOP_BELOW:
            return self.distances(points, vectors.take(rows, 0))
        if points.shape[1] != vectors.shape[1] or not 0 <= rows.min() <= rows.max() < len(vectors):
            raise ValueError("the rows do not fit the vectors")
        distances = np.empty((len(points), len(rows)), np.float32)
        _fill_distances(single(points), vectors, rows, self.scales is not None, distances)
        return distances

    def kernel(self, distances: Array) -> Array:
        """From `distances`, which it overwrites."""
        if self.scales is None and self.power == 1:
            np.sqrt(distances, out=distances)
        distances *= -self.gamma
        return np.exp(np.maximum(distances, -LARGEST_EXPONENT, out=distances), out=distances)


@borrowing
def _fill_distances(points: Array, vectors: Array, rows: Array, is_l1: bool, out: Array) -> None:
    use_widest_vectors()
    for place in range(len(rows)):
        vector = vectors[rows[place]]
        for at in range(len(points)):
            total = np.float32(0)
            for feature in range(len(vector)):
                gap = abs(points[at, feature] - vector[feature])
                total += gap if is_l1 else gap * gap
            out[at, place] = total


def _sparse_squares(left: Rows, right: Rows, precision: Any) -> Array:
    """A feature that many rows have is multiplied quicker with its zeros."""
    left, right = left.astype(precision, copy=False), right.astype(precision, copy=False)
    counts = [np.bincount(one.indices, minlength=one.shape[1]) for one in (left, right)]
    pairs = counts[0] * counts[1] / (left.shape[0] * right.shape[0])
    common, rare = np.flatnonzero(pairs > _COMMON), np.flatnonzero((pairs > 0) & (pairs <= _COMMON))
    products = left[:, common].toarray() @ right[:, common].toarray().T
    products += (left[:, rare] @ right[:, rare].T).toarray()
    norms = [squared_norms(one).astype(precision) for one in (left, right)]
    return norms[0][:, None] + norms[1] - 2 * products


def _with_norms(rows: Array, origin: Array, precision: Any) -> Array:
    """Each row, its squared norm and a 1. From a near origin, small distances are not lost."""
    factors = np.empty((len(rows), rows.shape[1] + 2), precision)
    centred = np.subtract(rows, origin, out=factors[:, :-2])
    factors[:, -2], factors[:, -1] = np.einsum("ij,ij->i", centred, centred), 1
    return factors
