"""A code of blocks as a search problem: its genes are its blocks."""

from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist, squareform

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.learners.kernel.kernels import dense
from codesearch.model.routed.code import MOST_MEMBERSHIPS
from codesearch.objectives.candidate import Candidate, check_table
from codesearch.search.genes import Change, Gene, Genes
from codesearch.search.search import Climb, Problem, Search
from codesearch.training.routed.blocks import BlockLayout, BlockTraining, TrainedBlock, block_matrix
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.moves import LARGEST_BLOCK, BlockMove, Proposals
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.subclasses import means_of

_TRIED_FIRST = 4  # moves of each kind; a kind that pays gets twice as many the next time
_SPARE_BLOCKS = 256  # that are kept beside those of the code
_ADDED_ROWS = 200  # of the rival classes that a move names


class BlockGene(NamedTuple):
    """What decides a block: its subclasses, and the classes that are made or barred as rivals."""

    subclasses: Array
    rivals: Any = ()
    barred: Any = ()

    @property
    def gene(self) -> Gene:
        """The same as the search holds it."""
        sizes = len(self.subclasses), len(self.rivals)
        return Gene(np.r_[sizes, self.subclasses, self.rivals, self.barred].astype("i4").tobytes())

    @classmethod
    def of(cls, gene: Gene) -> "BlockGene":
        """The inverse of `gene`."""
        values = np.frombuffer(gene.key, np.int32).astype(np.intp)
        return cls(*np.split(values[2:], np.cumsum(values[:2])))


