"""Learns new rows and new classes without a search: the views and settings stay."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.block_search.bisection import runs_of
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_CLASSES, MAX_DENSE_CLASSES
from codesearch.core.threads import serial_blas
from codesearch.data.distinct import row_hashes
from codesearch.data.preprocessing.inputs import listed
from codesearch.data.weights import ClassWeight
from codesearch.decisions.column_values import column_values
from codesearch.decisions.label_counts import LabelCounts
from codesearch.decisions.lookups import Cues, Lookups
from codesearch.decisions.track_record import TrackRecord
from codesearch.learners.known_learners import spec_of
from codesearch.learners.trainer import Resources
from codesearch.model import routed_update
from codesearch.model.deciding import experience_of
from codesearch.model.dense_update import retrained
from codesearch.model.labelled_rows import LabelledRows, joined_labels
from codesearch.model.routed_model import AnyModel, RoutedModel
from codesearch.model.verdicts import Verdicts

_AGAIN = "Search again on all the rows."


@dataclass(frozen=True)
class Update:
    """The new model, and what was done."""

    model: AnyModel
    learned: LabelledRows | None  # all that it has learned, if the old rows were at hand
    is_repeated: Array  # for each new row, whether it took the place of a training row
    n_trained: int  # columns or blocks


def needs_old_rows(model: AnyModel) -> bool:
    """Raises an InputError if the model cannot be updated at all."""
    experience_of(model)
    if isinstance(model, RoutedModel):
        return routed_update.lacks_rows(model)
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
        self, model: AnyModel, old: LabelledRows | None, X: Any, y: Any, weights: Any, groups: Any
    ) -> Update:
        """`old` may be None unless the model `needs_old_rows`."""
        X, seen = model.matched(X), LabelledRows.of(model, X, y, weights)
        if not seen.weights.any():
            raise InputError("All the new rows have a weight of zero. Give some a weight.")
        labels = joined_labels(model.labels, seen.y[seen.weights > 0])
        _check_classes(model, labels, old)
        is_repeated = _repeated(model, old, seen)
        rows = np.flatnonzero(seen.weights)
        rows = rows[np.argsort(seen.y[rows], kind="stable")]
        classes = np.searchsorted(labels, seen.y[rows])
        wider = replace(model, preprocessor=_widened(model, X, rows, classes))
        new = LabelledRows.of(wider, X, y, weights, groups)
        new = replace(new, y=np.where(new.weights > 0, new.y, labels[0]).astype(labels.dtype))
        with serial_blas():
            larger, n_trained = self._learned(wider, labels, old, new)
            experience = experience_of(larger)
            if isinstance(model, RoutedModel):
                experience = replace(experience, record=self._record(wider, labels, old, new))
            before = experience_of(model).lookups
            if before is None and (record := experience.record):  # Such a model knows one kind.
                experience = replace(experience, record=replace(record, kinds=0 * record.kinds))
            if before is None or experience.lookups is before:
                lookups = before and including(before, wider, labels, new)
                experience = replace(experience, lookups=lookups)
        assert experience.histograms and experience.typical
        is_new = ~np.isin(seen.y[rows], model.labels)
        table = np.full((len(labels), len(experience.typical.positions)), np.nan, np.float32)
        table[np.searchsorted(labels, model.labels)] = experience.typical.values
        typical = replace(experience.typical, values=table)
        if is_new.any():
            typical = typical.including(model.preprocessor, X, rows[is_new], classes[is_new])
        experience = replace(
            experience,
            histograms=experience.histograms.including(model.preprocessor, X),
            typical=typical,
            n_rows=experience.n_rows + len(new.y),
        )
        learned = old and old.followed_by(new)
        return Update(replace(larger, experience=experience), learned, is_repeated, n_trained)

    def _learned(
        self, model: AnyModel, labels: Array, old: LabelledRows | None, new: LabelledRows
    ) -> tuple[AnyModel, int]:
        if isinstance(model, RoutedModel):
            rest = self.class_weight, self.seed, self.resources.n_threads
            return routed_update.with_rows(model, labels, old, new, *rest)
        assert old is not None
        merge = spec_of(self.estimator).merges_rows
        samples = old.followed_by(new).as_samples(
            replace(model, labels=labels), self.class_weight, merge
        )
        larger = retrained(model, samples, self.estimator, self.resources, self.seed)
        return larger, larger.code.n_columns

    def _record(
        self, model: AnyModel, labels: Array, old: LabelledRows | None, new: LabelledRows
    ) -> TrackRecord | None:
        """Half the rows of each new class are answered by a model that has learned the others.

        New rows of known classes stay out, since corrections are no fair sample.
        """
        record = experience_of(model).record
        rows = np.flatnonzero(~np.isin(new.y, model.labels))
        rows = rows[np.unique(row_hashes(new.X[rows]), return_index=True)[1]] if len(rows) else rows
        rows = rows[np.argsort(new.y[rows], kind="stable")]
        is_asked = (np.arange(len(rows)) - np.searchsorted(new.y[rows], new.y[rows])) % 2 == 1
        if record is None or not is_asked.any():
            return record
        asked, classes = new[rows[is_asked]], np.searchsorted(labels, new.y[rows[is_asked]])
        answers = self._learned(model, labels, old, new[rows[~is_asked]])[0].answers_of(asked.X)
        none = np.zeros(len(classes), np.int8)
        found = Verdicts.of(answers, classes, none > 0, none)
        return record.joined(found.record(len(rows) / len(classes)))


def including(lookups: Lookups, model: AnyModel, labels: Array, new: LabelledRows) -> Lookups:
    """With the new rows' labels. A row that was there once keeps only its latest one."""
    is_used, places = new.weights > 0, np.searchsorted(labels, model.labels)
    rows, classes = new.X[is_used], np.searchsorted(labels, new.y[is_used])
    cues = Cues(np.ones(len(classes)), row_hashes(rows), new.subjects[is_used])
    tables = {}
    for name, table in lookups.tables.items():
        added = LabelCounts.of(cues.keys(name), classes, np.ones(len(classes)), len(labels))
        is_single = (table.table.sum(axis=1) < 1.5) & (name == "repeats")
        tables[name] = table.including(
            added, places, np.intersect1d(table.keys[is_single], added.keys)
        )
    shares = lookups.shares
    if shares is not None:
        shares = np.bincount(places, shares * experience_of(model).n_rows, len(labels))
        shares = (shares := shares + np.bincount(classes, minlength=len(labels))) / shares.sum()
    is_known = (lookups.worths > 0) | (np.asarray(abs(rows).sum(axis=0)).ravel() > 0)
    return replace(Lookups.of(model.preprocessor, is_known), shares=shares, tables=tables)


def _repeated(model: AnyModel, old: LabelledRows | None, new: LabelledRows) -> Array:
    """Which new rows take the place of a training row. No class may lose all its rows so."""
    if isinstance(model, RoutedModel):
        hashes, y = model.hashes, model.labels[model.routed.vector_classes]
    else:
        assert old is not None
        hashes, y = old.lone_hashes[old.weights > 0], old.y[old.weights > 0]
    own, is_used = row_hashes(new.X), new.weights > 0
    if len(lost := np.setdiff1d(y, np.r_[y[~np.isin(hashes, own[is_used])], new.y[is_used]])):
        raise InputError(
            f"The new rows give every row of {listed(lost.tolist())} another label, and an update "
            f"cannot remove a class. {_AGAIN}"
        )
    return np.isin(own, hashes)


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


def _widened(model: AnyModel, X: Any, rows: Array, classes: Array) -> Any:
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
