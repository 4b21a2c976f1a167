"""The method that finds a model in integers: students of a few shapes compete."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import ORDERED_METRICS
from codesearch.core.stopping import OutOfTime, until
from codesearch.learners.catalog import DEFAULT
from codesearch.learners.views.view import StandardView
from codesearch.model.dense.columns import ColumnSet
from codesearch.model.device.bank import INTEGER, IntegerBank
from codesearch.model.device.layers import MOST_CLASSES, MOST_INPUTS
from codesearch.model.device.scorer import DeviceScorer
from codesearch.model.model import Model
from codesearch.training.dense.choice import choose_model
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.plan import DensePlan, make_plan
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.update import DenseUpdater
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
from codesearch.training.distillation.network import ScaledTransferSet, effort_for
from codesearch.training.distillation.pipeline import Distillation
from codesearch.training.distillation.prototypes import summing_decoder
from codesearch.training.distillation.teacher import TransferSet
from codesearch.training.method import COMMON, Clock, Contest, Journal, Method, Run
from codesearch.training.samples import Samples
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape
from codesearch.training.updating import SEARCH_AGAIN

# Each family, with the share of the room that its curves may take.
_FIRST_SHAPES = (TWO_LAYERS, 0.15), (ONE_LAYER, 0.0), (RBF, 0.12), (LAPLACIAN, 0.2)
_OTHER_SHARES = 0.0, 0.1, 0.35
_STEPS_PER_ROW, _STEPS = 6, (3000, 20_000)
_RATE, _FROZEN = 0.018, 0.05
# For weights of so many bits: the share of the steps in which they are rounded, and its rate.
_ROUNDED = {8: (0.15, 0.001), 4: (0.4, 0.004)}
_PROBES = 2000
_TRIED_BY = 0.6  # of the time limit


class DevicePlan(DensePlan):
    """The plan of the teacher's rows and folds."""

    def steps(self) -> list[str]:
        settings, n_rows = self.settings, min(self.rows.n_judges, self.rows.sample)
        return [
            f"Device: {settings.device}, in integers, within {settings.max_bytes:,} bytes.",
            "A kernel model in learned views teaches hyperplanes and prototypes of several shapes. "
            f"About {n_rows:,} held-out rows choose among them.",
        ]

    def expected_seconds(self) -> float:
        for_few_rows = 10 + (self.settings.max_bytes or 0) ** 0.5 / 20
        return for_few_rows * min(max(self.rows.sample / 1400, 1), 4) ** 0.7


@dataclass(frozen=True)
class DeviceRun(Run):
    """The same split twice: scaled for the teacher, and in the user's units for the board."""

    teacher: RunData
    board: RunData


class DeviceUpdater(DenseUpdater):
    """Refuses every update."""

    @classmethod
    def needs_old_rows(cls, model: Model) -> bool:
        raise InputError(f"A model for a device is taught as a whole. {SEARCH_AGAIN}")


class DeviceMethod(Method):
    """A kernel model teaches networks in floating point, which are then rounded to integers."""

    kind, title, updater = "device", "a model for a device", DeviceUpdater
    follows = COMMON | {"device", "max_size", "max_cost", "int8"}

    def is_demanded(self, settings: Settings) -> bool:
        return settings.device is not None

    def obstacles(self, settings: Settings, shape: DataShape | None = None) -> list[str]:
        gives_likeliest = not (settings.has_own_metric or settings.metric in ORDERED_METRICS)
        return super().obstacles(settings) + ([] if gives_likeliest else ["metric"])

    def prepare(self, settings: Settings, samples: Samples, X: Any, notes: list[str]) -> DeviceRun:
        _check_for_device(shape := DataShape.of(samples))
        plan = make_plan(replace(settings, learner=DEFAULT, refit=False), shape, notes)
        own: dict[str, Any] = {"settings": settings, "rows": plan.rows.without_search()}
        plan = DevicePlan(**vars(plan) | own)
        teacher, plain = RunData.split(plan, samples), samples.preprocessor.unscaled()
        raw = replace(samples.data, X=plain.transform(X, samples.distinct.rows), preprocessor=plain)
        board = replace(
            teacher,
            samples=replace(samples, preprocessor=plain, data=raw),
            sample=replace(teacher.sample, X=raw.X[teacher.origins], preprocessor=plain),
            scaled=teacher.sample,
            scorer_type=DeviceScorer,
        )
        return DeviceRun(plan, board.samples, board.metric, teacher, board)

    def contest(self, run: DeviceRun, journal: Journal, clock: Clock) -> Contest:
        trials = ShapeSearch(run).finalists()
        codes, stopped = [next(trials)], "time"  # The first shape is tried whatever the time.
        with suppress(OutOfTime), until(clock.at(_TRIED_BY)):
            codes.extend(trials)
            stopped = "converged"
        if (contest := choose_model(run.board, codes, clock.at(1))) is None:
            raise InputError(
                "No integer model held up on these rows. Raise the limit, or get more rows."
            )
        return replace(
            contest, stopped=stopped, column_errors=None, work={"evaluations": len(codes)}
        )


