"""Counts the cells of new rows that a model treats as missing, though they are filled."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.categories import category_name, category_places
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.preprocessing.times import Dates

_FEW_DATES, _STRAY_SHARE = 3, 0.05  # More in another order show that the whole column has it.
_SHOWN = 5  # columns that a sentence names


@dataclass
class _Tally:
    n_rows: int = 0
    first_row: int = 0  # counting from 1
    by_position: Counter[int] = field(default_factory=Counter)

    def add(self, cells: Iterable[tuple[Array, Array]], n_before: int) -> None:
        parts = [np.empty(0, np.intp)]
        for rows, positions in cells:
            parts.append(rows)
            self.by_position.update(positions.tolist())
        if len(rows := np.concatenate(parts)):
            self.first_row = self.first_row or n_before + int(rows.min()) + 1
            self.n_rows += len(np.unique(rows))


class Surprises:
    """Numbers far outside the training range, and unknown categories, over any number of chunks."""

    def __init__(self, preprocessor: Preprocessor) -> None:
        self._preprocessor, self._n_rows = preprocessor, 0
        self._far, self._unseen, self._unread = _Tally(), _Tally(), _Tally()
        self._examples: dict[int, str] = {}
        self._doubtful, self._n_dates = _Tally(), Counter[int]()

    def add(self, X: Any) -> "Surprises":
        """Count the next rows."""
        X, unseen = self._preprocessor.matched(X), []
        for at, categories in self._preprocessor.plain_categories.items():
            rows = np.flatnonzero(category_places(X.iloc[:, at], categories) == -2)
            if categories and len(rows):
                self._examples.setdefault(at, category_name(X.iloc[rows[0], at]))
                unseen.append((rows, np.full(len(rows), at)))
        unread, doubtful = [], []
        for one in self._preprocessor.derived:
            column = X.iloc[:, at := one.position]
            if isinstance(one, Dates):
                is_unread, is_doubtful = one.unread_and_doubtful(column)
                self._n_dates[at] += column.count()
                doubtful.append((rows := np.flatnonzero(is_doubtful), np.full(len(rows), at)))
            else:
                is_unread = one.unread(column)
            if len(rows := np.flatnonzero(is_unread)):
                self._examples.setdefault(at, category_name(column.iloc[rows[0]]))
                unread.append((rows, np.full(len(rows), at)))
        self._doubtful.add(doubtful, self._n_rows)
        self._unread.add(unread, self._n_rows)
        self._far.add(self._preprocessor.far_values(X), self._n_rows)
        self._unseen.add(unseen, self._n_rows)
        self._n_rows += X.shape[0]
        return self

    def notes(self) -> list[str]:
        """How many rows had one of each kind, and where. Dates in another order are refused."""
        for at, count in self._doubtful.by_position.items():
            if count >= max(_FEW_DATES, _STRAY_SHARE * self._n_dates[at]):
                raise InputError(
                    f"The dates in {self._preprocessor.name_of(at)!r} do not have day and month in "
                    f"an order that the training rows had; see row {self._doubtful.first_row:,}. "
                    "Write them year first, as in 2024-07-31."
                )
        kinds = (
            (self._far, "a number far outside the training range"),
            (self._unseen, "a category that training never saw, or saw too rarely to learn"),
            (
                self._unread,
                "a date, month or duration that could not be read (write dates year first)",
            ),
        )
        return [
            f"{tally.n_rows:,} of {self._n_rows:,} rows had {what}: {self._places(tally)}. "
            f"The first is row {tally.first_row:,}. Such a cell is treated as missing."
            for tally, what in kinds
            if tally.n_rows
        ]

    def _places(self, tally: _Tally) -> str:
        names, parts = self._preprocessor.feature_names, []
        for at, count in tally.by_position.most_common(_SHOWN):
            name = repr(names[at][:60]) if names else f"feature {at + 1}"
            example = f" (such as {self._examples[at][:60]!r})" if at in self._examples else ""
            parts.append(f"{count:,} in {name}{example}")
        n_more = len(tally.by_position) - _SHOWN
        return ", ".join(parts) + (f", and some in {n_more:,} more columns" if n_more > 0 else "")
