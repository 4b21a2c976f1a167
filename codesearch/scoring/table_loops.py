"""Compiled loops on the table of summed losses, codewords × samples.

Losses are whole numbers, so the sums are exact: a matrix gets the same score by whichever
changes it was reached. `losses[c, 0]` is column c's loss for a +1 entry, and `[c, 1]` for −1.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, compiled

LOSS_UNIT = 512  # A loss is stored as a whole number of 1/512ths.
# A row's soft error falls from ½ to about 0.15 as its lead, for each column that opposes it to
# its rival, grows to this. In a column's margin that is about 0.2.
_SMOOTHING = 2.0
_N_SCALES, _FIRST_SCALE = 6, 0.25  # Each is twice the last, in units of 1 / the mean lead's size.


@borrowing
def _changed_row(row: Array, losses: Array, signs: Array, n_added: int, r: int, out: Array) -> None:
    for i in range(len(out)):
        out[i] = row[i]
    for c in range(len(signs)):
        if signs[c, r] != 0:
            side, factor = int(signs[c, r] < 0), np.int32(1 if c < n_added else -1)
            for i in range(len(out)):
                out[i] += factor * np.int32(losses[c, side, i])


@compiled
def changed_table(table: Array, losses: Array, signs: Array, n_added: int) -> Array:
    """The table with the first `n_added` of these columns added and the others removed."""
    result = np.empty_like(table)
    for r in range(len(table)):
        _changed_row(table[r], losses, signs, n_added, r, result[r])
    return result


@compiled
def nearest_rivals(
    table: Array, losses: Array, signs: Array, n_added: int, used: Array, row_classes: Array,
    starts: Array,
) -> tuple[Array, Array]:  # fmt: skip
    """For the changed table, without building it: each sample's lead, and the codeword it leads.

    The lead is the lowest loss of another class minus that of the sample's own class, which owns
    the samples starts[c]:starts[c + 1]. A codeword's loss is its sum over its `used` entries.
    """
    m = table.shape[1]
    row, rivals = np.empty(m, np.int32), np.zeros(m, np.int32)
    own, other = np.full(m, np.inf, np.float32), np.full(m, np.inf, np.float32)
    for r in range(len(table)):
        _changed_row(table[r], losses, signs, n_added, r, row)
        scale, codeword = np.float32(1 / (LOSS_UNIT * max(used[r], 1))), np.int32(r)
        for i in range(np.uint64(starts[row_classes[r]]), np.uint64(starts[row_classes[r] + 1])):
            own[i] = min(own[i], np.float32(row[i]) * scale)
            row[i] = 2**31 - 1
        for i in range(m):
            loss, lowest = np.float32(row[i]) * scale, other[i]
            rivals[i] = codeword if loss < lowest else rivals[i]
            other[i] = loss if loss < lowest else lowest
    for i in range(m):
        other[i] -= own[i]
    return other, rivals


@compiled
def soft_errors(
    leads: Array, rivals: Array, codewords: Array, opposed: Array, used: Array, row_classes: Array
) -> Array:
    """A sigmoid of each lead, in the unit of its pair: ½ at a tie, and slowly to 0 or 1.

    The rivals turn from codewords into classes.
    """
    errors = np.empty(len(leads), np.float32)
    for i in range(len(leads)):
        own, rival = np.uint32(codewords[i]), np.uint32(rivals[i])
        unit = np.float32(used[own] + used[rival]) / np.float32(max(opposed[own, rival], 1))
        errors[i], rivals[i] = leads[i] * unit, row_classes[rival]
    for i in range(len(leads)):
        x = errors[i] * np.float32(0.5 / _SMOOTHING)
        errors[i] = np.float32(0.5) - np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)
    return errors


@compiled
def best_brier(leads: Array, shares: Array) -> tuple[float, float]:
    """The lowest mean of sigmoid(−scale × lead)², and its scale, by a parabola through a grid."""
    size = 1e-30
    for i in range(len(leads)):
        size += shares[i] * abs(leads[i])
    scores, best = np.zeros(_N_SCALES), 0
    for step in range(_N_SCALES):
        scale, total = np.float32(_FIRST_SCALE * 2.0**step / size), 0.0
        for i in range(len(leads)):
            x = leads[i] * scale
            miss = np.float32(0.5) - np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)
            total += shares[i] * (miss * miss)
        scores[step] = total
        best = step if total < scores[best] else best
    shift, score = 0.0, scores[best]
    if 0 < best < _N_SCALES - 1:
        slope = (scores[best + 1] - scores[best - 1]) / 2
        shift = -slope / (scores[best + 1] + scores[best - 1] - 2 * score)
        score += slope * shift / 2
    return max(score, 0.0), _FIRST_SCALE * 2.0 ** (best + shift) / size


@compiled
def weighted_sum(shares: Array, values: Array) -> float:
    """In double precision, with no copy of single-precision values."""
    total = 0.0
    for i in range(len(values)):
        total += shares[i] * values[i]
    return total


@compiled
def changed_pairs(
    opposed: Array, used: Array, signs: Array, n_added: int, row_classes: Array
) -> tuple[Array, Array, int]:
    """After the change: each pair's opposed entries, each codeword's non-zeros, and the
    smallest distance between different classes."""
    opposed, used, smallest = opposed.copy(), used.copy(), np.int32(2**31 - 1)
    for r in range(len(used)):
        for c in range(len(signs)):
            if signs[c, r] != 0:
                factor, wanted = np.int32(1 if c < n_added else -1), -signs[c, r]
                used[r] += factor
                for s in range(len(used)):
                    opposed[r, s] += factor if signs[c, s] == wanted else 0
        for s in range(r):
            is_other = row_classes[r] != row_classes[s]
            smallest = min(smallest, opposed[r, s] if is_other else np.int32(2**31 - 1))
    return opposed, used, int(smallest)
