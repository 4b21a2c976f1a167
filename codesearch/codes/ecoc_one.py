"""ECOC-ONE: grow a matrix by columns aimed at the pair of classes most confused."""

from collections.abc import Callable

import numpy as np

from codesearch.codes.matrix import oriented
from codesearch.codes.trees import leaning_column
from codesearch.core.arrays import Array

_PATIENCE = 3  # pairs in a row that no column helped


def ecoc_one(start: Array, distances: Array, confusion_of: Callable[[Array], Array]) -> Array:
    """Add up to one column for each class to `start`, while that lowers the error.

    `confusion_of` trains a matrix and counts its answers on training and held-out rows.
    """
    entries, confusion = start, confusion_of(start)
    failed = np.tri(len(start), dtype=bool)
    misses = 0
    while entries.shape[1] < start.shape[1] + len(start) and misses < _PATIENCE:
        mixed_up = np.where(failed, 0, confusion + confusion.T)
        if not mixed_up.any():
            break
        first, second = divmod(int(np.argmax(mixed_up)), len(start))
        present = {column.tobytes() for column in oriented(entries.T)}
        trials = [
            np.column_stack([entries, column])
            for column in (leaning_column(distances, first, second, c) for c in (np.inf, 0.5, 0))
            if oriented(column).tobytes() not in present
        ]
        results = [(confusion_of(trial), trial) for trial in trials]
        best = max(results, key=lambda result: np.trace(result[0]), default=None)
        if best is not None and np.trace(best[0]) > np.trace(confusion):
            (confusion, entries), misses = best, 0
        else:
            failed[first, second] = True
            misses += 1
    return entries
