"""The compiled loop from sparse rows to each one's likeliest classes, with their evidence."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined, use_widest_vectors

Compressed = tuple[Array, Array, Array]  # the values, indices and starts of a sparse matrix

# What is known of a named class: its score and its log-probability by the columns; the products
# of the row with its nearest two rows, and with all of them; a kernel sum; and the squared length
# of the features that any of its rows has.
N_CLUES = 7
SCORE, LOG_SHARE, NEAREST, SECOND, SUM, KERNEL, SHARED = range(N_CLUES)

RULED_OUT = -1e4  # as a score
_F, _U = np.float32, np.uint64


@inlined
def _odds(exponent: np.float32) -> np.float32:
    """exp, for exponents up to 0. Unlike the library's, it runs in vectors."""
    x = max(exponent, _F(-24)) * _F(1 / 16)
    odds = _F(1 / 24) + x * (_F(1 / 120) + x * (_F(1 / 720) + x * _F(1 / 5040)))
    odds = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * odds)))
    for _ in range(4):
        odds *= odds
    return odds


@inlined
def _fill_scores(
    values: Array,
    features: Array,
    weights: Compressed,
    groups: Compressed,
    biases: Array,
    margins: Array,
) -> None:
    (cells, columns, starts), (signs, members, group_starts) = weights, groups
    for column in range(len(biases)):
        margins[column] = biases[column]
    for column in range(_U(len(biases)), _U(len(margins))):
        margins[column] = 0
    for entry in range(len(values)):
        for at in range(_U(starts[features[entry]]), _U(starts[features[entry] + 1])):
            margins[columns[at]] += values[entry] * cells[at]
    for group in range(len(group_starts) - 1):
        margin = margins[len(biases) + group]
        if margin != 0:
            for at in range(_U(group_starts[group]), _U(group_starts[group + 1])):
                margins[members[at]] += margin * signs[at]


@inlined
def _fill_likeness(
    values: Array,
    features: Array,
    index: Compressed,
    classes: Array,
    products: Array,
    near: Array,
    clues: Array,
) -> tuple[int, np.float32]:
    """Gives the number of `near` rows, and the largest product."""
    (cells, rows, starts), count, best = index, 0, _F(1e-6)
    for entry in range(len(values)):
        last, square = -1, values[entry] * values[entry]
        for at in range(_U(starts[features[entry]]), _U(starts[features[entry] + 1])):
            row = rows[at]
            near[count] = row
            count += products[row] == 0
            products[row] += max(values[entry] * cells[at], _F(1e-12))
            clues[classes[row], SHARED] += square * _F(classes[row] != last)
            last = classes[row]
    for row in near[:count]:
        best = max(best, products[row])
    for row in near[:count]:
        own, product, products[row] = classes[row], products[row], 0
        clues[own, SUM] += product
        clues[own, KERNEL] += (product / best) ** 4
        clues[own, SECOND] = max(clues[own, SECOND], min(clues[own, NEAREST], product))
        clues[own, NEAREST] = max(clues[own, NEAREST], product)
    return count, best


@borrowing
def fill_shortlists(
    rows: Compressed,
    weights: Compressed,
    groups: Compressed,
    biases: Array,
    sharpness: np.float32,
    index: Compressed,
    classes: Array,
    allowed: Array,
    scratch: tuple[Array, Array, Array, Array, Array],
    named: Array,
    found: Array,
) -> None:
    """Name each row's best classes, the first of equals first, and write their clues.

    With an `index` of training rows, which have these `classes`, a near row also gets its class
    named. `allowed` is rows × classes, or empty.
    """
    use_widest_vectors()
    (margins, keys, products, near, clues), starts = scratch, rows[2]
    n_classes, last, likeness = len(biases), named.shape[1] - 1, _F(1)
    for row in range(len(named)):
        own = slice(starts[row], starts[row + 1])
        _fill_scores(rows[0][own], rows[1][own], weights, groups, biases, margins)
        for at in range(n_classes if len(allowed) else 0):
            margins[at] = margins[at] if allowed[row, at] else _F(RULED_OUT)
        best, total, n_near = _F(-1e30), _F(0), 0
        for at in range(n_classes):
            best = margins[at] if margins[at] > best else best
        if len(classes):
            n_near, likeness = _fill_likeness(
                rows[0][own], rows[1][own], index, classes, products, near, clues
            )
        say = abs(best) / likeness
        for place in range(last + 1):
            keys[place], named[row, place] = -np.inf, place
        for at in range(n_classes):
            total += _odds(sharpness * (margins[at] - best))
        for at in range(n_classes):
            key, place = margins[at] + say * clues[at, NEAREST] if n_near else margins[at], last
            if key > keys[last]:
                while place and keys[place - 1] < key:
                    keys[place], named[row, place] = keys[place - 1], named[row, place - 1]
                    place -= 1
                keys[place], named[row, place] = key, at
        for place in range(last + 1):
            at = named[row, place]
            for clue in range(N_CLUES):
                found[row, place, clue] = clues[at, clue]
            found[row, place, SCORE] = margins[at]
            found[row, place, LOG_SHARE] = sharpness * (margins[at] - best) - np.log(total)
        for at in near[:n_near]:
            for clue in range(N_CLUES):
                clues[classes[at], clue] = 0
