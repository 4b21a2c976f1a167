"""Labelled rows as a fitted model prepares them: those that it has learned, and new ones."""

import unicodedata
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows, stacked
from codesearch.core.errors import DataWarning, InputError
from codesearch.data.distinct import distinct_rows
from codesearch.data.labels import checked_labels, group_numbers
from codesearch.data.preprocessing.categories import spelling_key
from codesearch.data.row_keys import RowKeys, cell_hashes
from codesearch.data.weights import ClassWeight, copy_counts, row_weights, sample_weights
from codesearch.learners.binary import canonical
from codesearch.learners.trainer import TrainingSet
from codesearch.model.model import Model
from codesearch.training.samples import Samples


@dataclass(frozen=True)
class LabelledRows:
    """In the user's order. The weights are without those of the classes."""

    X: Rows
    y: Array
    weights: Array
    has_numbers: Array
    subjects: Array
    keys: RowKeys
    groups: Array | None = None  # numbered from 0

    @classmethod
    def of(
        cls,
        model: Model,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        unused: Any = None,
    ) -> "LabelledRows":
        """From a user's rows. `unused` has the columns of their file that X lacks."""
        X, preprocessor = model.matched(X), model.preprocessor
        y, weights = checked_labels(y, X.shape[0]), sample_weights(sample_weight, X.shape[0])
        rows = canonical(preprocessor.transform(X))
        cues = (preprocessor.has_numbers(X), preprocessor.subject_keys(X))
        cells = cell_hashes(preprocessor, X, unused)
        keys = RowKeys.of(preprocessor.hashes(rows), cells, copy_counts(weights))
        return cls(rows, y, weights, *cues, keys, group_numbers(groups, len(y)))

    @classmethod
    def behind(cls, samples: Samples) -> "LabelledRows":
        """Those that these samples were made from."""
        data, distinct = samples.data, samples.distinct
        weights = samples.sample_weights * (distinct.share > 0)
        rows, groups = distinct.position, samples.groups
        y = samples.labels[data.codewords[rows]]
        cues = samples.has_numbers[rows], samples.subjects[rows], samples.keys
        return cls(data.X[rows], y, weights, *cues, None if groups is None else groups[rows])

    def __getitem__(self, rows: Array) -> "LabelledRows":
        parts: Any = self.X, self.y, self.weights, self.has_numbers, self.subjects, self.keys
        return LabelledRows(*(one[rows] for one in parts))

    def replacing(self, old: RowKeys, override: bool) -> tuple["LabelledRows", Array]:
        """These rows as an update learns them, and for each old row the one in its place, or −1.

        A row that overrides several counts as often as they did.
        """
        correctors = old.corrected_by(self.keys, override)
        counts = np.bincount(correctors + 1, old.copies, len(self.y) + 1)[1:].clip(1)
        keys = RowKeys.of(self.keys.hashes, self.keys.cells, self.keys.copies * counts)
        return replace(self, weights=self.weights * counts, keys=keys), correctors

    def followed_by(self, new: "LabelledRows", is_replaced: Array) -> "LabelledRows":
        """The rows that are replaced stay in their places, with no weight."""
        weights = np.r_[np.where(is_replaced, 0, self.weights), new.weights]
        X, groups = stacked([self.X, new.X.astype(self.X.dtype)]), None
        if self.groups is not None:
            own = np.arange(len(new.y)) if new.groups is None else new.groups
            groups = np.r_[self.groups, self.groups.max() + 1 + own]
        cues = np.r_[self.has_numbers, new.has_numbers], np.r_[self.subjects, new.subjects]
        keys = self.keys.followed_by(new.keys, is_replaced)
        return LabelledRows(X, np.r_[self.y, new.y], weights, *cues, keys, groups)

    def as_samples(self, model: Model, class_weight: ClassWeight, merge: bool) -> Samples:
        """For a model that has all their labels."""
        labels, classes = model.labels, np.searchsorted(model.labels, self.y)
        weights = row_weights(labels, classes, self.weights, class_weight)
        distinct = distinct_rows(self.X, classes, weights, merge, self.groups)
        rows = distinct.rows
        data = TrainingSet(
            self.X[rows], classes[rows], distinct.weights, len(labels), model.preprocessor
        )
        profile, cues = model.profile, (self.has_numbers, self.subjects)
        assert profile is not None
        samples = Samples.of(
            labels, data, distinct, self.weights, self.groups, profile, cues, self.keys.cells
        )
        return replace(samples, is_small=not profile.lookups or profile.lookups.shares is None)


def joined_labels(known: Array, y: Array) -> Array:
    """A model's labels and any new ones, sorted."""
    names = set(known.tolist())
    new = [label for label in dict.fromkeys(y.tolist()) if label not in names]
    spellings = {_letters(name): name for name in names}
    for label in new:
        if isinstance(label, str) != isinstance(known[0], str):
            raise InputError(
                f"The label {label!r} is of another type than the model's, such as "
                f"{known.tolist()[0]!r}. Use one type."
            )
        if (twin := spellings.get(_letters(label))) is not None:
            message = f"The new class {label!r} is spelled nearly as the class {twin!r}. Check it."
            warnings.warn(message, DataWarning, stacklevel=5)
    return (
        np.sort(np.r_[known, np.array(new, object if known.dtype == object else None)])
        if new
        else known
    )


def _letters(label: object) -> str:
    """A label that was typed again may differ in case, width or a closing mark."""
    return spelling_key(unicodedata.normalize("NFKC", str(label)).rstrip(".,;:!? "))
