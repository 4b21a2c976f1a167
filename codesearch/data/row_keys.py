"""Tells which learned rows a new row corrects: those that equal it in all the user's columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame

_NAMING = 0.9  # A column with so many different values for each row names its rows.


def cell_hashes(preprocessor: Preprocessor, X: Any, unused: Any = None) -> Array:
    """Of a matched X: one hash of each row's features, and one of each cell that is no feature.

    `unused` has the further columns of its file. A hash is 0 where a column is absent.
    """
    others = []
    with np.errstate(over="ignore"):  # Text and workbooks change a number's last digits.
        if is_frame(X):
            others = [X.iloc[:, [at]] for at in preprocessor.ignored]
            others = [one if one.notna().any(axis=None) else None for one in others]
            numbers = preprocessor.numbers(X).astype(np.float32)
            hashes = 3 * row_fingerprints(X.iloc[:, preprocessor.worded]) + row_fingerprints(
                numbers
            )
        else:
            hashes = row_fingerprints(X.astype(np.float32, copy=False))
    others += [] if unused is None else [one if one is None else one.to_frame() for one in unused]
    columns = (0 * hashes if one is None else row_fingerprints(one) | 1 for one in others)
    return np.column_stack([hashes | 1, *columns])


@dataclass(frozen=True)
class RowKeys:
    """One entry for each of the user's rows that a model has learned."""

    hashes: Array  # of the row as it is prepared
    cells: Array  # as `cell_hashes` gives them
    copies: Array  # 0 for a row that has no weight, or was replaced

    @classmethod
    def of(cls, hashes: Array, cells: Array, copies: Array) -> "RowKeys":
        """With the copies held to what 32 bits can count."""
        return cls(hashes, cells, np.minimum(copies, 2**30).astype(np.int32))

    def __getitem__(self, some: Array) -> "RowKeys":
        return RowKeys(self.hashes[some], self.cells[some], self.copies[some])

    def followed_by(self, new: "RowKeys", replaced: Array) -> "RowKeys":
        """With the new rows, and without the copies of those that are replaced."""
        cells = np.vstack(_equally_wide(self.cells, new.cells))
        copies = np.r_[np.where(replaced, 0, self.copies), new.copies]
        return RowKeys(np.r_[self.hashes, new.hashes], cells, copies)

    def corrected_by(self, new: "RowKeys", override: bool) -> Array:
        """For each row, the last new row that takes its place, or −1.

        A new row replaces the one learned row that it equals. Where it equals several, it is one
        more vote, unless it is to `override` them. Then their IDs may differ too.
        """
        cells, theirs = _equally_wide(self.cells, new.cells)
        is_used = np.asarray(theirs.all(axis=0))
        if override:
            is_used[1:] &= np.array([len(np.unique(own)) for own in cells.T[1:]]) < _NAMING * len(
                cells
            )
        rows = np.flatnonzero(np.isin(self.hashes, new.hashes) & (self.copies > 0))
        patterns, pattern_of = np.unique((cells[rows] > 0) & is_used, axis=0, return_inverse=True)
        correctors, asking = np.full(len(cells), -1), np.flatnonzero(new.copies)
        for number, pattern in enumerate(patterns):
            own = rows[pattern_of.ravel() == number]
            keys = np.c_[new.hashes, theirs[:, pattern]][asking]
            latest = dict(zip(map(bytes, keys), asking.tolist(), strict=True))
            keys = np.c_[self.hashes[own], cells[own][:, pattern]]
            correctors[own] = [latest.get(bytes(key), -1) for key in keys]
        n_equal = np.bincount(correctors + 1, self.copies)[correctors + 1]
        return np.where(override | (n_equal == 1), correctors, -1)


def _equally_wide(*tables: Array) -> list[Array]:
    width = max(one.shape[1] for one in tables)
    return [np.pad(one, ((0, 0), (0, width - one.shape[1]))) for one in tables]
