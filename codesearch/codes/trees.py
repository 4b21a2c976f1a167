"""Designs from discriminant trees: `decoc` and `forest`."""

from collections.abc import Set

import numpy as np

from codesearch.codes.geometry import ClassGeometry
from codesearch.codes.matrix import oriented, usable_columns
from codesearch.core.arrays import Array

_FOREST_SIZE = 3


def discriminant_tree(geometry: ClassGeometry, avoid: Set[bytes] = frozenset()) -> Array:
    """Split the classes in two, recursively. Each split is a column, the root first."""
    columns, groups = [], [np.arange(len(geometry.sizes))]
    for group in groups:
        column = best_split(geometry, group, avoid)
        columns.append(column)
        sides = (np.flatnonzero(column > 0), np.flatnonzero(column < 0))
        groups.extend(side for side in sides if len(side) > 1)
    return np.array(columns).T


def forest(geometry: ClassGeometry) -> Array:
    """Three trees. Each takes a split of an earlier one only where it finds no other."""
    signs = np.empty((0, len(geometry.sizes)), np.int8)
    for _ in range(_FOREST_SIZE):
        tree = discriminant_tree(geometry, {column.tobytes() for column in signs})
        signs = usable_columns(np.vstack([signs, tree.T]))
    return signs.T


def best_split(geometry: ClassGeometry, group: Array, avoid: Set[bytes] = frozenset()) -> Array:
    """The column that splits these classes into the two best separated sides."""
    columns = []
    for side in _floating_search(*geometry.explained(group)):
        column = np.zeros(len(geometry.sizes), np.int8)
        column[group] = np.where(side, 1, -1)
        columns.append(oriented(column))
        if columns[-1].tobytes() not in avoid:
            return columns[-1]
    return columns[0]


def _floating_search(Q: Array, shares: Array) -> list[Array]:
    """Sequential forward floating search. Gives the best side of each size, the best first."""
    side = np.zeros(len(shares), dtype=bool)
    pull = np.zeros(len(shares))  # Q @ side
    best: dict[int, tuple[float, Array]] = {}

    def move(removing: bool) -> bool:
        sign = -1 if removing else 1
        share = shares @ side + sign * shares
        spread = np.maximum(share * (1 - share), 1e-12)
        scores = (pull @ side + 2 * sign * pull + np.diagonal(Q)) / spread
        chosen = int(np.argmax(np.where(side == removing, scores, -np.inf)))
        size = int(side.sum()) + sign
        is_record = size not in best or scores[chosen] > best[size][0] + 1e-9
        if removing and not is_record:
            return False
        side[chosen] = not removing
        pull[:] += sign * Q[chosen]
        if is_record:
            best[size] = (scores[chosen], side.copy())
        return True

    while side.sum() < len(side) - 1:
        move(removing=False)
        while side.sum() > 2 and move(removing=True):
            pass
    return [side for _, side in sorted(best.values(), key=lambda entry: -entry[0])]
