"""Tests whether a matrix is valid, and makes it so.

Valid means: both signs in every column, no column twice (negated or not), and every pair of
classes opposed in some column.
"""

from typing import Any

import numpy as np

from codesearch.codes.distances import hamming_distances
from codesearch.codes.matrix import (
    binary_columns,
    check_length,
    min_columns,
    ternary_entries,
    usable_columns,
    usable_places,
)
from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.core.seeds import seed_of

_REPAIR_ROUNDS = 30


def valid_keys(entries: Array) -> list[bytes] | None:
    """The `column_keys` of int8 classes × columns, in which a column may come twice.

    None unless each column has both signs, and each two classes are opposed in some column.
    """
    signs = np.empty(entries.shape[::-1], np.int8)
    is_valid = _orient_and_check(np.ascontiguousarray(entries), signs)
    return signs.view(f"V{len(entries)}").ravel().tolist() if is_valid else None


@borrowing
def _orient_and_check(entries: Array, signs: Array) -> bool:
    n_classes, n_columns = entries.shape
    for column in range(n_columns):
        first, has_other = 0, False
        for row in range(n_classes):
            first = first if first != 0 else entries[row, column]
            signs[column, row] = first * entries[row, column]
            has_other |= signs[column, row] < 0
        if not has_other:
            return False
    for row in range(n_classes):
        for other in range(row):
            column = 0
            while column < n_columns and entries[row, column] * entries[other, column] >= 0:
                column += 1
            if column == n_columns:
                return False
    return True


def random_signs(shape: tuple[int, ...], zeros: float, rng: np.random.Generator) -> Array:
    """Entries that are 0 with chance `zeros`, and otherwise ±1 alike."""
    draws = rng.random(shape, dtype=np.float32)
    return ((draws >= zeros) * np.where(draws >= (1 + zeros) / 2, 1, -1)).astype(np.int8)


def repair(matrix: Any, *, random_state: Any = 0) -> Array:
    """A valid coding matrix of the same shape, which keeps what it can of this one.

    Valid means: both signs in every column, no two columns equal or opposite, and every pair
    of classes opposed in some column. A valid matrix comes back as it is.
    """
    entries = ternary_entries(matrix)
    check_length(*entries.shape)
    if len(set(valid_keys(entries) or ())) == entries.shape[1]:
        return entries
    rng, zeros = np.random.default_rng(seed_of(random_state)), float(np.mean(entries == 0))
    mended = repaired(entries, entries.shape[1], rng, min(zeros, 0.5))
    # A crossover goes by position, so new columns take the places of those that were dropped.
    kept = usable_places(entries.T)
    return mended[:, np.argsort(kept + sorted(set(range(entries.shape[1])) - set(kept)))]


def repaired(entries: Array, n_columns: int, rng: np.random.Generator, zeros: float = 0) -> Array:
    """A valid matrix of `n_columns` that keeps what it can of the first columns given.

    Missing columns are random, with this chance of a zero. The length must be a possible one.
    """
    n_classes = len(entries)
    if zeros == 0 and n_columns > binary_columns(n_classes):
        zeros = 1 / 3
    signs = _filled(entries.T, n_columns, zeros, rng)
    for _ in range(_REPAIR_ROUNDS):
        pairs = np.argwhere(np.triu(hamming_distances(signs.T) == 0, 1))
        if len(pairs) == 0:
            return signs.T
        for first, second in rng.permutation(pairs)[: 20 * n_classes]:
            _oppose(signs, first, second, rng)
        signs = _filled(signs, n_columns, zeros, rng)
    # Few columns leave no slack for local repair, but distinct binary numbers always do.
    width = min_columns(n_classes)
    numbers = rng.choice(2**width, n_classes, replace=False)
    binary = (2 * (numbers >> np.arange(width)[:, None] & 1) - 1).astype(np.int8)
    return _filled(np.vstack([binary, signs]), n_columns, zeros, rng).T


def _filled(signs: Array, n_columns: int, zeros: float, rng: np.random.Generator) -> Array:
    signs = usable_columns(signs)
    while len(signs) < n_columns:
        shape = (max(2 * (n_columns - len(signs)), n_columns // 2), signs.shape[1])
        signs = usable_columns(np.vstack([signs, random_signs(shape, zeros, rng)]))
    return signs[:n_columns]


def _oppose(signs: Array, first: int, second: int, rng: np.random.Generator) -> None:
    product = signs[:, first] * signs[:, second]
    if (product < 0).any():
        return
    # Filling a zero takes nothing from other pairs, so that comes before flipping an entry.
    is_half_set = (signs[:, first] == 0) != (signs[:, second] == 0)
    column = np.argmax(2 * is_half_set + (product == 0) + rng.random(len(signs)))
    if signs[column, first] == 0:
        first, second = second, first
    signs[column, first] = signs[column, first] or 1
    signs[column, second] = -signs[column, first]
