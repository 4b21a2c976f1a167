"""Find wild values, such as −9999 for "missing": a few that lie far beyond all the others.

The bulk of a feature starts as its middle 80%, and takes in each next value unless a gap of many
times its span comes first. Sorting every feature would be slow, so one pass picks the suspects.
Wild values that go with the classes, such as spikes, are told from those that do not.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array, Rows, row_chunks

_FEWEST_ROWS = 20
_TAIL = 0.1  # the largest share of the rows that can be wild on one side
GAP = 10  # spans
_GAP_IF_MOSTLY_CONSTANT = 50  # Counts and amounts that are mostly 0 have long tails by nature.
_EVIDENCE = 5  # rows of the bulk that must differ from its median, for each different wild value
_LUCK = 0.05  # the chance that wild values seem to go with the classes, when they do not
_SAMPLE, _EXAMPLES = 101, 5  # rows
_FINEST = 2.0**-20


@dataclass(frozen=True)
class WildValues:
    """The wild values of one feature."""

    feature: int  # its position in X
    bulk: tuple[float, float]  # the range of its other values
    telling: tuple[float, ...]  # sorted: those that go with the classes, and any nearer ones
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


def in_sparse(
    X: Rows, counts: Array, classes: Array | None, features: Array
) -> Iterator[WildValues]:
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
    columns = X[:, chosen].tocsc()
    for place, at in enumerate(chosen):
        values = columns[:, [place]].toarray().ravel().astype(np.float64)
        found = in_feature(int(features[at]), values, counts, classes)
        if found and (found.bulk[0] <= 0 <= found.bulk[1] or values.all()):
            yield found  # Sparse zeros cannot be moved, so they may not be wild.


def in_feature(
    feature: int, values: Array, counts: Array, classes: Array | None
) -> WildValues | None:
    """The wild ones among a feature's values. Without classes, all of them count as telling."""
    known = np.flatnonzero((counts > 0) & ~np.isnan(values))
    levels, level_of = np.unique(values[known], return_inverse=True)
    bulk = _bulk(levels, np.bincount(level_of, counts[known]))
    if bulk is None:
        return None
    low, high = bulk
    wild = known[(values[known] < low) | (values[known] > high)]
    wildest = wild[np.argsort(-np.abs(values[wild] - low), kind="stable")[:_EXAMPLES]]
    telling = wild
    if classes is not None:
        # Shuffled, so that equal values are not left in the order of a sorted file.
        mixed = np.random.default_rng(0).permutation(wild)
        sides = (low - values[mixed], values[mixed] - high)
        telling = np.concatenate([_telling(mixed, away, counts, classes) for away in sides])
    kept, examples = tuple(np.unique(values[telling]).tolist()), tuple(wildest.tolist())
    return WildValues(feature, bulk, kept, len(wild), examples, float(values[wildest[0]]))


def _telling(rows: Array, distances: Array, counts: Array, classes: Array) -> Array:
    """The rows on one side of the bulk, up to the farthest cluster that goes with the classes."""
    order = np.argsort(distances, kind="stable")[np.count_nonzero(distances <= 0) :]
    rows, distances = rows[order], distances[order]
    edges = np.r_[0, np.flatnonzero(distances[1:] / GAP > distances[:-1]) + 1, len(rows)]
    shares = np.bincount(classes, counts) / counts.sum()
    for start, stop in zip(edges[-2::-1], edges[:0:-1], strict=True):
        own = rows[start:stop]
        if len(own) and _chance_of(classes[own], counts[own], shares) < _LUCK:
            return rows[:stop]
    return rows[:0]


def _chance_of(classes: Array, counts: Array, shares: Array) -> float:
    """That random rows, in this order, hold so much of one class or so many like neighbours."""
    total, found = counts.sum(), np.bincount(classes, counts, len(shares))
    of_one_class = _at_least(found, total, shares).min() * len(shares)
    n_alike = total - 1 - np.count_nonzero(np.diff(classes))
    return 2 * min(float(of_one_class), float(_at_least(n_alike, total - 1, shares @ shares)))


def _at_least(k: Array | float, n: float, p: Array | float) -> Array:
    """The upper tail of the binomial distribution."""
    from scipy.special import betainc  # Predicting does without this import.

    return np.where(k > 0, betainc(np.maximum(k, 1e-9), n - k + 1, p), 1.0)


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
    gap = _GAP_IF_MOSTLY_CONSTANT if counts[median] > total / 2 else GAP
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
    return (low, high) if 0 < n_different <= n_varying / _EVIDENCE else None


def _octave_bits(sizes: Array) -> Array:
    """Bit k for a size in [2ᵏ, 2ᵏ⁺¹), with k held within 0 to 61. No bit for 0 or NaN."""
    is_some = np.abs(sizes, out=sizes) > 0
    exponents = np.clip(sizes, 1, 2.0**61, out=sizes).view(np.uint64)
    exponents >>= 52
    exponents -= 1023
    return np.left_shift(is_some, exponents, out=exponents)


def _has_gap(octaves: Array) -> Array:
    """Whether two empty octaves lie between used ones, as a jump by a factor of `GAP` leaves."""
    bridged = octaves | (octaves << 1)
    return np.bitwise_count(bridged & ~(bridged << 1)) > 1
