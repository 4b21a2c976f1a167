"""Brings an update's rows and corrections into a model's lookups."""

from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.row_keys import RowKeys
from codesearch.decisions.label_counts import LabelCounts
from codesearch.decisions.lookups import Cues, Lookups
from codesearch.model.labelled_rows import LabelledRows
from codesearch.model.routed_model import AnyModel


@dataclass(frozen=True)
class LookupChanges:
    """The `model` has the old classes and the new features."""

    model: AnyModel
    labels: Array
    new: LabelledRows
    old: RowKeys
    corrections: Array  # as in `Update`
    is_old: Array  # for each prepared feature

    def applied_to(self, lookups: Lookups) -> Lookups:
        """A feature is known if an old row or a new one has it."""
        is_known = np.asarray(abs(self.new.X[self.new.weights > 0]).sum(axis=0)).ravel() > 0
        is_known[self.is_old] |= lookups.worths > 0
        if (shares := lookups.shares) is not None:
            classes = np.r_[self._places, self._classes]
            sizes = np.r_[shares * self.old.copies.sum(), self.new.keys.copies]
            shares = np.bincount(classes, sizes) / sizes.sum()
        tables = {name: self._changed(name, table) for name, table in lookups.tables.items()}
        return replace(Lookups.of(self.model.preprocessor, is_known), shares=shares, tables=tables)

    def _changed(self, name: str, table: LabelCounts) -> LabelCounts:
        new, (replaced, correctors, old_classes) = self.new, self.corrections.T
        keys = Cues(np.ones(len(new.y)), new.keys.hashes, new.subjects).keys(name)
        counts, lost = new.keys.copies.astype(np.float64), self.old.copies[replaced]
        if name == "repeats":  # A row that no other disputes is to get the label that it was given.
            is_alone = ~np.isin(keys, np.delete(self.old.hashes, replaced))
            counts *= np.where(is_alone, max(1, 2 * table.strength), 1)
            is_changed = old_classes != self._classes[correctors]
            lost = np.where(is_alone[correctors] & is_changed, np.inf, lost)
        changes = (
            np.r_[keys, keys[correctors]],
            np.r_[self._classes, old_classes],
            np.r_[counts, -lost],
        )
        return table.changed(self._places, len(self.labels), *changes)

    @property
    def _places(self) -> Array:
        return np.searchsorted(self.labels, self.model.labels)

    @property
    def _classes(self) -> Array:
        return np.searchsorted(self.labels, self.new.y)
