"""The local weighted SVM that both algorithms split with, and the refined tree's growth."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing, compiled, inlined

MAX_DEPTH = 40
_HOST_TRIES = 10
_PASSES = 20
_TOLERANCE = 0.1


@inlined
def _next_state(state: int) -> int:
    """Lehmer's generator, which keeps the randomness local to one call."""
    return state * 48271 % 2147483647


@borrowing
def nearest(
    X: Array, rows: Array, centre: int, n_neighbors: int, found: Array, distances: Array
) -> int:
    """Put the nearest of `rows` and their squared distances in order. Returns their number."""
    count = 0
    for row in rows:
        distance = np.float32(0)
        for j in range(X.shape[1]):
            step = X[row, j] - X[centre, j]
            distance += step * step
        if count < n_neighbors:
            count += 1
        elif distance >= distances[count - 1]:
            continue
        place = count - 1
        while place > 0 and distances[place - 1] > distance:
            found[place], distances[place] = found[place - 1], distances[place - 1]
            place -= 1
        found[place], distances[place] = row, distance
    return count


@borrowing
def neighbourhood(
    X: Array, weights: Array, rows: Array, centre: int, size: int, found: Array, emphasis: Array
) -> int:
    """The nearest of `rows`, with Gaussian emphasis that sums to 1. Returns their number."""
    count = nearest(X, rows, centre, size, found, emphasis)
    mean, total = 1e-30, 0.0
    for i in range(count):
        mean += emphasis[i] / count
    for i in range(count):
        emphasis[i] = weights[found[i]] * np.exp(-emphasis[i] / mean)
        total += emphasis[i]
    for i in range(count):
        emphasis[i] /= total
    return count


@compiled
def fit_plane(
    X: Array, signs: Array, rows: Array, bounds: Array, plane: Array, is_support: Array
) -> None:
    """Minimise ‖w‖²/2 + Σ boundsᵢ hinge(yᵢ w·zᵢ) by dual coordinate descent, into `plane`.

    z is the row less the weighted mean, over the weighted RMS norm, with a 1 appended.
    """
    n, d = len(rows), X.shape[1]
    mean, w = np.zeros(d + 1, np.float32), np.zeros(d + 1, np.float32)
    Z, norms = np.empty((n, d + 1), np.float32), np.zeros(n, np.float32)
    duals, order = np.zeros(n, np.float32), np.empty(n, np.int64)
    total, variance = 0.0, 1e-24
    for i in range(n):
        total += bounds[i]
    for i in range(n):
        for j in range(d):
            mean[j] += np.float32(bounds[i] / total) * X[rows[i], j]
    for i in range(n):
        norm = np.float32(0)
        for j in range(d):
            Z[i, j] = X[rows[i], j] - mean[j]
            norm += Z[i, j] * Z[i, j]
        norms[i], order[i] = norm, i
        variance += norm * bounds[i] / total
    scale = np.float32(variance**-0.5)
    for i in range(n):
        for j in range(d):
            Z[i, j] *= scale * signs[rows[i]]
        Z[i, d], norms[i] = signs[rows[i]], norms[i] / variance + 1

    state = 1
    for _ in range(_PASSES):
        violation = np.float32(0)
        for turn in range(n):
            state = _next_state(state)
            other = turn + (state * (n - turn) >> 31)
            i = order[other]
            order[other], order[turn] = order[turn], i
            gradient = np.float32(-1)
            for j in range(d + 1):
                gradient += w[j] * Z[i, j]
            dual = np.float32(min(max(duals[i] - gradient / norms[i], 0), bounds[i]))
            if dual != duals[i]:
                violation = max(violation, abs(gradient))
                step, duals[i] = dual - duals[i], dual
                for j in range(d + 1):
                    w[j] += step * Z[i, j]
        if violation < _TOLERANCE:
            break
    plane[d] = w[d]
    for j in range(d):
        plane[j] = w[j] * scale
        plane[d] -= plane[j] * mean[j]
    for i in range(n):
        is_support[rows[i]] |= duals[i] > 0


@inlined
def _partition(X: Array, rows: Array, plane: Array, spare: Array) -> int:
    """Move the rows on the negative side to the front, in their order. Returns their number."""
    n_negative = n_positive = 0
    for row in rows:
        f = plane[-1]
        for j in range(X.shape[1]):
            f += plane[j] * X[row, j]
        rows[n_negative], spare[n_positive] = row, row
        n_negative += f < 0
        n_positive += not f < 0
    for i in range(n_positive):
        rows[n_negative + i] = spare[i]
    return n_negative


@compiled
def grow(
    X: Array, signs: Array, weights: Array, size: int, C: float, plane_cost: float, seed: int
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Split while a split could pay for itself. The negative rows must come first.

    Returns each node's plane, children, span in the row order and weight of each class; then the
    row order and the support vectors. A leaf is a node without children.
    """
    n, d = X.shape
    planes = np.empty((2 * n + 1, d + 1), np.float32)
    children, spans = np.empty((2 * n + 1, 2), np.int64), np.empty((2 * n + 1, 2), np.int64)
    totals, depths = np.zeros((2 * n + 1, 2), np.float32), np.empty(2 * n + 1, np.int64)
    order, spare, is_support = np.empty(n, np.int64), np.empty(n, np.int64), np.zeros(n, np.bool_)
    found, bounds = np.empty(2 * size, np.int64), np.empty(2 * size, np.float32)
    for i in range(n):
        order[i] = i
    spans[0, 0], spans[0, 1], depths[0] = 0, n, 0
    node, n_nodes = -1, 1
    while node + 1 < n_nodes:
        node += 1
        children[node, 0] = children[node, 1] = -1
        start, stop = spans[node, 0], spans[node, 1]
        rows, n_negative = order[start:stop], 0
        for row in rows:
            totals[node, int(signs[row] > 0)] += weights[row]
            n_negative += signs[row] < 0
        errors = min(totals[node, 0], totals[node, 1])
        if errors <= (plane_cost if node else 0) or depths[node] == MAX_DEPTH:
            continue
        negative, positive = rows[:n_negative], rows[n_negative:]
        minority = negative if totals[node, 0] < totals[node, 1] else positive
        plane = planes[node]
        for attempt in range(_HOST_TRIES + 1):
            if attempt < _HOST_TRIES:
                seed = _next_state(seed)
                host = minority[seed % len(minority)]
                count = neighbourhood(X, weights, negative, host, size, found, bounds)
                count += neighbourhood(
                    X, weights, positive, host, size, found[count:], bounds[count:]
                )
                for i in range(count):
                    bounds[i] *= C * count / 2
                fit_plane(X, signs, found[:count], bounds, plane, is_support)
            else:  # Every plane missed the node: move the last one between the class means.
                plane[d] = 0
                for row in rows:
                    share = weights[row] / totals[node, int(signs[row] > 0)] / 2
                    for j in range(d):
                        plane[d] -= share * plane[j] * X[row, j]
            middle = start + _partition(X, rows, plane, spare)
            if start < middle < stop:
                for side in range(2):
                    children[node, side], depths[n_nodes] = n_nodes, depths[node] + 1
                    spans[n_nodes, 0] = middle if side else start
                    spans[n_nodes, 1] = stop if side else middle
                    n_nodes += 1
                break
    return planes, children[:n_nodes], spans, totals, order, is_support
