"""Each column of any X as plain numbers, with the words of its name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.id_names import words_of
from codesearch.data.preprocessing import inputs
from codesearch.data.preprocessing.categories import factorize, trimmed
from codesearch.data.preprocessing.column_kinds import Reading, times_and_texts
from codesearch.data.preprocessing.inputs import column_names, is_frame
from codesearch.data.preprocessing.times import holds_dates

_SPARSE_COLUMNS = 256


@dataclass(frozen=True)
class PlainColumn:
    """`values` has NaN for a missing cell. Of text, it has each cell's index into `texts`."""

    position: int
    name: str | None
    values: Array
    texts: Sequence[str] | None = None  # sorted
    is_date: bool = False
    is_derived: bool = False  # whether features are made of it, as of text or a date's cycles

    @property
    def title(self) -> str:
        """As messages name it."""
        return f"feature {self.position + 1}" if self.name is None else repr(self.name[:60])

    @property
    def words(self) -> str:
        """Those of its name."""
        return words_of(self.name or "")

    @property
    def filled(self) -> Array:
        """The values that are not missing."""
        return self.values[~np.isnan(self.values)]

    @property
    def has_repeats(self) -> bool:
        """Whether most of its values occur in an earlier row too."""
        return len(np.unique(self.filled)) < len(self.filled) / 2


class Columns:
    """Some rows of what `as_features` returns. A column is read when it is asked for."""

    def __init__(
        self, X: Any, rows: Array, parse_strings: bool, reading: Reading, classes: Array
    ) -> None:
        self._names, self.n_rows = column_names(X), len(rows)
        self._rows = slice(None) if len(rows) == X.shape[0] else rows
        self.positions: list[int] = list(range(X.shape[1])) if not sparse.issparse(X) else []
        if sparse.issparse(X):  # Only a column that most rows have can be a clock or an ID.
            used, counts = np.unique(X.indices, return_counts=True)
            self.positions = np.sort(used[np.argsort(-counts)[:_SPARSE_COLUMNS]]).tolist()
        self._X = X[:, self.positions].tocsc() if sparse.issparse(X) else X
        self._worded = {
            at: cells
            for at, (_, cells) in enumerate(X.iloc[self._rows].items() if is_frame(X) else ())
            if cells.dtype.kind in "mM" or inputs.is_text(cells, parse_strings)
        }
        times, texts = times_and_texts(self._worded, classes, reading, X.shape[1] == 1)
        self._derived = {*texts, *(one.position for one in times)}

    def __getitem__(self, position: int) -> PlainColumn:
        X, name = self._X, self._names[position] if self._names else None
        if sparse.issparse(X):
            values = X[:, [self.positions.index(position)]].toarray()[self._rows, 0]
            return PlainColumn(position, name, values.astype(np.float64))
        if not is_frame(X):
            return PlainColumn(position, name, X[self._rows, position].astype(np.float64))
        cells = X.iloc[self._rows, position]
        if cells.dtype.kind in "mM":
            ranks = cells.rank(method="dense").to_numpy(np.float64)
            column = PlainColumn(position, name, ranks, is_date=cells.dtype.kind == "M")
        elif position in self._worded:
            column = _text_column(position, name, cells)
        else:
            return PlainColumn(position, name, inputs.column_numbers(cells))
        return replace(column, is_derived=position in self._derived)


def _text_column(position: int, name: str | None, cells: Any) -> PlainColumn:
    codes, names = factorize(cells)
    texts = sorted({text for text in names if trimmed(text)})
    places = {text: place for place, text in enumerate(texts)}
    values = np.array([*(places.get(text, np.nan) for text in names), np.nan])[codes]
    return PlainColumn(position, name, values, texts, holds_dates(cells))
