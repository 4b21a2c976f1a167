"""Tabu search that raises a code's minimum distance by flipping one entry at a time."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing

_STEP_WORK = 400  # what a step costs besides its loops


def row_distances(code: Array) -> Array:
    """Hamming distances of ±1 rows. The diagonal is too large to be the minimum."""
    rows = code.astype(np.float32)
    distances = ((code.shape[1] - rows @ rows.T) / 2).astype(np.int32)
    np.fill_diagonal(distances, 2**30)
    return distances


def improve(code: Array, goal: int, work: int, rng: np.random.Generator) -> tuple[Array, int]:
    """The best valid code found within `work` operations, and its minimum distance."""
    trial = np.array(code, np.int8, order="C")
    distances = row_distances(trial)
    best, distance = code, int(distances.min())
    # A column's hash is the XOR of the keys of its +1 rows. As the keys XOR to 0, a column and
    # its negation hash alike, and a constant column hashes to 0.
    keys = rng.integers(1, 2**62, len(code))
    keys[0] = np.bitwise_xor.reduce(keys[1:])
    hashes = np.zeros(code.shape[1], np.int64)
    for key, row in zip(keys, trial, strict=True):
        hashes[row > 0] ^= key
    while distance < goal and work > 0:
        seed = int(rng.integers(1, 2**31 - 1))
        work = _reach(
            trial,
            distances,
            keys,
            hashes,
            distance + 1,
            work,
            seed,
            np.zeros(len(code), np.int64),
            np.zeros(code.shape, np.int32),
            np.empty(code.shape[1], np.int32),
        )
        if distances.min() > distance:
            best, distance = trial.copy(), int(distances.min())
        work -= distances.size + trial.size
    return best, distance


@borrowing
def _reach(
    code: Array,
    distances: Array,
    keys: Array,
    hashes: Array,
    target: int,
    work: int,
    seed: int,
    conflicts: Array,
    tabu_until: Array,
    pull: Array,
) -> int:
    """Minimise Σ max(0, target − distance)² over pairs, in place. Returns the work left."""
    n_classes, n_columns = code.shape
    n_conflicts = 0
    for row in range(n_classes):
        for other in range(n_classes):
            conflicts[row] += distances[row, other] < target
        n_conflicts += conflicts[row]
    step = 0
    while n_conflicts and work > 0:
        step += 1
        work -= _STEP_WORK + 4 * n_classes + n_columns
        seed = seed * 48271 % 2147483647
        best_change, best_row, best_column, rows_seen = np.inf, -1, -1, 0
        for offset in range(n_classes):
            row = (seed + offset) % n_classes
            if conflicts[row] == 0:
                continue
            # A flip moves the row away from those it agrees with there, and towards the others.
            base = 0
            for column in range(n_columns):
                pull[column] = 0
            for other in range(n_classes):
                lack = target - distances[row, other]
                if lack >= 0:
                    loss, gain = 2 * lack + 1, max(2 * lack - 1, 0)
                    base += loss - gain
                    for column in range(n_columns):
                        pull[column] += (loss + gain) * code[other, column]
                    work -= 8 + n_columns // 4
            for column in range(n_columns):
                change = base - pull[column] * code[row, column]
                if change <= best_change and tabu_until[row, column] < step:
                    seed = seed * 48271 % 2147483647
                    if change < best_change or seed % 3 == 0:
                        best_change, best_row, best_column = change, row, column
            work -= n_classes + 2 * n_columns
            rows_seen += 1
            if rows_seen == 8 or best_change < 0:
                break
        if best_row < 0:
            continue
        row, column = best_row, best_column
        tabu_until[row, column] = step + 2 + seed % 8
        flipped = hashes[column] ^ keys[row]
        is_taken = flipped == 0
        for existing in hashes:
            is_taken |= existing == flipped
        if is_taken:
            continue
        for other in range(n_classes):
            if other != row:
                before = distances[row, other]
                after = before + code[row, column] * code[other, column]
                distances[row, other] = distances[other, row] = after
                change = (after < target) - 1 * (before < target)
                conflicts[row] += change
                conflicts[other] += change
                n_conflicts += 2 * change
        code[row, column], hashes[column] = -code[row, column], flipped
    return work
