"""A row's lead over its nearest rival class, and the scores that follow from the leads."""

from typing import NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing

_N_SCALES, _FIRST_SCALE = 6, 0.25  # Each is twice the last, in units of 1 / the mean lead's size.


class Standing(NamedTuple):
    """Each row's lead over its nearest rival, that rival's class, and its soft error."""

    leads: Array
    rivals: Array
    soft_errors: Array


def leads_of(losses: Array, classes: Array) -> tuple[Array, Array]:
    """From classes × samples: each row's lead over its nearest rival, and that rival."""
    own, others = (classes, np.arange(len(classes))), losses.astype(np.float64)
    others[own] = np.inf
    return (others.min(axis=0) - losses[own]).astype(np.float32), others.argmin(axis=0)


def squashed(leads: Array) -> Array:
    """A sigmoid: ½ at a tie, and slowly to 0 for a lead or to 1 for a lag."""
    return 0.5 - 0.5 * leads / np.sqrt(1 + leads**2)


def best_brier(leads: Array, shares: Array) -> tuple[float, float]:
    """The lowest mean of sigmoid(−scale × lead)², and its scale, by a parabola through a grid."""
    grid = np.empty(_N_SCALES)
    size = _brier_scores(leads, shares, grid)
    scores = grid.tolist()
    best = scores.index(score := min(scores))
    shift = 0.0
    if 0 < best < _N_SCALES - 1:
        slope = (scores[best + 1] - scores[best - 1]) / 2
        shift = -slope / ((scores[best + 1] - score) + (scores[best - 1] - score))
        score += slope * shift / 2
    return max(score, 0.0), _FIRST_SCALE * 2.0 ** (best + shift) / size


@borrowing
def _brier_scores(leads: Array, shares: Array, scores: Array) -> float:
    """Fill in the score at each scale, and return the mean lead's size."""
    size, factor = 1e-30, _FIRST_SCALE
    for i in range(len(leads)):
        size += shares[i] * abs(leads[i])
    for step in range(len(scores)):
        scale, total = np.float32(factor / size), 0.0
        for i in range(len(leads)):
            x = leads[i] * scale
            miss = np.float32(0.5) - np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)
            total += shares[i] * (miss * miss)
        scores[step], factor = total, 2 * factor
    return size


@borrowing
def weighted_sum(shares: Array, values: Array) -> float:
    """In double precision, with no copy of single-precision values."""
    total = 0.0
    for i in range(len(values)):
        total += shares[i] * values[i]
    return total


def standing_in(named: Array, odds: Array, classes: Array) -> Standing:
    """From each row's shortlist, whose odds end with that of "none of these"."""
    odds, is_own = odds[:, :-1], named == classes[:, None]
    others, own = np.where(is_own, -1, odds), (odds * is_own).sum(axis=1)
    rivals = np.take_along_axis(named, others.argmax(axis=1)[:, None], 1)[:, 0]
    return Standing(own - others.max(axis=1), rivals.clip(0), 1 - own)


def shortlist_brier_scores(named: Array, odds: Array, classes: Array) -> Array:
    """Half the squared distance from each row's truth. An unnamed class counts as missed."""
    own = (odds[:, :-1] * (named == classes[:, None])).sum(axis=1)
    return (np.square(odds[:, :-1]).sum(axis=1) + 1) / 2 - own
