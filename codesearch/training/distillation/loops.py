"""The compiled parts of a student's step: its slopes on a batch.

A student is one hidden layer and a softmax. Every table here has one column for each row of the
batch, so that the inner loops run over the batch and vectorise.
"""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled, inlined

_F = np.float32


@inlined
def _exp(x: np.float32) -> np.float32:
    """For x ≤ 0, to four digits. It stops at exp(−20), clear of the slow subnormal numbers."""
    x = (x if x > _F(-20) else _F(-20)) * _F(1 / 32)
    x = _F(1) + x * (_F(1) + x * (_F(1 / 2) + x * (_F(1 / 6) + x * (_F(1 / 24) + x * _F(1 / 120)))))
    for _ in range(5):
        x *= x
    return x


@compiled
def gather(table: Array, rows: Array, batch: Array) -> None:
    """batch = table[rows].T"""
    for b in range(len(rows)):
        row = table[rows[b]]
        for j in range(len(row)):
            batch[j, b] = row[j]


@compiled
def to_hinges(margins: Array, hidden: Array) -> None:
    """max(0, 1 − f) of each column, then max(0, 1 + f)."""
    n = len(margins)
    for i in range(n):
        f, below, above = margins[i], hidden[i], hidden[n + i]
        for b in range(len(f)):
            below[b] = max(_F(1) - f[b], _F(0))
            above[b] = max(_F(1) + f[b], _F(0))


@compiled
def through_hinges(back: Array, margins: Array) -> None:
    """Replace each margin by its slope, given the slopes of its hinges."""
    n = len(margins)
    for i in range(n):
        f, below, above = margins[i], back[i], back[n + i]
        for b in range(len(f)):
            f[b] = above[b] * _F(f[b] > _F(-1)) - below[b] * _F(f[b] < _F(1))


@compiled
def along_curves(places: Array, levels: Array, firsts: Array, values: Array) -> None:
    """Each unit's value at its place among its levels, which start at its `firsts`."""
    for unit in range(len(values)):
        own = levels[firsts[unit] :]
        for b in range(values.shape[1]):
            step = int(places[unit, b])
            values[unit, b] = own[step] + (places[unit, b] - _F(step)) * (own[step + 1] - own[step])


@compiled
def curve_slopes(places: Array, back: Array, firsts: Array, slopes: Array) -> None:
    """Of the levels, given those of the values."""
    for i in range(len(slopes)):
        slopes[i] = 0
    for unit in range(len(back)):
        own = slopes[firsts[unit] :]
        for b in range(back.shape[1]):
            step = int(places[unit, b])
            part = back[unit, b] * (places[unit, b] - _F(step))
            own[step] += back[unit, b] - part
            own[step + 1] += part


@compiled
def exponentiate(exponents: Array) -> None:
    """In place, for a vector."""
    for i in range(len(exponents)):
        exponents[i] = _exp(exponents[i])


@compiled
def manhattan_exponents(points: Array, prototypes: Array, exponents: Array) -> None:
    """Minus the L1 distance of each point from each prototype. Both have a row for each feature."""
    for i in range(len(exponents)):
        own = exponents[i]
        for b in range(len(own)):
            own[b] = 0
        for j in range(len(points)):
            x, p = points[j], prototypes[j, i]
            for b in range(len(own)):
                own[b] -= abs(x[b] - p)


@compiled
def to_errors(logits: Array, targets: Array, scratch: Array) -> None:
    """Replace the logits by their slopes, of the mean cross-entropy. `scratch` has three rows."""
    peaks, totals, weights = scratch[0], scratch[1], scratch[2]
    size = len(peaks)
    for b in range(size):
        peaks[b], totals[b], weights[b] = logits[0, b], 0, 0
    for c in range(len(logits)):
        own, wanted = logits[c], targets[c]
        for b in range(size):
            peaks[b] = max(peaks[b], own[b])
            weights[b] += wanted[b]
    for c in range(len(logits)):
        own = logits[c]
        for b in range(size):
            own[b] = _exp(own[b] - peaks[b])
            totals[b] += own[b]
    for c in range(len(logits)):
        own, wanted = logits[c], targets[c]
        for b in range(size):
            own[b] = (own[b] * weights[b] / totals[b] - wanted[b]) / _F(size)


@compiled
def manhattan_slopes(
    points: Array, prototypes: Array, weights: Array, of_points: Array, of_prototypes: Array
) -> None:
    """Of −Σ weights × the L1 distance of each point from each prototype."""
    for j in range(len(points)):
        x, own = points[j], of_points[j]
        for b in range(len(x)):
            own[b] = 0
        for i in range(len(weights)):
            weight, p, total = weights[i], prototypes[j, i], _F(0)
            for b in range(len(x)):
                term = weight[b] if x[b] > p else -weight[b]
                own[b] -= term
                total += term
            of_prototypes[j, i] = total


@compiled
def half_norms(points: Array, out: Array) -> None:
    """−‖x‖² / 2 of each column."""
    for b in range(len(out)):
        out[b] = 0
    for j in range(len(points)):
        x = points[j]
        for b in range(len(out)):
            out[b] -= _F(0.5) * x[b] * x[b]
