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

    def including(self, new: "LabelCounts", class_places: Array, replaced: Array) -> "LabelCounts":
        """With the counts of new rows, among whose classes its own have these places.

        The `replaced` keys lose their earlier labels.
        """
        old, added = self.table.tocoo(), new.table.tocoo()
        whole = LabelCounts.of(
            np.r_[self.keys[old.row], new.keys[added.row]],
            np.r_[class_places[old.col], added.col],
            np.r_[old.data * ~np.isin(self.keys, replaced)[old.row], added.data],
            new.table.shape[1],
        )
        return replace(whole, strength=self.strength, power=self.power)
