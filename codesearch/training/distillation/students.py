"""The two kinds of student: the shapes that fit the limits, and how one is trained."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from codesearch.codes.decoders.decoding import Decoder, Decoding
from codesearch.codes.decoders.fitted import LearnedDecoder
from codesearch.codes.decoders.fixed import PLAIN_LOSS
from codesearch.codes.matrix import PLAIN, CodingMatrix, ColumnConfig, min_columns
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.learners.catalog import FOR_REFITS, SPECS
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.linear import WeightedView, WhitenedView
from codesearch.learners.views.ranked import plain_ranks
from codesearch.learners.views.view import BaseView, StandardView
from codesearch.model.dense.columns import ColumnSet, Support
from codesearch.model.dense.rounding import rounded
from codesearch.model.dense.scorer import DenseScorer
from codesearch.model.model import Model
from codesearch.training.dense.budget import overrun
from codesearch.training.dense.columns import TrainedCode, train_code
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan, learner_specs
from codesearch.training.dense.plan import longest_allowed, usual_length
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.searching import SearchOutcome
from codesearch.training.dense.starts import lengthened
from codesearch.training.distillation.network import effort_for, taught_columns
from codesearch.training.distillation.pipeline import Distillation
from codesearch.training.distillation.prototypes import (
    prototype_bank,
    summing_decoder,
    taught_prototypes,
)
from codesearch.training.distillation.teacher import TransferSet

_MOST_WEIGHTS = 2**16
_STEPS_PER_ROW, _STEPS = 6, (3000, 12_000)  # and the fewest and the most in all
_KNOTS = (33, 17, 9, 5)  # of a ranked view
_KEPT_UNITS = 0.75  # A view may take the room of no more than the rest.
_ROWS_PER_PROTOTYPE = 3
_FEWEST_AXES, _GAINS = 3, (1, 1.3)


@dataclass(frozen=True)
class StudentShape:
    """The number of columns or prototypes, and the view."""

    n_units: int
    view: str
    n_knots: int = 0
    n_axes: int | None = None  # of a whitened view that keeps only some

    def first_view(self, data: TrainingSet) -> BaseView:
        """With tables of the final size, and no weights yet."""
        ones = np.ones(data.X.shape[1], np.float32)
        if self.n_knots:
            return plain_ranks(data.X, data.weights, self.n_knots)
        if self.view == "whitened":
            return WhitenedView(np.diag(ones)[:, : self.n_axes])
        return StandardView() if self.view == STANDARD else WeightedView(ones)


@dataclass(frozen=True, eq=False)
class Students:
    """One kind, in any shape. It begins as the learner's SVMs of the code that `start` gives."""

    name: ClassVar[str]
    units: ClassVar[str]
    run: RunData
    learner: LearnerPlan
    start: CodingMatrix
    views: Sequence[str]  # the cheapest first

    def largest(self) -> Iterator[StudentShape]:
        """For each view that leaves room enough."""
        if first := self._largest(StudentShape(0, self.views[0])):
            yield first
            for view in self.views[1:]:
                shapes = (StudentShape(0, view, n) for n in (_KNOTS if view == "ranked" else [0]))
                fitting = filter(None, map(self._largest, shapes))
                roomy = (one for one in fitting if one.n_units >= _KEPT_UNITS * first.n_units)
                yield from filter(None, [next(roomy, None)])
                if view == "whitened":
                    yield from self._narrowed(first.n_units)

    def _narrowed(self, n_units: int) -> Iterator[StudentShape]:
        """With as many axes as leave room for these units, and for some more."""
        axes = range(self.run.sample.X.shape[1] - 1, _FEWEST_AXES - 1, -1)

        def largest(n_axes: int) -> StudentShape:
            blank = StudentShape(0, "whitened", n_axes=n_axes)
            return self._largest(blank) or blank

        for gain in _GAINS:
            at = bisect.bisect_left(axes, gain * n_units, key=lambda n: largest(n).n_units)
            yield from map(largest, axes[at : at + 1])

    def code(self, shape: StudentShape) -> CodingMatrix:
        """With the config of its columns."""
        raise NotImplementedError

    def before(self, shape: StudentShape, data: TrainingSet) -> TrainedCode:
        """The plain SVMs, from before the refit."""
        settings, view = self.run.plan.settings, shape.first_view(data)
        trainers = Trainers.on(
            replace(data, X=view(data.X)),
            None,
            self.learner.estimator,
            replace(settings.resources(screening=True), n_threads=1),
            settings.random_state,
        )
        trained = train_code(trainers, CodingMatrix.of(self.code(shape).entries))
        support = trained.support and replace(trained.support, kind="before-refit")
        return replace(
            trained, column_sets=(replace(trained.column_sets[0], view=view),), support=support
        )

    def taught(
        self,
        shape: StudentShape,
        before: TrainedCode,
        transfer_set: TransferSet,
        n_steps: int,
        rng: np.random.Generator,
    ) -> tuple[ColumnSet, Decoder]:
        """It learns from the transfer_set's rows alone."""
        raise NotImplementedError

    @property
    def allowed(self) -> range:
        """The numbers of units, whatever they cost."""
        raise NotImplementedError

    def _blank(self, n_units: int, view: BaseView) -> tuple[Any, Decoder]:
        """A bank and a decoder with this shape's cost and size."""
        raise NotImplementedError

    def _largest(self, shape: StudentShape) -> StudentShape | None:
        run, view, allowed = self.run, shape.first_view(self.run.sample), self.allowed

        def is_over(n_units: int) -> bool:
            bank, decoder = self._blank(n_units, view)
            column_set = ColumnSet(view, bank, np.arange(decoder.code.n_columns), None)
            model = run.model_of((column_set,), Decoding(decoder, 1.0, run.metric.costs))
            return bool(overrun(model, run.plan.settings))

        count = bisect.bisect_left(allowed, True, key=is_over)
        return replace(shape, n_units=allowed[count - 1]) if count else None


