"""Splits of the training rows that keep the classes' shares, and any groups, whole."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError


def assign_folds(
    classes: Array, n_folds: int, rng: np.random.Generator, groups: Array | None = None
) -> Array:
    """The fold of each row, for a choice between models.

    A class's only row, or only group, gets −1: every model would get it wrong alike.
    """
    return Observations.of(classes, groups).folds(n_folds, rng, with_lone=False)


@dataclass(frozen=True)
class Observations:
    """What can be held out: each is one occurrence of a distinct row, as a new row would be."""

    rows: Array  # the distinct row of each, in rising order
    classes: Array
    groups: Array | None
    is_lone: Array  # whether its class has no other observation, or no other group
    is_hint: Array  # whether it only teaches, as a title does, and so is never held out

    @classmethod
    def of(
        cls,
        classes: Array,
        groups: Array | None,
        draws: Array | None = None,
        is_hint: Array | bool = False,
    ) -> "Observations":
        """Of distinct rows, each of which occurred `draws` times."""
        rows = np.repeat(np.arange(len(classes)), 1 if draws is None else draws)
        classes, is_hint = classes[rows], np.broadcast_to(is_hint, len(classes))[rows]
        if groups is not None:
            groups = np.unique(groups, return_inverse=True)[1][rows]
        return cls(rows, classes, groups, _is_alone(classes, groups) & ~is_hint, is_hint)

    def __getitem__(self, some: Array) -> "Observations":
        groups = None if self.groups is None else self.groups[some]
        return Observations(
            self.rows[some], self.classes[some], groups, self.is_lone[some], self.is_hint[some]
        )

    def folds(
        self,
        n_folds: int,
        rng: np.random.Generator,
        most: float = math.inf,
        with_lone: bool = True,
    ) -> Array:
        """The fold of each, or −1. A row's copies go to different folds, and groups stay whole.

        With `most`, there are only as many folds as hold out so many observations.
        """
        classes, n_rows = self.classes, len(self.rows)
        if self.groups is None:
            folds, lots = np.empty(n_rows, np.int64), rng.random(n_rows)
            order = np.lexsort((lots[np.searchsorted(self.rows, self.rows)], classes))
            folds[order] = np.arange(n_rows) % n_folds
        else:
            groups = np.unique(self.groups, return_inverse=True)[1]
            if not groups.any():
                raise InputError("All rows are in one group, so none can be held out. Give more.")
            folds = _dealt(sparse.csr_array((np.ones(n_rows), (groups, classes))), n_folds, rng)
            folds = folds[groups]
        kept = np.where(_is_alone(classes, self.groups) | self.is_hint, -1, folds)
        kept = first_folds(kept, most)
        if not with_lone or kept.max() < 0:
            return kept
        if self.groups is None:  # Every one of them counts, however few folds there are.
            folds %= kept.max() + 1
        return np.where(self.is_lone & np.isin(folds, kept), folds, kept)


def _is_alone(classes: Array, groups: Array | None) -> Array:
    sizes = np.bincount(classes) if groups is None else groups_per_class(classes, groups)
    return sizes[classes] == 1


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


def first_folds(folds: Array, n_rows: float) -> Array:
    """The fewest folds that hold out this many rows. The rows of the others get −1."""
    sizes = np.bincount(folds[folds >= 0])
    return np.where(folds <= np.searchsorted(np.cumsum(sizes), n_rows), folds, -1)
