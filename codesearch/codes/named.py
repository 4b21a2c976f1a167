"""The designs that need no data, by name: the classical ones, and random codes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codesearch.codes.distances import hamming_distances
from codesearch.codes.matrix import (
    binary_columns,
    check_length,
    min_columns,
    ternary_columns,
    usable_columns,
)
from codesearch.codes.optimal import hadamard_code, max_distance_code
from codesearch.codes.repair import random_signs, repaired
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice, check_count
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_COLUMNS, MAX_DENSE_CLASSES
from codesearch.core.seeds import seed_of

_LISTED_UP_TO = 7  # classes; so few columns exist that blind draws would mostly repeat
_DRAW_WORK = 3e7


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


def dense_length(n_classes: int) -> int:
    """⌈10 log₂ k⌉, or all the columns there are."""
    return min(math.ceil(10 * math.log2(n_classes)), binary_columns(n_classes))


def dense_random(n_classes: int, n_columns: int | None, rng: np.random.Generator) -> Array:
    """Entries ±1 with equal chance."""
    n_columns = min(n_columns or dense_length(n_classes), binary_columns(n_classes))
    return _best_draw(n_classes, n_columns, 0.0, rng)


def sparse_random(n_classes: int, n_columns: int | None, rng: np.random.Generator) -> Array:
    """Entries 0 with chance ½. The usual length is ⌈15 log₂ k⌉."""
    n_columns = min(n_columns or math.ceil(15 * math.log2(n_classes)), ternary_columns(n_classes))
    return _best_draw(n_classes, n_columns, 0.5, rng)


def _best_draw(n_classes: int, n_columns: int, zeros: float, rng: np.random.Generator) -> Array:
    n_draws = int(np.clip(_DRAW_WORK / (n_classes**2 * n_columns), 2, 20 * n_classes))
    if n_classes <= _LISTED_UP_TO:
        listed = (ternary_complete if zeros else exhaustive)(n_classes).T
        # Gumbel noise turns the top of a ranking into a weighted draw without replacement.
        keys = math.log(2) * (listed == 0).sum(axis=1) + rng.gumbel(size=(n_draws, len(listed)))
        draws = listed[np.argsort(-keys)[:, :n_columns]].transpose(0, 2, 1)
    else:
        draws = random_signs((n_draws, n_classes, n_columns), zeros, rng)
    first, second = np.triu_indices(n_classes, 1)
    unopposed = (hamming_distances(draws)[:, first, second] == 0).sum(axis=1)
    separation = hamming_distances(draws, zeros_count_half=True)[:, first, second].min(axis=1)
    return repaired(draws[np.lexsort((-separation, unopposed))[0]], n_columns, rng, zeros)


FIXED_LENGTH: dict[str, Callable[[int], Array]] = {
    "ova": one_vs_all,
    "ovo": one_vs_one,
    "exhaustive": exhaustive,
    "ternary-complete": ternary_complete,
    "ordinal": ordinal,
    "minimal": minimal,
    "hadamard": hadamard_code,
}
ANY_LENGTH: dict[str, Callable[[int, int | None, np.random.Generator], Array]] = {
    "dense": dense_random,
    "sparse": sparse_random,
    "max-distance": lambda k, length, rng: max_distance_code(k, length or dense_length(k), rng),
}


def design(
    name: str, n_classes: int, n_columns: int | None = None, *, random_state: Any = 0
) -> Array:
    """A coding matrix, classes × columns, from the number of classes alone.

    Parameters
    ----------
    name : str
        "ova", "ovo", "exhaustive", "ternary-complete", "ordinal", "minimal" or "hadamard"; or,
        at any length, "dense", "sparse" or "max-distance".
    n_classes : int
    n_columns : int or None, default=None
        None gives the design's usual length.
    random_state : int, generator or None, default=0
    """
    check_choice("The design", name, [*FIXED_LENGTH, *ANY_LENGTH])
    check_count("The number of classes", n_classes, minimum=2)
    if n_classes > MAX_DENSE_CLASSES:
        raise InputError(
            f"{n_classes:,} classes are past the limit. Use {MAX_DENSE_CLASSES:,} at most."
        )
    n_classes = int(n_classes)
    if n_columns is not None:
        check_count("The number of columns", n_columns)
        check_length(n_classes, n_columns)
    if name in FIXED_LENGTH:
        entries = FIXED_LENGTH[name](n_classes)
    else:
        entries = ANY_LENGTH[name](
            n_classes, n_columns, np.random.default_rng(seed_of(random_state))
        )
    if n_columns not in (None, entries.shape[1]):
        limit = "exactly" if name in FIXED_LENGTH else "at most"
        raise InputError(
            f"The {name} design for {n_classes} classes has {limit} {entries.shape[1]} columns, "
            f"not {n_columns}. Leave the length out, or use 'sparse'."
        )
    return np.ascontiguousarray(entries)
