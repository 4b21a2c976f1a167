"""Chooses each view's settings by cross-validation: a coarse grid on few rows, then a climb."""

import itertools
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import geometric_mean

import numpy as np

from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.core.threads import thread_map
from codesearch.data.folds import first_folds, stratified_sample
from codesearch.learners.catalog import configured
from codesearch.learners.spec import Axis
from codesearch.learners.views.fold_views import FULL
from codesearch.objectives.metrics import Metric
from codesearch.training.dense.columns import held_out_margins
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan, Tuned
from codesearch.training.dense.plan import MOST_PAIRS
from codesearch.training.dense.rivals import unsearched_code
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import cross_validated

_LONGEST_GIVEN = 500  # columns; a longer code is tuned through the learner's usual design
_COARSE_ROWS = 1500
_COARSE_MEMORY = 2**26  # bytes that one point of the coarse grid may take
_KEPT_POINTS = 3
_MOST_CLASSES = 40
_MOST_WEIGHTS = 3e6  # pairs of classes × features
# A view goes when its loss is so many times the best view's: after the grid, and after the climb.
_HOPELESS = (1.8, 1.3)
_SLACK_ROWS = 3  # added to both losses, since a few rows are luck

Point = tuple[int, ...]  # a step on each axis


class Tuning:
    """`best` has an answer at any time, so also after Ctrl-C."""

    def __init__(self, learner: LearnerPlan, rows: "TuningRows") -> None:
        self._learner, self._rows = learner, rows
        self._grids = [_Grid(learner, view) for view in learner.views]

    @classmethod
    def of(cls, data: RunData, learner: LearnerPlan) -> "Tuning":
        """On a run's sample. A code that the user gave is tuned for itself, if it is short."""
        trainers, codes = data.sample_trainers(learner), []
        if data.plan.settings.code is not None:
            given = unsearched_code(data, learner).code
            codes = [CodingMatrix.of(given.entries)] * (given.n_columns <= _LONGEST_GIVEN)
        return cls(
            learner, TuningRows(trainers, data.metric, data.plan.rows.held_out_in_tuning, codes)
        )

    def run(self) -> Tuned:
        """Until the climbs end, or the time runs out."""
        learner, grids = self._learner, self._grids
        if len(grids) == 1 and not grids[0].axes:
            return self.best()
        rng = np.random.default_rng([self._rows.trainers.seed, 2])
        whole = self._rows.for_learner(learner, rng)
        coarse = whole.sampled(_COARSE_ROWS, rng)
        fine = whole.sampled(learner.spec.tuning_rows, rng)
        title = "Choosing " + " and ".join(["views"] * (len(grids) > 1) + list(grids[0].axes))
        with suppress(OutOfTime), progress.step(title) as step:
            trainers = coarse.trainers
            trainers.views.learn(learner.views, trainers.fold_numbers, trainers.resources.n_threads)
            for grid in grids:
                grid.find_usual(replace(whole.trainers, folds=trainers.folds))
            if trainers.fold_numbers:
                _try_coarse_points(grids, coarse, step)
                self._grids = _hopeful(grids, coarse, _HOPELESS[0])
                _climb(self._grids, fine, len(fine.trainers.data) > len(trainers.data), step)
                self._grids = _hopeful(self._grids, fine, _HOPELESS[1])
        return self.best()

    def best(self) -> Tuned:
        """The settings of each view worth keeping. Its scale must be known."""
        known = [grid for grid in self._grids if grid.usual is not None]
        if not known:
            known = self._grids[:1]
            known[0].find_usual(self._rows.trainers, in_view=False)
        return {grid.view: grid.values(grid.best) for grid in known}


@dataclass(frozen=True)
class TuningRows:
    """Rows with folds, on which a config's loss is measured with some codes."""

    trainers: Trainers
    metric: Metric
    most_held_out: int | None = None
    codes: Sequence[CodingMatrix] = ()

    def for_learner(self, learner: LearnerPlan, rng: np.random.Generator) -> "TuningRows":
        """With rough fits, on a few dozen classes at most, which tell enough."""
        trainers, metric, data, codes = self.trainers, self.metric, self.trainers.data, self.codes
        trainers = replace(trainers, resources=replace(trainers.resources, screening=True))
        # With hundreds of classes one-vs-one is out of reach, and a C that suits it can be far
        # too small for one-vs-all.
        designs = [
            learner.spec.tuning_design,
            *["ova"] * (math.comb(data.n_codewords, 2) > MOST_PAIRS),
        ]
        most = int(np.clip((2 * _MOST_WEIGHTS / data.X.shape[1]) ** 0.5, 3, _MOST_CLASSES))
        if data.n_codewords > most:
            kept = np.sort(rng.choice(data.n_codewords, most, replace=False))
            rows = np.flatnonzero(np.isin(data.codewords, kept))
            data = data.subset(rows)
            data = replace(data, codewords=np.searchsorted(kept, data.codewords), n_codewords=most)
            trainers = replace(trainers, data=data, folds=trainers.folds[rows])
            metric, codes = metric.among(kept), ()
        usual = (
            CodingMatrix.of(FIXED_LENGTH[name](data.n_codewords)) for name in dict.fromkeys(designs)
        )
        return replace(self, trainers=trainers, metric=metric, codes=codes or list(usual))

    def sampled(self, size: int, rng: np.random.Generator) -> "TuningRows":
        rows = stratified_sample(self.trainers.data.codewords, size, rng)
        data, folds = self.trainers.data.subset(rows), self.trainers.folds[rows]
        folds = first_folds(folds, self.most_held_out) if self.most_held_out else folds
        return replace(self, trainers=replace(self.trainers, data=data, folds=folds))

    def alone(self, n_threads: int, room: int | None = None) -> "TuningRows":
        """With trainers of its own, for one task."""
        resources = replace(self.trainers.resources, n_threads=n_threads)
        return replace(self, trainers=replace(self.trainers, resources=resources, room=room))

    def losses(self, config: ColumnConfig) -> Array:
        """Each class's part of the loss."""
        total = np.zeros(self.trainers.data.n_codewords)
        for code in self.codes:
            rows = held_out_margins(self.trainers, code.signs, config)
            result = cross_validated(FixedDecoder(code), rows, self.metric)
            shares = rows.weights / rows.weights.sum()
            total += np.bincount(rows.classes, shares * result.selection_losses, len(total))
        return total


