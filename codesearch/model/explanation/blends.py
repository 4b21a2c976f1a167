"""Rows that have some parts of one row, and the rest from a typical or a blank row."""

import re
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.lexicon import texts_of
from codesearch.learners.kernel.kernels import dense
from codesearch.model.decisions.typical import Typical

_WORD = re.compile(r"(\w+(?:['\u2019]\w+)*|[^\w\s])")  # or a mark, which a model also reads


class Blends:
    """Of a matched table of one row, with these classes' typical rows or else with a blank one.

    `parts` are (position, word) for each word of a text, after (position, None) for each other
    feature in which the rows differ. Typical rows have no words.
    """

    def __init__(
        self, preprocessor: Preprocessor, given: Any, typical: Typical | None, classes: list[int]
    ) -> None:
        self._preprocessor, self._given = preprocessor, given
        texts = {one.position for one in preprocessor.derived if one.kind in ("text", "encoded")}
        self._pieces = {at: _WORD.split(texts_of(given.iloc[:, at])[1][0]) for at in sorted(texts)}
        self._wordless = self._with_texts({at: [""] for at in texts}, 1)
        origins, starts = preprocessor.feature_of_output, self._starts(typical, classes)
        row = dense(self._wordless)[0]
        self._places = np.arange(len(row))
        if preprocessor.gives_sparse:
            self._places = np.flatnonzero((row != 0) | starts.any(axis=0))
        self._row, self._rest = row[self._places], starts[:, self._places].astype(row.dtype)
        self._differs = (self._rest != self._row).any(axis=0)
        features, self._owners = np.unique(
            origins[self._places[self._differs]], return_inverse=True
        )
        self.parts: list[tuple[int, str | None]] = [(at, None) for at in features.tolist()]
        for at, pieces in self._pieces.items():
            self.parts += dict.fromkeys((at, word.casefold()) for word in pieces[1::2])
        self.n_starts = len(starts)
        self.n_characters = sum(len("".join(pieces)) for pieces in self._pieces.values())

    def rows(self, is_in: Array, starts: Array) -> Rows:
        """Prepared rows, from samples × parts that are the row's own, and each sample's start."""
        is_own = np.zeros((len(starts), len(self._places)), bool)
        is_own[:, self._differs] = is_in[:, self._owners]
        rows: Any = np.where(is_own, self._row, self._rest[starts])
        if self._preprocessor.gives_sparse:
            rows, shape = sparse.csr_matrix(rows), (len(rows), self._wordless.shape[1])
            rows = sparse.csr_matrix((rows.data, self._places[rows.indices], rows.indptr), shape)
        if not self._pieces:
            return rows
        texts = {at: self._texts(at, is_in) for at in self._pieces}
        return rows + (self._with_texts(texts, len(starts)) - self._wordless[[0] * len(starts)])

    def _starts(self, typical: Typical | None, classes: list[int]) -> Array:
        """Where nothing is typical, a dense number has its training mean, and all else is 0."""
        preprocessor = self._preprocessor
        blank = np.zeros((1, preprocessor.n_features_out))
        if not (preprocessor.scale or preprocessor.is_sparse):
            blank[0, : len(preprocessor.means)] = preprocessor.means
        if typical is None or not classes:
            return blank
        is_known = np.zeros((len(classes), preprocessor.n_features_in), bool)
        is_known[:, typical.positions] = ~np.isnan(typical.values[classes])
        rows = dense(preprocessor.transform(typical.rows(preprocessor, self._given, classes)))
        return np.where(is_known[:, preprocessor.feature_of_output], rows, blank)

    def _texts(self, position: int, is_in: Array) -> list[str]:
        pieces, numbers = self._pieces[position], {part: n for n, part in enumerate(self.parts)}
        table = np.tile(np.array(pieces, object), (len(is_in), 1))
        has_word = is_in[:, [numbers[position, word.casefold()] for word in pieces[1::2]]]
        table[:, 1::2][~has_word] = " "
        return [" ".join("".join(line).split()) for line in table]

    def _with_texts(self, texts: dict[int, list[str]], n_rows: int) -> Rows:
        table = self._given.iloc[[0] * n_rows].copy() if texts else self._given
        for at, column in texts.items():
            table.isetitem(at, np.array(column, object))
        return self._preprocessor.transform(table)
