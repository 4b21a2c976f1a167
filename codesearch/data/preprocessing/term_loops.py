"""Compiled loops from letters to the hashes of terms, and from those to sparse rows.

A text is a run of `letters`, in which 0 is a space and a negative one is a word by itself.
A term's hash is the polynomial of its letters in `BASE`. Words are parted by the letter 32.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined

BASE, MIXER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_F = np.float32
_SPACE, _HALF = np.uint64(32), np.uint64(32)


@inlined
def _word_hashes(letters: Array, out: Array) -> int:
    """Of each word, and of each pair of neighbouring words."""
    count, at, word, has_word = 0, 0, np.uint64(0), False
    while at < len(letters):
        if letters[at] == 0:
            at += 1
            continue
        pair, word, is_alone = word * BASE + _SPACE, np.uint64(0), letters[at] < 0
        while True:
            word = word * BASE + np.uint64(abs(letters[at]))
            pair = pair * BASE + np.uint64(abs(letters[at]))
            at += 1
            if is_alone or at == len(letters) or letters[at] <= 0:
                break
        out[count], out[count + 1] = word, pair
        count, has_word = count + 1 + has_word, True
    return count


@inlined
def _run_hashes(letters: Array, shortest: int, longest: int, out: Array) -> int:
    """Of the runs of letters within each word, which has a space at either end."""
    count, start = 0, 0
    while start < len(letters):
        end = start
        while end < len(letters) and letters[end] != 0:
            end += 1
        for first in range(start - 1, end if end > start else -1):
            run = np.uint64(0)
            for at in range(first, min(first + longest, end + 1)):
                run = run * BASE + (np.uint64(abs(letters[at])) if start <= at < end else _SPACE)
                out[count] = run
                count += at - first + 1 >= shortest
        start = end + 1
    return count


@inlined
def _hashes(letters: Array, shortest: int, longest: int, bits: int, out: Array) -> int:
    """With fewer than 64 `bits`, they are those that 32-bit arithmetic gives."""
    count = _run_hashes(letters, shortest, longest, out) if longest else _word_hashes(letters, out)
    for at in range(count if bits < 64 else 0):
        out[at] = (out[at] * MIXER << _HALF) >> np.uint64(64 - bits)
    return count


@inlined
def _slot(table: Array, key: np.uint64) -> int:
    """Where the key is, or would be. A line of the table has a key, and its place plus one."""
    last = np.uint64(len(table) - 1)
    slot = (key * MIXER >> _HALF) & last
    while table[slot, 1] and table[slot, 0] != key:
        slot = (slot + np.uint64(1)) & last
    return np.int64(slot)  # type: ignore[return-value]


@borrowing
def fill_table(table: Array, keys: Array) -> None:
    """Its length is a power of two, and above the number of keys."""
    for place in range(len(keys)):
        slot = _slot(table, keys[place])
        table[slot, 0], table[slot, 1] = keys[place], place + 1


@borrowing
def count_terms(
    letters: Array,
    ends: Array,
    shape: tuple[int, int, int],
    scratch: Array,
    table: Array,
    room: int,
) -> int:
    """Count the texts that have each term, in the table's second column. Gives the room left.

    The upper half of a count notes the last text that had the term.
    """
    for text in range(len(ends) - 1):
        mark = np.uint64(text + 1)
        for at in range(_hashes(letters[ends[text] : ends[text + 1]], *shape, scratch)):
            slot = _slot(table, scratch[at])
            if table[slot, 1] >> _HALF != mark and (table[slot, 1] or room):
                room -= table[slot, 1] == 0
                count = (table[slot, 1] << _HALF >> _HALF) + np.uint64(1)
                table[slot, 0], table[slot, 1] = scratch[at], count + (mark << _HALF)
    return room


@borrowing
def fill_rows(
    letters: Array,
    ends: Array,
    shape: tuple[int, int, int],
    table: Array,
    n_spare: int,
    rarities: Array,
    scratch: Array,
    tallies: Array,
    values: Array,
    features: Array,
    starts: Array,
) -> int:
    """Write CSR rows of squared length ½, whose features are not sorted. Gives their entries.

    Without `rarities`, a value is a count over the root of twice the number of all terms.
    `tallies` has a zero for each feature, before and after.
    """
    n_known, end = len(tallies) - n_spare, 0
    for text in range(len(ends) - 1):
        start, count = end, _hashes(letters[ends[text] : ends[text + 1]], *shape, scratch)
        for at in range(count):
            place = np.int64(table[_slot(table, scratch[at]), 1]) - 1
            if place < 0 and n_spare:
                place = n_known + 1 + np.int64(scratch[at] * MIXER >> _HALF) % (n_spare - 1)
            if place >= 0:
                features[end] = place
                end += tallies[place] == 0
                tallies[place] += 1
        if not count and n_spare:
            features[end], tallies[n_known], end = n_known, 1, end + 1
        # Models store hashes of their rows, so these roundings must stay as they are.
        squares = 0.0 if len(rarities) else float(count)
        for at in range(start, end):
            value, tallies[features[at]] = _F(tallies[features[at]]), 0
            if len(rarities):
                value = (_F(1) + np.log(value) if value > 1 else value) * rarities[features[at]]
                squares += value * value
            values[at] = value
        for at in range(start, end):
            values[at] = _F(values[at] / np.sqrt(squares)) * _F(0.5**0.5)
        starts[text + 1] = end
    return end


@borrowing
def append_rows(
    own_values: Array,
    own_features: Array,
    own_starts: Array,
    picks: Array,
    offset: int,
    values: Array,
    features: Array,
    ends: Array,
) -> None:
    """Add to each CSR row the one that it picks of some others. A pick of −1 is the last."""
    for row in range(len(picks)):
        pick = picks[row] if picks[row] >= 0 else len(own_starts) - 2
        first, end = own_starts[pick], np.uint64(ends[row])
        for step in range(np.uint64(own_starts[pick + 1] - first)):
            values[end + step] = own_values[np.uint64(first) + step]
            features[end + step] = own_features[np.uint64(first) + step] + offset
        ends[row] += own_starts[pick + 1] - first


@borrowing
def add_lengths(own_starts: Array, picks: Array, starts: Array) -> None:
    """Make room for that in the rows' starts."""
    total = 0
    for row in range(len(picks)):
        pick = picks[row] if picks[row] >= 0 else len(own_starts) - 2
        total += own_starts[pick + 1] - own_starts[pick]
        starts[row + 1] += total
