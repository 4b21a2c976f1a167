"""Subclass codes: a class that a column cannot separate gets several codewords."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.trees import ClassGeometry, discriminant_tree
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError

_HIGH_ERROR = 0.05  # of a codeword's rows
_SMALLEST_PART = 10  # rows
_NEEDED_GAIN = 0.1  # of the errors on the class that is cut
_MOST_PARTS = 8

# Trains a code, and says which samples it gets wrong.
Mistakes = Callable[[CodingMatrix], Array]


def subclass_code(X: Rows, classes: Array, mistakes: Mistakes, seed: int) -> CodingMatrix:
    """A discriminant tree over parts of classes. A class is cut by k-means while that helps."""
    if sparse.issparse(X):
        raise InputError("Subclass codes need dense features. Use another design for sparse data.")
    centres = [X[classes == c].mean(axis=0, keepdims=True) for c in range(classes.max() + 1)]
    code, wrong = _trained_tree(X, classes, centres, mistakes)
    sizes = np.bincount(classes)
    settled = sizes < 2 * _SMALLEST_PART
    for _ in range(_MOST_PARTS * len(sizes)):
        errors = np.bincount(classes, wrong)
        is_open = ~settled & (errors > _HIGH_ERROR * sizes)
        if not is_open.any():
            break
        worst = int(np.argmax(np.where(is_open, errors, -1)))
        settled[worst] = True
        # Cutting in two may not be enough to help, so one more part gets a chance too.
        for n_parts in range(len(centres[worst]) + 1, min(len(centres[worst]) + 3, _MOST_PARTS)):
            parts = _parts(X[classes == worst], n_parts, seed)
            if parts is None:
                break
            trial = [parts if c == worst else old for c, old in enumerate(centres)]
            trial_code, trial_wrong = _trained_tree(X, classes, trial, mistakes)
            if wrong.sum() - trial_wrong.sum() > max(1, _NEEDED_GAIN * errors[worst]):
                centres, code, wrong = trial, trial_code, trial_wrong
                settled = sizes < 2 * _SMALLEST_PART
                break
    return code


def codewords_of(X: Rows, classes: Array, row_classes: Array, centres: Array | None) -> Array:
    """The codeword of each training row: its class's, or that of its class's nearest centre."""
    if centres is None:
        return classes
    codewords = np.empty_like(classes)
    for c in np.unique(classes):
        rows, own = np.flatnonzero(classes == c), np.flatnonzero(row_classes == c)
        nearness = 2 * (X[rows] @ centres[own].T) - (centres[own] ** 2).sum(axis=1)
        codewords[rows] = own[np.argmax(nearness, axis=1)]
    return codewords


def _parts(X: Array, n_parts: int, seed: int) -> Array | None:
    if len(X) < n_parts * _SMALLEST_PART or len(np.unique(X, axis=0)) < n_parts:
        return None
    clusters = KMeans(n_parts, n_init=3, random_state=seed).fit(X)
    is_big_enough = np.bincount(clusters.labels_, minlength=n_parts).min() >= _SMALLEST_PART
    return clusters.cluster_centers_ if is_big_enough else None


def _trained_tree(
    X: Array, classes: Array, centres: list[Array], mistakes: Mistakes
) -> tuple[CodingMatrix, Array]:
    row_classes = np.repeat(np.arange(len(centres)), [len(parts) for parts in centres])
    stacked = np.vstack(centres).astype(np.float64)
    codewords = codewords_of(X, classes, row_classes, stacked)
    tree = discriminant_tree(ClassGeometry.of(X, codewords, len(row_classes)))
    # A column that only opposes parts of one class decides nothing.
    is_useful = [len(set(row_classes[column != 0])) > 1 for column in tree.T]
    code = CodingMatrix(tree[:, is_useful], row_classes, stacked)
    return code, mistakes(code)
