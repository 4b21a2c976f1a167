"""Binary codes with the largest minimum distance that constructions and tabu search find."""

from collections.abc import Iterator

import numpy as np

from codesearch.codes.algebraic import classical_codes, counting_code, hadamard_matrices
from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_COLUMNS, MAX_DENSE_CLASSES

_STEP_WORK = 400  # what a step costs besides its loops
_WORK_PER_START = 300_000_000
_WORK_PER_ENTRY = 300_000  # a small code is settled much sooner
_MAX_LISTED_CLASSES = 17  # up to here, listing every column is cheap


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
    gains: Array,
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
                gains[column] = 0
            for other in range(n_classes):
                lack = target - distances[row, other]
                if lack >= 0:
                    loss, gain = 2 * lack + 1, max(2 * lack - 1, 0)
                    base += loss - gain
                    for column in range(n_columns):
                        gains[column] += (loss + gain) * code[other, column]
                    work -= 8 + n_columns // 4
            for column in range(n_columns):
                change = base - gains[column] * code[row, column]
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


def plotkin_bound(n_classes: int, n_columns: int) -> int:
    """No code has a larger minimum distance: this is the mean when every column is balanced."""
    _check_classes(n_classes)
    pairs_split = (n_classes // 2) * ((n_classes + 1) // 2)
    return n_columns * pairs_split // (n_classes * (n_classes - 1) // 2)


def hadamard_code(n_classes: int) -> Array:
    """Rows of the smallest Hadamard matrix we can build, without constant or repeated columns."""
    _check_classes(n_classes)
    return _distinct_columns(next(hadamard_matrices(n_classes))[:n_classes])


def max_distance_code(n_classes: int, n_columns: int, rng: np.random.Generator) -> Array:
    """A valid ±1 coding matrix whose closest two codewords are as far apart as we can get them.

    Classical codes are shortened, punctured and set side by side, and tabu search goes on from
    there. The work is bounded by a count, not a clock, so `rng` alone decides the result.
    """
    _check_classes(n_classes)
    n_classes, n_columns = int(n_classes), int(n_columns)
    fewest, most = (n_classes - 1).bit_length(), min(2 ** (n_classes - 1) - 1, MAX_COLUMNS)
    if not fewest <= n_columns <= most:
        raise InputError(
            f"A binary code for {n_classes} classes cannot have {n_columns} columns. "
            f"Use from {fewest} to {most}."
        )
    goal = plotkin_bound(n_classes, n_columns)
    # A parity column makes an odd distance even, so the bound for one more column applies too.
    if goal % 2 and plotkin_bound(n_classes, n_columns + 1) == goal:
        goal -= 1
    work = min(_WORK_PER_START, _WORK_PER_ENTRY * n_classes * n_columns)
    best, best_distance = np.empty(0), -1
    for start in _starts(n_classes, n_columns, rng):
        code, distance = improve(_completed(start, n_columns, rng), goal, work, rng)
        if distance > best_distance:
            best, best_distance = code, distance
        if best_distance >= goal:
            break
    return np.ascontiguousarray(best)


def _check_classes(n_classes: int) -> None:
    if not 2 <= n_classes <= MAX_DENSE_CLASSES:
        raise InputError(
            f"A code cannot have {n_classes} classes. Use from 2 to {MAX_DENSE_CLASSES}."
        )


def _starts(n_classes: int, n_columns: int, rng: np.random.Generator) -> Iterator[Array]:
    """Codes of at most `n_columns` columns to search from. The first has distinct rows."""
    pieces = [
        _distinct_columns(1 - 2 * words.astype(np.int8))
        for words in classical_codes(n_classes, 2 * n_columns)
    ]
    yield _juxtaposed(pieces, n_columns, rng)
    # The guarantee after puncturing is pessimistic, so a longer code is worth a try as well.
    if longer := [piece for piece in pieces if piece.shape[1] > n_columns]:
        piece = min(longer, key=lambda piece: piece.shape[1])
        yield piece[:, rng.permutation(piece.shape[1])[:n_columns]]
    # A search can be trapped beside an algebraic code, so the last one starts from random columns.
    if n_columns < 4 * n_classes or n_classes <= 100:
        yield np.empty((n_classes, 0), np.int8)


def _juxtaposed(pieces: list[Array], n_columns: int, rng: np.random.Generator) -> Array:
    """The pieces whose distances sum highest, side by side. Each column cut off costs 1."""
    lengths = np.array([piece.shape[1] for piece in pieces])
    distances = np.array([row_distances(piece).min() for piece in pieces])
    totals, choices = np.zeros(n_columns + 1, np.int64), np.zeros(n_columns + 1, np.int64)
    for length in range(1, n_columns + 1):
        rest = length - lengths
        options = totals[np.maximum(rest, 0)] + np.maximum(distances + np.minimum(rest, 0), 0)
        choices[length] = options.argmax()
        totals[length] = options[choices[length]]
    parts, room = [], n_columns
    while room:
        # Shuffled rows keep two copies of one piece from sharing their columns.
        parts.append(rng.permutation(pieces[choices[room]])[:, :room])
        room -= parts[-1].shape[1]
    return np.hstack(parts)


def _completed(code: Array, n_columns: int, rng: np.random.Generator) -> Array:
    """The code's valid columns, filled up with random ones, balanced where possible."""
    n_classes = len(code)
    code = _distinct_columns(code)
    signs = np.resize(np.array([1, -1], np.int8), (1, n_classes))
    while code.shape[1] < n_columns:
        if n_classes <= _MAX_LISTED_CLASSES:
            bits = counting_code(2 ** (n_classes - 1), n_classes)
            fresh = rng.permutation(1 - 2 * bits.astype(np.int8))
            fresh = fresh[np.argsort(np.abs(fresh.sum(axis=1)), kind="stable")]
        else:
            fresh = rng.permuted(np.repeat(signs, n_columns - code.shape[1], axis=0), axis=1)
            # The balanced columns may run out, so a later round draws from a wider set.
            signs = rng.choice(np.array([1, -1], np.int8), (1, n_classes))
        code = _distinct_columns(np.hstack([code, fresh.T]))[:, :n_columns]
    return code


def _distinct_columns(code: Array) -> Array:
    """The first of each set of equal or opposite columns, and no constant one."""
    patterns = np.packbits(code != code[:1], axis=0).T
    first: dict[bytes, int] = {}
    for column in np.flatnonzero(patterns.any(axis=1)).tolist():
        first.setdefault(patterns[column].tobytes(), column)
    return np.ascontiguousarray(code[:, list(first.values())])
