"""Makes a model's lookups and its record, which has held-out rows of each kind that may come.

No file can say whether later rows will bring its own vendors and patients, or new ones. Where the
main split shows only one of those kinds, further fits show the other.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows
from codesearch.data.folds import assign_folds
from codesearch.model.answers import Answers
from codesearch.model.decisions.profile import Profile
from codesearch.model.decisions.track_record import RowKind, TrackRecord
from codesearch.training.held_out import HeldOutAnswers

# From the distinct rows to do without, to the columns' answers for prepared rows.
Refit = Callable[[Array], Callable[[Rows], Answers]]

_ENOUGH = 100  # observations of a kind in the main split
_WANTED, _FOLDS = 1000, 4  # rows that further fits answer; the most such fits


def with_record(profile: Profile, held_out: HeldOutAnswers, refit: Refit | None = None) -> Profile:
    """With the lookups tuned on the held-out answers, and the record of those."""
    held_out = held_out.with_fitted("repeats").with_fitted("subjects")
    if not len(held_out.rows):
        return replace(profile, lookups=held_out.lookups, record=None)
    lookups, record = held_out.lookups, held_out.record()
    if "subjects" in lookups.tables and _lacks(record, RowKind.KNOWN_SUBJECT):
        if parts := _known_subjects(held_out, refit):
            lookups = parts[0].with_fitted("subjects").lookups
        found = [replace(part, lookups=lookups).record() for part in parts]
        record = _with_kind(record, found, RowKind.KNOWN_SUBJECT)
    if refit is not None and _lacks(record, RowKind.NEW_VALUE):
        record = _with_kind(record, _new_values(held_out, refit), RowKind.NEW_VALUE)
    return replace(profile, lookups=lookups, record=record)


def _lacks(record: TrackRecord, kind: RowKind) -> bool:
    return bool(record.counts[record.kinds == kind].sum() < _ENOUGH)


def _with_kind(record: TrackRecord, parts: list[TrackRecord], kind: RowKind) -> TrackRecord:
    """Further entries of this kind take the place of the record's own, and their share."""
    parts = [own for part in parts if len((own := part[part.kinds == kind]).weights)]
    if not parts or (record.kinds == kind).all():
        return record
    share = max(record.weights[record.kinds == kind].sum(), 1e-6 * record.weights.sum())
    scale, record = share / sum(one.weights.sum() for one in parts), record[record.kinds != kind]
    for part in parts:
        record = record.joined(replace(part, weights=scale * part.weights))
    return record


def _known_subjects(held_out: HeldOutAnswers, refit: Refit | None) -> list[HeldOutAnswers]:
    """Rows held out one by one, so that their subjects' other rows stay.

    Without a refit, the columns' answers are those without the subject, which is cautious.
    """
    samples, by_rows = held_out.samples, replace(held_out, by_groups=False)
    if refit is None:
        return [by_rows]
    rows = np.unique(held_out.rows)
    subjects = np.unique(samples.subjects[rows], return_inverse=True)[1]
    folds, parts = assign_folds(subjects, _FOLDS, np.random.default_rng(0)), []
    for fold in np.unique(folds[folds >= 0]):
        parts.append(_asked(by_rows, refit, own := rows[folds == fold], samples.data.X[own]))
        if sum(len(one.rows) for one in parts) >= _WANTED:
            break
    return parts


def _new_values(held_out: HeldOutAnswers, refit: Refit) -> list[TrackRecord]:
    """A third of the values of the largest category are held out whole. Each counts once."""
    samples, preprocessor = held_out.samples, held_out.samples.preprocessor
    if not preprocessor.open_ended:
        return []
    marks = preprocessor.marks_of(
        max(preprocessor.open_ended, key=preprocessor.category_sizes.__getitem__)
    )
    values = (
        (samples.data.X[:, marks] @ np.arange(1, marks.stop - marks.start + 1)).round().astype(int)
    )
    is_out = np.r_[False, np.random.default_rng(0).permutation(marks.stop - marks.start) % 3 == 0]
    if not len(rows := np.flatnonzero(is_out[values])) or len(rows) == len(values):
        return []
    by_values = replace(samples, groups=values, draws=None)
    asked = np.sort(np.random.default_rng(0).permutation(rows)[: 4 * _WANTED])
    X = sparse.lil_matrix(samples.data.X[asked])
    X[np.arange(len(asked)), marks.start + values[asked] - 1], X[:, marks.stop] = 0, 1
    X = X.tocsr() if sparse.issparse(samples.data.X) else X.toarray()
    part = _asked(replace(held_out, samples=by_values), refit, asked, X, rows)
    weights = (
        samples.copies[asked] / np.bincount(values[asked], samples.copies[asked])[values[asked]]
    )
    return [part.verdicts.record(weights, values[asked])]


def _asked(
    like: HeldOutAnswers, refit: Refit, rows: Array, X: Rows, left_out: Array | None = None
) -> HeldOutAnswers:
    with progress.step("Checking known and new values apart"):
        answers_of = refit(rows if left_out is None else left_out)
    return replace(
        like, rows=rows, counts=np.ones(len(rows)), of_columns=lambda some: answers_of(X[some])
    )
