"""The labels that training rows had, by a key such as the row's hash or its subject's ID."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array

NO_KEY = np.uint64(0)


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """A Dirichlet posterior for each key, with the columns' probabilities as its prior mean.

    Beside a key's n labels, those probabilities count as `strength` more. With a `power`, the
    columns also choose among those labels: each is weighted by its probability to that power.
    """

    keys: Array  # sorted
    table: sparse.csr_array  # keys × classes
    strength: float = 4.0
    power: float = 0.0

    @classmethod
    def of(cls, keys: Array, classes: Array, weights: Array, n_classes: int) -> "LabelCounts":
        """From each row's key, class and weight."""
        is_used = (keys != NO_KEY) & (weights > 0)
        keys, places = np.unique(keys[is_used], return_inverse=True)
        cells = weights[is_used].astype(np.float64), (places, classes[is_used])
        return cls(keys, sparse.csr_array(cells, shape=(len(keys), n_classes)))

    def __getitem__(self, keys: Array) -> sparse.csr_array:
        """Samples × classes; empty for a key that it lacks."""
        places = np.searchsorted(self.keys, keys)
        rows = np.flatnonzero(places < len(self.keys))
        rows = rows[self.keys[places[rows]] == keys[rows]]
        cells = np.ones(len(rows)), (rows, places[rows])
        return sparse.csr_array(cells, shape=(len(keys), len(self.keys))) @ self.table

    def changed(self, class_places: Array, n_classes: int, *changes: Array) -> "LabelCounts":
        """With its classes at these places, and with further keys, classes and signed counts."""
        old, (keys, classes, counts) = self.table.tocoo(), changes
        keys, places = np.unique(np.r_[self.keys[old.row], keys], return_inverse=True)
        cells = np.r_[old.data, counts], (places, np.r_[class_places[old.col], classes])
        net = sparse.csr_array(cells, shape=(len(keys), n_classes)).tocoo()
        whole = LabelCounts.of(keys[net.row], net.col, net.data, n_classes)
        return replace(whole, strength=self.strength, power=self.power)
