"""The gradient of a kernel column's margin, up to a factor that all features share."""

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing
from codesearch.learners.kernel.kernels import TIP, Kernel, dense


def margin_gradients(
    kernel: Kernel, points: Rows, vectors: Rows, betas: Array, values: Array
) -> Array:
    """Points × features. `values` are the kernel's, as points × support vectors."""
    if kernel.name == "linear":
        values = np.ones_like(values)
    elif kernel.name == "poly":
        values = (kernel.gamma * dense(points @ vectors.T) + kernel.coef0) ** (kernel.degree - 1)
    elif kernel.power != 2:
        raised = TIP ** (kernel.power / 2) - np.log(np.maximum(values, 1e-300))
        values = values * raised ** (1 - 2 / kernel.power)
    terms = np.ascontiguousarray(values * betas, np.float32)
    if kernel.name == "laplacian":
        points, vectors = (np.ascontiguousarray(dense(X), np.float32) for X in (points, vectors))
        sums = np.zeros_like(points)
        _add_signed(points, vectors, terms, sums)
        return sums
    pulls = dense(terms @ vectors)
    return pulls - terms.sum(axis=1)[:, None] * dense(points) if kernel.name == "rbf" else pulls


@borrowing
def _add_signed(points: Array, vectors: Array, terms: Array, sums: Array) -> None:
    for p in range(len(points)):
        for s in range(len(vectors)):
            term = terms[p, s]
            for j in range(points.shape[1]):
                gap = vectors[s, j] - points[p, j]
                sums[p, j] += term if gap > 0 else (-term if gap < 0 else np.float32(0))
