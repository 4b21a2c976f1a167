"""Mixes what a model has looked up about some rows into its columns' answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.decisions.label_counts import LabelCounts
from codesearch.decisions.lookups import TABLES, Cues, Lookups
from codesearch.decisions.track_record import RowKind
from codesearch.model.answers import Answers

_MOST_NAMED = 100  # classes that one lookup adds to a row's answer; the others share the rest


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
        keys = {name: cues.keys(name) for name in lookups.tables}
        counts = {
            n: lookups.tables[n][own] for n, own in keys.items() if own is not None and own.any()
        }
        return cls(lookups, cues.evidence, counts)

    def mixed_into(self, answers: Answers) -> Answers:
        """The model's answers, from those of its columns."""
        if (shares := self.lookups.shares) is not None and (self.evidence < 1).any():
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
        kinds = np.where(has_new_value | (self.evidence < 1), RowKind.NEW_VALUE, RowKind.USUAL)
        for name, kind in (("subjects", RowKind.KNOWN_SUBJECT), ("repeats", RowKind.REPEAT)):
            if name in self.counts:
                kinds[np.diff(self.counts[name].indptr) > 0] = kind
        return kinds.astype(np.int8)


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
