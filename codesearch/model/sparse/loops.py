"""The compiled loop from sparse rows to each one's likeliest classes, with their evidence."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, inlined, prefetch, use_widest_vectors

Compressed = tuple[Array, Array, Array]  # the values, indices and starts of a sparse matrix

# What is known of a named class: its score and its log-probability by the columns; the products
# of the row with its nearest two rows, and with all of them; a kernel sum; and the squared length
# of the features that any of its rows has.
N_CLUES = 7
SCORE, LOG_SHARE, NEAREST, SECOND, SUM, KERNEL, SHARED = range(N_CLUES)

RULED_OUT = -1e4  # as a score
LANES = 16
_F, _U = np.float32, np.uint64
_NEAR = _F(0.3)  # of the largest product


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
def _fetch(features: Array, table: Compressed) -> None:
    """Ask for all these features' first entries at once. One by one, each would be a wait."""
    values, indices, starts = table
    for feature in features:
        prefetch(values, starts[feature])
        prefetch(indices, starts[feature])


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
def _fill_products(
    values: Array,
    features: Array,
    index: Compressed,
    classes: Array,
    products: Array,
    shared: Array,
) -> None:
    """With each training row. Past the classes, `shared` has room for what is not to count."""
    cells, rows, starts = index
    for entry in range(len(values)):
        last, value, spare = _U(len(shared)), values[entry], _U(len(shared) - LANES)
        for at in range(_U(starts[features[entry]]), _U(starts[features[entry] + 1])):
            own = _U(classes[rows[at]])
            products[rows[at]] += value * cells[at]
            shared[own if own != last else spare + (at & _U(LANES - 1))] += value * value
            last = own


@inlined
def _fill_keys(
    keys: Array,
    margins: Array,
    products: Array,
    classes: Array,
    best: np.float32,
    likeness: np.float32,
) -> None:
    """A near row raises its class, and the nearest by the size of the best score."""
    bar, say = _NEAR * likeness, abs(best) / likeness
    for first in range(0, len(products) - LANES + 1, LANES):
        n_near = np.int32(0)
        for lane in range(LANES):
            n_near |= np.int32(products[_U(first + lane)] > bar)
        for row in range(_U(first), _U(first + LANES * n_near)):
            if products[row] > bar:
                own = _U(classes[row])
                keys[own] = max(keys[own], margins[own] + say * products[row])


@inlined
def _fill_clues(products: Array, start: int, end: int, likeness: np.float32, clues: Array) -> None:
    """Of a class with these rows."""
    nearest = second = total = kernel = _F(0)
    for row in range(_U(start), _U(end)):
        product = max(products[row], _F(0))
        square = product * product / (likeness * likeness)
        total, kernel = total + product, kernel + square * square
        second, nearest = max(second, min(nearest, product)), max(nearest, product)
    clues[NEAREST], clues[SECOND], clues[SUM], clues[KERNEL] = nearest, second, total, kernel


@inlined
def _fill_best(keys: Array, tops: Array, places: Array, named: Array) -> None:
    """The places of the largest keys, the first of equals first. Counting beats sorting here."""
    count, width = len(named), min(2 * len(named) + LANES, len(keys))
    for lane in range(width):
        tops[lane] = keys[lane]
    for first in range(width, len(keys) - width + 1, width):
        for lane in range(width):
            tops[lane] = (
                keys[_U(first + lane)] if keys[_U(first + lane)] > tops[lane] else tops[lane]
            )
    bar = _F(-np.inf)  # Enough keys reach it, and few more.
    for lane in range(width):
        n_above = np.int32(0)
        for other in range(width):
            n_above = np.int32(n_above + np.int32(tops[other] >= tops[lane]))
        bar = max(bar, tops[lane] if n_above >= count else bar)
    size, n_level = _U(0), 0
    for at in range(len(keys)):
        if keys[at] >= bar and (keys[at] > bar or n_level < count):
            tops[size], places[size] = keys[at], at
            size, n_level = size + _U(1), n_level + (keys[at] == bar)
    for place in range(count):
        named[place] = place
    for one in range(size):
        rank = np.int32(0)
        for other in range(size):
            is_ahead = (tops[other] > tops[one]) | ((tops[other] == tops[one]) & (other < one))
            rank = np.int32(rank + np.int32(is_ahead))
        if rank < count:
            named[rank] = places[one]


