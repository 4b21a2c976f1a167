"""One learner's part of a run: tune it, search for its code, and name its finalists."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from deap import tools
from sklearn.base import clone

from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.random_codes import sparse_random
from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime, until
from codesearch.data.folds import assign_folds
from codesearch.learners.registry import trainer_for
from codesearch.learners.trainer import Resources, Trainer, TrainingSet
from codesearch.model.designs import Designer
from codesearch.scoring.cache import ColumnCache, keys_of, signs_of
from codesearch.scoring.candidate import Problem
from codesearch.scoring.metrics import Metric
from codesearch.scoring.objectives import Guarded, built_in
from codesearch.search.arena import Arena
from codesearch.search.loop import Loop
from codesearch.search.starts import lengthened, starting_matrices
from codesearch.search.state import SearchState
from codesearch.selection.finalists import Entry, Finalist
from codesearch.selection.offsets import decided
from codesearch.selection.refinement import boosted_matrix, can_boost
from codesearch.selection.settings import Learner, Settings
from codesearch.selection.splits import Rows, plan_limits
from codesearch.selection.tuning import tuned_settings

_FRONT_SIZE = 8
_TUNING_SHARE = 0.35  # of a stage's time

TrainerMaker = Callable[[Any, TrainingSet, Resources, int], Trainer]


class Journal:
    """Where a run keeps what a resume needs. This one keeps nothing."""

    def recall(self, learner: str) -> tuple[dict[str, float] | None, SearchState | None]:
        """A learner's tuned settings and search state, as far as they were kept."""
        return None, None

    def keep(self, learner: str, tuned: dict[str, float], state: SearchState | None) -> None:
        """Note a point to resume from. The state will change after this call."""

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        """A search has ended, perhaps early: store the last point, and the best code so far."""


@dataclass(frozen=True)
class Job:
    """What every stage of one run shares."""

    settings: Settings
    labels: Array
    n_samples: int
    rows: Rows
    metric: Metric
    journal: Journal = field(default_factory=Journal)
    new_trainer: TrainerMaker = trainer_for

    def designer(self, learner: Learner, data: TrainingSet, screening: bool = False) -> Designer:
        """Designs and trains this learner's columns on these rows."""
        resources, seed = self.settings.resources(screening), self.settings.random_state
        return Designer(
            data, lambda rows: self.new_trainer(learner.estimator, rows, resources, seed), seed
        )


