"""Find wild values, such as −9999 for "missing": a few that lie far beyond all the others.

The bulk of a feature starts as its middle 80%, and takes in each next value unless a gap of many
times its span comes first. Sorting every feature would be slow, so one pass picks the suspects.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing.inputs import row_chunks

_FEWEST_ROWS = 20
_TAIL = 0.1  # the largest share of the rows that can be wild on one side
_GAP = 10  # spans
_GAP_IF_MOSTLY_CONSTANT = 50  # Counts and amounts that are mostly 0 have long tails by nature.
# Many different far values are a population, not faults. There may be 3, or this share of the rows,
_DIFFERENT_SHARE = 0.02
_EVIDENCE = 5  # and for each of them, this many rows of the bulk must differ from its median.
_MARGIN = 0.1  # spans from the bulk to a fence
_SAMPLE, _EXAMPLES = 101, 5  # rows
_FINEST = 2.0**-20


@dataclass(frozen=True)
class WildValues:
    """The wild values of one feature."""

    feature: int  # its position in X
    bulk: tuple[float, float]  # the range of its other values
    fences: tuple[float, float]  # infinite on a side without wild values
    count: int
    rows: tuple[int, ...]  # those of the wildest few, counting from 0
    wildest: float


def row_counts(weights: Array) -> Array:
    """How many rows each stands for: a whole weight acts as copies, and a small one as one row."""
    return np.where(weights > 0, np.maximum(weights, 1), 0)


def sample_rows(counts: Array) -> Array:
    """A few rows, drawn in proportion to their counts."""
    totals = np.cumsum(counts)
    return np.searchsorted(totals, np.random.default_rng(0).random(_SAMPLE) * totals[-1])


def suspects(sample: Array, blocks: Iterable[tuple[Array, Array]]) -> Array:
    """The features whose distances from the median have a gap. It overwrites the blocks."""
    sample, n_known = np.sort(sample, axis=0), np.count_nonzero(~np.isnan(sample), axis=0)
    low, median, high = np.take_along_axis(sample, np.outer([1, 2, 3], n_known) // 4, axis=0)
    octaves = np.zeros(sample.shape[1], np.uint64)
    with np.errstate(over="ignore", invalid="ignore"):
        units = np.where(high > low, high - low, _FINEST)
        for block, weights in blocks:
            block -= median
            block /= units
            block[weights == 0] = 0
            octaves |= np.bitwise_or.reduce(_octave_bits(block), axis=0)
    return np.flatnonzero(_has_gap(octaves) | (n_known < _SAMPLE // 2))


def in_sparse(X: Rows, counts: Array, features: Array) -> Iterator[WildValues]:
    """The wild values of a CSR matrix, whose columns are these features."""
    octaves, n_entries = np.zeros(X.shape[1], np.uint64), np.zeros(X.shape[1])
    for chunk in row_chunks(X.shape[0], X.nnz // X.shape[0]):
        part = X[chunk]
        entry_counts = np.repeat(counts[chunk], np.diff(part.indptr))
        with np.errstate(over="ignore"):
            sizes = part.data * (entry_counts > 0) / np.float64(_FINEST)
        np.bitwise_or.at(octaves, part.indices, _octave_bits(sizes))
        np.add.at(n_entries, part.indices, entry_counts)
    chosen = np.flatnonzero(_has_gap(octaves) & (n_entries > _EVIDENCE))
    columns, total = X[:, chosen].tocsc(), counts.sum()
    for at, start, stop in zip(chosen, columns.indptr, columns.indptr[1:], strict=False):
        rows, values = columns.indices[start:stop], columns.data[start:stop].astype(np.float64)
        # One more entry stands for all the zeros.
        entry_counts = np.append(counts[rows], total - n_entries[at])
        found = in_feature(int(features[at]), np.append(values, 0), entry_counts, rows)
        if found:
            yield found


def in_feature(
    feature: int, values: Array, counts: Array, rows: Array | None = None
) -> WildValues | None:
    """The wild ones among a feature's values. `rows` numbers them, unless there is one a row."""
    known = np.flatnonzero((counts > 0) & ~np.isnan(values))
    levels, level_of = np.unique(values[known], return_inverse=True)
    bulk = _bulk(levels, np.bincount(level_of, counts[known]))
    if bulk is None:
        return None
    low, high = bulk
    wild = known[(values[known] < low) | (values[known] > high)]
    if rows is not None and wild[-1] == len(rows):  # Sparse zeros cannot be moved.
        return None
    wildest = wild[np.argsort(-np.abs(values[wild] - low), kind="stable")[:_EXAMPLES]]
    margin = _MARGIN * (high - low)
    fences = (
        low - margin if levels[0] < low else -np.inf,
        high + margin if levels[-1] > high else np.inf,
    )
    examples = tuple((wildest if rows is None else rows[wildest]).tolist())
    return WildValues(feature, bulk, fences, len(wild), examples, float(values[wildest[0]]))


def _bulk(levels: Array, counts: Array) -> tuple[float, float] | None:
    """The range of the ordinary ones among sorted distinct values, or None if all of them are."""
    total = counts.sum()
    if len(levels) < 3 or total < _FEWEST_ROWS:
        return None
    marks = np.array([_TAIL * total + 0.5, total / 2, (1 - _TAIL) * total])
    first, median, last = np.searchsorted(np.cumsum(counts), marks)
    if first == last:  # A constant has no span, so the nearest other value belongs to the bulk.
        below, above = np.diff(np.r_[-np.inf, levels, np.inf][first : first + 3])
        first, last = (first - 1, last) if below < above else (first, last + 1)
    gap = _GAP_IF_MOSTLY_CONSTANT if counts[median] > total / 2 else _GAP
    while True:
        low, high = float(levels[first]), float(levels[last])
        reach = gap * (high - low)
        wider = (
            np.searchsorted(levels, low - reach),
            np.searchsorted(levels, high + reach, "right") - 1,
        )
        if wider == (first, last):
            break
        first, last = wider
    n_different = len(levels) - (last + 1 - first)
    n_varying = counts[first : last + 1].sum() - counts[median]
    most = min(max(3, _DIFFERENT_SHARE * total), n_varying / _EVIDENCE)
    return (low, high) if 0 < n_different <= most else None


def _octave_bits(sizes: Array) -> Array:
    """Bit k for a size in [2ᵏ, 2ᵏ⁺¹), with k held within 0 to 61. No bit for 0 or NaN."""
    is_some = np.abs(sizes, out=sizes) > 0
    exponents = np.clip(sizes, 1, 2.0**61, out=sizes).view(np.uint64)
    exponents >>= 52
    exponents -= 1023
    return np.left_shift(is_some, exponents, out=exponents)


def _has_gap(octaves: Array) -> Array:
    """Whether two empty octaves lie between used ones, as a jump by a factor of `_GAP` leaves."""
    bridged = octaves | (octaves << 1)
    return np.bitwise_count(bridged & ~(bridged << 1)) > 1
