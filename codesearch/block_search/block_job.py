"""Training one block: a job that needs nothing but its own rows, so it can run anywhere."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from codesearch.block_search.likelihood import SMALLEST_RIDGE
from codesearch.core import memo
from codesearch.core.arrays import Array, Rows
from codesearch.core.threads import serial_blas
from codesearch.learners.ridge.ridge_fit import RidgeSystem, loss_changes
from codesearch.routed.similarity import Similarity

_OTHERS_AT_ONCE = 2048


class BlockOutputs(NamedTuple):
    """Each array has the views first."""

    coefficients: Array  # × rows × columns
    held_out: Array  # × questions: the margin by the fit without the asking row, or its group
    training: Array  # × questions: the margin by the fit on all rows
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
    askers: Array  # for each question, a point
    columns: Array  # for each question

    def __call__(self) -> BlockOutputs:
        with serial_blas():
            views = list(map(self._in_view, self.similarities, self.points))
        return BlockOutputs(*(np.array(one, np.float32) for one in zip(*views, strict=True)))

    def inputs(self) -> tuple[Any, ...]:
        """All that decides the outputs, for a checkpoint's key."""
        kernels = [
            (one.view, one.power, one.gamma, one.ridge, one.n_numbers) for one in self.similarities
        ]
        arrays = self.weights, self.shares, self.groups, self.askers, self.columns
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
        asked = self.askers, self.columns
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
