"""Measures the numeric features of the training rows: their centre, spread, range and gaps."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.data.preprocessing import frames, inputs, statistics, wild_values
from codesearch.data.preprocessing.bounds import Bounds
from codesearch.data.preprocessing.wild_values import WildValues

# A rare word's few counts understate its range, so a sparse feature may go to so many peaks.
_SPARSE_PEAKS = 3.0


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
    flagged, rows = statistics.with_gaps(given, n_features), wild_values.sample_rows(counts)
    suspects = positions[wild_values.suspects(numbers(inputs.take_rows(X, rows), rows), given())]
    found = (
        wild_values.in_feature(at, _column(X, at), counts, classes) for at in suspects.tolist()
    )
    wild = [one for one in found if one]
    places = np.searchsorted(positions, [one.feature for one in wild])
    bulk = Bounds.of_bulk(wild, places, n_features)
    means, deviations = statistics.mean_and_deviation(tamed, n_features)
    spreads, bounds = np.where(deviations > 0, deviations, 1), None
    if scale:
        least, greatest = statistics.extremes(tamed, n_features)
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
    means, peaks = statistics.sparse_mean_and_peak(X, weights)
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
