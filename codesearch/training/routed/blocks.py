"""Trains blocks, each as a job that needs only its own rows, with their held-out margins."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from codesearch.core import memo
from codesearch.core.arrays import Array, Rows
from codesearch.core.threads import serial_blas, thread_map
from codesearch.learners.ridge.system import RidgeSystem, loss_changes
from codesearch.learners.views.ranked import RankedView
from codesearch.model.routed.code import RidgeBlock
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.similarity import Similarity
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.routed.routing import HeldOutRouting, closeness_of

SMALLEST_RIDGE = 1e-3  # that single precision can factorise
_OTHERS_AT_ONCE = 2048


class BlockOutputs(NamedTuple):
    """Each array has the views first."""

    coefficients: Array  # × rows × columns
    held_out: Array  # × queries: the margin by the fit without the asking row, or its group
    training: Array  # × queries: the margin by the fit on all rows
    loss_changes: Array  # × columns: summed over the rows, for δ


@dataclass(frozen=True)
class BlockJob:
    """`points` has, in each view, the training rows and then the other rows that ask."""

    similarities: tuple[Similarity, ...]
    points: tuple[Rows, ...]
    targets: Array  # training rows × columns, true for a column's own class
    weights: Array
    shares: Array  # of each training row's weight that is held out
    groups: Array | None  # of all the points
    query_rows: Array  # for each query, a point
    columns: Array  # for each query

    def __call__(self) -> BlockOutputs:
        with serial_blas():
            views = list(map(self._in_view, self.similarities, self.points))
        return BlockOutputs(*(np.array(one, np.float32) for one in zip(*views, strict=True)))

    def inputs(self) -> tuple[Any, ...]:
        """All that decides the outputs, for a checkpoint's key."""
        kernels = [
            (one.view, one.power, one.gamma, one.ridge, one.n_numbers) for one in self.similarities
        ]
        arrays = self.weights, self.shares, self.groups, self.query_rows, self.columns
        return kernels, *map(memo.checksum, (*self.points, self.targets)), *arrays

    def _in_view(self, similarity: Similarity, points: Rows) -> tuple[Array, ...]:
        n_rows, groups = len(self.targets), self.groups
        own = points[:n_rows]
        # Leaving out a large group undoes most of the fit, which takes double precision.
        system = ridge_system(
            similarity, own, self.weights, np.float32 if groups is None else np.float64
        )
        coefficients = system.solve(self.targets)
        residuals = system.residuals(coefficients)
        left_out = system.left_out_residuals(coefficients, self.shares)
        changes = 4 * loss_changes(residuals, left_out).sum(axis=0)  # as for targets of ±1
        without: dict[int, tuple[Array, Array]] = {}
        if groups is not None:
            for group, rows, gaps in system.left_out_groups(coefficients, groups[:n_rows]):
                left_out[rows], without[group] = gaps, (rows, gaps)
        training, held_out = [self.targets - residuals], [self.targets - left_out]
        for start in range(n_rows, points.shape[0], _OTHERS_AT_ONCE):
            others = slice(start, start + _OTHERS_AT_ONCE)
            values = similarity.kernel(similarity.distances(points[others], own))
            training.append(values @ coefficients)
            held_out.append(training[-1].copy())
            for group in () if groups is None else without.keys() & set(groups[others].tolist()):
                (rows, gaps), mates = without[group], np.asarray(groups)[others] == group
                held_out[-1][mates] -= values[mates] @ (system.inverse[:, rows] @ gaps)
        asked = self.query_rows, self.columns
        return coefficients, np.vstack(held_out)[asked], np.vstack(training)[asked], changes


def ridge_system(
    similarity: Similarity, rows: Rows, weights: Array, precision: Any = np.float32
) -> RidgeSystem:
    """Of rows in the view."""
    gram = similarity.kernel(similarity.distances(rows, rows, np.float64))
    ridges = np.maximum(similarity.ridge / np.maximum(weights, 1e-9), SMALLEST_RIDGE)
    return RidgeSystem(gram.astype(precision, copy=False), ridges)


