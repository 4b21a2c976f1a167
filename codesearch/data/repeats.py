"""Tells rows that recur by chance from one observation that was written several times.

Texts, categories and counts recur: each copy is an observation, and new rows will repeat them too.
Equal measurements do not, so their copies must never fall on both sides of a split.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.distinct import row_hashes

_SAMPLE_ROWS, _SAMPLE_FEATURES = 2000, 500
_CHANCE_TWINS = 1e-3  # for a row, if its features were independent
_FEW = 10  # values of a count, and copies that a join or an export makes
_NOTABLE = 0.02  # of the different rows
_FILLED = 0.3  # of the possible rows, that a tally without rare lines has
_ONCE_IN_A_TALLY = 0.25  # of its lines, at least


class Repeats(NamedTuple):
    """What the copies of the distinct rows are. Both are None if each row is one observation."""

    draws: Array | None = None  # the observations in each row
    groups: Array | None = None  # equal for rows that are one observation

    def among(self, is_own: Array) -> "Repeats":
        """For more rows, of which the marked ones are these, and each other one is single."""
        draws, groups = np.ones(len(is_own), np.int64), np.cumsum(~is_own)
        draws[is_own] = 1 if self.draws is None else self.draws
        if self.groups is not None:
            groups += self.groups.max()
            groups[is_own] = self.groups
        return Repeats(
            None if self.draws is None else draws, None if self.groups is None else groups
        )


def repeats_of(X: Rows, n_numbers: int, classes: Array, n_given: Array, copies: Array) -> Repeats:
    """For distinct rows whose first features are numbers.

    Each was given `n_given` times, and has so many `copies` if whole weights count as such.
    """
    _, firsts, items = np.unique(row_hashes(X), return_index=True, return_inverse=True)
    n_given, copies = (one // np.gcd.reduce(one) for one in (n_given, copies))
    if len(firsts) == len(items) and max(n_given.max(), copies.max()) == 1:
        return Repeats()
    sample, times = X[firsts[:_SAMPLE_ROWS]], np.bincount(items, n_given)
    is_measured = _chance_twins(sample[:, :n_numbers], len(firsts), _FEW) < _CHANCE_TWINS
    is_measured &= not (sparse.issparse(X) and n_numbers > _SAMPLE_FEATURES)  # Those are words.
    is_stock = times[items] > _FEW * _class_medians(times[items], classes)
    is_disputed = len(firsts) < (1 - _NOTABLE) * len(np.unique(items * len(items) + classes))
    if not is_measured or is_disputed or is_stock.any():
        is_closed = X.shape[1] <= _SAMPLE_FEATURES
        is_closed = is_closed and _chance_twins(sample, len(firsts), 0) >= _FILLED
        # Weights that are no tally, such as a survey's, only say how much a row matters.
        is_tally = is_closed or (not is_measured and np.mean(copies == 1) >= _ONCE_IN_A_TALLY)
        is_tally &= np.mean(n_given > 1) < _NOTABLE  # A tally has one line for each row.
        for counts in (copies, n_given) if is_tally else (n_given,):
            if _could_be_drawn(np.bincount(items, counts).astype(np.int64)):
                return Repeats(counts if counts.max() > 1 else None)
        # Rows that recur may also have been written up to so many times each.
        for counts in (-(-n_given // most) for most in range(2, 2 if is_measured else _FEW)):
            if counts.max() > 1 and _could_be_drawn(counts):
                return Repeats(counts)
    if is_stock.any():
        return Repeats(np.where(is_stock, n_given, 1))
    return Repeats(groups=items if len(firsts) < (1 - _NOTABLE) * len(items) else None)


def _chance_twins(rows: Rows, n_rows: int, fewest_values: int) -> float:
    """How many of n rows a row would equal, in the features that have more than so many values."""
    rows, twins = rows[:, :_SAMPLE_FEATURES], float(n_rows)
    for values in (rows.toarray() if sparse.issparse(rows) else rows).T:
        counts = np.unique(values, return_counts=True)[1]
        if len(counts) > max(1, min(fewest_values, len(values) - 1)):
            twins *= float(counts @ (counts - 1)) / (len(values) * (len(values) - 1))
    return twins


def _could_be_drawn(counts: Array) -> bool:
    """Whether independent draws from any source could give rows these counts.

    If n(r) rows occur r times, such draws make r! n(r) log-convex. Copying breaks that: it leaves
    many rows that occur twice, say, and none that occur three times.
    """
    roots = np.sqrt(np.bincount(counts, minlength=_FEW + 2)[1 : _FEW + 2])
    # The root of a Poisson count has a standard error of ½.
    lows, highs, r = np.maximum(roots - 1.5, 0) ** 2, (roots + 1.5) ** 2, np.arange(2, _FEW + 1)
    return bool((r * lows[1:-1] ** 2 <= (r + 1) * highs[:-2] * highs[2:]).all())


def _class_medians(values: Array, classes: Array) -> Array:
    """For each row, the lower median of its class's values."""
    sizes = np.bincount(classes)
    middles = np.cumsum(sizes) - sizes + (sizes - 1) // 2
    return values[np.lexsort((values, classes))[middles[classes]]]
