"""Splits of the training rows that keep the classes' shares, and any groups, whole."""

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError


def assign_folds(
    classes: Array, n_folds: int, rng: np.random.Generator, groups: Array | None = None
) -> Array:
    """The fold of each row.

    A class's only row, or only group, gets −1: without it the class would not exist.
    """
    if groups is None:
        folds = np.empty(len(classes), np.int64)
        folds[np.lexsort((rng.random(len(classes)), classes))] = np.arange(len(classes)) % n_folds
        folds[np.bincount(classes)[classes] == 1] = -1
        return folds
    groups = np.unique(groups, return_inverse=True)[1]
    if not groups.any():
        raise InputError("All rows are in one group, so none can be held out. Give more.")
    counts = sparse.csr_array((np.ones(len(classes)), (groups, classes)))
    folds = _dealt(counts, n_folds, rng)[groups]
    folds[groups_per_class(classes, groups)[classes] == 1] = -1
    return folds


def groups_per_class(classes: Array, groups: Array) -> Array:
    """In how many groups each class has rows."""
    n_classes = int(classes.max()) + 1
    return np.bincount(np.unique(groups * n_classes + classes) % n_classes, minlength=n_classes)


def _dealt(counts: sparse.csr_array, n_folds: int, rng: np.random.Generator) -> Array:
    """Each group, the largest first, joins the fold that has the least of its classes."""
    sizes, totals = counts.sum(axis=1), counts.sum(axis=0)
    shares = counts.data / totals[counts.indices]
    folds, filled = np.empty(len(sizes), np.int64), np.zeros((counts.shape[1], n_folds))
    tie_breaks = np.zeros(n_folds)
    for group in np.lexsort((rng.random(len(sizes)), -sizes)).tolist():
        own = slice(counts.indptr[group], counts.indptr[group + 1])
        classes = counts.indices[own]
        folds[group] = fold = np.argmin(shares[own] @ filled[classes] + tie_breaks)
        filled[classes, fold] += shares[own]
        tie_breaks[fold] += 1e-20 * sizes[group]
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


def first_folds(folds: Array, n_rows: int) -> Array:
    """The fewest folds that hold out this many rows. The rows of the others get −1."""
    sizes = np.bincount(folds[folds >= 0])
    return np.where(folds <= np.searchsorted(np.cumsum(sizes), n_rows), folds, -1)
