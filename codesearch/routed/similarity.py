"""How a block compares rows: a view of the features, and a kernel in that view."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.names import STANDARD
from codesearch.learners.kernel.kernels import dense, squared_norms
from codesearch.learners.kernel.manhattan import Panels, feature_sums
from codesearch.views.view import single

PROJECTED, STRETCHED = "projected", "stretched"
# Products of smaller kernel values go subnormal, and those are slow.
LARGEST_EXPONENT = 20.0
_LARGEST_VALUE = 1e15  # Its square is finite in single precision.


@dataclass(frozen=True, eq=False)
class Similarity:
    """exp(−γ d^power) between rows x, with the ridge that suits it.

    With `axes`, d is Euclidean between x @ axes. With `scales`, it is the L1 distance between
    x × scales. With neither, it is Euclidean between the rows, which may be sparse.
    """

    axes: Array | None = None
    scales: Array | None = None
    power: int = 1  # 1 or 2
    gamma: float = 1.0
    ridge: float = 0.03

    @property
    def view(self) -> str:
        """Its name in tables."""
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
        return X if self.scales is None else dense(X) * self.scales

    def distances(self, left: Rows, right: Rows, precision: Any = np.float32) -> Array:
        """L1, or squared Euclidean, between rows in the view.

        A Gram matrix needs double precision to stay positive definite under a square root.
        """
        if sparse.issparse(right):
            left, right = left.astype(np.float64), right.astype(np.float64)
            distances = (
                squared_norms(left)[:, None] - 2 * dense(left @ right.T) + squared_norms(right)
            )
        elif self.scales is None:
            factors = _with_norms(left, right[0], precision)
            factors[:, :-2] *= -2
            factors[:, -2:] = factors[:, :-3:-1]
            distances = factors @ _with_norms(right, right[0], precision).T
        else:
            left, panels = left - right[0], Panels.of(right - right[0])
            distances = -panels.negated_distances(left, feature_sums(left))[:, : len(right)]
        return np.maximum(distances, 0, dtype=np.float32)

    def kernel(self, distances: Array) -> Array:
        """From `distances`, which it overwrites."""
        if self.scales is None and self.power == 1:
            np.sqrt(distances, out=distances)
        distances *= -self.gamma
        return np.exp(np.maximum(distances, -LARGEST_EXPONENT, out=distances), out=distances)


def _with_norms(rows: Array, origin: Array, precision: Any) -> Array:
    """Each row, its squared norm and a 1. From a near origin, small distances are not lost."""
    factors = np.empty((len(rows), rows.shape[1] + 2), precision)
    centred = np.subtract(rows, origin, out=factors[:, :-2])
    factors[:, -2], factors[:, -1] = np.einsum("ij,ij->i", centred, centred), 1
    return factors