@inlined
def _largest(values: Array, count: int) -> np.float32:
    """As integers in the order of the floats, whose maximum runs in vectors."""
    bits, top = values.view(np.int32), np.int32(-(2**31))
    for at in range(count):
        top = max(top, np.int32(bits[at] ^ (bits[at] >> 31 & 0x7FFFFFFF)))
    return np.int32(top ^ (top >> 31 & 0x7FFFFFFF)).view(np.float32)


@borrowing
def fill_shortlists(
    rows: Compressed,
    weights: Compressed,
    groups: Compressed,
    biases: Array,
    sharpness: np.float32,
    index: Compressed,
    classes: Array,
    class_starts: Array,
    allowed: Array,
    room: Array,
    named: Array,
    found: Array,
) -> None:
    """Name each row's best classes, the first of equals first, and write their clues.

    With an `index` of training rows, which have these `classes`, a near row also gets its class
    named. `allowed` is rows × classes, or empty. `room` is as long as `room_needed` says.
    """
    use_widest_vectors()
    size, starts, n_near = len(biases), rows[2], -(-len(classes) // LANES) * LANES
    keys = room[:size]
    tops = room[size : 2 * size]
    places = room[2 * size : 3 * size].view(np.int32)
    shared, rest = room[3 * size : 4 * size + LANES], room[4 * size + LANES :]
    products, margins = rest[:n_near], rest[n_near:]
    for row in range(len(named)):
        own = slice(starts[row], starts[row + 1])
        _fetch(rows[1][own], weights)
        if n_near:
            _fetch(rows[1][own], index)
        _fill_scores(rows[0][own], rows[1][own], weights, groups, biases, margins)
        for at in range(size if len(allowed) else 0):
            margins[at] = margins[at] if allowed[row, at] else _F(RULED_OUT)
        best, total, likeness = _largest(margins, size), _F(0), _F(1)
        for at in range(size):
            total += _odds(sharpness * (margins[at] - best))
            keys[at], shared[at] = margins[at], 0
        if n_near:
            for at in range(n_near):
                products[at] = 0
            _fill_products(rows[0][own], rows[1][own], index, classes, products, shared)
            likeness = max(_largest(products, n_near), _F(1e-6))
            _fill_keys(keys, margins, products, classes, best, likeness)
        _fill_best(keys, tops, places, named[row])
        for place in range(named.shape[1]):
            at, clues = named[row, place], found[row, place]
            first, end = (
                (class_starts[at], class_starts[at + 1]) if at + 1 < len(class_starts) else (0, 0)
            )
            _fill_clues(products, first, end, likeness, clues)
            clues[SCORE], clues[SHARED] = margins[at], shared[at]
            clues[LOG_SHARE] = sharpness * (margins[at] - best) - np.log(total)


def room_needed(n_classes: int, n_columns: int, n_rows: int) -> int:
    """For so many training rows."""
    return 4 * n_classes + n_columns + LANES + -(-n_rows // LANES) * LANES


@borrowing
def fill_odds(clues: Array, odds: Array) -> None:
    """The columns' own probabilities of each row's first places, and then that of all others."""
    for row in range(len(odds)):
        rest = 1.0
        for place in range(odds.shape[1] - 1):
            odds[row, place] = np.exp(np.float64(clues[row, place, LOG_SHARE]))
            rest -= odds[row, place]
        odds[row, -1] = max(rest, 1e-12)


@borrowing
def fill_ranked(inputs: Array, tables: tuple[Array, ...], units: Array, odds: Array) -> None:
    """The softmax of a ranker's outputs, from samples × places × inputs."""
    use_widest_vectors()
    hidden, thresholds, outputs, direct = tables
    for row in range(len(odds)):
        best, total = -np.inf, 0.0
        for place in range(odds.shape[1]):
            own, logit = inputs[row, place], 0.0
            for unit in range(len(units)):
                units[unit] = thresholds[unit]
            for at in range(min(len(own), len(hidden))):
                logit += own[at] * direct[at]
                for unit in range(len(units)):
                    units[unit] += own[at] * hidden[at, unit]
            for unit in range(len(units)):
                logit += max(units[unit], 0.0) * outputs[unit]
            odds[row, place] = logit = -np.inf if own[0] == -np.inf else logit
            best = max(best, logit)
        for place in range(odds.shape[1]):
            odds[row, place] = np.exp(odds[row, place] - best)
            total += odds[row, place]
        for place in range(odds.shape[1]):
            odds[row, place] /= total
