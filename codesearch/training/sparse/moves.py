"""The moves that the search tries on a sparse code's groups."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, row_chunks
from codesearch.core.compressed import entries_kept, single_csr, with_values
from codesearch.training.routed.subclasses import halves
from codesearch.training.sparse.candidate import SparseCandidate

_MOST_ROWS, _NOISE = 12_000, 0.4  # on which gains are estimated; their share of dropped features
_CLASSES, _GROUPS = 12, 16  # of a row, that an estimate looks at
_PRICE = 3.0  # of an entry, in log-likelihood
_OVERLAP = 0.4


@dataclass
class GroupMoves:
    """Each kind gives its edits, the most promising first.

    An edit maps the numbers of some groups to their new entries, and −1 to a further group.
    """

    candidate: SparseCandidate
    points: Array  # of the classes
    rng: np.random.Generator

    KINDS = ("flip", "join", "add", "merge", "split", "drop")

    def __post_init__(self) -> None:
        self._fit = self.candidate.fit
        self._n_classes, self._n_groups = self._fit.groups.shape

    def flip(self) -> Iterator[dict[int, Array]]:
        """A class joins a group, leaves it or opposes it, where the loss would fall most."""
        if not self._n_groups:
            return
        (classes, groups, gains), words = self._flip_gains(), self._fit.groups.tocsr()
        steps = np.where(groups < self._n_groups, 1, -1)
        old = words[classes, groups % self._n_groups]
        gains = np.where(old == steps, -np.inf, gains + _PRICE * np.where(old == 0, -1, 0.5))
        for at in _best_of_each(classes, gains, 0):
            yield self._with_entry(groups[at] % self._n_groups, classes[at], old[at] + steps[at])

    def join(self) -> Iterator[dict[int, Array]]:
        """A class joins a group whose features its own column repeats."""
        shared = self._likeness[: self._n_classes, self._n_classes :]
        shared = (shared - shared * abs(self._fit.groups)).tocoo()
        sizes = self._n_weights[self._n_classes :]
        for at in _best_of_each(shared.row, shared.data / np.sqrt(sizes[shared.col] + 3), _OVERLAP):
            yield self._with_entry(shared.col[at], shared.row[at], 1)

    def add(self) -> Iterator[dict[int, Array]]:
        """Two classes whose own columns repeat each other get a group."""
        for pair in self._like_pairs(slice(self._n_classes)):
            yield {-1: np.isin(np.arange(self._n_classes), pair).astype(np.int8)}

    def merge(self) -> Iterator[dict[int, Array]]:
        """Two groups whose columns repeat each other become one."""
        for one, other in self._like_pairs(slice(self._n_classes, None)):
            signs = np.sign(self._signs(one) + self._signs(other))
            yield {one: signs, other: 0 * signs}

    def split(self) -> Iterator[dict[int, Array]]:
        """The groups whose classes lie farthest apart are cut in two."""
        sizes = np.diff(self._fit.groups.indptr)
        for group in np.argsort(np.linalg.norm(self._fit.groups.T @ self.points, axis=1) - sizes):
            if len(members := np.flatnonzero((signs := self._signs(group)) > 0)) > 3:
                is_in = np.isin(np.arange(len(signs)), members[halves(self.points[members])])
                yield {int(group): signs * ~is_in, -1: signs * is_in}

    def drop(self) -> Iterator[dict[int, Array]]:
        """The groups that are worth least go."""
        worths = np.bincount(self._fit.table.indices, self._fit.worths, self._fit.table.shape[1])
        for group in np.argsort(worths[self._n_classes :], kind="stable"):
            yield {int(group): np.zeros(self._n_classes, np.int8)}

    def _signs(self, group: int) -> Array:
        groups, signs = self._fit.groups, np.zeros(self._n_classes, np.int8)
        own = slice(*groups.indptr[group : group + 2])
        signs[groups.indices[own]] = groups.data[own]
        return signs

    def _with_entry(self, group: int, own: int, entry: int) -> dict[int, Array]:
        signs = self._signs(group)
        signs[own] = entry
        return {int(group): signs}

    def _like_pairs(self, columns: slice) -> Iterator[tuple[int, int]]:
        shared = sparse.triu(self._likeness[columns, columns], 1, "coo")
        sizes = self._n_weights[columns]
        overlaps = shared.data / np.sqrt((sizes[shared.row] + 3.0) * (sizes[shared.col] + 3))
        return (
            (int(shared.row[at]), int(shared.col[at]))
            for at in _best_of_each(shared.row, overlaps, 0)
        )

    @cached_property
    def _strong(self) -> sparse.csr_array:
        """Features × columns: marks the positive weights of most worth."""
        worths = self._fit.worths * (self._fit.table.data.real > 0)
        bar = np.quantile(np.r_[worths, 0], max(0, 1 - 20 * self._n_classes / (len(worths) + 1)))
        return entries_kept(with_values(self._fit.table, np.ones_like(worths)), worths > bar)

    @cached_property
    def _n_weights(self) -> Array:
        return self._strong.sum(axis=0)

    @cached_property
    def _likeness(self) -> sparse.csr_array:
        return single_csr(self._strong.T) @ self._strong

    def _flip_gains(self) -> tuple[Array, Array, Array]:
        """Classes, groups and the log-likelihood that raising their entry gains, or lowering it.

        Training rows stand in for new ones, by lacking many of their features.
        """
        data, n_groups = self.candidate.shared.training, self._n_groups
        data = data.subset(np.sort(self.rng.permutation(len(data))[:_MOST_ROWS]))
        X = entries_kept(X := single_csr(data.X), self.rng.random(X.nnz) > _NOISE)
        lists = replace(self.candidate.columns, sharpness=1.0).shortlists(X)
        named, odds = lists.named[:, :_CLASSES, None], lists.odds(_CLASSES)[:, :-1, None]
        weights = self.candidate.columns.weights[:, self._n_classes :]
        count = min(_GROUPS, n_groups)
        tops, heights = [], []
        for rows in row_chunks(len(data), n_groups):
            margins = (X[rows] @ weights).toarray()
            tops.append(np.argpartition(-abs(margins), count - 1, axis=1)[:, :count])
            heights.append(np.take_along_axis(margins, tops[-1], 1).clip(-30, 30))
        groups = np.hstack([np.vstack(tops), np.vstack(tops) + n_groups])[:, None]
        steps = np.hstack([np.vstack(heights), -np.vstack(heights)])[:, None]
        losses = np.log1p(odds.clip(max=0.999) * np.expm1(steps))
        gains = (
            np.concatenate([steps, -losses], axis=1)
            * (data.weights / data.weights.mean())[:, None, None]
        )
        cells = np.broadcast_arrays(np.hstack([data.codewords[:, None, None], named]), groups)
        summed = sparse.csr_array((gains.ravel(), tuple(map(np.ravel, cells)))).tocoo()
        return summed.row, summed.col, summed.data


def _best_of_each(owners: Array, gains: Array, bar: float) -> Array:
    """The place of each owner's largest gain above the bar, the largest first."""
    order = np.flatnonzero(gains > bar)[np.argsort(-gains[gains > bar], kind="stable")]
    return order[np.sort(np.unique(owners[order], return_index=True)[1])]
