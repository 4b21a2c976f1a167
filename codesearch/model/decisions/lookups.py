"""What a model looks up about a row, and how that is mixed into its columns' answers."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing
from codesearch.core.compressed import compressed_rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.model.answers import Answers
from codesearch.model.decisions.track_record import RowKind

NO_KEY = np.uint64(0)
# The squared length of a text's known terms from which the columns are trusted. A text has 1.
_FULL_EVIDENCE = 0.2
_DECISIVE = 1e20  # Any category or date is evidence enough.
_BLANK = 0.25  # of the full evidence
_MOST_NAMED = 100  # classes that one lookup adds to a row's answer; the others share the rest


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
        starts = np.searchsorted(rows, np.arange(len(keys) + 1))
        return (
            sparse.csr_array(
                (np.ones(len(rows)), places[rows], starts), (len(keys), len(self.keys))
            )
            @ self.table
        )

    def has_any(self, keys: Array) -> bool:
        """Whether it has any of these."""
        return bool(
            len(self.keys)
            and np.count_nonzero(self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys)
        )

    def changed(self, class_places: Array, n_classes: int, *changes: Array) -> "LabelCounts":
        """With its classes at these places, and with further keys, classes and signed counts."""
        old, (keys, classes, counts) = self.table.tocoo(), changes
        keys, places = np.unique(np.r_[self.keys[old.row], keys], return_inverse=True)
        cells = np.r_[old.data, counts], (places, np.r_[class_places[old.col], classes])
        net = sparse.csr_array(cells, shape=(len(keys), n_classes)).tocoo()
        whole = LabelCounts.of(keys[net.row], net.col, net.data, n_classes)
        return replace(whole, strength=self.strength, power=self.power)


@dataclass(frozen=True, eq=False)
class Cues:
    """What the lookups need to know of some rows."""

    evidence: Array  # from 0, for a row of which training knew nothing, to 1
    repeats: Array | None = None  # each row's hash
    subjects: Array | None = None  # the hash of its ID

    def keys(self, table: str) -> Any:
        """Into one of the `TABLES`; None if the model has no use for it."""
        if table == "blanks":
            return (self.evidence < _BLANK).astype(np.uint64)
        return self.repeats if table == "repeats" else self.subjects


# The tables in the order in which they have their say, each with its strength until that is fitted.
STRENGTHS = {"blanks": 4.0, "subjects": 4.0, "repeats": 1.0}
TABLES = tuple(STRENGTHS)


@dataclass(frozen=True, eq=False)
class Lookups:
    """A small model has no `tables` and no `shares`, so that its export is all of it."""

    # For each prepared feature, what its square adds to a row's evidence: 0 for a number, and for
    # a term or a value that no training row has.
    worths: Array
    key_columns: Array  # where the marks of each category that matters start and end
    shares: Array | None  # of the classes, for a row without evidence
    tables: dict[str, LabelCounts]

    @classmethod
    def of(cls, preprocessor: Preprocessor, is_known: Array) -> "Lookups":
        """Without tables, for a model that knows these prepared features."""
        worths = np.zeros(preprocessor.n_features_out, np.float32)
        start = len(preprocessor.numeric) + sum(preprocessor.category_sizes.values())
        for one in preprocessor.derived:
            own = worths[start : (start := start + sum(one.sizes))]
            own[:] = 1 / _FULL_EVIDENCE if one.kind in ("text", "encoded") else _DECISIVE
            if isinstance(one, Lexicon):  # Any unknown text has hashed terms too.
                own[len(one.hashes) + 1 :] = 0
        for at in preprocessor.categories:
            worths[preprocessor.marks_of(at)] = _DECISIVE
        marks = [(one.start, one.stop) for one in map(preprocessor.marks_of, preprocessor.telling)]
        return cls(worths * is_known, np.array(marks, np.int64).reshape(-1, 2), None, {})

    def evidence(self, rows: Rows, has_numbers: Array) -> Array:
        """Of prepared rows. Any number is evidence enough."""
        evidence = has_numbers.astype(np.float64)
        if np.count_nonzero(has_numbers) < len(evidence):
            _add_evidence(*compressed_rows(rows), self.worths, evidence)
        return evidence

    def has_new_value(self, rows: Rows) -> Array:
        """Whether each prepared row lacks a known value in one of the key columns."""
        if not len(self.key_columns):
            return np.zeros(rows.shape[0], bool)
        found = rows @ self._known_marks
        return (found.toarray() if sparse.issparse(found) else found).min(axis=1, initial=1) < 0.5

    @cached_property
    def _known_marks(self) -> sparse.csc_array:
        marks = np.zeros((len(self.worths), len(self.key_columns)), np.float32)
        for own, (start, end) in zip(marks.T, self.key_columns, strict=True):
            own[start:end] = self.worths[start:end] > 0
        return sparse.csc_array(marks)


@dataclass(frozen=True, eq=False)
class Findings:
    """What was looked up for some rows."""

    lookups: Lookups
    evidence: Array
    counts: Mapping[str, sparse.csr_array]  # from each table, as samples × classes

    @classmethod
    def of(cls, lookups: Lookups, preprocessor: Preprocessor, X: Any, rows: Rows) -> "Findings":
        """For matched rows X, and the same rows as they are prepared."""
        cues = Cues(
            lookups.evidence(rows, preprocessor.has_numbers(X)),
            preprocessor.hashes(rows) if "repeats" in lookups.tables else None,
            preprocessor.subject_keys(X) if "subjects" in lookups.tables else None,
        )
        return cls.of_cues(lookups, cues)

    @classmethod
    def of_cues(cls, lookups: Lookups, cues: Cues) -> "Findings":
        """For rows of which this is known."""
        counts = {}
        for name, table in lookups.tables.items():
            if len(table.keys) and (keys := cues.keys(name)) is not None and table.has_any(keys):
                counts[name] = table[keys]
        return cls(lookups, cues.evidence, counts)

    @property
    def is_idle(self) -> bool:
        """Whether they leave every answer as it is."""
        return not (self.counts or self._lacks_evidence)

    @property
    def _lacks_evidence(self) -> bool:
        return bool(np.count_nonzero(self.evidence < 1))

    def mixed_into(self, answers: Answers) -> Answers:
        """The model's answers, from those of its columns."""
        if (shares := self.lookups.shares) is not None and self._lacks_evidence:
            named = _largest(sparse.csr_array(shares[None]))
            # The classes that are not named will share the rest, and so will those that are.
            named.data -= (1 - named.sum()) / max(1, len(shares) - named.nnz)
            answers = answers.mixed(
                self.evidence, sparse.csr_array(1 - self.evidence[:, None]) @ named
            )
        for name in TABLES:
            if name in self.counts and self.counts[name].nnz:
                answers = with_counts(answers, self.counts[name], self.lookups.tables[name])
        return answers

    def kinds(self, has_new_value: Array) -> Array:
        """Each row's `RowKind`."""
        kinds = (has_new_value | (self.evidence < 1)).astype(np.int8)  # NEW_VALUE, or else USUAL
        for name, kind in (("subjects", RowKind.KNOWN_SUBJECT), ("repeats", RowKind.REPEAT)):
            if name in self.counts:
                kinds[np.diff(self.counts[name].indptr) > 0] = kind
        return kinds


