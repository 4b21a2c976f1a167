"""Limits the answers to some classes, for all rows or for each."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.categories import category_name
from codesearch.data.preprocessing.inputs import listed
from codesearch.model.model import Model


class Allowed:
    """A code of a scheme's group allows every class under it."""

    def __init__(self, model: Model, codes: Iterable[Any] | None) -> None:
        self._hierarchy, self._n_classes = model.hierarchy, len(model.labels)
        self._classes = {category_name(label): at for at, label in enumerate(model.labels.tolist())}
        self._always = np.ones(self._n_classes, bool)
        self._of_cell = lru_cache(1000)(self._marks_in)
        if codes is not None:
            self._always = self._marks(list(map(category_name, codes)), "The list of allowed codes")

    def table(self, n_rows: int, cells: Sequence[Any] | None, n_before: int) -> Array:
        """Rows × classes. A cell has codes parted by bars, and an empty one sets no limit."""
        if cells is None:
            return np.broadcast_to(self._always, (n_rows, self._n_classes))
        table = np.empty((n_rows, self._n_classes), bool)
        for at, cell in enumerate(cells):
            codes = cell if isinstance(cell, list | tuple | set | np.ndarray) else [cell]
            names = tuple(
                category_name(one).strip() for one in codes if one is not None and one == one
            )
            try:
                table[at] = self._of_cell(names)
            except InputError as error:
                raise InputError(f"In data row {n_before + at + 1:,}: {error}") from None
        return table

    def _marks_in(self, names: tuple[str, ...]) -> Array:
        if len(names) == 1 and self._place(names[0]) < 0:
            names = tuple(
                one.strip() for one in re.split(r"\|" if "|" in names[0] else "[;,]", names[0])
            )
        return (
            self._marks(list(filter(None, names)), "The cell of allowed codes")
            if any(names)
            else self._always
        )

    def _marks(self, names: list[str], subject: str) -> Array:
        places = list(map(self._place, names))
        if unknown := [name for name, at in zip(names, places, strict=True) if at < 0]:
            known = "in the model's scheme" if self._hierarchy else "among the model's classes"
            raise InputError(
                f"{subject} has {listed(unknown, 5)}, which is not {known}. Correct it."
            )
        if self._hierarchy:
            marks = self._hierarchy.classes_under(places)
        else:
            marks = np.isin(np.arange(self._n_classes), places)
        if not (marks := marks & self._always).any():
            raise InputError(f"{subject} leaves the model no class to answer with. Allow more.")
        return marks

    def _place(self, name: str) -> int:
        """Among the scheme's nodes, or else among the classes; −1 if it is unknown."""
        own = self._classes.get(name, -1)
        if self._hierarchy is None:
            return own
        return int(
            self._hierarchy.nodes[own]
            if own >= 0
            else self._hierarchy.scheme.nodes_of(np.array([name]))[0]
        )
