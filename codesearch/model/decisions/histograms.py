"""How each column was spread in the training rows, and whether new rows have drifted from that."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.categories import category_places
from codesearch.data.preprocessing.inputs import frame_numbers, is_frame, take_rows
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.model.decisions.track_record import intraclass_correlation, typical_size

UNKNOWN = -2  # for a category that training did not have
_COMMON = 0.01  # of the training texts, that have a word
_LARGEST = float(np.finfo(np.float32).max) / 4
MOST_ROWS = 2000  # of either side, that are compared
_MOST_COLUMNS, _PARTS = 1000, 10
_EDGES = 2 * _PARTS + 1
# Distances are on the scale of the population stability index, whose usual alarm this is. A normal
# column reaches it by moving half a standard deviation. Columns with no value in common are at 8.
_CLEAR, _APART = 0.25, 7.0
_FALSE_ALARMS = 0.01


def measured_positions(preprocessor: Preprocessor, X: Any, most: int) -> Array:
    """Categories, texts and numbers; of too many, those that are least often zero in X.

    Dates are not among them, since new rows always have new ones.
    """
    numeric = preprocessor.numeric
    worded = [at for at, names in preprocessor.plain_categories.items() if names]
    worded = sorted([*worded, *_lexicons(preprocessor)])[:most]
    if len(numeric) > (room := most - len(worded)):
        if sparse.issparse(X):
            numeric, filled = np.unique(X.indices[np.isin(X.indices, numeric)], return_counts=True)
        else:
            filled = np.count_nonzero(_numbers(X, numeric), axis=0)
        numeric = numeric[np.argsort(-filled, kind="stable")[:room]]
    return np.sort(np.r_[numeric, worded]).astype(np.int64)


def column_values(preprocessor: Preprocessor, X: Any, positions: Array) -> Array:
    """Of a matched X. A category is its index, a text its number of common words, a gap NaN."""
    values, lexicons = np.empty((X.shape[0], len(positions)), np.float32), _lexicons(preprocessor)
    is_worded = np.isin(positions, preprocessor.worded)
    values[:, ~is_worded] = _numbers(X, positions[~is_worded]).clip(-_LARGEST, _LARGEST)
    for place in np.flatnonzero(is_worded):
        column = X.iloc[:, at := int(positions[place])]
        if lexicon := lexicons.get(at):
            common = np.flatnonzero(lexicon.counts > max(2, _COMMON * lexicon.n_texts))
            values[:, place] = np.diff(lexicon(column)[:, common].indptr)
        else:
            places = category_places(column, preprocessor.categories[at])
            values[:, place] = np.where(places == -1, np.nan, places)
    return values


def _lexicons(preprocessor: Preprocessor) -> dict[int, Lexicon]:
    lexicons = (one for one in preprocessor.derived if isinstance(one, Lexicon))
    return {one.position: one for one in lexicons if one.is_of_words and not one.further}


def _numbers(X: Any, positions: Array) -> Array:
    if is_frame(X):
        return frame_numbers(X.iloc[:, positions])
    return np.asarray(X[:, positions].toarray() if sparse.issparse(X) else X[:, positions], float)


@dataclass(frozen=True, eq=False)
class Histograms:
    """Each column has bins below and above its range, and a last one for gaps."""

    positions: Array  # of the input features
    edges: Array  # columns × edges, filled up with infinity
    counts: Array  # columns × bins
    correlations: Array  # of each column's bins, within a group
    group_size: Array  # one number: 1 without groups
    wild: Array  # the positions of the features in which training rows had far values too

    @classmethod
    def of(
        cls, preprocessor: Preprocessor, X: Any, rows: Array, copies: Array, groups: Array | None
    ) -> "Histograms":
        """Of these distinct rows of a matched X, each with its copies and its group."""
        ends = np.cumsum(copies)
        drawn = np.searchsorted(ends, np.linspace(1, ends[-1], min(len(rows), MOST_ROWS)).round())
        sample = take_rows(X, rows[drawn])
        positions = measured_positions(preprocessor, sample, _MOST_COLUMNS)
        values = column_values(preprocessor, sample, positions)
        for at in preprocessor.plain_categories.keys() & set(positions.tolist()):
            places = category_places(X.iloc[rows, at], preprocessor.categories[at])
            # A new row has an unknown category as often as a training row is alone with its own.
            lone = np.flatnonzero(np.bincount(places - UNKNOWN, copies) == 1) + UNKNOWN
            own = values[:, np.searchsorted(positions, at)]
            own[np.isin(own, lone)] = UNKNOWN
        edges = np.array(list(map(_edges, values.T)), np.float32).reshape(-1, _EDGES)
        bins, correlations, size = _bins(values, edges), np.zeros(len(positions)), 1.0
        if groups is not None:
            correlations = np.array([intraclass_correlation(one, groups[drawn]) for one in bins.T])
            size = typical_size(groups)
        far = [at for _, at in preprocessor.far_values(X)]
        counts = _counts(bins) * (ends[-1] / len(drawn))
        wild = np.unique(np.concatenate([positions[:0], *far]))
        return cls(positions, edges, counts, correlations, np.array(size), wild)

    def including(self, preprocessor: Preprocessor, X: Any) -> "Histograms":
        """With these further training rows."""
        sample = take_rows(X, slice(None, None, -(-X.shape[0] // MOST_ROWS)))
        counts = _counts(_bins(column_values(preprocessor, sample, self.positions), self.edges))
        return replace(self, counts=self.counts + counts * (X.shape[0] / sample.shape[0]))

    def drifted(self, values: Array, n_rows: int) -> list[int]:
        """The positions of the columns that are clearly off, the worst first.

        `values` are those of a sample of so many new rows.
        """
        if not len(self.positions):
            return []
        n_old, counts = self.counts[0].sum(), _counts(_bins(values, self.edges))
        distances = 8 * (1 - np.sqrt(self.counts / n_old * counts / len(values)).sum(axis=1))
        # By chance a distance is χ² over the observations. Laurent and Massart bound its tail.
        freedom = np.count_nonzero(self.counts, axis=1)
        rarity = math.log(len(distances) / _FALSE_ALARMS)
        chance = freedom + 2 * np.sqrt(freedom * rarity) + 2 * rarity
        by_rows = chance * (1 / len(values) + 1 / min(n_old, MOST_ROWS))
        by_groups = sum(min(1, self.group_size / n) for n in (n_rows, n_old))
        # A group moves all its bins one way, so its part has the tail of one degree of freedom.
        bars = _CLEAR + by_rows + 2 * rarity * freedom * self.correlations * by_groups
        is_off = distances > np.minimum(bars, np.maximum(_APART, _CLEAR + by_rows))
        order = np.argsort(-distances, kind="stable")
        return self.positions[order[is_off[order]]].tolist()


class DriftWatch:
    """Keeps an even sample of any number of new rows."""

    def __init__(self, histograms: Histograms, preprocessor: Preprocessor) -> None:
        self._histograms, self._preprocessor = histograms, preprocessor
        self._values = np.empty((0, len(histograms.positions)), np.float32)
        self._lots, self._rng, self._n_rows = np.empty(0), np.random.default_rng(0), 0

    def add(self, X: Any) -> "DriftWatch":
        """The next rows."""
        X, n_kept = self._preprocessor.matched(X), len(self._lots)
        lots = np.r_[self._lots, self._rng.random(X.shape[0])]
        kept = np.sort(np.argpartition(lots, min(MOST_ROWS, len(lots) - 1))[:MOST_ROWS])
        parts = [self._values[kept[kept < n_kept]]]
        if len(new := kept[kept >= n_kept] - n_kept):
            rows = take_rows(X, new)
            parts.append(column_values(self._preprocessor, rows, self._histograms.positions))
        self._values = np.vstack(parts)
        self._lots = lots[kept]
        self._n_rows = self._n_rows + X.shape[0]
        return self

    def positions(self) -> list[int]:
        """Of the input features that have drifted, the worst first."""
        return self._histograms.drifted(self._values, self._n_rows)


def _edges(values: Array) -> Array:
    """Halfway between values, so that rounding moves none. A common value has a bin to itself."""
    distinct, counts = np.unique(values[~np.isnan(values)].astype(float), return_counts=True)
    edges = np.full(_EDGES, np.inf)
    if len(distinct):
        parts = _PARTS * np.cumsum(counts) // counts.sum()
        is_cut = (np.diff(parts, prepend=0) > 0)[:-1] | (_PARTS * counts >= counts.sum())[1:]
        room = 1e-3 * (np.ptp(distinct) or abs(distinct[0]) or 1)
        cuts = np.r_[distinct[0] - room, ((distinct[1:] + distinct[:-1]) / 2)[is_cut]]
        edges[: len(cuts) + 1] = *cuts, distinct[-1] + room
    return edges


def _bins(values: Array, edges: Array) -> Array:
    bins = np.isnan(values) * np.int8(_EDGES + 1)
    for edge in edges.T[np.isfinite(edges).any(axis=0)]:
        bins += values > edge
    return bins


def _counts(bins: Array) -> Array:
    size = _EDGES + 2
    cells = (bins + size * np.arange(bins.shape[1])).ravel()
    return np.bincount(cells, minlength=size * bins.shape[1]).reshape(-1, size).astype(float)