def with_counts(answers: Answers, counts: sparse.csr_array, table: LabelCounts) -> Answers:
    """With the labels that each row's key had in this table."""
    totals, shares = counts.sum(axis=1), _largest(counts)
    rows = np.repeat(np.arange(len(totals)), np.diff(shares.indptr))
    if table.power:
        places, named = np.arange(len(rows)) - shares.indptr[rows], shares.sum(axis=1)
        for place in range(places.max() + 1):
            own, classes = places == place, np.zeros(len(totals), np.intp)
            classes[rows[own]] = shares.indices[own]
            likelihoods = answers.probability_of(classes)[rows[own]].astype(np.float64)
            shares.data[own] *= np.maximum(likelihoods, 1e-12) ** table.power
        shares.data *= named[rows] / shares.sum(axis=1)[rows]
    shares.data /= totals[rows] + table.strength
    return answers.mixed(table.strength / (totals + table.strength), shares)


def _largest(table: sparse.csr_array) -> sparse.csr_array:
    """A copy with the largest entries of each row."""
    table = sparse.csr_array(table, dtype=np.float64, copy=True)
    table.sort_indices()
    for row in np.flatnonzero(np.diff(table.indptr) > _MOST_NAMED):
        own = table.data[table.indptr[row] : table.indptr[row + 1]]
        own[np.argsort(-own, kind="stable")[_MOST_NAMED:]] = 0
    table.eliminate_zeros()
    return table


@borrowing
def _add_evidence(
    values: Array, features: Array, starts: Array, worths: Array, evidence: Array
) -> None:
    for row in range(len(evidence)):
        total = np.float32(evidence[row])
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            total += values[at] * values[at] * worths[features[at]]
        evidence[row] = total if total < 1 else 1
