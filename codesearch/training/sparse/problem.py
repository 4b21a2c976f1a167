"""A sparse code as a search problem: its genes are its groups."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.compressed import entries_kept, single_csr, with_values
from codesearch.core.names import STANDARD
from codesearch.learners.sparse.fit import SparseFit, SparseSettings
from codesearch.learners.sparse.sizes import table_bytes, whole_code
from codesearch.model.sparse.code import GroupMatrix
from codesearch.objectives.candidate import check_table
from codesearch.search.genes import Change, Gene, Genes
from codesearch.search.search import Climb, Problem, Search
from codesearch.training.sparse.candidate import SparseCandidate
from codesearch.training.sparse.groups import OWN_COLUMNS, gene_of, genes_of, groups_of
from codesearch.training.sparse.moves import GroupMoves

_TRIED_FIRST = 2  # changes of each kind; a kind that pays gets twice as many the next time
_CLASSES_OF_AN_EDIT = 60  # One edit is lost in the noise of many classes, so a change has several.
_KEPT_CELLS, _FEWEST_KEPT = 2**24, 3  # weights of the codes that are remembered; such codes
_RIVALS, _SAME_GROUP = 3, 0.45
_FRESH_SQUARES = 0.1


class SparseProblem(Problem):
    """A new code takes over the weights of the one in focus, and retrains what differs.

    So a code's score depends a little on the way by which the search came to it.
    """

    views = (STANDARD,)

    def __init__(
        self,
        starts: Sequence[SparseCandidate],
        points: Array,
        settings: SparseSettings,
        room: float,
        has_own_moves: bool,
    ) -> None:
        self._codes = OrderedDict((genes_of(one.fit.groups), one) for one in starts)
        self.starts, self._starts = list(self._codes), dict(self._codes)
        self._focused, self._shared = self.starts[0], starts[0].shared
        self._points, self._settings, self._room = points, settings, room
        self.rows, self._has_own_moves = self._shared.rows, has_own_moves
        self._quotas, self._seen = dict[str, int](), set[Change]()
        self._best: dict[Genes, SparseCandidate] = {}
        self.tried, self.kept = Counter[str](), Counter[str]()

    @cached_property
    def distances(self) -> Array:
        check_table("distances", len(self._points), len(self._points))
        return squareform(pdist(self._points))

    def is_column(self, signs: Array) -> bool:
        return bool(signs.max() > 0 and np.ptp(signs))

    def candidate(self, genes: Genes) -> SparseCandidate | None:
        if genes[:1] != (OWN_COLUMNS,):
            return None
        if not (found := self._known(genes)):
            base, groups = self._known(self._focused), groups_of(genes, len(self._points))
            assert base is not None
            if table_bytes(0, 0, groups) > self._room:
                return None
            fit = self._retrained(base.fit, groups, self._focused[1:], genes[1:])
            found = self._codes[genes] = SparseCandidate(self._shared, fit, base.columns.sharpness)
            while len(self._codes) > max(_FEWEST_KEPT, _KEPT_CELLS // (fit.table.nnz + 2**14)):
                self._codes.popitem(last=False)
        return found

    def focus(self, genes: Genes) -> SparseCandidate:
        found = self.candidate(genes)
        assert found is not None
        self._focused, self._best = genes, {genes: found}
        return found

    def train(self, genes: Sequence[Gene]) -> None:
        """A group cannot be trained apart from its code."""

    def matrix(self, genes: Genes) -> Any:
        entries = GroupMatrix(groups_of(genes, len(self._points))).entries
        return entries if self.rows.has_sparse_tables else entries.toarray()

    def n_columns(self, genes: Genes) -> int:
        return len(self._points) + len(genes) - 1

    def genes_of(self, signs: Array, views: Any) -> Genes:
        """Each class has its own column in any case."""
        return genes_of(sparse.csc_array(signs.T))

    def change_for(self, signs: Array, view: str, place: int | None) -> Change | None:
        """A class's own column stays, and the new one is added."""
        group = 0 if place is None else max(0, 1 + place - len(signs))
        arriving = tuple(one for one in _gene_for(signs) if one not in self._focused)
        return (
            Change(self._focused[group : group + 1] if group else (), arriving)
            if arriving
            else None
        )

    def column_for(self, first: int, rng: np.random.Generator) -> int:
        return int(rng.choice(self.focus(self._focused).code.entries.tocsr()[[first]].indices))

    def changes(self, search: Search, climb: Climb) -> Iterator[list[Change]]:
        for kind in ["own"] if self._has_own_moves else GroupMoves.KINDS:
            stopping.check()
            candidate = self.focus(climb.current.columns)
            quota = self._quotas.get(kind, _TRIED_FIRST)
            if self._has_own_moves:
                batch = search.proposals(candidate)
            else:
                edits = getattr(GroupMoves(candidate, self._points, search.rng), kind)()
                batch = list(islice(self._bundled(edits), quota))
            before, n_scored = climb.n_kept, search.state.evaluations
            try:
                yield batch
            finally:
                self.tried[kind] += search.state.evaluations - n_scored
                self.kept[kind] += (n_kept := climb.n_kept - before)
            self._quotas[kind] = 2 * quota if 2 * n_kept >= quota else max(1, quota // 2)

    def _known(self, genes: Genes) -> SparseCandidate | None:
        return self._best.get(genes) or self._starts.get(genes) or self._codes.get(genes)

    def _bundled(self, edits: Iterator[dict[int, Array]]) -> Iterator[Change]:
        """Changes of several edits each, of which no two share a group."""
        genes, busy, bundle = self._focused, set[Gene](), list[Change]()
        for edit in edits:
            leaving = tuple(genes[1 + at] for at in edit if at >= 0)
            change = Change(leaving, tuple(one for own in edit.values() for one in _gene_for(own)))
            is_new = change not in self._seen and not any(one in genes for one in change.arriving)
            if is_new and busy.isdisjoint((*leaving, *change.arriving)):
                busy.update(leaving, change.arriving)
                bundle.append(change)
            if len(bundle) > len(self._points) // _CLASSES_OF_AN_EDIT:
                self._seen.update(bundle)
                yield Change(*(sum(part, ()) for part in zip(*bundle, strict=True)))
                bundle = []

    def _retrained(self, base: SparseFit, groups: Any, old: Genes, new: Genes) -> SparseFit:
        """It trains the changed columns, on the rows of their classes and those taken for them."""
        (fit, is_changed), data = _carried_over(base, groups, old, new), self._shared.training
        is_touched = abs(whole_code(groups)) @ is_changed > 0
        rows = np.flatnonzero(is_touched[data.codewords] | is_touched[self._rivals].any(axis=1))
        is_fixed = ~is_changed[fit.table.indices]  # Endless squared slopes keep a weight in place.
        squares = fit.table.data.imag.copy()
        fit.table.data.imag[is_fixed] = 1e30
        fit.train(data.subset(rows), self._settings, np.random.default_rng(len(rows)), 2)
        fit.table.data.imag[is_fixed] = squares[is_fixed]
        np.copyto(fit.biases, base.biases, where=~is_changed[: len(is_touched)])
        return fit.pruned(self._room) if fit.n_bytes > self._room else fit

    @cached_property
    def _rivals(self) -> Array:
        columns = self._starts[self.starts[0]].columns
        return columns.shortlists(self._shared.training.X).named[:, : _RIVALS + 1]


def _gene_for(signs: Array) -> Genes:
    """None for a column that is no group."""
    members = np.flatnonzero(signs)
    return (gene_of(members, signs[members]),) if len(members) > 1 and signs.max() > 0 else ()


def _carried_over(base: SparseFit, groups: Any, old: Genes, new: Genes) -> tuple[SparseFit, Array]:
    """The weights for other groups, and which columns have changed.

    A changed group takes the weights of the one that it is most like, and a new one what its
    classes' own columns have in common. Those columns then make up for the difference.
    """
    n_classes, places = groups.shape[0], {gene: at for at, gene in enumerate(old)}
    sources = np.array([places.get(gene, -1) for gene in new], np.intp)
    arriving, leaving = np.flatnonzero(sources < 0), np.setdiff1d(np.arange(len(old)), sources)
    come, gone = groups[:, arriving], base.groups[:, leaving]
    if len(arriving) and len(leaving):
        sizes = np.maximum.outer(np.diff(come.indptr), np.diff(gone.indptr))
        overlaps = (come.T @ gone).toarray() / sizes
        sources[arriving] = np.where(
            overlaps.max(axis=1) > _SAME_GROUP, leaving[overlaps.argmax(axis=1)], -1
        )
    every, heirs = np.arange(n_classes), np.flatnonzero(sources >= 0)
    ends = np.r_[every, n_classes + sources[heirs]], np.r_[every, n_classes + heirs]
    shape = base.table.shape[1], sum(groups.shape)
    table = base.table @ sparse.csr_array((np.ones(len(ends[0]), np.float32), ends), shape)

    members = single_csr(groups > 0) @ sparse.diags_array((sources < 0).astype(np.float32))
    members = sparse.hstack([sparse.csr_array((n_classes, n_classes), dtype="f4"), members], "csr")
    members.resize(base.table.shape[1], shape[1])
    positive = entries_kept(base.weights, base.table.data.real > 0)
    counts = with_values(positive, np.ones(positive.nnz, np.float32)) @ members
    sizes = members.sum(axis=0)
    is_common = counts.data >= np.maximum(2, sizes[counts.indices] / 2)
    common = (positive @ members) * entries_kept(
        with_values(counts, 1 / sizes[counts.indices]), is_common
    )
    if common.nnz:
        table = table + with_values(
            common, (common.data + _FRESH_SQUARES * 1j).astype(np.complex64)
        )

    fit = SparseFit(groups, sparse.csr_array(table, dtype=np.complex64), base.biases.copy())
    differs = base.groups @ sparse.csr_array(
        (np.ones(len(heirs), np.float32), (sources[heirs], heirs)), (len(old), len(new))
    )
    orphans = np.setdiff1d(leaving, sources)
    is_touched = abs(groups - differs).sum(axis=1) + abs(base.groups[:, orphans]).sum(axis=1) > 0
    only = sparse.diags_array(is_touched.astype(np.float32))
    before, after = (
        one.weights @ single_csr(whole_code(one.groups).T @ only) for one in (base, fit)
    )
    own = np.flatnonzero(np.pad(is_touched, (0, len(new)))[fit.table.indices])
    if len(own):
        features = np.searchsorted(fit.table.indptr, own, side="right") - 1
        fit.table.data.real[own] += (before - after)[features, fit.table.indices[own]]
    return fit, np.r_[is_touched, np.isin(np.arange(len(new)), arriving)]
