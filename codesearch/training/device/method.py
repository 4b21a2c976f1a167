"""A run for a device: integer students of a few shapes compete, and the best learns all rows."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from codesearch.codes.decoders.decoding import Decoding, HeldOut, best_inverse_temperature
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas, thread_map
from codesearch.data.folds import stratified_sample
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.view import StandardView
from codesearch.model.dense.columns import Block
from codesearch.model.device.bank import INTEGER, IntegerBank
from codesearch.model.model import Model
from codesearch.training.dense.choice import choose_model
from codesearch.training.dense.columns import TrainedCode
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.method import result_of
from codesearch.training.dense.ranking import by_score
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import CrossValidation, Finalist
from codesearch.training.device.inputs import DeviceInputs
from codesearch.training.device.network import DeviceNetwork
from codesearch.training.device.quantising import log_odds, quantised, start_rounding, tempered
from codesearch.training.device.shapes import (
    LAPLACIAN,
    ONE_LAYER,
    RBF,
    TWO_LAYERS,
    DeviceShape,
    Room,
)
from codesearch.training.distillation.network import Lessons, effort_for
from codesearch.training.distillation.prototypes import summing_decoder
from codesearch.training.distillation.teacher import Teacher, TransferSet
from codesearch.training.forecast import forecast
from codesearch.training.result import SearchResult

# Each family, with the share of the room that its curves may take.
_FIRST_SHAPES = (TWO_LAYERS, 0.15), (ONE_LAYER, 0.0), (RBF, 0.12), (LAPLACIAN, 0.2)
_OTHER_SHARES = 0.0, 0.1, 0.35
_STEPS_PER_ROW, _STEPS, _TRIAL_SHARE = 6, (3000, 20_000), 0.2
_RATE, _FROZEN = 0.018, 0.05
# For weights of so many bits: the share of the steps in which they are rounded, and its rate.
_ROUNDED = {8: (0.15, 0.001), 4: (0.4, 0.004)}
_PROBES, _MOST_ROWS = 2000, 200_000
_TRIED_BY = 0.6  # of the time limit


def run_for_device(run: RunData, seconds_spent: float = 0.0) -> SearchResult:
    """The first shape is always tried, whatever the time."""
    started, settings, notes = time.monotonic(), run.plan.settings, list(run.plan.notes)
    seconds, school = (settings.max_time or math.inf) - seconds_spent, _School(run)
    trials = school.finalists()
    for sentence in filter(None, [*notes, forecast(run.plan)]):
        progress.say(sentence)
    with serial_blas():
        finalists, stopped = [next(trials)], "time"
        with suppress(OutOfTime), until(started + _TRIED_BY * seconds):
            finalists.extend(trials)
            stopped = "converged"
        choice = choose_model(school.board, finalists, started + seconds)
    if choice is None:
        raise InputError(
            "No integer model held up on these rows. Raise the limit, or get more rows."
        )
    work = {"evaluations": len(finalists), "seconds": time.monotonic() - started}
    return replace(result_of(school.board, choice, notes, work), stopped=stopped)


@dataclass(frozen=True)
class _Course:
    """Integer features, with the probabilities to give them. The real rows come first."""

    features: Array
    targets: Array
    n_real: int


class _School:
    """`run` has the rows as the teacher takes them, and `board` as the model does."""

    def __init__(self, run: RunData) -> None:
        self.run, self.settings, self.board = run, run.plan.settings, run.unscaled()
        samples = run.samples
        self.inputs = DeviceInputs.of(
            str(self.settings.device),
            samples.preprocessor,
            samples.data.X,
            self.board.samples.data.X,
        )
        self.room = Room(self.settings, self.inputs, samples.labels)
        code = CodingMatrix.of(2 * np.eye(len(samples.labels), dtype=np.int8) - 1)
        self.decoding = Decoding(summing_decoder(code), len(samples.labels))  # a plain softmax
        self._features = self.inputs.bank(self.inputs.blank_curves(1), (), 0, 0).features
        self._first = self._first_shapes()
        if not self._first:
            raise InputError(self.room.obstacle)

    def finalists(self) -> Iterator[Finalist]:
        """Each family; the best with other curves; and then ever smaller ones while they gain."""
        tried: dict[DeviceShape, Finalist] = {}

        def best() -> DeviceShape:
            leader = by_score(tried.values())[0]
            return next(shape for shape, one in tried.items() if one is leader)

        def trying(shape: DeviceShape | None) -> Iterator[Finalist]:
            if shape is not None and shape not in tried:
                tried[shape] = self._finalist(shape)
                yield tried[shape]

        for shape in self._first:
            yield from trying(shape)
        leader = best()
        for share in _OTHER_SHARES:
            yield from trying(self.room.largest(leader.family, share, leader.n_bits))
        while (smaller := self.room.halved(best())) and smaller not in tried:
            yield from trying(smaller)

    def _first_shapes(self) -> list[DeviceShape]:
        """The largest of each family; and then with four bits, where flash is scarce."""
        of_bytes, packed = [], []
        for family, share in _FIRST_SHAPES:
            if shape := self.room.largest(family, share):
                of_bytes.append(shape)
                if family != LAPLACIAN and self.room.is_cramped(shape):
                    packed.append(self.room.largest(family, share, 4))
        return [*of_bytes, *filter(None, packed)]

    @cached_property
    def _teacher(self) -> Teacher:
        with progress.step("Preparing a teacher"):
            return Teacher.of(self.run)

    @cached_property
    def _fold_courses(self) -> list[_Course]:
        """Neither a student nor its teacher has seen the fold that judges it."""
        folds, pairs = self.run.folds, (self.run.sample, self.board.sample)
        parts = (np.flatnonzero(folds != fold) for fold in range(max(1, folds.max() + 1)))
        return [self._course(*(one.subset(rows) for one in pairs)) for rows in parts]

    def _course(self, scaled: TrainingSet, raw: TrainingSet) -> _Course:
        course: TransferSet = self._teacher.course(scaled)
        made_up = self._features(self.inputs.raw_rows(course.made_up[0]))
        return _Course(course.rows_with(self._features(raw.X), made_up), course.targets, len(raw))

    def _finalist(self, shape: DeviceShape) -> Finalist:
        board, n_threads = self.board, self.settings.resources().n_threads
        with progress.step(f"Trying {shape.family} of {shape.n_units}"):
            trial = partial(self._taught, shape, _TRIAL_SHARE)
            banks = list(thread_map(trial, self._fold_courses, n_threads))
        sample, folds = (
            board.sample.subset(np.flatnonzero(board.is_held_out)),
            board.folds[board.is_held_out],
        )
        margins = np.empty((sample.n_codewords, len(sample)))
        for fold, bank in enumerate(banks):
            margins[:, folds == fold] = log_odds(bank, self._features(sample.X[folds == fold]))
        beta = (
            best_inverse_temperature(-margins, sample.codewords, sample.weights)
            if len(sample)
            else 1.0
        )
        banks = [tempered(bank, beta) for bank in banks]
        for fold, bank in enumerate(banks):
            margins[:, folds == fold] = bank.margins(sample.X[folds == fold])
        held_out, code = (
            HeldOut(margins, sample.codewords, sample.weights, folds),
            self.decoding.decoder.code,
        )
        return Finalist(
            NamedCode(shape.family, LearnerPlan(INTEGER, None), code, is_from_rows=True),
            TrainedCode(self._model(banks[0]).blocks, held_out, None, True),
            CrossValidation.of(
                self.decoding, self.decoding.losses(margins), held_out, board.metric
            ),
            np.ones(len(sample), bool),
            fit_on_all_rows=partial(self._final, shape, beta),
        )

    def _final(self, shape: DeviceShape, beta: float) -> Model:
        with progress.step("Training on all rows"):
            return self._model(tempered(self._taught(shape, 1, self._whole_course()), beta))

    def _whole_course(self) -> _Course:
        """Of all rows, unless they are very many."""
        pairs = self.run.samples.data, self.board.samples.data
        rows = stratified_sample(pairs[0].codewords, _MOST_ROWS, self._rng())
        return self._course(*(one.subset(rows) for one in pairs))

    def _taught(self, shape: DeviceShape, share: float, course: _Course) -> IntegerBank:
        """With this share of the steps."""
        rng, (curves, levels) = self._rng(), self.inputs.first_curves(shape.n_pieces)
        places, n_classes = (
            (curves.places(course.features) / 256).astype(np.float32),
            course.targets.shape[1],
        )
        probes = places[-1 - rng.integers(min(len(places), 20 * course.n_real) // 2, size=_PROBES)]
        layers = shape.layers(curves.width, n_classes)
        network = DeviceNetwork(levels, curves.sizes, layers, n_classes, probes, rng)
        lessons, real = Lessons(places, course.targets), places[: course.n_real]
        effort = effort_for(len(network.values))
        n_steps = round(share * effort * np.clip(_STEPS_PER_ROW * course.n_real, *_STEPS))
        network.learn(lessons, n_steps, rng, _FROZEN, effort * _RATE)
        real = real[:: 1 + len(real) // (10 * _PROBES)]
        network.leave_rows(np.unique(real, axis=0))
        start_rounding(network, shape.n_bits)
        rounded_share, rate = _ROUNDED[shape.n_bits]
        network.learn(lessons, round(rounded_share * n_steps), rng, 0.0, rate)
        return quantised(network, self.inputs, curves, np.vstack([real, probes]), shape.n_bits)

    def _model(self, bank: IntegerBank) -> Model:
        block = Block(StandardView(), bank, np.arange(len(self.run.samples.labels)), INTEGER.name)
        return self.board.model_of((block,), self.decoding)

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng([self.settings.random_state, 13])
