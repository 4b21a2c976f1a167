"""Lets small models compete whose columns and decoder are trained together, by a teacher.

The check rows are dealt into two halves. Each half judges a student that, like its teacher,
learned from all other rows. Where the rows are few, the folds take the halves' place.
The kind, the size and the view are searched for the budget.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from codesearch.codes.decoders.decoding import Decoding, HeldOut, best_inverse_temperature
from codesearch.codes.matrix import PLAIN
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.data.folds import assign_folds
from codesearch.learners.catalog import FOR_REFITS, SPECS
from codesearch.learners.views.catalog import available_views
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import Model
from codesearch.training.dense.columns import TrainedCode
from codesearch.training.dense.learner_plans import LearnerPlan, learner_specs
from codesearch.training.dense.method import run_pipeline
from codesearch.training.dense.ranking import by_score
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.searching import SearchOutcome
from codesearch.training.dense.validation import CrossValidation, Finalist
from codesearch.training.distillation.network import effort_for
from codesearch.training.distillation.students import (
    KernelStudents,
    LinearStudents,
    Students,
    StudentShape,
)
from codesearch.training.distillation.teacher import Teacher, TransferSet
from codesearch.training.method import Journal
from codesearch.training.result import SearchResult

_STEPS_PER_ROW, _STEPS = 6, (3000, 12_000)  # and the fewest and the most in all
_TRIAL_SHARE = 0.2  # of the final student's steps, for one that is only judged


def run_with_students(
    run: RunData, journal: Journal | None = None, seconds_spent: float = 0.0
) -> SearchResult:
    """A whole run, in which the students of its plan compete too."""
    return run_pipeline(run, journal, _students, seconds_spent)


def _students(run: RunData, outcomes: list[SearchOutcome]) -> Iterator[Finalist]:
    if (run.is_check & run.is_held_out).sum() >= 2:
        yield from Distillation(run, outcomes).finalists()


class Distillation:
    """What the students of one run share."""

    def __init__(self, run: RunData, searches: list[SearchOutcome]) -> None:
        self.run, self._searches = run, searches

    def finalists(self) -> Iterator[Finalist]:
        """The largest of each kind that fits in each view, then ever smaller ones like the best."""
        settings = self.run.plan.settings
        tried: dict[Finalist, tuple[Students, StudentShape]] = {}
        for kind in self._kinds():
            for shape in kind.largest():
                is_new = (kind, shape) not in tried.values()
                if is_new and (shape.view != "ranked" or self.teacher.uses_ranks):
                    tried[one := self._finalist(kind, shape)] = kind, shape
                    yield one
        if not tried or not (settings.has_budget or settings.pareto):
            return
        kind, shape = tried[best := by_score(tried)[0]]
        while smaller := kind.halved(shape):
            yield (one := self._finalist(kind, shape := smaller))
            if (best := by_score([best, one])[0]) is not one and not settings.pareto:
                return

    @cached_property
    def teacher(self) -> Teacher:
        with progress.step("Preparing a teacher"):
            return Teacher.of(self.run)

    @cached_property
    def halves(self) -> Array:
        """For each of the sample's rows, the student that it judges, or −1."""
        rows, rng = self.run, np.random.default_rng([self.run.plan.settings.random_state, 9])
        if rows.plan.rows.n_judges:
            return rows.folds
        judges, halves = rows.is_check & rows.is_held_out, np.full(len(rows.sample), -1)
        groups = None if rows.groups is None else rows.groups[judges]
        halves[judges] = 0
        if groups is None or len(np.unique(groups)) > 1:
            halves[judges] = np.maximum(
                assign_folds(rows.sample.codewords[judges], 2, rng, groups), 0
            )
        return halves

    @cached_property
    def _courses(self) -> list[TransferSet]:
        halves, sample = self.halves, self.run.sample
        parts = (np.flatnonzero(halves != half) for half in range(halves.max() + 1))
        return [self.teacher.course(sample.subset(rows)) for rows in parts]

    @cached_property
    def _final_course(self) -> TransferSet:
        return self.teacher.course(self.run.samples.data)

    def _kinds(self) -> Iterator[Students]:
        run, plan, spec = self.run, self.run.plan, SPECS[FOR_REFITS]
        outcome = self._searches[0]  # the cheapest learner's
        is_linear = outcome.learner.name == spec.name
        learner = outcome.learner if is_linear else LearnerPlan(spec, spec.estimator())
        if plan.student_views:
            start = max(reversed(outcome.codes), key=lambda named: named.code.n_columns).code
            yield LinearStudents(run, learner, start, plan.student_views)
        if plan.prototype_views:
            tree, settings = (
                run.search_trainers(learner).designer(PLAIN).design("decoc"),
                plan.settings,
            )
            if (settings.n_columns or 0) <= tree.n_columns <= (settings.max_columns or np.inf):
                own = replace(
                    self.teacher.learner, spec=learner_specs(settings)[-1], views=available_views()
                )
                yield KernelStudents(run, own, tree, plan.prototype_views)

    def _finalist(self, kind: Students, shape: StudentShape) -> Finalist:
        run, rows, code = self.run, self.run, kind.code(shape)
        trial = partial(self._student, kind, shape, _TRIAL_SHARE)
        with progress.step(f"Refitting {shape.n_units} {kind.units}"):
            students = list(
                thread_map(trial, self._courses, run.plan.settings.resources().n_threads)
            )
        held, is_check = rows.is_held_out, self.halves[rows.is_held_out] >= 0
        # The search's rows judge nothing, so any student may answer for them.
        X, halves = rows.sample.X[held], np.maximum(self.halves[held], 0)
        margins = np.empty((code.n_columns, len(X)), np.float32)
        losses = np.empty((len(code.entries), len(X)))
        for half, student in enumerate(students):
            margins[:, halves == half] = own = student.blocks[0].margins(X[halves == half])
            losses[:, halves == half] = student.decoding.losses(own)
        held_out = HeldOut(margins, rows.sample.codewords[held], rows.sample.weights[held], halves)
        beta = best_inverse_temperature(
            losses[:, is_check],
            held_out.classes[is_check],
            held_out.weights[is_check],
        )
        decoding = replace(students[0].decoding, inverse_temperature=beta)
        support = kind.before(shape, rows.sample).support
        return Finalist(
            NamedCode(kind.name, kind.learner, code, ()),
            TrainedCode(students[0].blocks, held_out, support, True),
            CrossValidation.of(decoding, losses, held_out, run.metric),
            is_check,
            fit_on_all_rows=partial(self._final, kind, shape, beta),
        )

    def _final(self, kind: Students, shape: StudentShape, beta: float) -> Model:
        with progress.step("Refitting on all rows"):
            model = self._student(kind, shape, 1, self._final_course)
        support = model.support and model.support.for_given_rows(self.run.samples.distinct)
        return replace(
            model, decoding=replace(model.decoding, inverse_temperature=beta), support=support
        )

    def _student(
        self, kind: Students, shape: StudentShape, share: float, course: TransferSet
    ) -> Model:
        """With this share of the steps. Its `support` is from before the refit."""
        samples, before = self.run.samples, kind.before(shape, course.data)
        share *= effort_for(shape.n_units * (course.data.X.shape[1] + len(samples.labels)))
        n_steps = round(share * np.clip(_STEPS_PER_ROW * len(course.data), *_STEPS))
        rng = np.random.default_rng([self.run.plan.settings.random_state, 11])
        block, decoder = kind.taught(shape, before, course, n_steps, rng)
        decoding = Decoding(decoder, 1.0, self.run.metric.costs)
        model = Model(samples.labels, samples.preprocessor, (block,), decoding, before.support)
        return rounded(model) if self.run.plan.settings.int8 else model
