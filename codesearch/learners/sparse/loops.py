"""The compiled loops that train and prune sparse columns."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined, use_widest_vectors

Compressed = tuple[Array, Array, Array]  # the values, indices and starts of a sparse matrix

_F, _U = np.float32, np.uint64
# Training passes over a group with so small a margin, and slopes that add up to so little.
_FAINT_MARGIN, _FAINT_SLOPES = _F(0.25), _F(0.1)
_SURE, _BIAS_RATE = _F(0.997), _F(0.02)


@inlined
def _add_groups(margins: Array, groups: Compressed, n_classes: int) -> None:
    signs, members, starts = groups
    for group in range(len(starts) - 1):
        margin = margins[n_classes + group]
        if abs(margin) > _FAINT_MARGIN:
            for at in range(_U(starts[group]), _U(starts[group + 1])):
                margins[members[at]] += margin * signs[at]


@inlined
def _group_slopes(slopes: Array, codewords: Compressed, n_classes: int, faint: np.float32) -> None:
    signs, groups, starts = codewords
    for column in range(_U(n_classes), _U(len(slopes))):
        slopes[column] = 0
    for own in range(n_classes if len(signs) else 0):
        if abs(slopes[own]) > faint:
            for at in range(_U(starts[own]), _U(starts[own + 1])):
                slopes[_U(n_classes) + groups[at]] += slopes[own] * signs[at]


@inlined
def _to_odds(scores: Array) -> np.float32:
    """Gives their sum. (1 + x / 256)^256 is near enough to exp(x), and runs in vectors."""
    bits, top, total = scores.view(np.int32), np.int32(-(2**31)), _F(0)
    # Integers in the order of the floats, whose maximum runs in vectors.
    for at in range(len(bits)):
        top = max(top, np.int32(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)))
    best = np.int32(top ^ (top >> 31 & 0x7FFFFFFF)).view(np.float32)
    for at in range(len(scores)):
        odds = max(_F(1) + (scores[at] - best) * _F(1 / 256), _F(0.9))
        for _ in range(8):
            odds *= odds
        scores[at] = odds
        total += odds
    return total


@borrowing
def train_pass(
    rows: Compressed,
    classes: Array,
    shares: Array,
    order: Array,
    table: Compressed,
    groups: Compressed,
    codewords: Compressed,
    biases: Array,
    settings: Array,
    state: np.uint64,
    margins: Array,
    kept: Array,
) -> None:
    """One Adagrad step for each row of `order`, with some of its features dropped at random.

    The table's values are each weight, followed by the sum of its squared slopes. `groups`
    and `codewords` are the same matrix, by columns and by rows.
    """
    use_widest_vectors()
    (values, features, row_starts), (cells, columns, starts) = rows, table
    rate, lead, dropout, n_classes = settings[0], settings[1], settings[2], len(biases)
    scores, bar, scale = margins[:n_classes], _U(dropout * 65536), _F(1) / (_F(1) - dropout)
    for row in order:
        count, own = 0, classes[row]
        for at in range(_U(row_starts[row]), _U(row_starts[row + 1])):
            state = state * _U(6364136223846793005) + _U(1442695040888963407)
            kept[count] = at
            count += (state >> _U(48) >= bar) & (starts[features[at]] < starts[features[at] + 1])
        for column in range(n_classes):
            margins[column] = biases[column]
        for column in range(_U(n_classes), _U(len(margins))):
            margins[column] = 0
        for entry in kept[:count]:
            x = values[entry] * scale
            for at in range(_U(starts[features[entry]]), _U(starts[features[entry] + 1])):
                margins[columns[at]] += x * cells[at + at]
        _add_groups(margins, groups, n_classes)
        scores[own] -= lead
        total = _to_odds(scores)
        if scores[own] > _SURE * total:
            continue
        scores[own] -= total
        share, step = shares[row] / total, _BIAS_RATE / max(shares[row], _F(1))
        faint = _FAINT_SLOPES * shares[row] / _F(n_classes)
        for column in range(n_classes):
            scores[column] *= share
            biases[column] -= step * scores[column]
        _group_slopes(margins, codewords, n_classes, faint)
        for entry in kept[:count]:
            x = values[entry] * scale
            for at in range(_U(starts[features[entry]]), _U(starts[features[entry] + 1])):
                if abs(margins[columns[at]]) < faint:
                    continue
                slope = margins[columns[at]] * x
                squares = cells[at + at + _U(1)] + slope * slope
                step = rate if columns[at] < n_classes else rate * settings[4]
                cells[at + at] -= step * slope / np.sqrt(squares)
                cells[at + at + _U(1)] = squares


@borrowing
def mark_worthy(worths: Array, starts: Array, price: float, is_kept: Array) -> tuple[int, int]:
    """Mark the weights that are worth the price, where together they pay it for their feature too.

    Gives how many weights and features those are.
    """
    n_weights = n_features = 0
    for feature in range(len(starts) - 1):
        surplus = 0.0
        for at in range(_U(starts[feature]), _U(starts[feature + 1])):
            surplus += max(worths[at] - price, 0.0)
        n_features += surplus > price
        for at in range(_U(starts[feature]), _U(starts[feature + 1])):
            is_kept[at] = (surplus > price) & (worths[at] > price)
            n_weights += is_kept[at]
    return n_weights, n_features


@borrowing
def mark_largest(values: Array, starts: Array, heap: Array, is_kept: Array) -> None:
    """Mark as many of each row's values as the heap has room for, the largest and first."""
    size = len(heap)
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        if end - first <= size:
            continue
        for place in range(size):
            heap[place] = -1
        for at in range(first, end):
            is_kept[at], place = False, 0
            if heap[0] >= 0 and values[at] <= values[heap[0]]:
                continue
            while 2 * place + 1 < size:
                child = 2 * place + 1
                if child + 1 < size and heap[child] >= 0:
                    other = heap[child + 1]
                    child += 1 if other < 0 or values[other] < values[heap[child]] else 0
                if heap[child] >= 0 and values[heap[child]] >= values[at]:
                    break
                heap[place], place = heap[child], child
            heap[place] = at
        for at in heap:
            is_kept[at] = True
