"""A ternary coding matrix that is stored by its blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array

BLOCK_HEADER = ["class", "block", "role", "column", "rows"]
_CORNER = 60  # columns


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """Each member of a block has a column: +1 for itself, and −1 for the block's other classes.

    Those are its other members, and its rivals. All other entries are 0.
    """

    members: sparse.csr_array  # blocks × classes, with one entry for each column, in order
    n_rows: sparse.csr_array  # blocks × classes: the training rows of members and rivals

    @classmethod
    def of(
        cls, members: Sequence[Array], row_classes: Sequence[Array], n_classes: int
    ) -> "BlockMatrix":
        """From each block's sorted members, and the classes of its training rows."""
        return cls(_counted(members, n_classes), _counted(row_classes, n_classes))

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return int(self.members.nnz)

    @property
    def n_blocks(self) -> int:
        """Each has its own training rows."""
        return int(self.members.shape[0])

    @property
    def row_classes(self) -> Array:
        """A class has one codeword, whatever blocks it sits in."""
        return np.arange(self.members.shape[1])

    @cached_property
    def column_blocks(self) -> Array:
        """The block of each column."""
        return np.repeat(np.arange(self.n_blocks), np.diff(self.members.indptr))

    @property
    def entries(self) -> sparse.csc_array:
        """Classes × columns."""
        return self.columns(slice(None))

    def columns(self, some: slice) -> sparse.csc_array:
        """Classes × these columns."""
        signs = (self.n_rows > 0).astype(np.int8)[self.column_blocks[some]]
        owners = np.repeat(self.members.indices[some], np.diff(signs.indptr))
        signs.data[signs.indices != owners] = -1
        return signs.T

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes. With 0, only the router parts some."""
        n_classes = self.members.shape[1]
        if 2 * np.diff(self.members.indptr) @ np.diff(self.n_rows.indptr) < n_classes**2:
            return 0
        present, least = (self.n_rows > 0).astype(np.int64), self.n_columns
        members = self.members.tocsc()
        for own in range(n_classes):
            opposed = members[:, [own]].T @ present + present[:, [own]].T @ self.members
            least = min(least, int(np.delete(opposed.toarray(), own).min()))
            if not least:
                break
        return least

    def corner(self) -> tuple[Array, Array]:
        """The first columns, with the codewords of their own classes."""
        owners = self.members.indices[:_CORNER]
        classes = owners[np.sort(np.unique(owners, return_index=True)[1])]
        return self.columns(slice(_CORNER)).tocsr()[classes].toarray(), classes

    def table(self, names: Sequence[str]) -> tuple[list[str], Iterator[list[Any]]]:
        """A line for each class in each block."""
        return BLOCK_HEADER, (
            [names[own], block + 1, *(("rival", "") if at is None else ("member", at + 1)), rows]
            for block, own, at, rows in self.lines()
        )

    def as_json(self, names: Sequence[Any]) -> dict[str, Any]:
        blocks = [{"members": list[Any](), "rivals": []} for _ in range(self.n_blocks)]
        for block, own, column, _ in self.lines():
            blocks[block]["rivals" if column is None else "members"].append(names[own])
        return {"matrix_blocks": blocks}

    def lines(self) -> Iterator[tuple[int, int, int | None, int]]:
        """Each block's members and then its rivals, as block, class, column and training rows."""
        for block in range(self.n_blocks):
            first, end = self.members.indptr[block : block + 2].tolist()
            own = slice(*self.n_rows.indptr[block : block + 2])
            classes, counts = self.n_rows.indices[own].tolist(), self.n_rows.data[own].tolist()
            rows = dict(zip(classes, counts, strict=True))
            for column, member in enumerate(self.members.indices[first:end].tolist(), first):
                yield block, member, column, rows.pop(member)
            yield from ((block, rival, None, count) for rival, count in rows.items())


def _counted(classes: Sequence[Array], n_classes: int) -> sparse.csr_array:
    blocks = np.repeat(np.arange(len(classes)), list(map(len, classes)))
    cells = np.ones(len(blocks), np.int64), (blocks, np.concatenate(classes))
    return sparse.csr_array(cells, shape=(len(classes), n_classes))
