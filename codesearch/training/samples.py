"""From a user's X, y and weights to the sorted, preprocessed rows that columns train on."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.distinct import DistinctRows, distinct_rows
from codesearch.data.folds import Observations
from codesearch.data.labels import class_positions, declared_positions, encode_labels, group_numbers
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import Reading
from codesearch.data.preprocessing.inputs import as_features, frame_numbers, is_frame
from codesearch.data.repeats import Repeats, repeats_of
from codesearch.data.row_keys import RowKeys, cell_hashes
from codesearch.data.scheme import Scheme
from codesearch.data.survey import Survey, survey_of
from codesearch.data.weights import ClassWeight, copy_counts, row_weights, sample_weights
from codesearch.learners.binary import canonical
from codesearch.learners.svm import select_rows
from codesearch.learners.trainer import TrainingSet
from codesearch.model.decisions.histograms import Histograms
from codesearch.model.decisions.lookups import STRENGTHS, TABLES, Cues, LabelCounts, Lookups
from codesearch.model.decisions.profile import Profile
from codesearch.model.decisions.typical import Typical
from codesearch.model.hierarchy import Hierarchy
from codesearch.training.titles import Titles, usual_weight

_OFTEN = 1.1  # copies of a row, on average
_MOST_DRAWS, _FEWEST_DRAWS = 6000, 5  # in all; of a row that has so many
_COMMON = 32  # observations of a class, from which any split holds out its share


@dataclass(frozen=True)
class Samples:
    """`data` has one codeword for each class; `distinct` leads back to the user's rows."""

    labels: Array
    preprocessor: Preprocessor
    data: TrainingSet
    distinct: DistinctRows
    groups: Array | None
    sample_weights: Array  # of the user's rows
    copies: Array  # the user's rows in each of `data`; none in a hint
    profile: Profile  # as far as the rows alone give it
    has_numbers: Array  # whether each of `data` has a number that is not missing
    subjects: Array  # the hash of its subject's ID, or 0
    cells: Array  # the hashes of the cells of the user's rows
    given_copies: Array  # that each of those rows stands for
    draws: Array | None = None  # where rows repeat by chance, the observations in each
    table: Any = None  # the distinct rows as they were given, where their texts are joined
    known_hashes: Array | None = None  # of `data`, if it may have been rounded since
    looks_up_repeats: bool = False  # A model of text does so in any case.
    is_small: bool = False  # whether the model is to be no more than its export
    order: Array | None = None  # each class's place, if y declared one
    grouping: str | None = None  # what the groups are, if they were found and not given

    @classmethod
    def of(
        cls,
        labels: Array,
        data: TrainingSet,
        distinct: DistinctRows,
        weights: Array,
        groups: Array | None,
        profile: Profile,
        cues: tuple[Array, Array],
        cells: Array,
        is_hint: Array,
        is_pairwise: bool = False,
    ) -> "Samples":
        """The weights, groups, `cues`, cells and `is_hint` are those of the given rows."""
        assert data.preprocessor is not None
        given = np.zeros(len(weights))
        given[~is_hint] = copy_counts(weights[~is_hint]) * (distinct.share[~is_hint] > 0)
        copies, n_given = (
            np.bincount(distinct.position, one).astype(np.int64) for one in (given, given > 0)
        )
        repeats = Repeats()
        if groups is not None:
            repeats = Repeats(groups=groups[distinct.rows])
        elif not is_pairwise and len(seen := np.flatnonzero(copies)):
            own, n_numbers = data.subset(seen), len(data.preprocessor.numeric)
            repeats = repeats_of(own.X, n_numbers, own.codewords, n_given[seen], copies[seen])
            repeats = repeats.among(copies > 0)
        has_numbers, subjects = cues
        return cls(
            labels,
            data.preprocessor,
            data,
            distinct,
            repeats.groups,
            weights,
            copies,
            profile,
            has_numbers[distinct.rows],
            subjects[distinct.rows],
            cells,
            given,
            repeats.draws,
        )

    @property
    def positions(self) -> Array | None:
        """Each class's place on a line, if the classes have an order."""
        return class_positions(self.labels, self.order)

    @property
    def n_nonzeros(self) -> float | None:
        """In a typical row; None for dense rows."""
        X = self.data.X
        return None if isinstance(X, np.ndarray) else X.nnz / X.shape[0]

    @property
    def keys(self) -> RowKeys:
        """Of the user's rows."""
        return RowKeys.of(self._hashes[self.distinct.position], self.cells, self.given_copies)

    @property
    def _hashes(self) -> Array:
        return (
            self.preprocessor.hashes(self.data.X)
            if self.known_hashes is None
            else self.known_hashes
        )

    @property
    def is_hint(self) -> Array:
        """Marks the distinct rows that teach and are never held out, such as titles."""
        return self.copies == 0

    @cached_property
    def hierarchy(self) -> Hierarchy | None:
        """None without a scheme."""
        return Hierarchy.of(self.profile.scheme, self.labels)

    @cached_property
    def n_draws(self) -> Array:
        """The observations in each distinct row."""
        return np.ones(len(self.data), np.int64) if self.draws is None else self.draws

    @cached_property
    def observations(self) -> Observations:
        """What is dealt into folds. Where there are very many, one stands for several."""
        draws = self.n_draws
        fewer = np.ceil(draws / max(1.0, draws.sum() / _MOST_DRAWS)).astype(np.int64)
        draws = np.maximum(fewer, np.minimum(draws, _FEWEST_DRAWS))
        return Observations.of(self.data.codewords, self.groups, draws, self.is_hint)

    def for_router(self) -> "Samples":
        """Rows that recur are looked up, since a router can miss a class that they have had."""
        copies = self.n_draws if len(self.preprocessor.numeric) else self.copies
        return replace(self, looks_up_repeats=copies[~self.is_hint].mean() > _OFTEN)

    def rows_of(self, some: Observations) -> TrainingSet:
        """These observations, as rows to train on."""
        if self.draws is None:
            return self.data.subset(some.rows)
        data, weights = self.data, self.data.weights / np.bincount(self.observations.rows)
        return replace(
            data, X=data.X[some.rows], codewords=some.classes, weights=weights[some.rows]
        )

    @cached_property
    def is_lone(self) -> Array:
        """For each distinct row, whether its class has no other observation, or no other group."""
        return np.bincount(self.observations.rows, self.observations.is_lone) > 0

    @cached_property
    def strata(self) -> Array:
        """0 for the lone rows. Others go by whether they repeat, and by their class's size."""
        sizes = np.bincount(self.data.codewords, self.n_draws)[self.data.codewords]
        bands = 1 + 2 * np.log2(sizes.clip(max=_COMMON)).astype(np.int64) + (self.n_draws > 1)
        return np.where(self.is_lone, 0, bands if self.groups is None else 1)

    @cached_property
    def counted_weights(self) -> Array:
        """The training weights, at a mean of 1 for an observation. A hint has none."""
        weights = self.data.weights * ~self.is_hint
        return weights * (self.n_draws[~self.is_hint].sum() / (weights.sum() or 1))

    @cached_property
    def lookups(self) -> Lookups:
        """Those of a model of all these rows, with their usual strengths."""
        classes, weights, n_classes = self.data.codewords, self.counted_weights, len(self.labels)
        lookups = Lookups.of(self.preprocessor, self._n_units > 0)
        if self.is_small:
            return lookups
        keys = {name: self.cues.keys(name) for name in TABLES}
        return replace(
            lookups,
            shares=np.bincount(classes, weights, n_classes) / (weights.sum() or 1),
            tables={
                name: replace(
                    LabelCounts.of(own, classes, weights, n_classes), strength=STRENGTHS[name]
                )
                for name, own in keys.items()
                if own is not None
            },
        )

    @cached_property
    def cues(self) -> Cues:
        """Those of each distinct row when it is held out."""
        X = self.data.X
        evidence = self._held_out_lookups.evidence(X, self.has_numbers)
        subjects = self.subjects if self.subjects.any() else None
        is_looked_up = self.preprocessor.has_terms or self.looks_up_repeats
        return Cues(evidence, self._hashes if is_looked_up else None, subjects)

    @cached_property
    def has_new_value(self) -> Array:
        """For each distinct row when it is held out."""
        return self._held_out_lookups.has_new_value(self.data.X)

    @cached_property
    def _held_out_lookups(self) -> Lookups:
        return Lookups.of(self.preprocessor, self._n_units > 1)

    @cached_property
    def _n_units(self) -> Array:
        """For each prepared feature, the observations or groups that have it."""
        if not self.preprocessor.worded:
            return np.zeros(self.preprocessor.n_features_out)
        has = sparse.csr_array(self.data.X != 0, dtype=np.float32)
        if self.groups is None:
            return self.n_draws @ has
        members = sparse.csr_array(
            (np.ones(len(self.groups)), (self.groups, np.arange(len(self.groups))))
        )
        return (members @ has > 0).sum(axis=0)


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
    unused: Any = None,
    scheme: Scheme | None = None,
    row_numbers: Array | None = None,
) -> Samples:
    """Check and prepare training data. `merge` turns repeated rows into weights.

    `unused` has the columns of a file that X lacks, and `row_numbers` the rows' numbers there.
    """
    if not is_frame(X) and not is_frame(X := as_features(X)):
        X = canonical(X)
    labels, classes = encode_labels(y, np.shape(X)[0])
    weights = row_weights(labels, classes, sample_weight, class_weight)
    groups = group_numbers(groups, len(classes))
    preprocessor = Preprocessor(scale and not pairwise).fit(
        X, weights, classes, ignored, reading or Reading()
    )
    order = declared_positions(y, labels)
    cells = cell_hashes(preprocessor, preprocessor.matched(X), unused)
    given, n_rows = sample_weights(sample_weight, len(classes)), len(classes)
    if scheme is not None:
        scheme.check(labels[classes], row_numbers)
    if titles := Titles.of(scheme, preprocessor, labels, may_add=order is None):
        X, preprocessor = titles.after(preprocessor.matched(X)), titles.known_to(preprocessor)
        y = np.r_[titles.spelled(labels)[classes], titles.labels]
        labels, classes = np.unique(y, return_inverse=True)
        given = np.r_[given, np.full(len(titles.labels), usual_weight(given))]
        weights = row_weights(labels, classes, given, class_weight)
        cells = np.pad(cells, ((0, len(y) - n_rows), (0, 0)))
        groups = (
            None if groups is None else np.r_[groups, groups.max() + 1 + np.arange(len(y) - n_rows)]
        )
    is_hint = np.arange(len(classes)) >= n_rows
    # Numbers are sorted as given, so that neither their type nor their container sets the folds.
    if not (preprocessor.worded or preprocessor.ignored or pairwise):
        distinct = distinct_rows(
            frame_numbers(X) if is_frame(X) else X, classes, weights, merge, groups
        )
        rows = preprocessor.transform(X, distinct.rows)
    else:
        rows = preprocessor.transform(X)
        distinct = distinct_rows(
            rows, classes, weights, merge and not pairwise, is_hint if groups is None else groups
        )
        rows = select_rows(rows, distinct.rows, pairwise)
    data = TrainingSet(rows, classes[distinct.rows], distinct.weights, len(labels), preprocessor)
    X = preprocessor.matched(X)
    profile = Profile(n_rows, scheme=scheme, added_rows=np.flatnonzero(is_hint))
    cues = (preprocessor.has_numbers(X), preprocessor.subject_keys(X))
    samples = Samples.of(
        labels, data, distinct, given, groups, profile, cues, cells, is_hint, pairwise
    )
    table = X.iloc[distinct.rows] if preprocessor.joined else None
    if not pairwise:
        seen = np.flatnonzero(samples.copies)
        own = samples.groups if samples.groups is None else samples.groups[seen]
        histograms = Histograms.of(preprocessor, X, distinct.rows[seen], samples.copies[seen], own)
        typical = Typical.of(
            preprocessor, X, distinct.rows, data.codewords, len(labels), histograms.positions
        )
        profile = replace(profile, histograms=histograms, typical=typical)
    return replace(samples, profile=profile, order=order, table=table)


def surveyed(
    X: Any, y: Any, sample_weight: Any, said: Any, find_groups: bool, reading: Reading
) -> Survey:
    """The survey of a user's data, once that is checked."""
    labels, classes = encode_labels(y, as_features(X).shape[0])
    weights = row_weights(labels, classes, sample_weight, None)
    return survey_of(X, classes, weights, said, find_groups, reading)