@dataclass
class _Grid:
    """The points of one view, and the best so far."""

    learner: LearnerPlan
    view: str
    usual: dict[str, float] | None = None
    losses: dict[Point, Array] = field(default_factory=dict)  # of each class

    def __post_init__(self) -> None:
        self.axes: dict[str, Axis] = {
            name: self.learner.spec.grid[name] for name in self.learner.to_tune(self.view)
        }
        self.is_learned = (
            self.learner.spec.takes_view_kernel and self.learner.views[self.view].learns_kernel
        )
        steps = ((0,) if self.is_learned else axis.coarse for axis in self.axes.values())
        self.coarse: list[Point] = list(itertools.product(*steps))
        self.best = self.coarse[0]

    def find_usual(self, trainers: Trainers, in_view: bool = True) -> None:
        learner, data, folds = self.learner, trainers.views.data, trainers.fold_numbers or [FULL]
        if in_view and self.is_learned:
            each = [trainers.views.get(self.view, fold).learned for fold in folds]
            means = {name: geometric_mean(one[name] for one in each) for name in each[0]}
            self.usual = {
                n: v for n, v in means.items() if n in self.axes or n not in learner.given
            }
            return
        if in_view:
            data = replace(data, X=trainers.views.get(self.view, folds[0])(data.X))
        estimator = configured(learner.estimator, learner.config(self.view, {}), data)
        self.usual = {name: learner.spec.usual(name, estimator, data) for name in self.axes}

    def values(self, point: Point) -> dict[str, float]:
        usual, steps = self.usual or {}, zip(self.axes.items(), point, strict=True)
        values = usual | {name: usual[name] * axis.base**step for (name, axis), step in steps}
        return {name: float(f"{value:.3g}") for name, value in values.items()}

    def measured(self, point: Point, test: TuningRows) -> Array:
        price = sum(
            axis.price * max(step, 0) for axis, step in zip(self.axes.values(), point, strict=True)
        )
        return (1 + price) * test.losses(self.learner.config(self.view, self.values(point)))

    def climb(self, test: TuningRows, is_new_test: bool, step: progress.Listener) -> None:
        """Step along each axis and across pairs of them, for as long as that gains."""
        if is_new_test:
            self.losses = {}

        def score(point: Point) -> float:
            if point not in self.losses:
                self.losses[point] = self.measured(point, test)
                step.advance(1)
            return float(self.losses[point].sum())

        units = list(np.eye(len(self.axes), dtype=int))
        units += [first - second for first, second in itertools.combinations(units, 2)]
        previous = None
        score(self.best)
        while previous != self.best and (self.learner.climbs or not self.is_learned):
            previous = self.best
            for move in (sign * unit for unit in units for sign in (1, -1)):
                point = tuple((move + self.best).tolist())
                steps = zip(self.axes.values(), point, strict=True)
                to_beat = (1 - self.learner.spec.tuning_gain) * score(self.best)
                if (
                    all(axis.low <= step <= axis.high for axis, step in steps)
                    and score(point) < to_beat
                ):
                    self.best = point


def _try_coarse_points(grids: list[_Grid], test: TuningRows, step: progress.Listener) -> None:
    """These fits are too small to share out, so each thread takes whole points."""
    tasks, resources = [(grid, p) for grid in grids for p in grid.coarse], test.trainers.resources
    n_threads = min(resources.n_threads, max(1, resources.memory // _COARSE_MEMORY))
    losses = thread_map(lambda task: task[0].measured(task[1], test.alone(1)), tasks, n_threads)
    for (grid, point), loss in zip(tasks, losses, strict=True):
        grid.losses[point] = loss
        if loss.sum() < grid.losses[grid.best].sum():
            grid.best = point
        step.advance(1)


def _climb(
    grids: list[_Grid], test: TuningRows, is_new_test: bool, step: progress.Listener
) -> None:
    """Views climb side by side. Each keeps its last trainers, for points that differ in C only."""
    trainers, resources = test.trainers, test.trainers.resources
    room = min(_KEPT_POINTS * len(trainers.fold_numbers) * trainers.bytes_each, resources.memory)

    def climb(grid: _Grid) -> None:
        grid.climb(test.alone(resources.n_threads, room), is_new_test, step)

    n_threads = resources.n_threads if len(grids) * room <= resources.memory else 1
    list(thread_map(climb, grids, n_threads))


def _hopeful(grids: list[_Grid], test: TuningRows, ratio: float) -> list[_Grid]:
    """The views that are not far behind, or are far ahead on some class; the best first."""
    slack = _SLACK_ROWS * test.metric.scale / np.count_nonzero(test.trainers.folds >= 0)
    losses = np.array([grid.losses[grid.best] for grid in grids])
    totals = losses.sum(axis=1) + slack
    is_kept = totals <= ratio * totals.min()
    is_kept |= (ratio * (losses + slack) < losses[is_kept].min(axis=0) + slack).any(axis=1)
    return [grids[at] for at in np.argsort(totals, kind="stable") if is_kept[at]]