class Stage:
    """After `search` has returned or raised, `entries` gives the best found."""

    def __init__(self, job: Job, learner: Learner) -> None:
        self._job, self.learner = job, learner
        self.state = SearchState(np.random.default_rng([job.settings.random_state, 3]))
        self.stopped, self.has_delta = "interrupted", True
        self.refined: list[Entry] = []
        self.work: dict[str, float] = {}
        self._judge: tuple[Problem, Array] | None = None
        self._shape = CodingMatrix.of(np.empty((len(job.labels), 0), np.int8))

    def search(self, deadline: float, refine: bool = True) -> None:
        """Tune, then search, going on from the journal's last point."""
        job, started, name = self._job, time.monotonic(), self.learner.name
        settings = job.settings
        tuned, state = job.journal.recall(name)
        if tuned is None:
            resources = replace(settings.resources(), screening=True)
            with until(started + _TUNING_SHARE * (deadline - started)):
                tuned = tuned_settings(
                    self.learner, job.rows.sample, job.rows.folds, resources, settings.random_state
                )
            job.journal.keep(name, tuned, None)
        self.state = state or self.state
        self.learner = Learner(name, clone(self.learner.estimator).set_params(**tuned))
        designer, arena = self._set_up()
        given = None
        if settings.start_from is not None:
            row_classes, distances = self._shape.row_classes, designer.geometry.distances
            given = transferred(settings.start_from, job.labels, row_classes, distances)
        starts = starting_matrices(designer, arena.limits, given, self.state.rng)
        loop = Loop(
            settings.method, designer.geometry.distances, settings.max_evaluations is not None,
            settings.callbacks, lambda state: job.journal.keep(name, tuned, state),
        )  # fmt: skip
        searching, searched = time.monotonic(), None
        try:
            with until(deadline):
                self.stopped = loop.run(arena, starts)
                searched = time.monotonic()
                if refine:
                    self._boost(arena, designer)
        finally:
            self.work = {
                "evaluations": self.state.evaluations,
                "columns_trained": arena.problem.cache.n_trained,
                "tuning_seconds": searching - started,
                "search_seconds": (searched or time.monotonic()) - searching,
            }
            if self.state.population:
                job.journal.flush(self.entries()[0].code, job.labels)

    def entries(self) -> list[Entry]:
        """The best matrix, or points spread along the front; a random one if none was scored."""
        population = self.state.population
        if not population:
            n_codewords, rng = len(self._shape.row_classes), np.random.default_rng(0)
            length = plan_limits(self._job.settings, n_codewords, 1, 1).max_columns
            code = replace(self._shape, entries=sparse_random(n_codewords, length, rng))
            return [Entry("sparse", self.learner, code, ())]
        chosen = population[:1]
        if len(population[0].values) > 2:
            front = tools.sortNondominated(population, len(population), first_front_only=True)[0]
            front.sort(key=lambda one: one.values)
            places = np.unique(np.linspace(0, len(front) - 1, _FRONT_SIZE).round().astype(int))
            chosen = [front[place] for place in places]
        return [
            Entry(
                "searched",
                self.learner,
                replace(self._shape, entries=signs_of(one.keys).T),
                one.values[1:],
            )
            for one in chosen
        ]

    def decided(self, finalists: list[Finalist]) -> list[Finalist]:
        """The finalists, once a user's own objective has had its say on this stage's."""
        if self._judge is None or not self.state.population:
            return finalists
        own = [one for one in finalists if one.entry.terms and one.entry.learner is self.learner]
        others = [one for one in finalists if one not in own]
        (problem, rows), is_held_out = self._judge, self._job.rows.folds >= 0
        if len(self.state.population[0].values) > 2 or not is_held_out.any():
            # A front's terms hold for the decoder that they were scored with.
            return [one for one in own if one.trial.decoder.weights is None] + others
        places = np.where(is_held_out, np.cumsum(is_held_out) - 1, -1)[rows]
        return [decided(one, problem, self._objective(), places) for one in own] + others

    def _boost(self, arena: Arena, designer: Designer) -> None:
        """Only linear columns: the training margins of others are too good to learn from."""
        settings, length = self._job.settings, arena.limits.max_columns
        is_wanted = self.learner.is_linear and not settings.objective_decides
        if not (is_wanted and self.state.population and can_boost(arena.problem, length)):
            return
        best, rng = self.state.population[0], np.random.default_rng([settings.random_state, 5])
        with suppress(OutOfTime):
            pool, starts = list(self.state.pool), [best.keys]
            distances = designer.geometry.distances
            if len(distances) - 1 <= length:  # The tree often suits the learned decoder best.
                tree, shortest = designer.design("decoc").entries, arena.limits.min_columns
                tree = lengthened(tree, max(shortest, tree.shape[1]), distances, designer.seed)
                starts.append(keys_of(tree.T))
            entries = boosted_matrix(arena.problem, starts, pool, length, distances, rng)
            self.refined = [
                Entry("refined", self.learner, replace(self._shape, entries=entries), ())
            ]

    def _set_up(self) -> tuple[Designer, Arena]:
        job, settings, rows = self._job, self._job.settings, self._job.rows
        designer = job.designer(self.learner, rows.sample.subset(rows.searched), screening=True)
        groups = None if rows.groups is None else rows.groups[rows.searched]
        order: Array | slice = slice(None)
        if settings.subclasses:
            self._shape = designer.design("subclass")
            trainer, order = designer.trainer_of(self._shape)
            designer = job.designer(self.learner, trainer.data, screening=True)
            groups = None if groups is None else groups[order]
        trainer, data = designer.trainer, designer.data
        trainer.prepare()
        self.has_delta = trainer.support is not None
        if groups is not None and len(np.unique(groups)) < 2:
            groups = None
        rng = np.random.default_rng([settings.random_state, 4])
        cache = ColumnCache(
            trainer, assign_folds(data.codewords, 3, rng, groups), trainer.resources.memory
        )
        problem = Problem(cache, job.labels, self._shape.row_classes, job.metric)
        if not isinstance(settings.objective, str):
            self._judge = problem, rows.searched[order]
        # Support vectors and trees grow with the rows, though more slowly than they do.
        cost_share = 1.0 if self.learner.is_linear else math.pow(len(data) / job.n_samples, 0.9)
        limits = plan_limits(settings, data.n_codewords, len(data), cost_share)
        return designer, Arena(problem, self._objective(), limits, self.state)

    def _objective(self) -> Guarded:
        settings = self._job.settings
        objective = settings.objective
        if isinstance(objective, str):
            objective = built_in(objective, settings.weights, self.has_delta)
        parts = objective if isinstance(objective, tuple) else (objective,)
        return Guarded((*parts, lambda candidate: candidate.cost) if settings.pareto else parts)
