"""What is typical of each class, in the user's own columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.learners.kernel.merging import FEWEST_MERGED
from codesearch.model.decisions.histograms import column_values

_MOST_ROWS, _MOST_CELLS = 201, 2**22  # for a class; in the table


@dataclass(frozen=True, eq=False)
class Typical:
    """A number's median, or the index of the commonest category. NaN where it is unknown."""

    positions: Array  # of the input features
    values: Array  # classes × those

    @classmethod
    def of(
        cls,
        preprocessor: Preprocessor,
        X: Any,
        rows: Array,
        classes: Array,
        n_classes: int,
        positions: Array,
    ) -> "Typical":
        """Of these distinct rows of a matched X, which are sorted by their classes."""
        texts = [one.position for one in preprocessor.derived]
        positions = np.setdiff1d(positions, texts)[: _MOST_CELLS // n_classes]
        table = np.full((n_classes, len(positions)), np.nan, np.float32)
        return cls(positions, table).including(preprocessor, X, rows, classes)

    def including(
        self, preprocessor: Preprocessor, X: Any, rows: Array, classes: Array
    ) -> "Typical":
        """With the values of these rows' classes taken from them."""
        sizes, table = np.bincount(classes), self.values.copy()
        is_used = np.arange(len(classes)) - (np.cumsum(sizes) - sizes)[classes] < _MOST_ROWS
        values = column_values(preprocessor, take_rows(X, rows[is_used]), self.positions)
        categories = np.flatnonzero(np.isin(self.positions, preprocessor.worded))
        parts = np.split(values, np.cumsum(np.minimum(sizes, _MOST_ROWS))[:-1])
        for own in np.flatnonzero(sizes >= FEWEST_MERGED):
            n_filled = len(parts[own]) - np.isnan(parts[own]).sum(axis=0)
            table[own] = np.sort(parts[own], axis=0)[n_filled // 2, np.arange(len(n_filled))]
            for place in categories:
                known = parts[own][parts[own][:, place] >= 0, place].astype(np.intp)
                table[own, place] = np.bincount(known).argmax() if len(known) else np.nan
            table[own, n_filled < FEWEST_MERGED] = np.nan
        return Typical(self.positions, table)

    def cell(self, preprocessor: Preprocessor, own: int, position: int) -> str | float | None:
        """One class's number, or the name of its category. None if it is unknown."""
        found = self.values[own, self.positions == position]
        if not len(found) or np.isnan(found[0]):
            return None
        names = preprocessor.categories.get(position)
        return names[int(found[0])] if names else float(str(found[0]))  # 0.1, not 0.100000001

    def rows(self, preprocessor: Preprocessor, given: Any, classes: list[int]) -> Any:
        """These classes' rows as input, like a given one. Only their known cells mean anything."""
        if not preprocessor.worded:
            table = sparse.lil_matrix((len(classes), preprocessor.n_features_in))
            table[:, self.positions] = self.values[classes]
            return table.tocsr()
        frame = given.iloc[[0] * len(classes)].copy()
        for at, column in zip(self.positions.tolist(), self.values[classes].T, strict=True):
            is_category = at in preprocessor.categories
            frame.isetitem(
                at, [self.cell(preprocessor, own, at) for own in classes] if is_category else column
            )
        return frame
