"""How much alike the rows of one group are."""

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array


def typical_size(groups: Array) -> float:
    """Of the group that a row is in."""
    sizes = np.bincount(groups)
    return float(sizes @ sizes / sizes.sum())


def intraclass_correlation(kinds: Array, groups: Array) -> float:
    """From 0, if a row's group says nothing about its kind, to 1 if it says all.

    It is taken from Pearson's statistic of groups × kinds, beyond what chance gives.
    """
    groups, kinds = (np.unique(one, return_inverse=True)[1] for one in (groups, kinds))
    n_rows, n_groups, freedom = len(groups), groups.max() + 1, kinds.max()
    if not freedom or n_groups in (1, n_rows):
        return 0.0
    cells = sparse.csr_array((np.ones(n_rows), (groups, kinds))).tocoo()
    expected = np.bincount(groups)[cells.row] * np.bincount(kinds)[cells.col] / n_rows
    statistic = (np.square(cells.data) / expected).sum() - n_rows
    return float(np.clip((statistic / freedom - (n_groups - 1)) / (n_rows - n_groups + 1), 0, 1))