@dataclass(frozen=True)
class JobRunner:
    """Where jobs run, and how many at once. A job that a checkpoint holds is not run again."""

    n_slots: int = 1
    run: Callable[[BlockJob], BlockOutputs] = BlockJob.__call__

    def __call__(self, job: BlockJob) -> BlockOutputs:
        return BlockOutputs(*memo.remembered(memo.key_of(job.inputs), lambda: self.run(job)))


@dataclass(frozen=True)
class BlockLayout:
    """An untrained block."""

    subclasses: Array
    rivals: Array  # rows of other subclasses
    queries: Array  # those that it is to answer


@dataclass(frozen=True, eq=False)
class TrainedBlock:
    """With what it adds to each term of the objective."""

    block: RidgeBlock
    queries: Array
    outputs: BlockOutputs
    opposition: float  # the confusion of its queries, times the entries that oppose each pair
    n_query_rows: int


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
    decoder: Any = None  # a user's own function

    def layout(self, subclasses: Array, n_rivals: int) -> BlockLayout:
        """With the rows that the router most takes for these subclasses."""
        routing, affinities = self.routing, self.routing.affinities[subclasses]
        rows, places = np.unique(affinities.indices, return_inverse=True)
        is_rival = ~np.isin(routing.subclasses[rows], subclasses)
        hardness = np.bincount(places, affinities.data, len(rows))[is_rival]
        rivals = rows[is_rival][np.argsort(-hardness, kind="stable")[:n_rivals]]
        classes = np.r_[routing.router.classes[subclasses], self.roles.classes[rivals]]
        if not np.ptp(classes):  # A column needs both signs.
            centres, others = routing.router.centres, routing.router.classes != classes[0]
            squares = np.square(centres - centres[subclasses[0]]).sum(axis=1)
            rivals = np.r_[rivals, routing.rows[int(np.argmin(np.where(others, squares, np.inf)))]]
        queries = np.concatenate([routing.queries[one] for one in subclasses])
        return BlockLayout(subclasses, np.sort(rivals), np.sort(queries))

    def train_all(self, layouts: Sequence[BlockLayout]) -> Iterator[TrainedBlock]:
        """In order, on all cores."""
        return thread_map(self.train, layouts, self.runner.n_slots)

    def train(self, layout: BlockLayout) -> TrainedBlock:
        """One job."""
        roles, routing, queries = self.roles, self.routing, layout.queries
        rows = np.concatenate([*(routing.rows[one] for one in layout.subclasses), layout.rivals])
        classes = np.unique(routing.router.classes[layout.subclasses])
        asking, places = np.divmod(queries, routing.shortlist.classes.shape[1])
        named = routing.shortlist.classes[asking, places]
        everyone = np.r_[rows, np.setdiff1d(asking, rows)]
        order = np.argsort(everyone)
        query_rows = order[np.searchsorted(everyone, asking, sorter=order)]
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
            query_rows,
            np.searchsorted(classes, named),
        )
        outputs, true = self.runner(job), roles.classes[asking]
        # The named class's column opposes the two if it has seen the row, as does the row's own.
        entries = (query_rows < len(rows)) * (1 + np.isin(true, classes)) * (named != true)
        confusion = closeness_of(routing.shortlist[asking])[np.arange(len(asking)), places]
        block = RidgeBlock(layout.subclasses, classes, rows.astype(np.int32), outputs.coefficients)
        n_query_rows = len(np.unique(asking))
        return TrainedBlock(block, queries, outputs, float(confusion @ entries), n_query_rows)


def block_matrix(blocks: Sequence[TrainedBlock], roles: FoldRoles) -> BlockMatrix:
    """The coding matrix of these blocks."""
    rows = [roles.classes[one.block.rows] for one in blocks]
    return BlockMatrix.of([one.block.classes for one in blocks], rows, roles.n_classes)
