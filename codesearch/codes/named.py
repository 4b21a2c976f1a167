"""The designs that need no data, by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codesearch.codes import classical
from codesearch.codes.matrix import check_length
from codesearch.codes.optimal import hadamard_code, max_distance_code
from codesearch.codes.random_codes import dense_length, dense_random, sparse_random
from codesearch.core.arrays import Array
from codesearch.core.checks import check_choice, check_count
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.seeds import seed_of

FIXED_LENGTH: dict[str, Callable[[int], Array]] = {
    "ova": classical.one_vs_all,
    "ovo": classical.one_vs_one,
    "exhaustive": classical.exhaustive,
    "ternary-complete": classical.ternary_complete,
    "ordinal": classical.ordinal,
    "minimal": classical.minimal,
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
