"""Where rows go in a fitted tree."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled


@compiled
def reached_nodes(X: Array, planes: Array, children: Array, min_share: float) -> Array:
    """The mask of the nodes that get more than `min_share` of some row, as in a prediction."""
    n_nodes, d = len(planes), X.shape[1]
    is_reached = np.zeros(n_nodes, np.bool_)
    nodes, shares = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.float32)
    for row in range(len(X)):
        nodes[0], shares[0], top = 0, 1, 1
        while top:
            top -= 1
            node, share = nodes[top], shares[top]
            is_reached[node] = True
            f = planes[node, d]
            for j in range(d):
                f += planes[node, j] * X[row, j]
            p = min(max((1 + f) / 2, 0), 1)
            for side in range(2):
                part = share * (p if side else 1 - p)
                if children[node, side] >= 0 and part > min_share:
                    nodes[top], shares[top] = children[node, side], part
                    top += 1
    return is_reached


@compiled
def leaves_of(X: Array, planes: Array, children: Array) -> Array:
    """The leaf that each row comes to by the hyperplanes' signs, as 2 × node + side."""
    d = X.shape[1]
    leaves = np.empty(len(X), np.int64)
    for row in range(len(X)):
        node = 0
        while node >= 0:
            f = planes[node, d]
            for j in range(d):
                f += planes[node, j] * X[row, j]
            side = int(f >= 0)
            leaves[row], node = 2 * node + side, children[node, side]
    return leaves


@compiled
def sums_by_node(values: Array, leaves: Array, children: Array) -> Array:
    """For each node and side, the sum of `values` over the rows whose leaves are below it."""
    sums = np.zeros((len(children), 2, values.shape[1]))
    for row in range(len(values)):
        for j in range(values.shape[1]):
            sums[leaves[row] // 2, leaves[row] % 2, j] += values[row, j]
    for node in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = children[node, side]
            if child >= 0:
                for j in range(values.shape[1]):
                    sums[node, side, j] = sums[child, 0, j] + sums[child, 1, j]
    return sums
