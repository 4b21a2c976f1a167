"""Rows that could have been training rows, for a teacher to label."""

from dataclasses import replace

import numpy as np
from sklearn.neighbors import NearestNeighbors

from codesearch.core.arrays import Array
from codesearch.learners.trainer import TrainingSet
from codesearch.views.ranked import plain_ranks

_NEIGHBOURS, _KNOTS, _FEW_VALUES = 20, 33, 20
# Each kind in turn: whether it is made among ranks, whether its neighbours are the teacher's, and
# its noise in standard deviations.
_KINDS = (False, False, 0.3), (True, False, 0.3), (False, True, 0.05), (True, True, 0.1)
_SWAPPED, _REDRAWN = 0.25, 0.05  # of the categories: from the neighbour, and from any row


def made_up_rows(
    data: TrainingSet, viewed: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each lies between a row and one of its neighbours. Also gives those rows.

    `viewed` has the rows as the teacher sees them. Numbers stay within their range, and take only
    values that occur if those are few. Categories and gaps stay whole.
    """
    assert data.preprocessor is not None
    X, origins, n_numbers = (
        data.X,
        data.preprocessor.feature_of_output,
        len(data.preprocessor.means),
    )
    ranks, own = plain_ranks(X, data.weights, _KNOTS), rng.integers(len(X), size=count)
    rows, others = np.empty((count, X.shape[1]), X.dtype), np.empty(count, np.intp)
    neighbours = _neighbours(X / spreads_of(X)), _neighbours(viewed)
    for some, (is_ranked, is_viewed, noise) in zip(
        np.array_split(np.arange(count), len(_KINDS)), _KINDS, strict=True
    ):
        points, near = ranks(X) if is_ranked else X, neighbours[is_viewed]
        others[some] = near[own[some], rng.integers(near.shape[1], size=len(some))]
        start = points[own[some]]
        mixed = start + rng.uniform(0, 0.5, (len(some), 1)) * (points[others[some]] - start)
        mixed = (mixed + noise * points.std(axis=0) * rng.normal(size=mixed.shape)).astype(X.dtype)
        rows[some] = (
            replace(ranks, knots=ranks.levels, levels=ranks.knots)(mixed) if is_ranked else mixed
        )
    rows.clip(X.min(axis=0), X.max(axis=0), out=rows)
    for place in range(n_numbers):
        if len(values := np.unique(X[:, place])) <= _FEW_VALUES:
            rows[:, place] = values[np.searchsorted((values[1:] + values[:-1]) / 2, rows[:, place])]
    for position in np.unique(origins[n_numbers:]):
        lots, places = rng.random(count), np.flatnonzero(origins == position)
        donors = np.where(
            lots < _REDRAWN,
            rng.integers(len(X), size=count),
            np.where(lots < _SWAPPED, others, own),
        )
        whole = X[np.ix_(donors, places)]
        if places[0] < n_numbers:  # a number, and its flag
            whole[:, 0] = np.where(
                whole[:, 1] + X[own, places[1]] > 0, whole[:, 0], rows[:, places[0]]
            )
        rows[:, places] = whole
    return rows, own


def spreads_of(X: Array) -> Array:
    """A rare feature is not blown up: its weight would dwarf the others in bytes."""
    deviations = X.std(axis=0, dtype=np.float64)
    return np.maximum(deviations, deviations.mean() / 4 or 1.0)


def _neighbours(points: Array) -> Array:
    finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(points) - 1), algorithm="brute")
    return finder.fit(points).kneighbors(return_distance=False)
