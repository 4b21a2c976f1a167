"""Designs that follow from the number of classes alone."""

import math

import numpy as np

from codesearch.codes.matrix import binary_columns, min_columns, ternary_columns, usable_columns
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_COLUMNS


def one_vs_all(n_classes: int) -> Array:
    """Each class against the rest. Two classes have one such column."""
    return usable_columns(2 * np.eye(n_classes, dtype=np.int8) - 1).T


def one_vs_one(n_classes: int) -> Array:
    """Each pair of classes, the earlier one positive."""
    _refuse_if_huge("ovo", n_classes, math.comb(n_classes, 2))
    return pair_columns(n_classes, *np.triu_indices(n_classes, 1)).T


def pair_columns(n_classes: int, positive: Array, negative: Array) -> Array:
    """Columns × classes, each opposing two classes."""
    signs = np.zeros((len(positive), n_classes), np.int8)
    signs[np.arange(len(signs)), positive] = 1
    signs[np.arange(len(signs)), negative] = -1
    return signs


def ordinal(n_classes: int) -> Array:
    """The first j classes against the rest, for each j."""
    return 2 * np.tri(n_classes, n_classes - 1, -1, dtype=np.int8) - 1


def minimal(n_classes: int) -> Array:
    """Each class's number in binary."""
    return _digits(np.arange(n_classes), 2, min_columns(n_classes)) * 2 - 1


def exhaustive(n_classes: int) -> Array:
    """Every split into two groups."""
    _refuse_if_huge("exhaustive", n_classes, binary_columns(n_classes))
    return 1 - 2 * _digits(2 * np.arange(1, 2 ** (n_classes - 1)), 2, n_classes).T


def ternary_complete(n_classes: int) -> Array:
    """Every split that may leave classes out."""
    _refuse_if_huge("ternary-complete", n_classes, ternary_columns(n_classes))
    return usable_columns(1 - _digits(np.arange(3**n_classes), 3, n_classes)).T


def _digits(numbers: Array, base: int, count: int) -> Array:
    return (numbers[:, None] // base ** np.arange(count) % base).astype(np.int8)


def _refuse_if_huge(name: str, n_classes: int, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        size = f"{n_columns:,}" if n_columns < 1e15 else f"over 10^{int(math.log10(n_columns))}"
        raise InputError(
            f"The {name} design for {n_classes} classes has {size} columns, and the limit is "
            f"{MAX_COLUMNS:,}. Use 'ova', 'dense' or 'sparse'."
        )
