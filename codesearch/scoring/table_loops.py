"""Compiled loops on the table of summed losses, codewords × samples.

Losses are whole numbers, so the sums are exact: a matrix gets the same score by whichever
changes it was reached. `losses[c, 0]` is column c's loss for a +1 entry, and `[c, 1]` for −1.
"""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined

LOSS_UNIT = 512  # A loss is stored as a whole number of 1/512ths.
# A row's soft error falls from ½ to about 0.15 as its lead, for each column that opposes it to
# its rival, grows to this. In a column's margin that is about 0.2.
_SMOOTHING = 2.0
_N_SCALES, _FIRST_SCALE = 6, 0.25  # Each is twice the last, in units of 1 / the mean lead's size.


@inlined
def _changed_row(row: Array, losses: Array, signs: Array, n_added: int, r: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = row[i]
    for c in range(len(signs)):
        if signs[c, r] != 0:
            side, factor = np.int64(signs[c, r] < 0), np.int32(1 if c < n_added else -1)
            for i in range(len(out)):
                out[i] += factor * np.int32(losses[c, side, i])


def changed_table(table: Array, losses: Array, signs: Array, n_added: int) -> Array:
    """The table with the first `n_added` of these columns added and the others removed."""
    result = np.empty_like(table)
    _change_table(table, losses, signs, n_added, result)
    return result


@borrowing
def _change_table(table: Array, losses: Array, signs: Array, n_added: int, out: Array) -> None:
    for r in range(len(table)):
        _changed_row(table[r], losses, signs, n_added, r, out[r])


def nearest_rivals(
    table: Array, losses: Array, signs: Array, n_added: int, used: Array, row_classes: Array,
    starts: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """For the changed table, without building it: each sample's lead, and the codeword it leads.

    The lead is the lowest loss of another class minus that of the sample's own class, which owns
    the samples starts[c]:starts[c + 1]. A codeword's loss is its sum over its `used` entries.
    """
    m = table.shape[1]
    leads, rivals = np.empty(m, np.float32), np.zeros(m, np.int32)
    _find_rivals(
        table, losses, signs, n_added, used, row_classes, starts, np.empty(m, np.int32),
        np.empty(m, np.float32), leads, rivals,
    )  # fmt: skip
    return leads, rivals


@borrowing
def _find_rivals(
    table: Array, losses: Array, signs: Array, n_added: int, used: Array, row_classes: Array,
    starts: Array, row: Array, own: Array, other: Array, rivals: Array,
) -> None:  # fmt: skip
    m = table.shape[1]
    for i in range(m):
        own[i] = other[i] = np.inf
    for r in range(len(table)):
        _changed_row(table[r], losses, signs, n_added, r, row)
        scale, codeword = np.float32(1 / (LOSS_UNIT * (used[r] or 1))), np.int32(r)
        for i in range(np.uint64(starts[row_classes[r]]), np.uint64(starts[row_classes[r] + 1])):
            loss, lowest = np.float32(row[i]) * scale, own[i]
            own[i], row[i] = loss if loss < lowest else lowest, 2**31 - 1
        for i in range(m):
            loss, lowest = np.float32(row[i]) * scale, other[i]
            rivals[i] = codeword if loss < lowest else rivals[i]
            other[i] = loss if loss < lowest else lowest
    for i in range(m):
        other[i] -= own[i]


def soft_errors(
    leads: Array, rivals: Array, codewords: Array, opposed: Array, used: Array, row_classes: Array
) -> Array:
    """A sigmoid of each lead, in the unit of its pair: ½ at a tie, and slowly to 0 or 1.

    The rivals turn from codewords into classes.
    """
    errors = np.empty(len(leads), np.float32)
    _soften(leads, rivals, codewords, opposed, used, row_classes, errors)
    return errors


@borrowing
def _soften(
    leads: Array, rivals: Array, codewords: Array, opposed: Array, used: Array, row_classes: Array,
    errors: Array,
) -> None:  # fmt: skip
    for i in range(len(leads)):
        own, rival = np.uint32(codewords[i]), np.uint32(rivals[i])
        distance = opposed[own, rival]
        unit = np.float32(used[own] + used[rival]) / np.float32(distance + (distance == 0))
        errors[i], rivals[i] = leads[i] * unit, row_classes[rival]
    for i in range(len(leads)):
        x = errors[i] * np.float32(0.5 / _SMOOTHING)
        errors[i] = np.float32(0.5) - np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)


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


def changed_pairs(
    opposed: Array, used: Array, signs: Array, n_added: int, row_classes: Array
) -> tuple[Array, Array, int]:
    """After the change: each pair's opposed entries, each codeword's non-zeros, and the
    smallest distance between different classes."""
    opposed, used = opposed.copy(), used.copy()
    return opposed, used, _change_pairs(opposed, used, signs, n_added, row_classes)


@borrowing
def _change_pairs(
    opposed: Array, used: Array, signs: Array, n_added: int, row_classes: Array
) -> Any:
    smallest = np.int32(2**31 - 1)
    for r in range(len(used)):
        for c in range(len(signs)):
            if signs[c, r] != 0:
                factor, wanted = np.int32(1 if c < n_added else -1), -signs[c, r]
                used[r] += factor
                for s in range(len(used)):
                    opposed[r, s] += factor if signs[c, s] == wanted else 0
        for s in range(r):
            is_other = row_classes[r] != row_classes[s]
            distance = opposed[r, s] if is_other else np.int32(2**31 - 1)
            smallest = distance if distance < smallest else smallest
    return smallest
