"""A descent's first weights. Among thousands of features, it would not find the few that count."""

import numpy as np

from codesearch.core.arrays import Array

_CHANCE, _FLOOR = 2.0, 0.5  # standard deviations of a useless feature's statistic


def first_log_weights(X: Array, classes: Array) -> Array:
    """By how far beyond chance each feature's class means differ. The rows are sorted by class."""
    _, starts, sizes = np.unique(classes, return_index=True, return_counts=True)
    centred, freedom = X - X.mean(axis=0, dtype=np.float64), max(1, len(sizes) - 1)
    between = (np.square(np.add.reduceat(centred, starts)) / sizes[:, None]).sum(axis=0)
    scores = (between / (centred.var(axis=0) + 1e-12) - freedom) / (2 * freedom) ** 0.5
    signals = np.maximum(scores - _CHANCE, 0) + _FLOOR
    return np.log(signals / signals.mean()) / 2
