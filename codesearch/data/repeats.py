"""Tells chance repeats from copies, since only the first may fall on both sides of a split.

With yes/no or binned features, equal rows are separate observations, and new rows will repeat
them too. With measurements, equal rows are one observation written twice, and a new row is new.
"""

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.distinct import row_hashes

_MOST_DRAWS = 6000  # Beyond this, a draw stands for several.
_SAMPLE_ROWS, _SAMPLE_FEATURES = 2000, 500
_DISPUTED = 0.02  # of the distinct rows
_CHANCE_TWINS = 1e-3  # for a row, if its features were independent


def draws_of(X: Rows, copies: Array) -> Array | None:
    """For each distinct row with so many copies, the observations in it. None means one each."""
    copies = copies // np.gcd.reduce(copies)
    if copies.max() == 1 or not _repeats_by_chance(X):
        return None
    return np.ceil(copies / max(1.0, copies.sum() / _MOST_DRAWS)).astype(np.int64)


def _repeats_by_chance(X: Rows) -> bool:
    """Whether equal rows often differ in their labels, or the features have few values."""
    firsts = np.unique(row_hashes(X), return_index=True)[1]
    if len(firsts) < (1 - _DISPUTED) * X.shape[0]:
        return True
    if X.shape[1] > _SAMPLE_FEATURES or len(firsts) < 2:
        return False
    rows = X[firsts[:_SAMPLE_ROWS]]
    twins, n_pairs = float(len(firsts)), rows.shape[0] * (rows.shape[0] - 1)
    for values in (rows.toarray() if sparse.issparse(rows) else rows).T:
        counts = np.unique(values, return_counts=True)[1]
        twins *= counts @ (counts - 1) / n_pairs
    return twins >= _CHANCE_TWINS
