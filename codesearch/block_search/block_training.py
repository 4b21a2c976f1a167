"""From sets of subclasses to trained blocks, with their answers on the held-out rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from codesearch.block_search.block_job import BlockJob, BlockOutputs, JobRunner
from codesearch.block_search.fold_roles import FoldRoles
from codesearch.block_search.held_out_routing import HeldOutRouting, closeness_of
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.routed.routed_code import RidgeBlock
from codesearch.routed.similarity import Similarity
from codesearch.views.ranked import RankedView


@dataclass(frozen=True)
class BlockLayout:
    """An untrained block."""

    subclasses: Array
    rivals: Array  # rows of other subclasses
    questions: Array  # those that it is to answer


@dataclass(frozen=True, eq=False)
class TrainedBlock:
    """With what it adds to each term of the objective."""

    block: RidgeBlock
    questions: Array
    outputs: BlockOutputs
    opposition: float  # the confusion of its questions, times the entries that oppose each pair
    n_askers: int


@dataclass(frozen=True)
class BlockTraining:
    """What all blocks of one design share."""

    roles: FoldRoles
    routing: HeldOutRouting
    projection: Similarity  # the router's view
    projected: Array  # the rows in it
    similarities: tuple[Similarity, ...]
    runner: JobRunner
    ranks: RankedView | None = None  # which `roles.X` has passed

    def layout(self, subclasses: Array, n_rivals: int) -> BlockLayout:
        """With the rows that the router most takes for these subclasses."""
        routing, pulls = self.routing, self.routing.pulls[subclasses]
        rows, places = np.unique(pulls.indices, return_inverse=True)
        is_rival = ~np.isin(routing.subclasses[rows], subclasses)
        hardness = np.bincount(places, pulls.data, len(rows))[is_rival]
        rivals = rows[is_rival][np.argsort(-hardness, kind="stable")[:n_rivals]]
        classes = np.r_[routing.router.classes[subclasses], self.roles.classes[rivals]]
        if not np.ptp(classes):  # A column needs both signs.
            centres, others = routing.router.centres, routing.router.classes != classes[0]
            squares = np.square(centres - centres[subclasses[0]]).sum(axis=1)
            rivals = np.r_[rivals, routing.rows[int(np.argmin(np.where(others, squares, np.inf)))]]
        questions = np.concatenate([routing.questions[one] for one in subclasses])
        return BlockLayout(subclasses, np.sort(rivals), np.sort(questions))

    def train_all(self, layouts: Sequence[BlockLayout]) -> Iterator[TrainedBlock]:
        """In order, on all cores."""
        return thread_map(self.train, layouts, self.runner.n_slots)

    def train(self, layout: BlockLayout) -> TrainedBlock:
        """One job."""
        roles, routing, questions = self.roles, self.routing, layout.questions
        rows = np.concatenate([*(routing.rows[one] for one in layout.subclasses), layout.rivals])
        classes = np.unique(routing.router.classes[layout.subclasses])
        asking, places = np.divmod(questions, routing.shortlist.classes.shape[1])
        named = routing.shortlist.classes[asking, places]
        everyone = np.r_[rows, np.setdiff1d(asking, rows)]
        order = np.argsort(everyone)
        askers = order[np.searchsorted(everyone, asking, sorter=order)]
        job = BlockJob(  # Its points are in their views already, so it needs no tables.
            tuple(
                replace(one, axes=None, scales=None if one.scales is None else one.scales[:0])
                for one in self.similarities
            ),
            tuple(
                one(roles.X[everyone]) if one.axes is None else self.projected[everyone]
                for one in self.similarities
            ),
            roles.classes[rows, None] == classes,
            roles.weights[rows],
            np.ones(len(rows)) if roles.draws is None else 1 / np.maximum(roles.draws[rows], 1),
            None if roles.groups is None else roles.groups[everyone],
            askers,
            np.searchsorted(classes, named),
        )
        outputs, true = self.runner(job), roles.classes[asking]
        # The named class's column opposes the two if it has seen the row, as does the row's own.
        entries = (askers < len(rows)) * (1 + np.isin(true, classes)) * (named != true)
        confusion = closeness_of(routing.shortlist[asking])[np.arange(len(asking)), places]
        block = RidgeBlock(layout.subclasses, classes, rows.astype(np.int32), outputs.coefficients)
        n_askers = len(np.unique(asking))
        return TrainedBlock(block, questions, outputs, float(confusion @ entries), n_askers)
