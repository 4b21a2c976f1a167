"""Lets small models compete whose columns and decoder are trained together, by a teacher.

The validation rows are dealt into two halves. Each half judges a student that, like its teacher,
learned from all other rows. The kind, the size and the view are searched for the budget.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from codesearch.codes.configs import PLAIN
from codesearch.codes.matrix import CodingMatrix, min_columns
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD, VIEWS
from codesearch.core.stopping import OutOfTime
from codesearch.core.threads import thread_map
from codesearch.data.folds import assign_folds
from codesearch.decoders.decoder import HeldOut
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.temperature import best_inverse_temperature
from codesearch.learners.registry import FOR_REFITS, SPECS
from codesearch.model.model import Model
from codesearch.model.rounding import rounded
from codesearch.model.training import TrainedCode
from codesearch.selection.budget import learners_that_may_fit
from codesearch.selection.cross_validation import CrossValidation
from codesearch.selection.entry import Entry
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner, specs_of, too_much_for_kernels
from codesearch.selection.ranking import by_score
from codesearch.selection.searching import Found
from codesearch.selection.settings import Settings
from codesearch.selection.students import KernelStudents, LinearStudents, Shape, Students
from codesearch.selection.teacher import Course, Teacher
from codesearch.selection.validation import Finalist

_FEWEST_ROWS = 120  # Fewer make a poor teacher, and cannot show a gain.
_STEPS_PER_ROW, _STEPS = 6, (3000, 12_000)  # and the fewest and the most in all
_ROOMY = 2  # times the shortest code's length
_TRIAL_SHARE = 0.2  # of the final student's steps, for one that is only judged


def contenders(job: Job) -> list[Learner]:
    """The learners to search. Where students have room they nearly always win, so it is brief.

    A user who says how long to search gets the whole search.
    """
    settings, n_classes = job.settings, len(job.samples.labels)
    has_students = settings.has_budget and _is_wanted(job) and job.rows.can_choose
    if has_students:
        ova = CodingMatrix.of(FIXED_LENGTH["ova"](n_classes))
        shapes = LinearStudents(job, job.learners[0], ova, [STANDARD]).largest()
        has_students = any(one.n_units >= _ROOMY * min_columns(n_classes) for one in shapes)
    learners = learners_that_may_fit(job, has_students)
    is_told = settings.max_evaluations or settings.max_time or settings.patience
    if not has_students or is_told or settings.pareto or settings.n_columns or settings.decoder:
        return learners
    return [_brief(learner) for learner in learners]


def _brief(learner: Learner) -> Learner:
    """A search of views starts from a tree, in place of a long random code."""
    blocks = (*(name for name in learner.spec.blocks if name in FIXED_LENGTH), "decoc")
    return replace(learner, spec=replace(learner.spec, blocks=blocks), is_brief=True)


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
    is_free = settings.decoder in (None, "learned")
    is_given = settings.code is not None or settings.loss is not None or settings.subclasses
    has_teacher = not (samples.preprocessor.is_sparse or too_much_for_kernels(samples))
    return bool(
        settings.refit and not settings.objective_decides and is_free and not is_given
        and (_wants_linear_students(job) or _prototype_views(settings))
        and has_teacher and len(rows.sample) >= _FEWEST_ROWS
        and (rows.is_validation & rows.is_held_out).sum() >= 2
    )  # fmt: skip


def _wants_linear_students(job: Job) -> bool:
    """Not in place of another learner that the user named."""
    settings = job.settings
    if settings.learner is None and (settings.has_budget or settings.pareto):
        return True
    return any(learner.spec is SPECS[FOR_REFITS] for learner in job.learners)


def _student_views(settings: Settings) -> tuple[str, ...]:
    if (named := settings.named_views()) is not None:
        return named
    return VIEWS if (settings.has_budget or settings.pareto) and settings.scale else ()


def _prototype_views(settings: Settings) -> list[str]:
    """The learned views in which prototypes are columns of the run's own kernel learner."""
    spec = specs_of(settings)[-1]
    if not settings.has_budget or settings.gamma is not None:
        return []
    return [view for view in _student_views(settings) if view in spec.prototype_views]


class _School:
    """What the students of one run share."""

    def __init__(self, job: Job, searches: list[Found]) -> None:
        self.job, self._searches = job, searches

    def finalists(self) -> Iterator[Finalist]:
        """The largest of each kind that fits in each view, then ever smaller ones like the best."""
        settings, tried = self.job.settings, {}
        for kind in self._kinds():
            for shape in kind.largest():
                if shape.view != "ranked" or "ranked" in self.teacher.views:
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

    def _kinds(self) -> Iterator[Students]:
        job, settings, spec = self.job, self.job.settings, SPECS[FOR_REFITS]
        found = self._searches[0]  # the cheapest learner's
        is_linear = found.learner.name == spec.name
        learner = found.learner if is_linear else Learner(spec, spec.estimator())
        if _wants_linear_students(job):
            start = max(reversed(found.entries), key=lambda entry: entry.code.n_columns).code
            is_ranked = "ranked" in _student_views(settings)
            yield LinearStudents(job, learner, start, [STANDARD, *["ranked"] * is_ranked])
        if views := _prototype_views(settings):
            tree = job.search_trainers(learner, screening=False).designer(PLAIN).design("decoc")
            if (settings.n_columns or 0) <= tree.n_columns <= (settings.max_columns or np.inf):
                own = replace(self.teacher.learner, spec=specs_of(settings)[-1])
                yield KernelStudents(job, own, tree, views)

    def _finalist(self, kind: Students, shape: Shape) -> Finalist:
        job, rows, code = self.job, self.job.rows, kind.code(shape)
        trial = partial(self._student, kind, shape, _TRIAL_SHARE)
        with progress.step(f"Refitting {shape.n_units} {kind.units}"):
            students = list(thread_map(trial, self._courses, job.settings.resources().n_threads))
        held, is_validation = rows.is_held_out, self.halves[rows.is_held_out] >= 0
        # The search's rows judge nothing, so any student may answer for them.
        X, halves = rows.sample.X[held], np.maximum(self.halves[held], 0)
        margins = np.empty((code.n_columns, len(X)), np.float32)
        losses = np.empty((len(code.entries), len(X)))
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
        support = kind.before(shape, rows.sample).support
        return Finalist(
            Entry(kind.name, kind.learner, code, ()),
            TrainedCode(students[0].blocks, held_out, support, True),
            CrossValidation.of(decoding, losses, held_out, job.metric), is_validation,
            fit_on_all_rows=partial(self._final, kind, shape, beta),
        )  # fmt: skip

    def _final(self, kind: Students, shape: Shape, beta: float) -> Model:
        with progress.step("Refitting on all rows"):
            model = self._student(kind, shape, 1, self._final_course)
        support = model.support and model.support.for_given_rows(self.job.samples.distinct)
        return replace(
            model, decoding=replace(model.decoding, inverse_temperature=beta), support=support
        )

    def _student(self, kind: Students, shape: Shape, share: float, course: Course) -> Model:
        """With this share of the steps. Its `support` is from before the refit."""
        samples, before = self.job.samples, kind.before(shape, course.data)
        n_steps = round(share * np.clip(_STEPS_PER_ROW * len(course.data), *_STEPS))
        rng = np.random.default_rng([self.job.settings.random_state, 11])
        block, decoder = kind.taught(shape, before, course, n_steps, rng)
        decoding = Decoding(decoder, 1.0, self.job.metric.costs)
        model = Model(samples.labels, samples.preprocessor, (block,), decoding, before.support)
        return rounded(model) if self.job.settings.int8 else model
