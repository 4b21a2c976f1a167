"""Means of a few training rows each, from which a new row's distance is taken."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.folds import stratified_sample
from codesearch.learners.kernel.kernels import dense, squared_norms
from codesearch.learners.kernel.merging import FEWEST_MERGED
from codesearch.learners.trainer import TrainingSet

_ROWS_EACH, _MOST_ROWS, _MOST_CELLS = 5, 3000, 2**22

ViewOf = Callable[[Rows], Rows]


@dataclass(frozen=True)
class Clusters:
    """A sample of the training rows, each with the nearest of some random rows of its class."""

    rows: Array  # into the training set
    seeds: Array  # those that the clusters formed round
    members: sparse.csr_array  # clusters × rows, for the clusters that are large enough

    @classmethod
    def of(cls, data: TrainingSet, view: ViewOf, rng: np.random.Generator) -> "Clusters":
        """The view says what is near."""
        size = min(_MOST_ROWS, _MOST_CELLS * len(data) // max(data.X.size, 1))
        rows = stratified_sample(data.codewords, max(size, FEWEST_MERGED * data.n_codewords), rng)
        classes, points, labels, seeds = data.codewords[rows], view(data.X[rows]), [], list[int]()
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(classes)) + 1):
            drawn = rng.permutation(own)[: max(1, len(own) // _ROWS_EACH)]
            labels.append(len(seeds) + _squares(points[own], points[drawn]).argmin(axis=1))
            seeds += drawn.tolist()
        cells = np.concatenate(labels), np.arange(len(rows))
        members = sparse.csr_array((np.ones(len(rows)), cells))
        return cls(rows, rows[seeds], members[members.sum(axis=1) >= FEWEST_MERGED])

    def means(self, X: Rows, is_kept: Array | None = None) -> Rows:
        """The landmarks, from all training rows or from those that are kept."""
        members = self.members if is_kept is None else self.members.multiply(is_kept[self.rows])
        sizes = members.sum(axis=1)
        members = sparse.csr_array(members)[sizes > 0]
        return (sparse.diags_array(1 / sizes[sizes > 0]) @ members @ X[self.rows]).astype("f4")


def remoteness(rows: Rows, landmarks: Rows, views: Iterable[ViewOf]) -> Array:
    """The log of each row's distance from the nearest landmark, summed over the views."""
    total = np.zeros(rows.shape[0])
    for view in views if landmarks.shape[0] else ():
        points, marks = view(rows), view(landmarks)
        if sparse.issparse(points):
            points, marks = _directions(points), _directions(marks)
        squares = _squares(points, marks)
        # A row on a landmark in one view must not outweigh the others.
        floor = 1e-3 * float(_squares(marks, marks[:1]).mean()) or 1e-30
        total += np.log(squares.min(axis=1).clip(0) + floor)
    return total


def _directions(points: Rows) -> Rows:
    """Text that a model does not know has few features, which would put it near everything."""
    return sparse.diags_array(np.maximum(squared_norms(points), 1e-30) ** -0.5) @ points


def _squares(left: Rows, right: Rows) -> Array:
    left, right = left.astype(np.float64), right.astype(np.float64)
    if not (sparse.issparse(left) or sparse.issparse(right)):
        left, right = left - right[0], right - right[0]
    return squared_norms(left)[:, None] + squared_norms(right) - 2 * dense(left @ right.T)
