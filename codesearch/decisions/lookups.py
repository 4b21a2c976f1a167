"""What a model looks up about a row, beside asking its columns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.decisions.label_counts import NO_KEY, LabelCounts

# The squared length of a text's known terms from which the columns are trusted. A text has 1.
_FULL_EVIDENCE = 0.2
_DECISIVE = 1e20  # Any category or date is evidence enough.
_BLANK = 0.25  # of the full evidence


@dataclass(frozen=True, eq=False)
class Cues:
    """What the lookups need to know of some rows."""

    evidence: Array  # from 0, for a row of which training knew nothing, to 1
    repeats: Array | None = None  # each row's hash
    subjects: Array | None = None  # the hash of its ID

    def keys(self, table: str) -> Any:
        """Into one of the `TABLES`; None if the model has no use for it."""
        if table == "blanks":
            return np.where(self.evidence < _BLANK, np.uint64(1), NO_KEY)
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
                own[len(one.terms) + 1 :] = 0
        for at in preprocessor.categories:
            worths[preprocessor.marks_of(at)] = _DECISIVE
        marks = [(one.start, one.stop) for one in map(preprocessor.marks_of, preprocessor.telling)]
        return cls(worths * is_known, np.array(marks, np.int64).reshape(-1, 2), None, {})

    def evidence(self, rows: Rows, has_numbers: Array) -> Array:
        """Of prepared rows. Any number is evidence enough."""
        if has_numbers.all():
            return np.ones(len(has_numbers))
        squares = rows.power(2) if sparse.issparse(rows) else np.square(rows)
        return np.clip(np.nan_to_num(squares @ self.worths, nan=1), has_numbers, 1).astype(float)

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
