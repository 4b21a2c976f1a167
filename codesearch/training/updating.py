"""Learns new rows and new classes without a search: the views and settings stay."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_CLASSES, MAX_DENSE_CLASSES
from codesearch.core.threads import serial_blas
from codesearch.data.dataset import Dataset
from codesearch.data.labels import checked_labels
from codesearch.data.preprocessing.inputs import listed, take_rows
from codesearch.data.preprocessing.new_values import widened, with_new_values
from codesearch.data.row_keys import RowKeys
from codesearch.data.weights import ClassWeight, sample_weights
from codesearch.learners.catalog import spec_of
from codesearch.learners.trainer import Resources
from codesearch.model.decisions.deciding import experience_of
from codesearch.model.decisions.histograms import column_values
from codesearch.model.decisions.lookups import Cues, LabelCounts, Lookups
from codesearch.model.decisions.profile import Experience
from codesearch.model.decisions.track_record import TrackRecord
from codesearch.model.decisions.verdicts import Verdicts
from codesearch.model.routed.scorer import AnyModel, RoutedModel
from codesearch.training.dense.update import retrained
from codesearch.training.labelled_rows import LabelledRows, joined_labels
from codesearch.training.routed import update
from codesearch.training.routed.subclasses import runs_of

_AGAIN = "Search again on all the rows."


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


@dataclass(frozen=True)
class Update:
    """The new model, and what was done."""

    model: AnyModel
    learned: LabelledRows | None  # all that it has learned, if the old rows were at hand
    is_seen: Array  # for each new row, whether the earlier model had learned one like it
    corrections: Array  # each replaced row, with the new row that took its place and its old class
    n_trained: int  # columns or blocks


def needs_old_rows(model: AnyModel) -> bool:
    """Raises an InputError if the model cannot be updated at all."""
    experience_of(model)
    if isinstance(model, RoutedModel):
        return update.lacks_rows(model)
    if model.integers:
        raise InputError(f"A model for a device is taught as a whole. {_AGAIN}")
    if model.kernel_columns is not None:
        raise InputError("A precomputed kernel has no place for new rows. Fit on all the rows.")
    if model.support is not None and model.support.kind == "before-refit":
        raise InputError(
            "This model's columns were refitted together with its decoder, by a teacher, so they "
            f"cannot be trained alone. {_AGAIN} A run with --no-refit can be updated."
        )
    return True


@dataclass(frozen=True)
class Updater:
    """What the model was fitted with, beside its rows."""

    estimator: Any
    class_weight: ClassWeight
    resources: Resources
    seed: int

    def update(
        self, model: AnyModel, old: LabelledRows | None, given: Dataset, override: bool
    ) -> Update:
        """`old` may be None unless the model `needs_old_rows`."""
        X = model.matched(given.X)
        y, weights = checked_labels(given.y, X.shape[0]), sample_weights(given.weights, X.shape[0])
        if not len(rows := np.flatnonzero(weights)):
            raise InputError("All the new rows have a weight of zero. Give some a weight.")
        labels = joined_labels(model.labels, y[rows])
        _check_classes(model, labels, old)
        y = np.where(weights > 0, y, labels[0]).astype(labels.dtype)
        rows = rows[np.argsort(y[rows], kind="stable")]
        classes = np.searchsorted(labels, y[rows])
        preprocessor = _with_room(model, X, rows, classes)
        preprocessor, is_old = with_new_values(preprocessor, take_rows(X, rows))
        wider = replace(model, preprocessor=preprocessor)
        if isinstance(model, RoutedModel):
            wider = update.with_features(model, preprocessor, is_old)
        keys, old_y = _learned_rows(model, old, override)
        new, correctors = LabelledRows.of(
            wider, X, y, weights, given.groups, given.unused
        ).replacing(keys, override)
        is_replaced = correctors >= 0
        if len(
            lost := np.setdiff1d(
                old_y[keys.copies > 0], np.r_[old_y[(keys.copies > 0) & ~is_replaced], y[rows]]
            )
        ):
            raise InputError(
                f"The new rows give every row of {listed(lost.tolist())} another label, and an "
                f"update cannot remove a class. {_AGAIN}"
            )
        old = old and replace(old, X=widened(old.X, is_old))

        def learned(some: LabelledRows) -> tuple[AnyModel, int]:
            every = old and old.followed_by(some, is_replaced)
            if isinstance(wider, RoutedModel):
                rest = self.class_weight, self.seed, self.resources.n_threads
                return update.with_rows(wider, labels, every, some, is_replaced, *rest)
            assert every is not None
            merge = spec_of(self.estimator).merges_rows
            samples = every.as_samples(replace(wider, labels=labels), self.class_weight, merge)
            larger = retrained(wider, samples, is_old, self.estimator, self.resources, self.seed)
            return larger, larger.code.n_columns

        with serial_blas():
            larger, n_trained = learned(new)
            experience, before = experience_of(larger), experience_of(model).lookups
            if isinstance(model, RoutedModel):
                experience = replace(experience, record=_record(model, labels, new, learned))
        places = np.flatnonzero(is_replaced)
        corrections = np.c_[places, correctors[places], np.searchsorted(labels, old_y[places])]
        if before is None and (record := experience.record):  # Such a model knows one kind of row.
            experience = replace(experience, record=replace(record, kinds=0 * record.kinds))
        if before is None or experience.lookups is before:
            changes = LookupChanges(wider, labels, new, keys, corrections, is_old)
            experience = replace(experience, lookups=before and changes.applied_to(before))
        experience = _described(experience, wider, labels, X, rows, classes)
        every, is_seen = (
            old and old.followed_by(new, is_replaced),
            np.isin(new.keys.hashes, keys.hashes),
        )
        return Update(
            replace(larger, experience=experience), every, is_seen, corrections, n_trained
        )


def _learned_rows(
    model: AnyModel, old: LabelledRows | None, override: bool
) -> tuple[RowKeys, Array]:
    """The keys and the labels of all that the model has learned."""
    if not isinstance(model, RoutedModel):
        assert old is not None
        return old.keys, old.y
    if override and (model.learned.keys.hashes == np.iinfo(np.uint64).max).any():
        raise InputError(
            "This model is from release 0.3, which did not note which rows it had seen several "
            "times, so it cannot override them. Train it again, or leave the override out."
        )
    return model.learned.keys, model.labels[model.routed.vector_classes[model.learned.vectors]]


def _record(
    model: AnyModel, labels: Array, new: LabelledRows, learned: Callable[[LabelledRows], Any]
) -> TrackRecord | None:
    """Half the rows of each new class are answered by a model that has learned the others.

    New rows of known classes stay out, since corrections are no fair sample.
    """
    record = experience_of(model).record
    rows = np.flatnonzero(~np.isin(new.y, model.labels))
    rows = rows[np.unique(new.keys.hashes[rows], return_index=True)[1]]
    rows = rows[np.argsort(new.y[rows], kind="stable")]
    asked = rows[(np.arange(len(rows)) - np.searchsorted(new.y[rows], new.y[rows])) % 2 == 1]
    if record is None or not len(asked):
        return record
    answers = learned(new[np.delete(np.arange(len(new.y)), asked)])[0].answers_of(new.X[asked])
    usual = np.zeros(len(asked), np.int8)
    found = Verdicts.of(answers, np.searchsorted(labels, new.y[asked]), usual > 0, usual)
    return record.joined(found.record(len(rows) / len(asked)))


def _described(
    experience: Experience, model: AnyModel, labels: Array, X: Any, rows: Array, classes: Array
) -> Experience:
    """With the new rows in its histograms, and with the typical values of their new classes."""
    assert experience.histograms and experience.typical
    is_new = ~np.isin(labels[classes], model.labels)
    table = np.full((len(labels), len(experience.typical.positions)), np.nan, np.float32)
    table[np.searchsorted(labels, model.labels)] = experience.typical.values
    typical = replace(experience.typical, values=table)
    if is_new.any():
        typical = typical.including(model.preprocessor, X, rows[is_new], classes[is_new])
    histograms = experience.histograms.including(model.preprocessor, X)
    return replace(
        experience, histograms=histograms, typical=typical, n_rows=experience.n_rows + X.shape[0]
    )


def _check_classes(model: AnyModel, labels: Array, old: LabelledRows | None) -> None:
    most = MAX_CLASSES if isinstance(model, RoutedModel) else MAX_DENSE_CLASSES
    if len(labels) > most:
        raise InputError(
            f"The model would have {len(labels):,} classes; its limit is {most:,}. {_AGAIN}"
        )
    if model.costs is not None and len(labels) > len(model.labels):
        new = listed(np.setdiff1d(labels, model.labels).tolist())
        raise InputError(f"The model's costs say nothing about the new class {new}. {_AGAIN}")
    n_rows, histograms = experience_of(model).n_rows, experience_of(model).histograms
    is_refolded = len(labels) > len(model.labels) and not isinstance(model, RoutedModel)
    if is_refolded and old and old.groups is None and histograms and histograms.group_size > 1:
        raise InputError(
            "The model was trained with groups, and needs them to learn a new class. Give "
            "old=(X, y, sample_weight, groups)."
        )
    if old is not None and not (len(old.y) == n_rows and np.isin(old.y, model.labels).all()):
        raise InputError(
            f"The {len(old.y):,} old rows are not the {n_rows:,} that the model has learned. Give "
            "all of those, with their labels, and no others."
        )


def _with_room(model: AnyModel, X: Any, rows: Array, classes: Array) -> Any:
    """A new class may lie past the bounds, where its numbers would be clipped or go missing."""
    preprocessor, histograms = copy(model.preprocessor), experience_of(model).histograms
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
