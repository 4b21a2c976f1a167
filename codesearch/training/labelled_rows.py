"""Labelled rows as a fitted model prepares them: those that it has learned, and new ones."""

import unicodedata
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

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
from codesearch.training.titles import Titles, usual_weight

_LEAN, _LEAST_SHARE = 8, 1e-3  # the power of the ratio of two squared distances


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
    is_added: Array = field(default_factory=lambda: np.zeros(1, bool))  # to the user's rows

    def __post_init__(self) -> None:
        vars(self)["is_added"] = np.broadcast_to(self.is_added, len(self.y))

    @property
    def is_hint(self) -> Array:
        """Marks the titles, and the rows that count for several successors of their code."""
        return (self.keys.copies == 0) & (self.weights > 0)

    @property
    def is_title(self) -> Array:
        """For each row."""
        return self.is_added & (self.keys.cells[:, 0] == 0)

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
        return cls(
            data.X[rows],
            y,
            weights,
            *cues,
            None if groups is None else groups[rows],
            samples.profile.is_added,
        )

    def __getitem__(self, rows: Array) -> "LabelledRows":
        parts: Any = self.X, self.y, self.weights, self.has_numbers, self.subjects, self.keys
        groups = None if self.groups is None else self.groups[rows]
        return LabelledRows(*(one[rows] for one in parts), groups, self.is_added[rows])  # type: ignore[call-arg]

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
        return LabelledRows(
            X,
            np.r_[self.y, new.y],
            weights,
            *cues,
            keys,
            groups,
            np.r_[self.is_added, new.is_added],
        )

    def with_titles(self, model: Model, titles: Titles | None) -> "LabelledRows":
        """With these titles at the end, in place of any others."""
        rows = self[np.flatnonzero(~self.is_title)] if self.is_title.any() else self
        if titles is None:
            return rows
        table = titles.table.set_axis(model.preprocessor.input_names, axis=1)
        added = LabelledRows.of(model, table, titles.labels, usual_weight(self.weights))
        keys = RowKeys(added.keys.hashes, 0 * added.keys.cells, 0 * added.keys.copies)
        added = replace(added, keys=keys, is_added=np.ones(1, bool))
        return replace(rows, y=titles.spelled(rows.y)).followed_by(
            added, np.zeros(len(rows.y), bool)
        )

    def as_learned(self, model: Model) -> "LabelledRows":
        """The user's rows and the model's titles, each at its place among the learned rows."""
        assert model.profile is not None
        if not len(places := model.profile.added_rows):
            return self
        may_add = False  # The model has every class that it can have.
        rows = self.with_titles(
            model, Titles.of(model.profile.scheme, model.preprocessor, model.labels, may_add)
        )
        order = np.full(len(model.profile.is_added), -1)
        added = np.flatnonzero(rows.is_added)[: len(places)]
        order[~model.profile.is_added], order[places[: len(added)]] = (
            np.flatnonzero(~rows.is_added),
            added,
        )
        rows = rows[order]
        keys = replace(rows.keys, copies=rows.keys.copies * (order >= 0))
        return replace(
            rows, weights=rows.weights * (order >= 0), keys=keys, is_added=model.profile.is_added
        )

    def told_apart(self) -> "LabelledRows":
        """A row that counts for several codes leans to the one with the nearest row or title."""
        if not len(shared := np.flatnonzero(self.is_hint & ~self.is_title)):
            return self
        squares = np.full(len(shared), np.nan)
        is_sure = (self.weights > 0) & (~self.is_hint | self.is_title)
        for label in np.intersect1d(self.y[shared], self.y[is_sure]):
            own, sure = self.y[shared] == label, self.X[np.flatnonzero(is_sure & (self.y == label))]
            squares[own] = pairwise_distances_argmin_min(self.X[shared[own]], sure)[1] ** 2
        twins = np.unique(self.keys.hashes[shared], return_inverse=True)[1]
        weights = self.weights.copy()
        odds = (1e-6 + squares / (np.bincount(twins, squares)[twins] + 1e-30)) ** -_LEAN
        shares = np.maximum(odds / np.bincount(twins, odds)[twins], _LEAST_SHARE)
        shares *= (np.bincount(twins, weights[shared]) / np.bincount(twins, shares))[twins]
        weights[shared] = np.where(
            np.isnan(shares), weights[shared], shares
        )  # One has no evidence.
        return replace(self, weights=weights)

    def as_samples(self, model: Model, class_weight: ClassWeight, merge: bool) -> Samples:
        """For a model that has all their labels."""
        labels, classes = model.labels, np.searchsorted(model.labels, self.y)
        weights = row_weights(labels, classes, self.weights, class_weight)
        distinct = distinct_rows(
            self.X, classes, weights, merge, self.is_hint if self.groups is None else self.groups
        )
        rows = distinct.rows
        data = TrainingSet(
            self.X[rows], classes[rows], distinct.weights, len(labels), model.preprocessor
        )
        profile, cues = model.profile, (self.has_numbers, self.subjects)
        assert profile is not None
        samples = Samples.of(
            labels,
            data,
            distinct,
            self.weights,
            self.groups,
            profile,
            cues,
            self.keys.cells,
            self.is_hint,
        )
        return replace(
            samples,
            known_hashes=self.keys.hashes[rows],
            is_small=not profile.lookups or profile.lookups.shares is None,
        )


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