class LinearStudents(Students):
    """A searched code's linear columns, with the learned decoder."""

    name, units = "refitted", "columns"

    def code(self, shape: StudentShape) -> CodingMatrix:
        seed = self.run.plan.settings.random_state
        entries = lengthened(self.start.entries, shape.n_units, self._distances, seed)
        return CodingMatrix.of(entries).configured(ColumnConfig(shape.view))

    def taught(
        self,
        shape: StudentShape,
        before: TrainedCode,
        transfer_set: TransferSet,
        n_steps: int,
        rng: np.random.Generator,
    ) -> tuple[ColumnSet, Decoder]:
        column_set: Any = before.column_sets[0]
        scaled_set = transfer_set.scaled_set(column_set.view)
        bank, decoder = taught_columns(column_set.bank, self.code(shape), scaled_set, n_steps, rng)
        return replace(column_set, bank=bank), decoder

    @cached_property
    def _distances(self) -> Array:
        trainers = self.run.search_trainers(self.learner)
        return trainers.designer(PLAIN).geometry.distances

    @property
    def allowed(self) -> range:
        settings, data = self.run.plan.settings, self.run.sample
        most = min(
            settings.n_columns or longest_allowed(data.n_codewords),
            settings.n_columns
            or (math.inf if settings.has_budget else usual_length(data.n_codewords)),
            settings.max_columns or math.inf,
            _MOST_WEIGHTS // (data.X.shape[1] + 2 * data.n_codewords),
        )
        return range(settings.n_columns or min_columns(data.n_codewords), int(most) + 1)

    def _blank(self, n_units: int, view: BaseView) -> tuple[Any, Decoder]:
        data = self.run.sample
        weights = np.ones((data.n_codewords, 2 * n_units))
        code = CodingMatrix.of(weights[:, :n_units])
        decoder = LearnedDecoder(code, "learned", PLAIN_LOSS, 0.0, weights, weights[:, 0])
        return LinearBank(np.ones((n_units, data.X.shape[1])), np.ones(n_units)), decoder


