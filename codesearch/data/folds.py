"""Splits of the training rows that keep the classes' shares, and any groups, whole."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError


def assign_folds(
    classes: Array, n_folds: int, rng: np.random.Generator, groups: Array | None = None
) -> Array:
    """The fold of each row. A class's only row gets −1: without it the class would not exist."""
    folds = np.empty(len(classes), np.int64)
    if groups is None:
        folds[np.lexsort((rng.random(len(classes)), classes))] = np.arange(len(classes)) % n_folds
    else:
        n_folds = min(n_folds, len(np.unique(groups)), max(2, np.bincount(classes).max()))
        if n_folds < 2:
            raise InputError("All rows are in one group, so none can be held out. Give more.")
        splitter = StratifiedGroupKFold(n_folds, shuffle=True, random_state=rng.integers(2**31))
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            for fold, (_, rows) in enumerate(splitter.split(classes, classes, groups)):
                folds[rows] = fold
    folds[np.bincount(classes)[classes] == 1] = -1
    return folds


def stratified_sample(classes: Array, size: int, rng: np.random.Generator) -> Array:
    """At most `size` rows in order, by the classes' shares, but with rare classes kept whole."""
    if size >= len(classes):
        return np.arange(len(classes))
    counts = np.bincount(classes)
    floor = np.minimum(counts, max(1, size // (4 * len(counts))))
    spare = counts - floor
    quotas = floor + spare * max(0, size - floor.sum()) // max(1, spare.sum())
    order = np.lexsort((rng.random(len(classes)), classes))
    rank = np.arange(len(classes)) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.sort(order[rank < np.repeat(quotas, counts)])
