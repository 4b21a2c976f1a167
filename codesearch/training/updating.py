"""Learns new rows and new classes without a search: the views and settings stay."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_CLASSES
from codesearch.core.threads import serial_blas
from codesearch.data.dataset import Dataset
from codesearch.data.labels import checked_labels
from codesearch.data.preprocessing.inputs import listed, take_rows
from codesearch.data.preprocessing.new_values import widened, with_new_values
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.data.weights import ClassWeight, sample_weights
from codesearch.learners.trainer import Resources
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.decisions.histograms import column_values
from codesearch.model.decisions.lookups import Cues, LabelCounts, Lookups
from codesearch.model.decisions.profile import Profile
from codesearch.model.decisions.track_record import TrackRecord
from codesearch.model.decisions.verdicts import Verdicts
from codesearch.model.model import Model
from codesearch.training.labelled_rows import LabelledRows, joined_labels
from codesearch.training.routed.subclasses import runs_of
from codesearch.training.samples import Samples

SEARCH_AGAIN = "Search again on all the rows."


@dataclass(frozen=True)
class LookupChanges:
    """The `model` has the old classes and the new features."""

    model: Model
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


@dataclass(frozen=True)
class Update:
    """The new model, and what was done."""

    model: Model
    learned: LabelledRows | None  # all that it has learned, if the old rows were at hand
    is_seen: Array  # for each new row, whether the earlier model had learned one like it
    corrections: Array  # each replaced row, with the new row that took its place and its old class
    n_trained: int  # columns or blocks
    n_blocks: int | None


@dataclass(frozen=True)
class Addition:
    """The rows that an update brings, as the widened model prepares them."""

    labels: Array  # the model's, and any new ones
    new: LabelledRows
    old: LabelledRows | None
    is_replaced: Array  # for each old row
    is_old: Array  # for each prepared feature
    is_fair: bool  # whether the rows of new classes may stand for those that will come

    @cached_property
    def every(self) -> LabelledRows | None:
        """The old rows and then the new, if the old ones are at hand."""
        return self.old and self.old.followed_by(self.new, self.is_replaced).told_apart()


@dataclass(frozen=True)
class Updater(ABC):
    """Adds rows to one kind of model. Its fields are what the model was fitted with."""

    estimator: Any
    class_weight: ClassWeight
    resources: Resources
    seed: int

    most_classes = MAX_CLASSES

    @classmethod
    @abstractmethod
    def needs_old_rows(cls, model: Model) -> bool:
        """Whether an update needs the rows that the model has learned. Raises if none can work."""

    @abstractmethod
    def old_keys(
        self, model: Model, old: LabelledRows | None, override: bool
    ) -> tuple[RowKeys, Array]:
        """The keys and the labels of all rows that the model has learned."""

    def widened(self, model: Model, preprocessor: Preprocessor, is_old: Array) -> Model:
        """The model with a preprocessor that has more features."""
        return replace(model, preprocessor=preprocessor)

    @abstractmethod
    def learned(self, model: Model, addition: "Addition") -> tuple[Model, int, int | None]:
        """The widened model with the new rows; the parts that were trained, and all its blocks."""

    def kept_rows(self, model: Model) -> LabelledRows | None:
        """All that the model has learned, if it holds enough of that for a new fit."""
        return None

    @abstractmethod
    def refitted(
        self, model: Model, samples: Samples, heirs: sparse.csr_array, is_old: Array
    ) -> Model:
        """The model of other classes, without a search. `heirs` is old classes × new ones."""

    def update(
        self, model: Model, old: LabelledRows | None, given: Dataset, override: bool
    ) -> Update:
        """`old` may be None unless the model `needs_old_rows`."""
        X = model.matched(given.X)
        y, weights = checked_labels(given.y, X.shape[0]), sample_weights(given.weights, X.shape[0])
        if not len(rows := np.flatnonzero(weights)):
            raise InputError("All the new rows have a weight of zero. Give some a weight.")
        if scheme := profile_of(model).scheme:
            scheme.check(y[rows], rows + 1 if given.rows is None else given.rows[rows])
        labels = joined_labels(model.labels, y[rows])
        _check_classes(model, labels, old, self.most_classes)
        y = np.where(weights > 0, y, labels[0]).astype(labels.dtype)
        rows = rows[np.argsort(y[rows], kind="stable")]
        classes = np.searchsorted(labels, y[rows])
        preprocessor = _with_room(model, X, rows, classes)
        preprocessor, is_old = with_new_values(preprocessor, take_rows(X, rows))
        wider = self.widened(model, preprocessor, is_old)
        old = old and old.as_learned(model)
        keys, old_y = self.old_keys(model, old, override)
        new, correctors = LabelledRows.of(
            wider, X, y, weights, given.groups, given.unused
        ).replacing(keys, override)
        is_replaced = correctors >= 0
        is_left = ((keys.copies > 0) | profile_of(model).is_added[: len(old_y)]) & ~is_replaced
        if len(lost := np.setdiff1d(old_y[keys.copies > 0], np.r_[old_y[is_left], y[rows]])):
            raise InputError(
                f"The new rows give every row of {listed(lost.tolist())} another label, and an "
                f"update cannot remove a class. {SEARCH_AGAIN}"
            )
        old = old and replace(old, X=widened(old.X, is_old))
        addition = Addition(labels, new, old, is_replaced, is_old, not given.is_work_list)
        with serial_blas():
            larger, *counts = self.learned(wider, addition)
        profile, before = profile_of(larger), profile_of(model).lookups
        places = np.flatnonzero(is_replaced)
        corrections = np.c_[places, correctors[places], np.searchsorted(labels, old_y[places])]
        if before is None and (record := profile.record):  # Such a model knows one kind of row.
            profile = replace(profile, record=replace(record, kinds=0 * record.kinds))
        if before is None or profile.lookups is before:
            changes = LookupChanges(wider, labels, new, keys, corrections, is_old)
            profile = replace(profile, lookups=before and changes.applied_to(before))
        profile = _described(profile, wider, labels, X, rows, classes)
        larger, is_seen = replace(larger, profile=profile), np.isin(new.keys.hashes, keys.hashes)
        return Update(larger, addition.every, is_seen, corrections, *cast(Any, counts))


def _described(
    profile: Profile, model: Model, labels: Array, X: Any, rows: Array, classes: Array
) -> Profile:
    """With the new rows in its histograms, and with the typical values of their new classes."""
    assert profile.histograms and profile.typical
    is_new = ~np.isin(labels[classes], model.labels)
    table = np.full((len(labels), len(profile.typical.positions)), np.nan, np.float32)
    table[np.searchsorted(labels, model.labels)] = profile.typical.values
    typical = replace(profile.typical, values=table)
    if is_new.any():
        typical = typical.including(model.preprocessor, X, rows[is_new], classes[is_new])
    histograms = profile.histograms.including(model.preprocessor, X)
    return replace(
        profile, histograms=histograms, typical=typical, n_rows=profile.n_rows + X.shape[0]
    )


def _check_classes(model: Model, labels: Array, old: LabelledRows | None, most: int) -> None:
    if len(labels) > most:
        raise InputError(
            f"The model would have {len(labels):,} classes; its limit is {most:,}. {SEARCH_AGAIN}"
        )
    if model.scorer.costs is not None and len(labels) > len(model.labels):
        new = listed(np.setdiff1d(labels, model.labels).tolist())
        raise InputError(f"The model's costs say nothing about the new class {new}. {SEARCH_AGAIN}")
    if old is not None:
        check_old_rows(model, old)


def check_old_rows(model: Model, old: LabelledRows) -> None:
    """Refuse rows that cannot be those that the model has learned."""
    n_rows, n_given = profile_of(model).n_rows, np.count_nonzero(~old.is_added)
    if n_given != n_rows or not np.isin(old.y, model.labels).all():
        raise InputError(
            f"The {n_given:,} old rows are not the {n_rows:,} that the model has learned. Give "
            "all of those, with their labels, and no others."
        )


def _with_room(model: Model, X: Any, rows: Array, classes: Array) -> Any:
    """A new class may lie past the bounds, where its numbers would be clipped or go missing."""
    preprocessor, histograms = copy(model.preprocessor), profile_of(model).histograms
    assert histograms is not None
    if (bounds := preprocessor.bounds) is None:
        return preprocessor
    positions = np.setdiff1d(
        np.intersect1d(histograms.positions, preprocessor.numeric), histograms.wild
    )
    places = np.searchsorted(preprocessor.numeric, positions)
    values = column_values(preprocessor, X, positions)[rows]
    for own in runs_of(classes):
        bounds = bounds.with_room(places, values[own], preprocessor.spreads[places])
    preprocessor.bounds = bounds
    return preprocessor


def record_with_new_classes(
    model: Model, addition: Addition, learn: Callable[[Addition], Model]
) -> TrackRecord | None:
    """Half the rows of each new class are answered by a model that has learned the others.

    New rows of known classes stay out, since corrections are no fair sample.
    """
    record, new = profile_of(model).record, addition.new
    rows = np.flatnonzero(~np.isin(new.y, model.labels))
    rows = rows[np.unique(new.keys.hashes[rows], return_index=True)[1]]
    rows = rows[np.argsort(new.y[rows], kind="stable")]
    asked = rows[(np.arange(len(rows)) - np.searchsorted(new.y[rows], new.y[rows])) % 2 == 1]
    if record is None or not len(asked) or not addition.is_fair:
        return record
    others = replace(addition, new=new[np.delete(np.arange(len(new.y)), asked)])
    answers = (trial := learn(others)).scorer.answers(new.X[asked])
    usual = np.zeros(len(asked), np.int8)
    found = Verdicts.of(answers, np.searchsorted(addition.labels, new.y[asked]), usual > 0, usual)
    found = found.with_levels(answers, trial.hierarchy)
    return record.joined(found.record(len(rows) / len(asked)))
