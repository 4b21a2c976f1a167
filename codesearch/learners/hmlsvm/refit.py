"""What follows the refined tree's growth: pruning, and the joint refit of all that is left."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled

_DECAY = 0.12
_TURN_RATE = 2.0  # of a hyperplane's weights, against its bias
_MAX_LEVERAGE = 2.0  # a row far from a node's centre could otherwise swing its hyperplane round


@compiled
def prune(children: Array, totals: Array, plane_cost: float) -> tuple[Array, Array, Array]:
    """Keep the root, and each split that saves more errors than its hyperplanes cost.

    Returns the kept nodes, their children among the kept, and the value of each side.
    """
    n_nodes = len(children)
    costs, pays = np.empty(n_nodes, np.float32), np.zeros(n_nodes, np.bool_)
    for node in range(n_nodes - 1, -1, -1):
        costs[node] = min(totals[node, 0], totals[node, 1])
        if children[node, 0] >= 0:
            split = costs[children[node, 0]] + costs[children[node, 1]] + plane_cost
            pays[node] = split < costs[node]
            costs[node] = min(costs[node], split)
    kept = np.zeros(n_nodes, np.int64)
    links, values = np.empty((n_nodes, 2), np.int32), np.empty((n_nodes, 2), np.float32)
    place, count = 0, 1
    while place < count:
        for side in range(2):
            child = children[kept[place], side]
            negative, positive = totals[child, 0], totals[child, 1]
            values[place, side] = (positive - negative) / (positive + negative + 1)
            links[place, side] = -1
            if pays[child]:
                kept[count], links[place, side] = child, count
                count += 1
        place += 1
    return kept[:count], links[:count], values[:count]


@compiled
def local_frames(X: Array, order: Array, spans: Array) -> Array:
    """For each span of rows: their mean, then 1 over their mean squared distance to it."""
    d = X.shape[1]
    frames = np.zeros((len(spans), d + 1), np.float32)
    for node in range(len(spans)):
        rows = order[spans[node, 0] : spans[node, 1]]
        share, spread = np.float32(1 / len(rows)), np.float32(0)
        for row in rows:
            for j in range(d):
                frames[node, j] += share * X[row, j]
        for row in rows:
            for j in range(d):
                step = X[row, j] - frames[node, j]
                spread += step * step
        frames[node, d] = 1 / (spread * share + 1e-24)
    return frames


@compiled
def refit(
    X: Array,
    signs: Array,
    epochs: Array,
    rates: Array,
    planes: Array,
    children: Array,
    values: Array,
    frames: Array,
    min_share: float,
    is_free: Array,
    coverage: float,
) -> None:
    """Stochastic gradient descent on (y − F)²/2, in place. Each row of `epochs` is a row order.

    A node sends the share p = clip((1 + f)/2, 0, 1) of a row to its positive side, and F is the
    mean of the leaves by their shares. Steps are taken in each node's local frame. Only the nodes
    of the mask `is_free` change. `coverage` is the share of the rows that an epoch holds.
    """
    n_nodes, d = len(planes), X.shape[1]
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    # For each visit of one row. Visit i has the slots 2i and 2i + 1, one for each side.
    nodes, slots = np.zeros(n_nodes, np.int64), np.zeros(n_nodes, np.int64)
    shares, gates = np.empty(n_nodes, np.float32), np.empty(n_nodes, np.float32)
    outputs, endings = np.empty(2 * n_nodes, np.float32), np.empty(2 * n_nodes, np.float32)
    shares[0], decay = 1, np.float32(_DECAY * coverage)
    for epoch in range(len(epochs)):
        for row in epochs[epoch]:
            visit, n_visits, margin = 0, 1, zero
            while visit < n_visits:
                node = nodes[visit]
                f = planes[node, d]
                for j in range(d):
                    f += planes[node, j] * X[row, j]
                p = gates[visit] = min(max(half + half * f, zero), one)
                for side in range(2):
                    share, slot = shares[visit] * (p if side else one - p), 2 * visit + side
                    if children[node, side] >= 0 and share > min_share:
                        nodes[n_visits], slots[n_visits] = children[node, side], slot
                        shares[n_visits], share = share, zero
                        n_visits += 1
                    outputs[slot], endings[slot] = values[node, side], share
                    margin += share * values[node, side]
                visit += 1
            step = rates[epoch] * (signs[row] - margin)
            if abs(step) < 1e-3:
                continue
            for visit in range(n_visits - 1, -1, -1):
                node, p = nodes[visit], gates[visit]
                gap = outputs[2 * visit + 1] - outputs[2 * visit]
                outputs[slots[visit]] = outputs[2 * visit] + p * gap
                if not is_free[node]:
                    continue
                for side in range(2):
                    value = values[node, side] + step * endings[2 * visit + side]
                    values[node, side] = min(max(value, -one), one)
                if zero < p < one:
                    shift = step * shares[visit] * gap * half
                    distance = np.float32(1e-24)
                    for j in range(d):
                        distance += (X[row, j] - frames[node, j]) ** 2
                    leverage = min(frames[node, d], np.float32(_MAX_LEVERAGE) / distance)
                    turn = np.float32(_TURN_RATE) * shift * leverage
                    for j in range(d):
                        change = turn * (X[row, j] - frames[node, j])
                        planes[node, j] += change
                        shift -= change * frames[node, j]
                    planes[node, d] += shift
        for node in range(n_nodes):
            if not is_free[node]:
                continue
            for j in range(d):
                change = decay * rates[epoch] * planes[node, j]
                planes[node, j] -= change
                planes[node, d] += change * frames[node, j]
