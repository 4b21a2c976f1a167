"""Shapley values of a probability, by sampling the order in which parts are put in.

A walk begins at one of several starts and puts in one part after another. A part's value is the
mean change at its step. Parts that repeat each other come first equally often, so they share it.
"""

from collections.abc import Callable

import numpy as np

from codesearch.core.arrays import Array

# From samples × parts that are put in, and each sample's start.
Outcome = Callable[[Array, Array], Array]

_FEWEST_FOLLOWED = 24  # parts
_CHUNK_ROWS, _CHUNK_CELLS = 2048, 2**22


def largest_effects(
    probability: Outcome, n_parts: int, n_starts: int, top: int, budget: int
) -> dict[int, float]:
    """The `top` values that are largest in size, by part, from about `budget` samples."""
    if not n_parts:
        return {}

    def log_odds(is_in: Array, starts: Array) -> Array:
        found = probability(is_in, starts).clip(1e-30, 1 - 1e-6)  # Some are in single precision.
        return np.log(found / (1 - found))

    rng, followed, room = np.random.default_rng(0), np.arange(n_parts), max(top, _FEWEST_FOLLOWED)
    if n_parts > 2 * room:
        # Probability moves in few steps of a long walk. Log-odds move in all, so few walks will do.
        budget //= 2
        rough = _mean_changes(log_odds, n_parts, n_starts, followed, budget // n_parts // 2, rng)
        followed = np.argsort(-np.abs(rough), kind="stable")[:room]
    n_steps = min(n_parts + 1, 2 * len(followed))
    n_pairs = n_starts * max(1, budget // (2 * n_starts * n_steps))  # All starts weigh the same.
    values = _mean_changes(probability, n_parts, n_starts, followed, n_pairs, rng)
    order = np.argsort(-np.abs(values), kind="stable")[:top]
    return {int(followed[at]): float(values[at]) for at in order}


def _mean_changes(
    outcome: Outcome,
    n_parts: int,
    n_starts: int,
    followed: Array,
    n_pairs: int,
    rng: np.random.Generator,
) -> Array:
    """Each order is also walked backwards, which cancels much of the sampling error."""
    turns = rng.permuted(np.tile(np.arange(n_parts), (max(1, n_pairs), 1)), axis=1)
    turns = np.vstack([turns, n_parts - 1 - turns])
    befores = np.arange(len(turns))[:, None] * (n_parts + 1) + turns[:, followed]
    needed, places = np.unique([befores, befores + 1], return_inverse=True)
    n_chunks = 1 + len(needed) // np.clip(_CHUNK_CELLS // n_parts, 2, _CHUNK_ROWS)
    chunks = (np.divmod(one, n_parts + 1) for one in np.array_split(needed, n_chunks))
    found = [outcome(turns[walks] < steps[:, None], walks % n_starts) for walks, steps in chunks]
    before, after = np.concatenate(found)[places].reshape(2, *befores.shape)
    return (after - before).mean(axis=0)
