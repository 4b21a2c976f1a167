"""Dense and sparse random codes: the best separated of many draws."""

import math

import numpy as np

from codesearch.codes.classical import exhaustive, ternary_complete
from codesearch.codes.distances import hamming_distances
from codesearch.codes.matrix import binary_columns, ternary_columns
from codesearch.codes.repair import random_signs, repaired
from codesearch.core.arrays import Array

_LISTED_UP_TO = 7  # classes; so few columns exist that blind draws would mostly repeat
_DRAW_WORK = 3e7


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
