"""Weighted statistics of features, taken in chunks and in double precision."""

from collections.abc import Callable, Iterator

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import CHUNK_CELLS, infinity_error

# Yields fresh float64 blocks of rows, each with its weights. It is called once for each pass.
Blocks = Callable[[], Iterator[tuple[Array, Array]]]


def mean_and_deviation(blocks: Blocks, n_features: int) -> tuple[Array, Array]:
    """Return each feature's mean and standard deviation (1 if constant), ignoring NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        rough_mean, _ = _moments_about(np.zeros(n_features), blocks)
        # A second pass about the mean keeps the digits of a small spread round a large value.
        correction, square = _moments_about(rough_mean, blocks)
    if not np.isfinite(square).all():
        raise InputError("X holds values too large to square (above 1e150). Rescale them.")
    mean = rough_mean + correction
    deviation = np.sqrt(np.maximum(square - correction**2, 0))
    deviation[deviation <= 2 * np.finfo(np.float64).eps * np.abs(mean)] = 1
    return mean, deviation


def _moments_about(centre: Array, blocks: Blocks) -> tuple[Array, Array]:
    total, first, second = np.zeros((3, len(centre)))
    for block, weights in blocks():
        block -= centre
        missing = np.isnan(block)
        block[missing] = 0
        block[weights == 0] = 0
        total += weights @ ~missing if missing.any() else weights.sum()
        first += weights @ block
        second += weights @ np.square(block, out=block)
    total[total == 0] = 1
    return first / total, second / total


def sparse_mean_and_peak(X: Rows, weights: Array) -> tuple[Array, Array]:
    """Return each feature's mean and largest magnitude (1 if all zero), ignoring NaN."""
    sums, missing_weight, peak = np.zeros((3, X.shape[1]))
    for start in range(0, X.nnz, CHUNK_CELLS):
        places = np.arange(start, min(start + CHUNK_CELLS, X.nnz))
        values, features = X.data[places].astype(np.float64), X.indices[places]
        entry_weights = weights[_rows_of(X, places)]
        missing = np.isnan(values)
        values[missing | (entry_weights == 0)] = 0
        np.add.at(sums, features, values * entry_weights)
        np.add.at(missing_weight, features[missing], entry_weights[missing])
        np.maximum.at(peak, features, np.abs(values))
    total = weights.sum() - missing_weight
    return sums / np.where(total > 0, total, 1), np.where(peak > 0, peak, 1)


def occurring_features(X: Rows, weights: Array) -> Array:
    """Return, in order, the features of a CSR matrix that some weighted row has."""
    counted = (X.data != 0) & np.repeat(weights > 0, np.diff(X.indptr))
    if X.shape[1] > X.nnz:
        return np.unique(X.indices[counted]).astype(np.int64)
    occurs = np.zeros(X.shape[1], dtype=bool)
    occurs[X.indices[counted]] = True
    return np.flatnonzero(occurs)


def check_sparse_finite(X: Rows, rows: Array | None = None) -> None:
    """Refuse infinity in a CSR matrix, which holds `rows` of the user's X if they are given."""
    places = np.flatnonzero(np.isinf(X.data))
    if len(places):
        row = _rows_of(X, places)[0]
        raise infinity_error(int(row if rows is None else rows[row]), int(X.indices[places[0]]))


def _rows_of(X: Rows, places: Array) -> Array:
    return np.searchsorted(X.indptr, places, side="right") - 1