class ShapeSearch(Distillation[DeviceShape]):
    """The students of a device."""

    def __init__(self, run: DeviceRun) -> None:
        super().__init__(run.board, run.teacher)
        scaled, device = run.teacher.samples, str(self.settings.device)
        self._inputs = DeviceInputs.of(
            device, scaled.preprocessor, scaled.data.X, run.samples.data.X
        )
        self._room = Room(self.settings, self._inputs, scaled.labels)
        code = CodingMatrix.of(2 * np.eye(len(scaled.labels), dtype=np.int8) - 1)
        self._decoding = Decoding(summing_decoder(code), len(scaled.labels))  # a plain softmax
        self._features = self._inputs.bank(self._inputs.blank_curves(1), (), 0, 0).features
        self._rows_of = cache(self._integer_rows)

    def first_shapes(self) -> Iterator[DeviceShape]:
        """The largest of each family; and then with four bits, where flash is scarce."""
        of_bytes, packed = [], []
        for family, share in _FIRST_SHAPES:
            if shape := self._room.largest(family, share):
                of_bytes.append(shape)
                if family != LAPLACIAN and self._room.is_cramped(shape):
                    packed.append(self._room.largest(family, share, 4))
        if not of_bytes:
            raise InputError(self._room.obstacle)
        return iter([*of_bytes, *filter(None, packed)])

    def variants(self, shape: DeviceShape) -> Iterable[DeviceShape | None]:
        return (self._room.largest(shape.family, share, shape.n_bits) for share in _OTHER_SHARES)

    def halved(self, shape: DeviceShape) -> DeviceShape | None:
        return self._room.halved(shape)

    def named(self, shape: DeviceShape) -> NamedCode:
        code = self._decoding.decoder.code
        return NamedCode(shape.family, LearnerPlan(INTEGER, None), code, is_from_rows=True)

    def student(self, shape: DeviceShape, share: float, taught: TransferSet) -> Model:
        rng, n_real = np.random.default_rng([self.settings.random_state, 13]), len(taught.X)
        curves, levels = self._inputs.first_curves(shape.n_pieces)
        n_classes = taught.targets.shape[1]
        places = (curves.places(self._rows_of(taught)) / 256).astype(np.float32)
        probes = places[-1 - rng.integers(min(len(places), 20 * n_real) // 2, size=_PROBES)]
        layers = shape.layers(curves.width, n_classes)
        network = DeviceNetwork(levels, curves.sizes, layers, n_classes, probes, rng)
        scaled_set = ScaledTransferSet(places, taught.targets)
        effort = effort_for(len(network.values))
        n_steps = round(share * effort * np.clip(_STEPS_PER_ROW * n_real, *_STEPS))
        network.learn(scaled_set, n_steps, rng, _FROZEN, effort * _RATE)
        real = places[: n_real : 1 + n_real // (10 * _PROBES)]
        network.leave_rows(np.unique(real, axis=0))
        start_rounding(network, shape.n_bits)
        rounded_share, rate = _ROUNDED[shape.n_bits]
        network.learn(scaled_set, round(rounded_share * n_steps), rng, 0.0, rate)
        rows = np.vstack([real, probes])
        return self._model(quantised(network, self._inputs, curves, rows, shape.n_bits))

    def untempered_losses(self, student: Model, X: Array) -> Array:
        return -log_odds(cast(DeviceScorer, student.scorer).integers, self._features(X))

    def tempered(self, student: Model, inverse_temperature: float) -> Model:
        return self._model(
            tempered(cast(DeviceScorer, student.scorer).integers, inverse_temperature)
        )

    def _integer_rows(self, taught: TransferSet) -> Array:
        made_up = self._features(self._inputs.raw_rows(taught.made_up[0]))
        return taught.rows_with(self._features(taught.X), made_up)

    def _model(self, bank: IntegerBank) -> Model:
        columns = ColumnSet(
            StandardView(), bank, np.arange(len(self.run.samples.labels)), INTEGER.name
        )
        return self.run.model_of((columns,), self._decoding, is_distilled=True)


def _check_for_device(shape: DataShape) -> None:
    if shape.is_sparse:
        raise InputError("A device takes dense rows. Give the features as an array or a table.")
    limits = {
        "classes": (shape.n_classes, MOST_CLASSES),
        "features": (shape.n_features, MOST_INPUTS),
    }
    for noun, (count, most) in limits.items():
        if count > most:
            raise InputError(
                f"A model for a device has at most {most:,} {noun}, not {count:,}. Use fewer."
            )
