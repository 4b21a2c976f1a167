"""Training rows in a canonical order, with repeats merged into weights.

A fit on these depends neither on the order of the rows nor on whether a row was repeated or
weighted.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.core.compiled import borrowing, inlined


@dataclass(frozen=True)
class DistinctRows:
    """Which of the given rows to train on, sorted by class."""

    rows: Array  # one given row for each distinct row
    weights: Array  # the summed weight of each distinct row
    position: Array  # for each given row, the distinct row that stands for it
    share: Array  # for each given row, its part of that row's weight

    def spread(self, values: Array) -> Array:
        """Split one value for each distinct row, such as its dual variable, over its copies."""
        return values[self.position] * self.share


def distinct_rows(
    X: Rows, classes: Array, weights: Array, merge: bool = True, groups: Array | None = None
) -> DistinctRows:
    """Drop rows of weight zero, sort the rest by class and, if asked, merge a group's equals."""
    kept = np.flatnonzero(weights > 0)
    keys = row_hashes(X)[kept] if merge else kept
    if merge and groups is not None:
        keys += groups[kept].astype(np.uint64)
    order = np.argsort(keys)  # Then a radix sort of small integers: quicker than np.lexsort.
    ranks = classes[kept[order]].astype(np.min_scalar_type(classes.max()))
    order = order[np.argsort(ranks, kind="stable")]
    kept, keys = kept[order], keys[order]
    is_first = np.ones(len(kept), dtype=bool)
    is_first[1:] = (keys[1:] != keys[:-1]) | (np.diff(classes[kept]) != 0)
    position = np.zeros(len(classes), dtype=np.int64)
    position[kept] = np.cumsum(is_first) - 1
    merged = np.bincount(position[kept], weights[kept])
    return DistinctRows(kept[is_first], merged, position, weights / merged[position])


def row_hashes(X: Rows) -> Array:
    """64 bits for each row, equal for equal rows. Routed models store them: never change them."""
    hashes = np.zeros(X.shape[0], np.uint64)
    if sparse.issparse(X):
        values = X.data if X.dtype == "f4" else X.data.astype("f8", copy=False)
        _hash_sparse(values, X.indices, X.indptr, hashes)
    else:  # One type and layout, so that it is compiled once.
        for rows in row_chunks(*X.shape):
            _hash_dense(np.require(X[rows], "f8", ["C", "W"]), hashes[rows])
    return hashes


@inlined
def _mix(value: float, feature: int) -> np.uint64:
    """SplitMix64's finaliser. A zero adds nothing, so dense and sparse rows hash alike."""
    bits = np.float64(value).view(np.uint64)
    bits += np.uint64(feature + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31)) if value != 0 else np.uint64(0)


@borrowing
def _hash_dense(X: Array, hashes: Array) -> None:
    for i in range(X.shape[0]):
        total = np.uint64(0)
        for j in range(X.shape[1]):
            total += _mix(X[i, j], j)
        hashes[i] = total


@borrowing
def _hash_sparse(data: Array, indices: Array, indptr: Array, hashes: Array) -> None:
    for i in range(len(hashes)):
        for p in range(indptr[i], indptr[i + 1]):
            hashes[i] += _mix(data[p], indices[p])
