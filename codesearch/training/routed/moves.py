"""The first blocks, and the moves that the search tries on them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.model.routed.code import MOST_MEMBERSHIPS
from codesearch.training.routed.blocks import BlockTraining
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.subclasses import halves, runs_of

_MERGED_AT_ONCE = 1 / 6  # of the blocks; the others wait for sizes and links that are up to date
_GROWTH, LARGEST_BLOCK = 0.4, 2.0  # in a plan's block rows: of one move, and of a block


def merged_by_confusion(confusion: sparse.csr_array, sizes: Array, most_rows: int) -> list[Array]:
    """Each subclass starts as a block, and the most confused merge while they have room."""
    if sizes.sum() <= most_rows:
        return [np.arange(len(sizes))]
    blocks, links = np.arange(len(sizes)), sparse.triu(confusion, 1, "coo")
    while (has_room := sizes[links.row] + sizes[links.col] <= most_rows).any():
        first, second = links.row[has_room], links.col[has_room]
        order = np.argsort(-links.data[has_room] / (sizes[first] * sizes[second]), kind="stable")
        joins, taken = np.arange(len(sizes)), set[int]()
        for one, other in zip(first[order].tolist(), second[order].tolist(), strict=True):
            if one not in taken and other not in taken:
                joins[other] = one
                taken |= {one, other}
                if len(taken) > 2 * _MERGED_AT_ONCE * len(sizes):
                    break
        joins = np.unique(joins, return_inverse=True)[1]
        blocks, sizes = joins[blocks], np.bincount(joins, sizes)
        ends = np.sort([joins[links.row], joins[links.col]], axis=0)
        links = sparse.csr_array((links.data, tuple(ends)), shape=(len(sizes),) * 2)
        links = sparse.triu(links, 1, "coo")
    return runs_of(blocks)


@dataclass(frozen=True)
class BlockMove:
    """The old blocks give way to blocks of these subclasses."""

    old: list[int]  # their numbers
    new: tuple[Array, ...]


@dataclass
class Proposals:
    """Moves that might mend the code's own held-out mistakes, the most promising first."""

    candidate: BlockCandidate
    training: BlockTraining
    block_rows: int

    KINDS = ("overlap", "move", "merge", "split")

    def __post_init__(self) -> None:
        self._blocks, self._sizes = self.candidate.blocks, self.training.routing.sizes
        self._members = [one.block.subclasses for one in self._blocks]
        self._rows = np.array([self._sizes[own].sum() for own in self._members])

    def overlap(self) -> Iterator[BlockMove]:
        """A block also memberships the subclasses that are most often mixed up with its own."""
        has_room = self._membership.sum(axis=0) < MOST_MEMBERSHIPS
        for number in np.argsort(-self._strays.sum(axis=1), kind="stable"):
            strays = self._strays[[number]]
            wanted = strays.indices[np.argsort(-strays.data / self._sizes[strays.indices])]
            if len(guests := self._as_fit(wanted[has_room[wanted]], number)):
                has_room[guests] = False
                yield self._move([number], np.union1d(self._members[number], guests))

    def move(self) -> Iterator[BlockMove]:
        """Subclasses leave for the block that they are more mixed up with than with their own."""
        for host, home in self._confused_pairs():
            own = self._members[home]
            gains = (self._strays[[host]] - self._mixed[[home]]).toarray()[0, own]
            guests = self._as_fit(own[np.argsort(-gains)[: (gains > 0).sum()]], host)
            if 0 < len(guests) < len(own):
                larger = np.union1d(self._members[host], guests)
                yield self._move([host, home], larger, np.setdiff1d(own, guests))

    def merge(self) -> Iterator[BlockMove]:
        """Two blocks that are mixed up become one."""
        for pair in self._confused_pairs():
            if self._rows[list(pair)].sum() <= LARGEST_BLOCK * self.block_rows:
                yield self._move(list(pair), np.union1d(*(self._members[one] for one in pair)))

    def split(self) -> Iterator[BlockMove]:
        """The blocks that bring the most δ are cut in two."""
        deltas = [-one.outputs.loss_changes.sum() for one in self._blocks]
        for number in np.argsort(deltas, kind="stable"):
            if len(own := self._members[number]) > 1:
                is_first = halves(self.training.routing.router.centres[own])
                yield self._move([number], own[is_first], own[~is_first])

    def _move(self, numbers: list[int], *new: Array) -> BlockMove:
        return BlockMove(numbers, new)

    def _as_fit(self, guests: Array, number: int) -> Array:
        room = min(_GROWTH * self.block_rows, LARGEST_BLOCK * self.block_rows - self._rows[number])
        return guests[np.cumsum(self._sizes[guests]) <= room]

    def _confused_pairs(self) -> list[tuple[int, int]]:
        links = (self._strays @ self._membership.T).tocoo()
        order = np.argsort(-links.data, kind="stable")
        return list(zip(links.row[order].tolist(), links.col[order].tolist(), strict=True))

    @cached_property
    def _membership(self) -> sparse.csr_array:
        """Blocks × subclasses."""
        starts = np.cumsum([0, *map(len, self._members)])
        cells = np.ones(starts[-1]), np.concatenate(self._members), starts
        return sparse.csr_array(cells, shape=(len(self._members), len(self._sizes)))

    @cached_property
    def _mixed(self) -> sparse.csr_array:
        """Blocks × subclasses: the probability that held-out rows of either give to the other."""
        roles, routing = self.training.roles, self.training.routing
        rows = np.flatnonzero(roles.is_searched & (self.candidate.row_scores > 0.01))
        shortlist, odds = routing.shortlist[rows], self.candidate.probabilities(rows)[:, :-1]
        is_wrong = (shortlist.classes != roles.classes[rows, None]) & (odds > 0.01)
        ends = routing.subclasses[rows[np.nonzero(is_wrong)[0]]], shortlist.subclasses[is_wrong]
        lost = (odds * roles.weights[rows, None])[is_wrong]
        one_way = sparse.csr_array((lost, ends), shape=(len(self._sizes),) * 2)
        return self._membership @ (one_way + one_way.T)

    @cached_property
    def _strays(self) -> sparse.csr_array:
        """The same, for the subclasses that do not sit in the block."""
        return sparse.csr_array(self._mixed - self._mixed * self._membership)
