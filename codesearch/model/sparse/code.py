"""The coding matrix of a sparse code, which is stored by its groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, row_chunks
from codesearch.learners.sparse.sizes import whole_code

GROUP_HEADER = ["class", "column", "entry"]
_CORNER = 40  # classes


@dataclass(frozen=True, eq=False)
class GroupMatrix:
    """Each class has a column of its own, and then come those of groups.

    A class's score is the sum of the columns' margins, each times the class's entry.
    """

    groups: sparse.csc_array  # classes × groups

    @property
    def entries(self) -> sparse.csc_array:
        """Classes × columns."""
        return whole_code(self.groups).astype(np.int8)

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return sum(self.groups.shape)

    @property
    def row_classes(self) -> Array:
        """A class has one codeword."""
        return np.arange(self.groups.shape[0])

    def distances(self, first: Array, second: Array) -> Array:
        """The columns in which each of these pairs of classes differ."""
        words = self.groups.tocsr()
        return 2 + np.diff((words[first] - words[second]).indptr)

    @property
    def min_distance(self) -> int:
        """The fewest columns in which two classes differ."""
        words, least = self.groups.tocsr(), self.groups.shape[1]
        sizes = np.diff(words.indptr)
        for rows in row_chunks(len(sizes), len(sizes)):
            # A shared column takes 2 from the sizes if the signs agree, and 1 if they do not.
            shared = (3 * abs(words[rows]) @ abs(words.T) + words[rows] @ words.T).toarray() / 2
            gaps = sizes[rows, None] + sizes - shared
            gaps[np.arange(len(gaps)), np.arange(len(sizes))[rows]] = least
            if not (least := int(gaps.min())):
                break
        return 2 + least

    def corner(self) -> tuple[Array, Array]:
        """The classes of the largest groups, with every column that any of them has."""
        largest = np.argsort(-np.diff(self.groups.indptr), kind="stable")[:_CORNER]
        members = np.r_[self.groups[:, largest].indices, self.row_classes]
        classes = members[np.sort(np.unique(members, return_index=True)[1])][:_CORNER]
        words = self.groups.tocsr()[classes].toarray()
        order = np.lexsort([classes, *-words.T[::-1]])
        classes, words = classes[order], words[order]
        return np.hstack([words[:, words.any(axis=0)], np.eye(len(classes))]).astype("i1"), classes

    def table(self, names: Sequence[str]) -> tuple[list[str], Iterator[list[Any]]]:
        """A line for each entry that is not 0."""
        cells = self.entries.tocoo()
        lines = zip(cells.row.tolist(), cells.col.tolist(), cells.data.tolist(), strict=True)
        return GROUP_HEADER, ([names[own], column + 1, entry] for own, column, entry in lines)

    def as_json(self, names: Sequence[Any]) -> dict[str, Any]:
        groups = [{"members": list[Any](), "rivals": []} for _ in range(self.groups.shape[1])]
        cells = self.groups.tocoo()
        for own, group, sign in zip(cells.row, cells.col, cells.data, strict=True):
            groups[group]["members" if sign > 0 else "rivals"].append(names[own])
        return {"matrix_groups": groups}
