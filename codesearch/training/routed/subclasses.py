"""Cuts classes into subclasses: small, compact sets of rows."""

import numpy as np
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

from codesearch.core import stopping
from codesearch.core.arrays import Array

# A subclass's rows grow with the root of its class's, so that the router stays cheap.
_SMALLEST, LARGEST = 6, 90
FINENESSES = 1, 2, _SMALLEST  # The last gives each row of a small class a subclass of its own.
_PARTS_BY_WARD = 8  # Ward's method cuts better than halving, but takes the square of the rows.
_STEPS = 3


def subclasses_of(points: Array, classes: Array, fineness: float = 1) -> Array:
    """Each point's subclass, numbered in the order of the classes, by which they are sorted.

    With a `fineness` of 2 there are twice as many as usual.
    """
    subclasses, count = np.empty(len(classes), np.int32), 0
    for own in runs_of(classes):
        stopping.check()
        size, pending = np.clip(len(own) ** 0.5 / 3, _SMALLEST, LARGEST) / fineness, [own]
        while pending:
            rows, parts = pending.pop(), np.zeros(1, int)
            if (n_parts := round(len(rows) / size)) > _PARTS_BY_WARD:
                is_first = halves(points[rows])
                pending += [rows[is_first], rows[~is_first]]
                continue
            if n_parts > 1:
                parts = _by_ward(points[rows], n_parts)
            subclasses[rows], count = count + parts, count + parts.max() + 1
    return subclasses


def _by_ward(points: Array, n_parts: int) -> Array:
    """SciPy's own cut of the tree would take longer than growing it."""
    parts = {at: [at] for at in range(len(points))}
    merges = linkage(pdist(points), "ward")[: len(points) - n_parts, :2].astype(int).tolist()
    for node, (one, other) in enumerate(merges, len(points)):
        parts[node] = parts.pop(one) + parts.pop(other)
    labels = np.empty(len(points), int)
    for number, own in enumerate(parts.values()):
        labels[own] = number
    return labels


def halves(points: Array) -> Array:
    """Two-means, started across the widest axis. Both sides get a point."""
    points = points - points.mean(axis=0)
    along = points @ points[np.einsum("ij,ij->i", points, points).argmax()]
    for _ in range(_STEPS):
        along = points @ ((along / (abs(along).max() or 1)) @ points)
    is_first = along > 0
    for _ in range(_STEPS):
        if not 0 < (n_first := int(is_first.sum())) < len(points):
            break
        # The points are centred, so both means lie along the sum of one side.
        total = is_first.astype(points.dtype) @ points
        middle = total @ total * (1 / n_first - 1 / (len(points) - n_first)) / 2
        is_first = points @ total > middle
    return is_first if 0 < is_first.sum() < len(points) else np.arange(len(points)) % 2 == 0


def means_of(points: Array, labels: Array, weights: Array | None = None) -> Array:
    """For each label; NaN for one without weight."""
    weights = np.ones(len(labels), np.float32) if weights is None else weights.astype(np.float32)
    sums = sparse.csr_array((weights, (labels, np.arange(len(labels))))) @ points
    with np.errstate(invalid="ignore"):
        return (sums / np.bincount(labels, weights)[:, None]).astype(np.float32)


def runs_of(labels: Array) -> list[Array]:
    """The positions of each label that occurs, in the order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)
