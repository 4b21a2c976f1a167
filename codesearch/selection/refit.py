"""Refits a searched code's linear columns and its decoder together, taught by a kernel model.

The validation rows are dealt into two halves. Each half judges a student that, like its teacher,
learned from all other rows. The length and the view are searched for the budget.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import cast

import numpy as np

from codesearch.codes.configs import PLAIN, ColumnConfig
from codesearch.codes.matrix import CodingMatrix, min_columns
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.core.threads import thread_map
from codesearch.data.folds import assign_folds
from codesearch.decoders.decoder import HeldOut
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.fitted import LearnedDecoder
from codesearch.decoders.fixed import PLAIN_LOSS
from codesearch.decoders.temperature import best_inverse_temperature
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.registry import FOR_REFITS, SPECS
from codesearch.learners.trainer import TrainingSet
from codesearch.model.blocks import Block
from codesearch.model.model import Model
from codesearch.model.rounding import rounded
from codesearch.model.student import Lessons, taught
from codesearch.model.trainers import Trainers
from codesearch.model.training import TrainedCode, train_code
from codesearch.search.starts import lengthened
from codesearch.selection.budget import overrun
from codesearch.selection.cross_validation import CrossValidation
from codesearch.selection.entry import Entry
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner, too_much_for_kernels
from codesearch.selection.limits import longest_allowed
from codesearch.selection.ranking import by_score
from codesearch.selection.searching import Found
from codesearch.selection.teacher import Course, Teacher
from codesearch.selection.validation import Finalist
from codesearch.views.fitting import plain_ranks
from codesearch.views.view import View

REFITTED = "refitted"
_FEWEST_ROWS = 120  # Fewer make a poor teacher, and cannot show a gain.
_STEPS_PER_ROW, _MOST_STEPS = 6, 12_000
_MOST_WEIGHTS = 2**16
_KNOTS = (33, 17, 9, 5)  # of a ranked view
_KEPT_COLUMNS = 0.75  # A view may take the room of no more than the rest.


def refitted(job: Job, searches: list[Found]) -> list[Finalist]:
    """The students worth comparing; as many as the time allows."""
    finalists: list[Finalist] = []
    if _is_wanted(job):
        try:
            finalists.extend(_School(job, searches).finalists())
        except OutOfTime:
            job.remarks.note("The time ran out before the refit was done.")
    return finalists


def _is_wanted(job: Job) -> bool:
    settings, samples, rows = job.settings, job.samples, job.rows
    is_cheap = any(learner.spec.is_cheap for learner in job.learners)
    is_free = isinstance(settings.learner, str | None) and settings.decoder in (None, "learned")
    is_given = settings.code is not None or settings.loss is not None or settings.subclasses
    has_teacher = not (samples.preprocessor.is_sparse or too_much_for_kernels(samples))
    return bool(
        settings.refit and not settings.objective_decides and is_free and not is_given
        and (settings.has_budget or settings.pareto or is_cheap)
        and has_teacher and len(rows.sample) >= _FEWEST_ROWS
        and (rows.is_validation & rows.is_held_out).sum() >= 2
    )  # fmt: skip


@dataclass(frozen=True)
class _Plan:
    """A student's shape. It has the standard view if there are no knots."""

    n_columns: int
    n_knots: int = 0