class KernelStudents(Students):
    """A tree's kernel columns, on prototypes that they all share."""

    name, units = "prototypes", "prototypes"

    def code(self, shape: StudentShape) -> CodingMatrix:
        return self.start.configured(self.learner.config(shape.view, {}))

    def taught(
        self,
        shape: StudentShape,
        before: TrainedCode,
        transfer_set: TransferSet,
        n_steps: int,
        rng: np.random.Generator,
    ) -> tuple[ColumnSet, Decoder]:
        (column_set,) = before.column_sets
        code = self.code(shape)
        classes = transfer_set.data.codewords
        # The classes take turns, each with its rows in a random order.
        order = np.lexsort((rng.random(len(classes)), classes))
        turns = np.arange(len(classes)) - np.searchsorted(classes[order], classes[order])
        shares = (turns + 0.5) / np.sqrt(np.bincount(classes))[classes[order]]
        starts = np.resize(order[np.argsort(shares, kind="stable")], shape.n_units)
        scaled_set = transfer_set.scaled_set(column_set.view)
        view, bank = taught_prototypes(column_set.view, starts, code, scaled_set, n_steps, rng)
        return replace(column_set, view=view, bank=bank), summing_decoder(code)

    @property
    def allowed(self) -> range:
        data = self.run.sample
        most = _MOST_WEIGHTS // (data.X.shape[1] + data.n_codewords)
        return range(2, min(most, len(data) // _ROWS_PER_PROTOTYPE) + 1)

    def _blank(self, n_units: int, view: BaseView) -> tuple[Any, Decoder]:
        rng, data = np.random.default_rng(0), self.run.sample
        output = rng.random((data.n_codewords, n_units + 1))
        bank = prototype_bank(
            view, np.ones((n_units, view.width(data.X.shape[1]))), output, self.start
        )
        return bank, summing_decoder(self.start)


class Student(NamedTuple):
    """A kind of student, in one shape."""

    kind: Students
    shape: StudentShape

    def __str__(self) -> str:
        return f"{self.shape.n_units} {self.kind.units}"


class StudentSearch(Distillation[Student]):
    """The students of a dense run's plan. Their linear columns start from the cheapest search's."""

    def __init__(self, run: RunData, outcome: SearchOutcome) -> None:
        super().__init__(run, run)
        self._outcome = outcome

    def first_shapes(self) -> Iterator[Student]:
        for kind in self._kinds():
            for shape in kind.largest():
                if shape.view != "ranked" or self.teacher.uses_ranks:
                    yield Student(kind, shape)

    def halved(self, shape: Student) -> Student | None:
        half = shape.shape.n_units // 2
        if half in shape.kind.allowed and (self.settings.has_budget or self.settings.pareto):
            return Student(shape.kind, replace(shape.shape, n_units=half))
        return None

    def named(self, shape: Student) -> NamedCode:
        return NamedCode(shape.kind.name, shape.kind.learner, shape.kind.code(shape.shape), ())

    def support(self, shape: Student) -> Support | None:
        return shape.kind.before(shape.shape, self.run.sample).support

    def student(self, shape: Student, share: float, taught: TransferSet) -> Model:
        (kind, own), data, samples = shape, taught.data, self.run.samples
        share *= effort_for(own.n_units * (data.X.shape[1] + len(samples.labels)))
        n_steps = round(share * np.clip(_STEPS_PER_ROW * len(data), *_STEPS))
        before = kind.before(own, data)
        rng = np.random.default_rng([self.settings.random_state, 11])
        columns, decoder = kind.taught(own, before, taught, n_steps, rng)
        decoding = Decoding(decoder, 1.0, self.run.metric.costs)
        scorer = DenseScorer((columns,), decoding, before.support, is_distilled=True)
        model = Model(samples.labels, samples.preprocessor, scorer)
        return rounded(model) if self.settings.int8 else model

    def _kinds(self) -> Iterator[Students]:
        run, plan, spec, outcome = self.run, self.run.plan, SPECS[FOR_REFITS], self._outcome
        is_linear, settings = outcome.learner.name == spec.name, self.settings
        learner = outcome.learner if is_linear else LearnerPlan(spec, spec.estimator())
        if plan.student_views:
            start = max(reversed(outcome.codes), key=lambda named: named.code.n_columns).code
            yield LinearStudents(run, learner, start, plan.student_views)
        if plan.prototype_views:
            tree = run.search_trainers(learner).designer(PLAIN).design("decoc")
            if (settings.n_columns or 0) <= tree.n_columns <= (settings.max_columns or np.inf):
                spec, views = learner_specs(settings)[-1], available_views()
                own = replace(self.teacher.learner, spec=spec, views=views)
                yield KernelStudents(run, own, tree, plan.prototype_views)
