"""Knowledge distillation: small models of several shapes compete, and the best learns all rows.

The check rows are dealt into two halves. Each half judges a student that, like its teacher,
learned from all other rows. Where the rows are few, the folds take the halves' place.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Generic, TypeVar

import numpy as np

from codesearch.codes.decoders.decoding import HeldOut, best_inverse_temperature
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.data.folds import assign_folds, stratified_sample
from codesearch.model.dense.columns import Support
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer
from codesearch.training.dense.columns import TrainedCode
from codesearch.training.dense.ranking import by_score
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import CrossValidation, ValidatedCode
from codesearch.training.distillation.teacher import Teacher, TransferSet

Shape = TypeVar("Shape")

_TRIAL_SHARE = 0.2  # of the final student's steps, for one that is only judged
_MOST_ROWS = 200_000  # that the final student learns from


class Distillation(ABC, Generic[Shape]):
    """The search over the shapes of students. A subclass says what a shape is."""

    def __init__(self, run: RunData, teacher_run: RunData) -> None:
        """The two runs have the same rows, as the students and as the teacher take them."""
        self.run, self._teacher_run, self.settings = run, teacher_run, run.plan.settings

    @abstractmethod
    def first_shapes(self) -> Iterator[Shape]:
        """The largest shape of each kind that keeps to the limits."""

    def variants(self, shape: Shape) -> Iterable[Shape | None]:
        """Other shapes of about this size, to try once it leads."""
        return ()

    @abstractmethod
    def halved(self, shape: Shape) -> Shape | None:
        """The shape with half as many units, if that is worth trying."""

    @abstractmethod
    def named(self, shape: Shape) -> NamedCode:
        """The code of this shape's students."""

    @abstractmethod
    def student(self, shape: Shape, share: float, taught: TransferSet) -> Model:
        """A model of this shape, trained for this share of the steps."""

    def untempered_losses(self, student: Model, X: Array) -> Array:
        """Classes × rows: the losses on which the temperature is fitted."""
        return student.scorer.answers(X).losses.T

    def tempered(self, student: Model, inverse_temperature: float) -> Model:
        """The student, with its log-odds multiplied so."""
        decoding = replace(dense_scorer(student).decoding, inverse_temperature=inverse_temperature)
        return with_scorer(student, decoding=decoding)

    def support(self, shape: Shape) -> Support | None:
        """The dual variables that a student of the whole sample starts from."""
        return None

    def finalists(self) -> Iterator[ValidatedCode]:
        """The first shapes; variants of the best; and then ever smaller ones while they gain."""
        tried: dict[Shape, ValidatedCode] = {}

        def best() -> Shape:
            leader = by_score(tried.values())[0]
            return next(shape for shape, one in tried.items() if one is leader)

        def trying(shapes: Iterable[Shape | None]) -> Iterator[ValidatedCode]:
            for shape in shapes:
                if shape is not None and shape not in tried:
                    tried[shape] = self._validated(shape)
                    yield tried[shape]

        yield from trying(self.first_shapes())
        if tried:
            yield from trying(self.variants(best()))
            smaller = self.halved(best())
            while smaller is not None and smaller not in tried:
                yield from trying([smaller])
                smaller = self.halved(smaller if self.settings.pareto else best())

    @cached_property
    def teacher(self) -> Teacher:
        """The kernel model that all students learn from."""
        with progress.step("Preparing a teacher"):
            return Teacher.of(self._teacher_run)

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
    def _trial_sets(self) -> list[TransferSet]:
        halves, samples = self.halves, (self._teacher_run.sample, self.run.sample)
        parts = (np.flatnonzero(halves != half) for half in range(max(1, halves.max() + 1)))
        return [self.teacher.transfer_set(*(one.subset(rows) for one in samples)) for rows in parts]

    @cached_property
    def _final_set(self) -> TransferSet:
        wholes = self._teacher_run.samples.data, self.run.samples.data
        rng = np.random.default_rng([self.settings.random_state, 13])
        rows = stratified_sample(wholes[0].codewords, _MOST_ROWS, rng)
        return self.teacher.transfer_set(*(one.subset(rows) for one in wholes))

    def _validated(self, shape: Shape) -> ValidatedCode:
        run, named, n_threads = self.run, self.named(shape), self.settings.resources().n_threads
        with progress.step(f"Trying {shape}"):
            trial = partial(self.student, shape, _TRIAL_SHARE)
            students = list(thread_map(trial, self._trial_sets, n_threads))
        held, is_check = run.is_held_out, self.halves[run.is_held_out] >= 0
        # The search's rows judge nothing, so any student may answer for them.
        X, halves = run.sample.X[held], np.maximum(self.halves[held], 0)
        margins, losses = (np.empty((size, len(X))) for size in named.code.entries.shape[::-1])
        rows = HeldOut(margins, run.sample.codewords[held], run.sample.weights[held], halves)
        for half, student in enumerate(students):
            losses[:, halves == half] = self.untempered_losses(student, X[halves == half])
        judged = losses[:, is_check], rows.classes[is_check], rows.weights[is_check]
        beta = best_inverse_temperature(*judged) if is_check.any() else 1.0
        scorers = [dense_scorer(self.tempered(student, beta)) for student in students]
        for half, scorer in enumerate(scorers):
            margins[:, halves == half] = own = scorer.margins(X[halves == half])
            losses[:, halves == half] = scorer.decoding.losses(own)
        return ValidatedCode(
            named,
            TrainedCode(scorers[0].column_sets, rows, self.support(shape), True),
            CrossValidation.of(scorers[0].decoding, losses, rows, run.metric),
            is_check,
            fit_on_all_rows=partial(self._final, shape, beta),
        )

    def _final(self, shape: Shape, beta: float) -> Model:
        with progress.step("Training on all rows"):
            model = self.tempered(self.student(shape, 1, self._final_set), beta)
        support = dense_scorer(model).support
        return with_scorer(
            model, support=support and support.for_given_rows(self.run.samples.distinct)
        )