class _School:
    """What the students of one run share."""

    def __init__(self, job: Job, searches: list[Found]) -> None:
        spec = SPECS[FOR_REFITS]
        found = next((one for one in searches if one.learner.spec is spec), searches[0])
        self.job, self._lessons = job, dict[tuple[int, int], Lessons]()
        self.learner = (
            found.learner if found.learner.spec is spec else Learner(spec, spec.estimator())
        )
        self.start = max(reversed(found.entries), key=lambda entry: entry.code.n_columns).code
        self._may_rank = (job.settings.has_budget or job.settings.pareto) and job.settings.scale
        if (named := job.settings.named_views()) is not None:
            self._may_rank = "ranked" in named

    def finalists(self) -> Iterator[Finalist]:
        """The longest that fits in each view, then ever shorter ones in the best view."""
        settings = self.job.settings
        if not (longest := self._longest(0)):
            return
        plans = [_Plan(longest)]
        if self._may_rank and "ranked" in self.teacher.views:
            ranked = (_Plan(self._longest(n_knots), n_knots) for n_knots in _KNOTS)
            plans += [plan for plan in ranked if plan.n_columns >= _KEPT_COLUMNS * longest][:1]
        tried = {}
        for plan in plans:
            tried[one := self._finalist(plan)] = plan
            yield one
        plan = tried[best := by_score(tried)[0]]
        is_free = not settings.n_columns and (settings.has_budget or settings.pareto)
        while is_free and plan.n_columns // 2 >= min_columns(len(self.job.samples.labels)):
            yield (one := self._finalist(plan := replace(plan, n_columns=plan.n_columns // 2)))
            if (best := by_score([best, one])[0]) is not one and not settings.pareto:
                return

    @cached_property
    def teacher(self) -> Teacher:
        with progress.step("Preparing a teacher"):
            return Teacher.of(self.job)

    @cached_property
    def halves(self) -> Array:
        """For each of the sample's rows, the student that it judges, or −1."""
        rows, rng = self.job.rows, np.random.default_rng([self.job.settings.random_state, 9])
        judges, halves = rows.is_validation & rows.is_held_out, np.full(len(rows.sample), -1)
        groups = None if rows.groups is None else rows.groups[judges]
        halves[judges] = 0
        if groups is None or len(np.unique(groups)) > 1:
            halves[judges] = np.maximum(
                assign_folds(rows.sample.codewords[judges], 2, rng, groups), 0
            )
        return halves

    @cached_property
    def _courses(self) -> list[Course]:
        halves, sample = self.halves, self.job.rows.sample
        parts = (np.flatnonzero(halves != half) for half in range(halves.max() + 1))
        return [self.teacher.course(sample.subset(rows)) for rows in parts]

    @cached_property
    def _final_course(self) -> Course:
        return self.teacher.course(self.job.samples.data)

    @cached_property
    def _distances(self) -> Array:
        trainers = self.job.search_trainers(self.learner, screening=False)
        return trainers.designer(PLAIN).geometry.distances

    def _longest(self, n_knots: int) -> int:
        """The most columns within the limits, or 0. Cost and size follow from the shapes."""
        job, settings, data = self.job, self.job.settings, self.job.rows.sample
        n_classes, n_features = data.n_codewords, data.X.shape[1]
        most = min(
            longest_allowed(n_classes), math.inf if settings.has_budget else self.start.n_columns
        )
        most = min(settings.n_columns or most, settings.max_columns or math.inf)
        most = min(most, _MOST_WEIGHTS // (n_features + 2 * n_classes))
        view = plain_ranks(data, n_knots) if n_knots else View()
        for n in range(int(most), (settings.n_columns or min_columns(n_classes)) - 1, -1):
            block = Block(
                view, LinearBank(np.ones((n, n_features)), np.ones(n)), np.arange(n), None
            )
            weights, code = np.ones((n_classes, 2 * n)), CodingMatrix.of(np.ones((n_classes, n)))
            decoder = LearnedDecoder(code, "learned", PLAIN_LOSS, 0.0, weights, weights[:, 0])
            if not overrun(
                job.model_of((block,), Decoding(decoder, 1.0, job.metric.costs)), settings
            ):
                return n
        return 0

    def _finalist(self, plan: _Plan) -> Finalist:
        job, rows, courses = self.job, self.job.rows, self._courses
        entries = lengthened(
            self.start.entries, plan.n_columns, self._distances, job.settings.random_state
        )
        code = CodingMatrix.of(entries).configured(
            ColumnConfig("ranked") if plan.n_knots else PLAIN
        )
        n_threads = job.settings.resources().n_threads
        with progress.step(f"Refitting {plan.n_columns} columns"):
            students = list(
                thread_map(partial(self._student, code, plan.n_knots), courses, n_threads)
            )
        held, is_validation = rows.is_held_out, self.halves[rows.is_held_out] >= 0
        # The search's rows judge nothing, so any student may answer for them.
        X, halves = rows.sample.X[held], np.maximum(self.halves[held], 0)
        margins = np.empty((plan.n_columns, len(X)), np.float32)
        losses = np.empty((len(entries), len(X)))
        for half, student in enumerate(students):
            margins[:, halves == half] = own = student.blocks[0].margins(X[halves == half])
            losses[:, halves == half] = student.decoding.losses(own)
        held_out = HeldOut(margins, rows.sample.codewords[held], rows.sample.weights[held], halves)
        beta = best_inverse_temperature(
            losses[:, is_validation],
            held_out.classes[is_validation],
            held_out.weights[is_validation],
        )
        decoding = replace(students[0].decoding, inverse_temperature=beta)
        before = self._columns(code, plan.n_knots, rows.sample)
        return Finalist(
            Entry(REFITTED, self.learner, code, ()),
            TrainedCode(students[0].blocks, held_out, before.support, True),
            CrossValidation.of(decoding, losses, held_out, job.metric), is_validation,
            fit_on_all_rows=partial(self._final, code, plan.n_knots, beta),
        )  # fmt: skip

    def _final(self, code: CodingMatrix, n_knots: int, beta: float) -> Model:
        with progress.step("Refitting on all rows"):
            model = self._student(code, n_knots, self._final_course)
        support = model.support and model.support.for_given_rows(self.job.samples.distinct)
        return replace(
            model, decoding=replace(model.decoding, inverse_temperature=beta), support=support
        )

    def _columns(self, code: CodingMatrix, n_knots: int, data: TrainingSet) -> TrainedCode:
        """The plain SVMs, from before the refit."""
        settings, view = self.job.settings, plain_ranks(data, n_knots) if n_knots else View()
        trainers = Trainers.on(
            replace(data, X=view(data.X)), None, self.learner.estimator,
            replace(settings.resources(screening=True), n_threads=1), settings.random_state,
        )  # fmt: skip
        trained = train_code(trainers, CodingMatrix.of(code.entries))
        support = trained.support and replace(trained.support, kind="before-refit")
        return replace(trained, blocks=(replace(trained.blocks[0], view=view),), support=support)

    def _student(self, code: CodingMatrix, n_knots: int, course: Course) -> Model:
        """It learns from the course's rows alone. Its `support` is from before the refit."""
        before, seed = self._columns(code, n_knots, course.data), self.job.settings.random_state
        (block,), key = before.blocks, (id(course), n_knots)
        if key not in self._lessons:
            self._lessons[key] = course.lessons(block.view, np.random.default_rng([seed, 10]))
        bank, decoder = taught(
            cast(LinearBank, block.bank), code, self._lessons[key],
            min(_STEPS_PER_ROW * len(course.data), _MOST_STEPS), np.random.default_rng([seed, 11]),
        )  # fmt: skip
        samples, decoding = self.job.samples, Decoding(decoder, 1.0, self.job.metric.costs)
        blocks = (replace(block, bank=bank),)
        model = Model(samples.labels, samples.preprocessor, blocks, decoding, before.support)
        return rounded(model) if self.job.settings.int8 else model