class BlockProblem(Problem):
    """It changes one candidate in place. A move on a column changes that column's block."""

    def __init__(
        self,
        candidate: BlockCandidate,
        training: BlockTraining,
        plan: BlockPlan,
        has_own_moves: bool,
    ) -> None:
        self._candidate, self._training, self._plan = candidate, training, plan
        self.rows, self.views = candidate.rows, tuple(candidate.views[:1])
        self.start = tuple(BlockGene(one.block.subclasses).gene for one in candidate.blocks)
        self._trained = OrderedDict(zip(self.start, candidate.blocks, strict=True))
        self._genes = self._focused = self.start
        self._has_own_moves = has_own_moves
        self._quotas = dict[str, int]()
        self._seen = set[Genes]()
        self.tried, self.kept = Counter[str](), Counter[str]()

    @cached_property
    def distances(self) -> Array:
        check_table("distances", len(self.rows.labels), len(self.rows.labels))
        centres = means_of(self._training.projected, self._training.roles.classes)
        return squareform(pdist(centres))

    def candidate(self, genes: Genes) -> Candidate | None:
        counts = self._memberships(genes)
        return (
            self._become(genes) if 1 <= counts.min() <= counts.max() <= MOST_MEMBERSHIPS else None
        )

    def focus(self, genes: Genes) -> BlockCandidate:
        self._focused = genes
        return self._become(genes)

    def train(self, genes: Sequence[Gene]) -> None:
        known = self._trained
        new = [one for one in dict.fromkeys(genes) if one not in self._trained]
        known.update(zip(new, self._training.train_all(list(map(self._layout, new))), strict=True))
        for gene in (*self._genes, *genes):
            known.move_to_end(gene)
        while len(known) > len(self._genes) + len(genes) + _SPARE_BLOCKS:
            known.popitem(last=False)

    def blocks(self, genes: Genes) -> list[TrainedBlock]:
        """The trained blocks of this code."""
        self.train(genes)
        return [self._trained[gene] for gene in genes]

    def matrix(self, genes: Genes) -> Any:
        entries = block_matrix(self.blocks(genes), self._training.roles).entries
        return entries.toarray() if len(self.rows.labels) <= MAX_DENSE_CLASSES else entries

    def n_columns(self, genes: Genes) -> int:
        return sum(len(one.block.classes) for one in self.blocks(genes))

    def genes_of(self, signs: Array, views: Any) -> Genes:
        """Each column that the code in focus lacks changes its block, or makes a new one."""
        genes, old = self._focused, dense(self._become(self._focused).matrix).T
        for place, own in enumerate(signs):
            is_placed = len(signs) >= len(old) > place
            if not (is_placed and np.array_equal(own, old[place])):
                change = self.change_for(own, self.views[0], place if is_placed else None)
                if change and set(change.leaving) <= set(genes):
                    genes = change.applied(genes)
        return genes

    def change_for(self, signs: Array, view: str, place: int | None) -> Change | None:
        """Classes with +1 become members of the block, those with −1 rivals, and the others leave.

        A subclass stays where it has no other block, and joins none if it has enough already.
        """
        candidate, routing = self._become(self._focused), self._training.routing
        leaving: Genes = ()
        old, before = BlockGene(np.arange(0)), np.zeros_like(signs)
        if place is not None:
            leaving = (self._focused[candidate.block_matrix.column_blocks[place]],)
            old, before = BlockGene.of(leaving[0]), candidate.column(place)
        of_subclasses, counts = signs[routing.router.classes], self._memberships(self._focused)
        stays = (of_subclasses != 0) | (counts == 1)
        joining = np.flatnonzero((of_subclasses > 0) & (counts < MOST_MEMBERSHIPS))
        subclasses = np.union1d(old.subclasses[stays[old.subclasses]], joining)
        rivals = np.union1d(old.rivals, np.flatnonzero(signs != before)).astype(np.intp)
        barred = np.union1d(old.barred, np.flatnonzero(before)).astype(np.intp)
        gene = BlockGene(subclasses, rivals[signs[rivals] < 0], barred[signs[barred] == 0]).gene
        most = max(LARGEST_BLOCK * self._plan.block_rows, routing.sizes[old.subclasses].sum())
        is_usable = 0 < routing.sizes[subclasses].sum() <= most and gene not in self._focused
        return Change(leaving, (gene,)) if is_usable else None

    def column_for(self, first: int, rng: np.random.Generator) -> int:
        owners = self._become(self._focused).block_matrix.members.indices
        return int(rng.choice(np.flatnonzero(owners == first)))

    def changes(self, search: Search, climb: Climb) -> Iterator[list[Change]]:
        for kind in ["own"] if self._has_own_moves else Proposals.KINDS:
            stopping.check()
            room = search.limits.max_evaluations - search.state.evaluations
            quota = self._quotas.get(kind, _TRIED_FIRST)
            candidate = self.focus(climb.current.columns)
            if self._has_own_moves:
                batch = search.proposals(candidate)
            else:
                batch = self._apart(
                    getattr(Proposals(candidate, self._training, self._plan.block_rows), kind)(),
                    min(quota, room),
                )
            before = climb.n_kept
            self.tried[kind] += len(batch)
            yield batch
            self.kept[kind] += (n_kept := climb.n_kept - before)
            self._quotas[kind] = 2 * quota if 2 * n_kept > len(batch) else _TRIED_FIRST // 2

    def crossover(self, mother: Genes, father: Genes, search: Search) -> Genes:
        """The mother, with one region of subclasses cut into blocks as the father has it."""
        different = sorted(set(mother) ^ set(father))
        if not different:
            return mother
        members = [set(BlockGene.of(gene).subclasses.tolist()) for gene in different]
        region, size = set(members[search.rng.integers(len(members))]), 0
        while size < (size := len(region)):
            region.update(*(own for own in members if own & region))
        taken = [gene for gene, own in zip(different, members, strict=True) if own & region]
        return Change(tuple(taken), tuple(gene for gene in taken if gene in father)).applied(mother)

    def _apart(self, proposed: Iterable[BlockMove], count: float) -> list[Change]:
        """The first new moves that share no block, so that all can be trained at once."""
        changes, busy = list[Change](), set[Gene]()
        for move in takewhile(lambda _: len(changes) < count, proposed):
            leaving = tuple(self._genes[number] for number in move.old)
            arriving = tuple(BlockGene(one).gene for one in move.new)
            if busy.isdisjoint(leaving) and arriving not in self._seen:
                changes.append(Change(leaving, arriving))
                busy.update(leaving)
                self._seen.add(arriving)
        return changes

    def _become(self, genes: Genes) -> BlockCandidate:
        if genes != self._genes:
            self._candidate.become(self.blocks(genes))
            self._genes = genes
        return self._candidate

    def _memberships(self, genes: Genes) -> Array:
        members = np.concatenate([BlockGene.of(gene).subclasses for gene in genes])
        return np.bincount(members, minlength=len(self._training.routing.sizes))

    def _layout(self, gene: Gene) -> BlockLayout:
        wanted, classes = BlockGene.of(gene), self._training.roles.classes
        layout = self._training.layout(wanted.subclasses, self._plan.rival_rows)
        is_other = ~np.isin(self._training.routing.subclasses, wanted.subclasses)
        added = np.flatnonzero(np.isin(classes, wanted.rivals) & is_other)
        kept = layout.rivals[~np.isin(classes[layout.rivals], wanted.barred)]
        rivals = np.union1d(kept, added[:: 1 + len(added) // _ADDED_ROWS])
        return replace(layout, rivals=rivals) if len(rivals) else layout
