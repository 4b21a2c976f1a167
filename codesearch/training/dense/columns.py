"""Trains all columns of one code, keeping only what the model needs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.codes.decoders.decoding import Chunk, HeldOut, OwnMargins
from codesearch.codes.matrix import CodingMatrix, ColumnConfig, column_keys, first_signs
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.data.folds import groups_per_class
from codesearch.learners.catalog import SPECS
from codesearch.learners.trainer import Fits, TrainingSet
from codesearch.learners.views.fold_views import FULL
from codesearch.model.dense.columns import ColumnSet, Support, margins_of
from codesearch.training.dense.cross_fitting import CrossFit, Trainers, cross_fit

_CHUNK_ROWS = 4096
# With this many rows on each side for each feature, a linear column hardly overfits.
_ROWS_FOR_EACH_WEIGHT = 2


@dataclass(frozen=True)
class TrainedCode:
    """A code's columns, with what its decoder and its stability are worked out from."""

    column_sets: tuple[ColumnSet, ...]
    held_out: HeldOut
    support: Support | None
    converged: bool


@dataclass(frozen=True)
class TrainedPart:
    """Some columns of one config."""

    held_out: CrossFit
    models: list[Any]  # of the fit on all rows
    support: Support | None
    converged: bool


Key = tuple[ColumnConfig, bytes]


@dataclass
class KnownParts:
    """Codes that share this train a common part once, and cross-fit a common column once."""

    whole: dict[Key, TrainedPart] = field(default_factory=dict)
    # Each column's margins, with the first sign that it was trained with.
    _margins: dict[Key, tuple[Array, Array]] = field(default_factory=dict)

    def keep(self, config: ColumnConfig, signs: Array, margins: Array) -> None:
        """The held-out margins of these columns."""
        for key, own, sign in zip(column_keys(signs), margins, first_signs(signs), strict=True):
            self._margins[config, key] = own, sign

    def lacks(self, config: ColumnConfig, signs: Array) -> Array:
        """For each column, whether its held-out margins are unknown."""
        return np.array([(config, key) not in self._margins for key in column_keys(signs)])

    def margins(self, trainers: Trainers, config: ColumnConfig, signs: Array) -> Array:
        """Only the columns that it lacks are cross-fitted."""
        if len(new := signs[self.lacks(config, signs)]):
            self.keep(config, new, cross_fit(trainers, config, new).margins)
        margins, own = zip(*(self._margins[config, key] for key in column_keys(signs)), strict=True)
        return first_signs(signs) * np.array(own) * np.array(margins)


def train_code(
    trainers: Trainers,
    code: CodingMatrix,
    title: str | None = None,
    known: KnownParts | None = None,
    cuts: Sequence[int] = (),
) -> TrainedCode:
    """`cuts` are places where a part ends."""
    known, names = known or KnownParts(), [config.view for config in code.places]
    trainers.views.learn(names, [FULL, *trainers.fold_numbers], trainers.resources.n_threads)
    signs, parts, places = code.signs, list[TrainedPart](), []
    # Columns with one kernel share a bank, so that a prediction computes its values once.
    banks: dict[ColumnConfig, list[int]] = {}
    with progress.step(title, len(signs)) as step:
        for config, own in code.places.items():
            for piece in filter(len, np.split(own, np.searchsorted(own, cuts))):
                if (key := (config, signs[piece].tobytes())) not in known.whole:
                    known.whole[key] = _train_part(trainers, signs[piece], config, step, known)
                banks.setdefault(config, []).append(len(parts))
                parts.append(known.whole[key])
                places.append(piece)
    column_sets = [
        _column_set(
            trainers,
            config,
            [model for at in own for model in parts[at].models],
            np.concatenate([places[at] for at in own]),
        )
        for config, own in banks.items()
    ]
    supports = [part.support for part in parts if part.support is not None]
    support = Support.joined(supports, np.concatenate(places)) if supports else None
    margins = parts[0].held_out.margins
    if len(parts) > 1:
        margins = np.vstack([one.held_out.margins for one in parts])[
            np.argsort(np.concatenate(places))
        ]
    held_out = _held_out(trainers, margins)
    if trainers.keeps_fold_banks:
        held_out = replace(held_out, own=_own_margins(trainers, code, column_sets, parts, places))
    return TrainedCode(tuple(column_sets), held_out, support, all(part.converged for part in parts))


def held_out_margins(trainers: Trainers, signs: Array, config: ColumnConfig) -> HeldOut:
    """Only the folds' part of `train_code`, for columns of one config."""
    return _held_out(trainers, cross_fit(trainers, config, signs).margins)


