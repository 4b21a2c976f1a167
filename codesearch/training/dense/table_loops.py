"""Compiled loops on the table of summed losses, classes × samples.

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
    table: Array, losses: Array, signs: Array, n_added: int, used: Array, starts: Array
) -> tuple[Array, Array]:
    """For the changed table, without building it: each sample's lead, and the class it leads.

    The lead is the lowest loss of another class minus that of the sample's own class, which owns
    the samples starts[c]:starts[c + 1]. A class's loss is its sum over its `used` entries.
    """
    floats, wholes = (np.zeros((2, table.shape[1]), kind) for kind in (np.float32, np.int32))
    _find_rivals(table, losses, signs, n_added, used, starts, *floats, *wholes)
    return floats[1], wholes[1]


@borrowing
def _find_rivals(
    table: Array,
    losses: Array,
    signs: Array,
    n_added: int,
    used: Array,
    starts: Array,
    own: Array,
    other: Array,
    row: Array,
    rivals: Array,
) -> None:
    m = table.shape[1]
    for i in range(m):
        other[i] = np.inf
    for r in range(len(table)):
        _changed_row(table[r], losses, signs, n_added, r, row)
        scale, rival = np.float32(1 / (LOSS_UNIT * (used[r] or 1))), np.int32(r)
        for i in range(np.uint64(starts[r]), np.uint64(starts[r + 1])):
            own[i], row[i] = np.float32(row[i]) * scale, 2**31 - 1
        for i in range(m):
            loss, lowest = np.float32(row[i]) * scale, other[i]
            rivals[i] = rival if loss < lowest else rivals[i]
            other[i] = loss if loss < lowest else lowest
    for i in range(m):
        other[i] -= own[i]


def soft_errors(leads: Array, rivals: Array, classes: Array, opposed: Array, used: Array) -> Array:
    """A sigmoid of each lead, in the unit of its pair: ½ at a tie, and slowly to 0 or 1."""
    errors = np.empty(len(leads), np.float32)
    _soften(leads, rivals, classes, opposed, used, errors)
    return errors


@borrowing
def _soften(
    leads: Array, rivals: Array, classes: Array, opposed: Array, used: Array, errors: Array
) -> None:
    for i in range(len(leads)):
        own, rival = np.uint32(classes[i]), np.uint32(rivals[i])
        distance = opposed[own, rival]
        unit = np.float32(used[own] + used[rival]) / np.float32(distance + (distance == 0))
        errors[i] = leads[i] * unit
    for i in range(len(leads)):
        x = errors[i] * np.float32(0.5 / _SMOOTHING)
        errors[i] = np.float32(0.5) - np.float32(0.5) * x / np.sqrt(np.float32(1) + x * x)


def changed_pairs(
    opposed: Array, used: Array, signs: Array, n_added: int
) -> tuple[Array, Array, int]:
    """After the change: each pair's opposed entries, each class's non-zeros, and the
    smallest distance."""
    opposed, used = opposed.copy(), used.copy()
    return opposed, used, _change_pairs(opposed, used, signs, n_added)


@borrowing
def _change_pairs(opposed: Array, used: Array, signs: Array, n_added: int) -> Any:
    smallest = np.int32(2**31 - 1)
    for r in range(len(used)):
        for c in range(len(signs)):
            if signs[c, r] != 0:
                factor, wanted = np.int32(1 if c < n_added else -1), -signs[c, r]
                used[r] += factor
                for s in range(len(used)):
                    opposed[r, s] += factor if signs[c, s] == wanted else 0
        for s in range(r):
            distance = opposed[r, s]
            smallest = distance if distance < smallest else smallest
    return smallest
