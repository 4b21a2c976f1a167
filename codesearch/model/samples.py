"""From a user's X, y and weights to the sorted, preprocessed rows that columns train on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_CLASSES
from codesearch.core.names import INDEPENDENT
from codesearch.data.distinct import DistinctRows, distinct_rows
from codesearch.data.order import class_positions, declared_positions
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import Reading
from codesearch.data.preprocessing.frames import frame_numbers
from codesearch.data.preprocessing.inputs import as_features, is_frame
from codesearch.data.repeats import draws_of
from codesearch.data.survey import Survey, survey_of
from codesearch.data.weights import ClassWeight, copy_counts, row_weights, sample_weights
from codesearch.decisions.experience import Experience
from codesearch.decisions.histograms import Histograms
from codesearch.decisions.track_record import TrackRecord
from codesearch.decisions.typical import Typical
from codesearch.learners.binary import canonical
from codesearch.learners.svm import select_rows
from codesearch.learners.trainer import TrainingSet
from codesearch.model.answers import Answers


@dataclass(frozen=True)
class Samples:
    """`data` has one codeword for each class; `distinct` leads back to the user's rows."""

    labels: Array
    preprocessor: Preprocessor
    data: TrainingSet
    distinct: DistinctRows
    groups: Array | None
    sample_weights: Array  # of the user's rows
    copies: Array  # the user's rows in each of `data`
    experience: Experience  # as far as the rows alone give it
    draws: Array | None = None  # where rows repeat by chance, the observations in each
    order: Array | None = None  # each class's place, if y declared one
    grouping: str | None = None  # what the groups are, if they were found and not given

    @property
    def positions(self) -> Array | None:
        """Each class's place on a line, if the classes have an order."""
        return class_positions(self.labels, self.order)

    @property
    def n_nonzeros(self) -> float | None:
        """In a typical row; None for dense rows."""
        X = self.data.X
        return None if isinstance(X, np.ndarray) else X.nnz / X.shape[0]

    def observations(self) -> tuple[TrainingSet, Array]:
        """The rows to deal into folds, and the distinct row of each."""
        data, draws = self.data, self.draws
        if draws is None:
            return data, np.arange(len(data))
        rows = np.repeat(np.arange(len(data)), draws)
        weights = (data.weights / draws)[rows]
        return replace(data, X=data.X[rows], codewords=data.codewords[rows], weights=weights), rows

    def copies_in(self, rows: Array) -> Array:
        """The user's rows in one observation of each of these distinct rows."""
        return (self.copies / (1 if self.draws is None else np.maximum(self.draws, 1)))[rows]

    def track_record(self, rows: Array, answers: Answers) -> TrackRecord:
        """Of held-out answers for these distinct rows, which come once for each observation."""
        classes, predicted = self.data.codewords[rows], answers.predicted
        weights = self.copies_in(rows)
        if self.groups is None:  # A sample favours the rare classes.
            totals = np.bincount(self.data.codewords, self.copies)
            weights *= totals[classes] / np.bincount(classes, weights)[classes]
        return TrackRecord(
            answers.probability_of(predicted),
            answers.probability_of(classes),
            predicted == classes,
            weights * (self.copies.sum() / weights.sum()),
            np.arange(len(rows)) if self.groups is None else self.groups[rows],
        )


