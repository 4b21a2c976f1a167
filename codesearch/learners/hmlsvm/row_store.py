"""A bounded, weighted sample of all the rows that `partial_fit` has seen."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.distinct import distinct_rows

_MIN_CLASS_ODDS = 1 / 3  # of a class's priorities to the other's, so that a rare one is not lost


@dataclass(frozen=True, eq=False)
class RowStore:
    """Rows in their own units. Once joined, they are distinct, and those of class 0 come first."""

    X: Array
    classes: Array
    weights: Array  # of all the rows that each one stands for, before any class weight

    def __len__(self) -> int:
        return len(self.X)

    @property
    def signs(self) -> Array:
        return (2 * self.classes - 1).astype(np.float32)

    def joined(self, part: "RowStore") -> tuple["RowStore", Array]:
        """The rows of both, with repeats merged, and the places of the part's rows among them."""
        X = np.concatenate([self.X, part.X])
        classes = np.concatenate([self.classes, part.classes])
        distinct = distinct_rows(X, classes, np.concatenate([self.weights, part.weights]))
        store = RowStore(X[distinct.rows], classes[distinct.rows], distinct.weights)
        return store, np.unique(distinct.position[len(self) :][part.weights > 0])

    def thinned(self, size: int, priorities: Array, rng: np.random.Generator) -> "RowStore":
        """At most `size` rows, drawn in proportion to their priorities.

        A row's weight is divided by its chance, so the weight expected in any region is unchanged.
        """
        totals = np.bincount(self.classes, priorities)
        raised = np.maximum(totals, _MIN_CLASS_ODDS * totals.max())
        chances = _chances(priorities / totals[self.classes] * raised[self.classes], size)
        order = rng.permutation(len(self))
        order = order[np.argsort(self.classes[order], kind="stable")]
        # Evenly spaced draws give the exact number of rows, and each class its share of them.
        draws = np.searchsorted(np.cumsum(chances[order])[:-1], np.arange(size) + rng.random())
        kept = np.unique(order[draws])
        return RowStore(self.X[kept], self.classes[kept], self.weights[kept] / chances[kept])


def _chances(priorities: Array, size: int) -> Array:
    """min(1, c × priority), with the c that makes them sum to `size`."""
    ascending = np.sort(priorities)
    # Entry k is c where the k highest priorities are certain.
    factors = (size - np.arange(size)) / np.cumsum(ascending)[::-1][:size]
    n_certain = np.argmax(factors * ascending[::-1][:size] <= 1 + 1e-9)
    return np.minimum(1, factors[n_certain] * priorities)