def held_out_of(
    trainers: Trainers, code: CodingMatrix, known: KnownParts, step: progress.Listener
) -> HeldOut:
    """The same for any code. `train_code` then only adds the fits on all rows."""
    margins = np.empty((code.n_columns, np.count_nonzero(trainers.folds >= 0)), np.float32)
    places, signs = code.places, code.signs

    def fill(view: str) -> None:
        for config in (one for one in places if one.view == view):
            margins[places[config]] = known.margins(trainers, config, signs[places[config]])
            step.advance(1)

    views = list(dict.fromkeys(config.view for config in places))
    trainers.for_each(fill, views, len(trainers.fold_numbers))
    return _held_out(trainers, margins)


def _train_part(
    trainers: Trainers,
    signs: Array,
    config: ColumnConfig,
    step: progress.Listener,
    known: KnownParts,
) -> TrainedPart:
    """Memory does not grow with rows × columns: the batches of the full fit are summed up."""
    weights, (counts, alphas) = trainers.data.weights, np.zeros((2, len(trainers.data)))
    models, column_weights, converged = list[Any](), list[Array](), list[bool]()

    def take(fits: Fits) -> None:
        places = np.flatnonzero(fits.duals > 0)
        columns, rows = np.divmod(places, len(weights))
        np.add.at(counts, rows, 1.0)
        np.add.at(alphas, rows, fits.duals.flat[places])  # in order, whatever the batches are
        column_weights.append(np.bincount(columns, weights[rows], len(fits.duals)))
        models.extend(fits.models[0])
        converged.append(fits.converged)
        step.advance(len(fits.signs))

    if trainers.keeps_fold_banks or known.lacks(config, signs).all():
        held_out = cross_fit(trainers, config, signs, take)
        known.keep(config, signs, held_out.margins)
    else:
        held_out = CrossFit(known.margins(trainers, config, signs), np.zeros(0))
        for fits in trainers.of(config).train_all(signs, scored=False):
            take(fits)
    trainer, support = trainers.of(config), None
    if kind := trainer.support:
        caps, column_caps = trainer.C * weights, trainer.C * np.concatenate(column_weights)
        support = Support(kind, trainer.kappa, caps, counts, alphas, column_caps)
    return TrainedPart(held_out, models, support, all(converged))


def _column_set(
    trainers: Trainers, config: ColumnConfig, models: list[Any], places: Array
) -> ColumnSet:
    learner = trainers.spec.name if SPECS.get(trainers.spec.name) is trainers.spec else None
    order = np.argsort(places)  # A model of one column_set takes its margins as they come.
    bank = trainers.bank(trainers.of(config), [models[at] for at in order])
    return ColumnSet(trainers.views.get(config.view, FULL), bank, places[order], learner)


def _held_out(trainers: Trainers, margins: Array) -> HeldOut:
    """A row whose fold holds its whole class must be wrong, so it hardly counts in any fit."""
    data, rows = trainers.data, trainers.folds >= 0
    is_hopeless = groups_per_class(data.codewords, trainers.folds + 1)[data.codewords] == 1
    weights = data.weights * np.where(is_hopeless, 1e-6, 1)
    return HeldOut(margins, data.codewords[rows], weights[rows], trainers.folds[rows])


def _own_margins(
    trainers: Trainers,
    code: CodingMatrix,
    column_sets: list[ColumnSet],
    parts: list[TrainedPart],
    places: list[Array],
) -> OwnMargins:
    data, rows, by_fold = trainers.data, np.flatnonzero(trainers.folds >= 0), {FULL: column_sets}
    for fold in trainers.fold_numbers:
        views = (trainers.views.get(code.column_configs[at[0]].view, fold) for at in places)
        banks = (part.held_out.banks[fold] for part in parts)
        by_fold[fold] = [ColumnSet(*own, None) for own in zip(views, banks, places, strict=True)]

    def of_fit(fold: int) -> Array:
        return margins_of(by_fold[fold], data.X[rows]).astype(np.float32)

    def all_rows() -> Iterator[Chunk]:
        for start in range(0, len(data), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            yield margins_of(column_sets, data.X[chunk]), data.codewords[chunk], data.weights[chunk]

    side = _typical_side(data, code)
    return OwnMargins(of_fit, side < _ROWS_FOR_EACH_WEIGHT * data.X.shape[1], all_rows)


def _typical_side(data: TrainingSet, code: CodingMatrix) -> float:
    """The rows on the smaller side of a column."""
    sizes = np.bincount(data.codewords, minlength=data.n_codewords)
    smaller = np.minimum(sizes @ (code.entries > 0), sizes @ (code.entries < 0))
    return max(len(data) / len(sizes), float(np.median(smaller)))