def prepare_samples(
    X: Any,
    y: Any,
    *,
    scale: bool,
    class_weight: ClassWeight = None,
    sample_weight: Any = None,
    groups: Any = None,
    merge: bool = False,
    pairwise: bool = False,
    ignored: Collection[int] = (),
    reading: Reading | None = None,
) -> Samples:
    """Check and prepare training data. `merge` turns repeated rows into weights."""
    if not is_frame(X) and not is_frame(X := as_features(X)):
        X = canonical(X)
    labels, classes = encode_labels(y, np.shape(X)[0])
    weights = row_weights(labels, classes, sample_weight, class_weight)
    groups = group_numbers(groups, len(classes))
    preprocessor = Preprocessor(scale and not pairwise).fit(
        X, weights, classes, ignored, reading or Reading()
    )
    # Numbers are sorted as given, so that neither their type nor their container sets the folds.
    if not (preprocessor.worded or ignored or pairwise):
        distinct = distinct_rows(
            frame_numbers(X) if is_frame(X) else X, classes, weights, merge, groups
        )
        rows = preprocessor.transform(X, distinct.rows)
    else:
        rows = preprocessor.transform(X)
        distinct = distinct_rows(rows, classes, weights, merge and not pairwise, groups)
        rows = select_rows(rows, distinct.rows, pairwise)
    data = TrainingSet(rows, classes[distinct.rows], distinct.weights, len(labels), preprocessor)
    weights = sample_weights(sample_weight, len(classes))
    copies, draws, experience = copies_of(distinct, weights), None, Experience(len(classes))
    groups = None if groups is None else groups[distinct.rows]
    if groups is None and merge and not pairwise:
        draws = draws_of(rows, copies)
    if not pairwise:
        given = preprocessor, preprocessor.matched(X), distinct.rows
        histograms = Histograms.of(*given, copies, groups)
        typical = Typical.of(*given, data.codewords, len(labels), histograms.positions)
        experience = Experience(len(classes), histograms, typical)
    order = declared_positions(y, labels)
    return Samples(
        labels, preprocessor, data, distinct, groups, weights, copies, experience, draws, order
    )


def surveyed(
    X: Any, y: Any, sample_weight: Any, keep: Any, find_groups: bool, is_plain: bool
) -> Survey:
    """The survey of a user's data, once that is checked."""
    labels, classes = encode_labels(y, as_features(X).shape[0])
    weights = row_weights(labels, classes, sample_weight, None)
    return survey_of(X, classes, weights, keep, find_groups, is_plain)


def given_groups(groups: Any) -> Any:
    """None for "none", which says that the rows are independent."""
    return None if isinstance(groups, str) and groups == INDEPENDENT else groups


def group_numbers(groups: Any, n_samples: int) -> Array | None:
    """A user's groups, checked and numbered from 0."""
    if given_groups(groups) is None:
        return None
    if np.shape(groups) != (n_samples,):
        raise InputError(
            f"groups has shape {np.shape(groups)}, but there are {n_samples} rows. "
            f"Give one group for each row, or {INDEPENDENT!r}."
        )
    return np.unique(np.asarray(groups).astype(str), return_inverse=True)[1]


def copies_of(distinct: DistinctRows, weights: Array) -> Array:
    """In each distinct row, from the sample weights."""
    counts = copy_counts(weights) * (distinct.share > 0)
    return np.bincount(distinct.position, counts).astype(np.int64)


def checked_labels(y: Any, n_samples: int) -> Array:
    """As a vector."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_samples} rows and y has {len(y)}. "
            "Give one label for each row."
        )
    if n_samples == 0:
        raise InputError("There are 0 samples. Give rows of at least two classes.")
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise InputError("Input y contains NaN or infinity. Leave out the rows without a label.")
    try:
        labels = np.unique(y) if y.dtype.kind in "Of" else y[:1]
    except TypeError:
        raise InputError("The labels mix types, or some are missing. Use one type.") from None
    kind = type_of_target(np.repeat(labels, 3))  # Repeats keep it from warning of rare classes.
    if kind not in ("binary", "multiclass"):
        raise InputError(
            f"Unknown label type: {kind}. The target must hold classes, as whole numbers or text; "
            "cut a continuous target into ranges first."
        )
    return y


def encode_labels(y: Any, n_samples: int) -> tuple[Array, Array]:
    """The sorted labels, and each row's index into them."""
    labels, classes = np.unique(checked_labels(y, n_samples), return_inverse=True)
    if len(labels) == 1:
        raise InputError(f"The data has one class only, {labels.tolist()[0]!r}. Give two or more.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"The target has {len(labels):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Check that it is the label, or merge rare classes."
        )
    return labels, classes
