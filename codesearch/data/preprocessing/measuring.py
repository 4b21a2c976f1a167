"""Measures the numeric features of the training rows, in chunks and in double precision."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from codesearch.core.arrays import CHUNK_CELLS, Array, Rows, row_chunks
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import inputs, wild_values
from codesearch.data.preprocessing import inputs as frames
from codesearch.data.preprocessing.bounds import Bounds
from codesearch.data.preprocessing.inputs import infinity_error
from codesearch.data.preprocessing.wild_values import WildValues

# Yields fresh float64 blocks of rows, each with its weights. It is called once for each pass.
Blocks = Callable[[], Iterator[tuple[Array, Array]]]
# A rare word's few counts understate its range, so a sparse feature may go to so many peaks.
_SPARSE_PEAKS = 3.0
_MANY_UNUSED = 1000  # sparse features


def mean_and_deviation(blocks: Blocks, n_features: int) -> tuple[Array, Array]:
    """Return each feature's mean and standard deviation (0 if constant), ignoring NaN."""
    with np.errstate(over="ignore", invalid="ignore"):
        rough_mean, _ = _moments_about(np.zeros(n_features), blocks)
        # A second pass about the mean keeps the digits of a small spread round a large value.
        correction, square = _moments_about(rough_mean, blocks)
    if not np.isfinite(square).all():
        raise InputError("X holds values too large to square (above 1e150). Rescale them.")
    mean = rough_mean + correction
    deviation = np.sqrt(np.maximum(square - correction**2, 0))
    deviation[deviation <= 2 * np.finfo(np.float64).eps * np.abs(mean)] = 0
    return mean, deviation


def extremes(blocks: Blocks, n_features: int) -> tuple[Array, Array]:
    """Return each feature's least and greatest value, or NaN if it has none."""
    least, greatest = np.full((2, n_features), np.nan)
    for block, weights in blocks():
        block[weights == 0] = np.nan
        least = np.fmin(least, np.fmin.reduce(block))
        greatest = np.fmax(greatest, np.fmax.reduce(block))
    return least, greatest


def with_gaps(blocks: Blocks, n_features: int) -> Array:
    """Return the features that only some rows lack: the first of any that the same rows lack."""
    marks, has_values = np.zeros(n_features, np.uint64), np.zeros(n_features, bool)
    rng = np.random.default_rng(0)
    for block, weights in blocks():
        is_missing = np.isnan(block)[weights > 0]
        has_values |= ~is_missing.all(axis=0)
        if is_missing.any():
            marks += rng.integers(1, 2**63, len(is_missing), np.uint64) @ is_missing
    marks[~has_values] = 0
    firsts = np.sort(np.unique(marks, return_index=True)[1])
    return firsts[marks[firsts] > 0]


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
    """Return each feature's mean and largest magnitude, ignoring NaN. Both are 0 if constant."""
    sums, missing_weight, n_entries = np.zeros((3, X.shape[1]))
    least, greatest = np.outer([1, -1], np.full(X.shape[1], np.inf))
    for start in range(0, X.nnz, CHUNK_CELLS):
        places = np.arange(start, min(start + CHUNK_CELLS, X.nnz))
        places = places[weights[_rows_of(X, places)] > 0]
        values, features = X.data[places].astype(np.float64), X.indices[places]
        entry_weights, missing = weights[_rows_of(X, places)], np.isnan(values)
        np.add.at(missing_weight, features[missing], entry_weights[missing])
        values[missing] = 0
        np.add.at(sums, features, values * entry_weights)
        np.add.at(n_entries, features, 1.0)
        np.minimum.at(least, features, values)
        np.maximum.at(greatest, features, values)
    total = weights.sum() - missing_weight
    is_constant = (n_entries == 0) | (
        (n_entries == np.count_nonzero(weights)) & (least == greatest)
    )
    means = sums / np.where(total > 0, total, 1)
    return np.where(is_constant, 0, means), np.where(is_constant, 0, np.maximum(-least, greatest))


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


class Measures(NamedTuple):
    """What `Preprocessor` keeps of its numeric features."""

    means: Array
    spreads: Array
    bounds: Bounds | None
    flagged: Array
    wild: list[WildValues]


def measure_dense(
    X: Any,
    numbers: Callable[[Any, Array | range], Array],
    weights: Array,
    classes: Array | None,
    positions: Array,
    scale: bool,
) -> Measures:
    """`numbers` gives the features at these positions, for a part of X and its row numbers."""

    def given() -> Iterator[tuple[Array, Array]]:
        for chunk in row_chunks(*X.shape):
            yield numbers(inputs.take_rows(X, chunk), range(len(X))[chunk]), weights[chunk]

    def tamed() -> Iterator[tuple[Array, Array]]:
        for block, own in given():
            if scale and wild:
                bulk.hold(block)
            yield block, own

    n_features, counts = len(positions), wild_values.row_counts(weights)
    flagged, rows = with_gaps(given, n_features), wild_values.sample_rows(counts)
    suspects = positions[wild_values.suspects(numbers(inputs.take_rows(X, rows), rows), given())]
    found = (
        wild_values.in_feature(at, _column(X, at), counts, classes) for at in suspects.tolist()
    )
    wild = [one for one in found if one]
    places = np.searchsorted(positions, [one.feature for one in wild])
    bulk = Bounds.of_bulk(wild, places, n_features)
    means, deviations = mean_and_deviation(tamed, n_features)
    spreads, bounds = np.where(deviations > 0, deviations, 1), None
    if scale:
        least, greatest = extremes(tamed, n_features)
        means = np.where(least == greatest, least, means)  # A constant must pass its own bounds.
        sides = np.where(deviations > 0, np.fmax([means - least, greatest - means], 0), 0) / spreads
        bounds = Bounds.round_range(means, spreads, *sides).with_ramps(wild, places)
    return Measures(means, spreads, bounds, flagged, wild)


def measure_sparse(
    X: Rows, weights: Array, classes: Array | None, positions: Array, scale: bool
) -> Measures:
    """X holds the features at these positions. Zeros are values, so nothing is flagged."""
    wild = list(wild_values.in_sparse(X, wild_values.row_counts(weights), classes, positions))
    places = np.searchsorted(positions, [one.feature for one in wild])
    if scale and wild:
        X = sparse.csr_matrix((X.data.astype(np.float64), X.indices, X.indptr), X.shape)
        Bounds.of_bulk(wild, places, X.shape[1]).hold(X.data, X.indices)
    means, peaks = sparse_mean_and_peak(X, weights)
    spreads = np.where(peaks > 0, peaks, 1) if peaks.max() > 1 else np.ones_like(peaks)
    sides, bounds = np.where(peaks > 0, _SPARSE_PEAKS, 0), None
    if scale:
        sides[places] = peaks[places] / spreads[places]
        bounds = Bounds.round_range(np.zeros_like(means), spreads, sides, sides)
        bounds = bounds.with_ramps(wild, places)
    return Measures(means, spreads, bounds, np.empty(0, np.int64), wild)


def _column(X: Any, position: int) -> Array:
    if inputs.is_frame(X):
        return frames.column_numbers(X.iloc[:, position])
    return X[:, position].astype(np.float64)


def worth_keeping(X: Rows, weights: Array, ignored: list[int]) -> Array | None:
    """The sparse features that occur; None if too few others are there to leave out."""
    occurring = np.setdiff1d(occurring_features(X, weights), ignored)
    n_unused = X.shape[1] - len(occurring)
    is_worth = ignored or n_unused > max(_MANY_UNUSED, len(occurring))
    return occurring if len(occurring) and is_worth else None
