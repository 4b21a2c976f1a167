"""Trains all columns of one code, keeping only what the model needs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.codes.configs import ColumnConfig
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.core.threads import thread_map
from codesearch.decoders.decoder import Chunk, HeldOut, OwnMargins
from codesearch.learners.registry import SPECS
from codesearch.learners.trainer import Trainer, TrainingSet
from codesearch.model.blocks import Block, margins_of
from codesearch.model.support import Support
from codesearch.model.trainers import FULL, Trainers

_CHUNK_ROWS, _SCORED_ROWS = 4096, 400
# With this many rows on each side for each feature, a linear column hardly overfits.
_ROWS_FOR_EACH_WEIGHT = 2


@dataclass(frozen=True)
class TrainedCode:
    """A code's columns, with what its decoder and its stability are worked out from."""

    blocks: tuple[Block, ...]
    held_out: HeldOut
    support: Support | None
    converged: bool


@dataclass
class TrainedPart:
    """Some columns of one config."""

    margins: Array  # of the held-out rows
    models: list[Any] = field(default_factory=list)  # of the fit on all rows
    fold_blocks: dict[int, Block] = field(default_factory=dict)
    support: Support | None = None
    converged: bool = True


KnownParts = dict[tuple[ColumnConfig, bytes], TrainedPart]


def train_code(
    trainers: Trainers, code: CodingMatrix, title: str | None = None,
    known: KnownParts | None = None, cuts: Sequence[int] = (),
) -> TrainedCode:  # fmt: skip
    """Codes that share `known` train a common part once. `cuts` are places where a part ends."""
    given, known, back = trainers, {} if known is None else known, None
    if code.centres is not None:
        trainers, order = trainers.by_codeword(code)
        known, back = {}, np.argsort(order)
    names = [config.view for config in code.places]
    trainers.views.learn(names, [FULL, *trainers.fold_numbers], trainers.resources.n_threads)
    signs, blocks, parts, places = code.signs, [], [], []
    with progress.step(title, len(signs)) as step:
        for config, own in code.places.items():
            models = []
            for piece in filter(len, np.split(own, np.searchsorted(own, cuts))):
                if (key := (config, signs[piece].tobytes())) not in known:
                    known[key] = _train_part(trainers, given, signs[piece], config, True, step)
                parts.append(known[key])
                places.append(piece)
                models += known[key].models
            blocks.append(_block(trainers, config, models, own))
    supports = [part.support for part in parts if part.support is not None]
    support = Support.joined(supports, np.concatenate(places)) if supports else None
    if support is not None and back is not None:
        support = support.of_rows(back)
    held_out = _held_out(given, parts, places)
    if _has_own_margins(trainers):
        held_out = replace(held_out, own=_own_margins(given, code, blocks, parts, places))
    return TrainedCode(tuple(blocks), held_out, support, all(part.converged for part in parts))


def held_out_margins(trainers: Trainers, signs: Array, config: ColumnConfig) -> HeldOut:
    """Only the folds' part of `train_code`, for columns of one config."""
    part = _train_part(trainers, trainers, signs, config, False, progress.Listener())
    return _held_out(trainers, [part], [np.arange(len(signs))])


def _train_part(
    trainers: Trainers, given: Trainers, signs: Array, config: ColumnConfig, with_full: bool,
    step: progress.Listener,
) -> TrainedPart:  # fmt: skip
    """`given` has the rows in the caller's order, which a subclass code's trainers have not."""
    rows = np.flatnonzero(given.folds >= 0)
    part = TrainedPart(np.empty((len(signs), len(rows)), np.float32))
    folds, n_threads = trainers.fold_numbers, trainers.resources.n_threads

    def score(fold: int, models: list[Any], trainer: Trainer) -> None:
        # A row is scored by its fold's fit in every column, also those that ignore its class.
        # With the full fit there, a learned decoder could read the class from which fit answered.
        bank, view = trainers.bank(trainer, models), trainers.views.get(config.view, fold)
        out = np.flatnonzero(given.folds[rows] == fold)

        def margins(places: Array) -> Array:
            own = rows[places]
            return bank.margins(
                trainer.data.X[own] if given is trainers else view(given.data.X[own])
            )

        chunks = np.array_split(out, max(1, len(out) // _SCORED_ROWS))
        part.margins[:, out] = np.hstack(list(thread_map(margins, chunks, n_threads)))
        if _has_own_margins(trainers):
            part.fold_blocks[fold] = Block(view, bank, rows[:0], None)

    if config.view == STANDARD and (with_full or len(folds) > 1):
        # Its folds start from the full fit, on one Gram matrix.
        trainer = trainers.of(config)
        full, *by_fold = _fit_columns(trainer, signs, trainers.folds, part, step)
        list(thread_map(lambda fold: score(fold, by_fold[fold], trainer), folds, n_threads))
        part.models = full
        return part

    def fit(fold: int) -> None:
        trainer = trainers.of(config, fold)
        if fold == FULL:
            (part.models,) = _fit_columns(trainer, signs, None, part, step)
        else:
            batches = trainer.train_all(signs, scored=False)
            score(fold, [model for fits in batches for model in fits.models[0]], trainer)

    trainers.for_each(fit, folds + [FULL] * with_full)
    return part


def _fit_columns(
    trainer: Trainer, signs: Array, folds: Array | None, part: TrainedPart, step: progress.Listener
) -> list[list[Any]]:
    """Each fit's models. Memory does not grow with rows × columns: batches are summed up."""
    weights, column_weights = trainer.data.weights, []
    counts, alphas = np.zeros((2, len(weights)))
    models: list[list[Any]] = [[] for _ in range(1 if folds is None else folds.max() + 2)]
    for fits in trainer.train_all(signs, folds, scored=False):
        places = np.flatnonzero(fits.duals > 0)
        columns, rows = np.divmod(places, len(weights))
        np.add.at(counts, rows, 1.0)
        np.add.at(alphas, rows, fits.duals.flat[places])  # in order, whatever the batches are
        column_weights.append(np.bincount(columns, weights[rows], len(fits.duals)))
        for known, new in zip(models, fits.models, strict=True):
            known += new
        part.converged &= fits.converged
        step.advance(len(fits.signs))
    if trainer.support is not None:
        caps, column_caps = trainer.C * weights, trainer.C * np.concatenate(column_weights)
        part.support = Support(trainer.support, trainer.kappa, caps, counts, alphas, column_caps)
    return models


def _block(trainers: Trainers, config: ColumnConfig, models: list[Any], places: Array) -> Block:
    learner = trainers.spec.name if SPECS.get(trainers.spec.name) is trainers.spec else None
    bank = trainers.bank(trainers.of(config), models)
    return Block(trainers.views.get(config.view, FULL), bank, places, learner)


def _held_out(trainers: Trainers, parts: list[TrainedPart], places: list[Array]) -> HeldOut:
    data, rows, margins = trainers.data, trainers.folds >= 0, parts[0].margins
    if len(parts) > 1:
        margins = np.vstack([part.margins for part in parts])[np.argsort(np.concatenate(places))]
    return HeldOut(margins, data.codewords[rows], data.weights[rows], trainers.folds[rows])


def _has_own_margins(trainers: Trainers) -> bool:
    """With more features than rows any column overfits, and its folds' weights are large."""
    return trainers.spec.trusts_own_margins and len(trainers.data) >= trainers.data.X.shape[1]


def _own_margins(
    trainers: Trainers, code: CodingMatrix, blocks: list[Block], parts: list[TrainedPart],
    places: list[Array],
) -> OwnMargins:  # fmt: skip
    data, rows = trainers.data, np.flatnonzero(trainers.folds >= 0)
    by_fold = {FULL: blocks} | {
        fold: [replace(p.fold_blocks[fold], places=at) for p, at in zip(parts, places, strict=True)]
        for fold in trainers.fold_numbers
    }

    def of_fit(fold: int) -> Array:
        return margins_of(by_fold[fold], data.X[rows]).astype(np.float32)

    def all_rows() -> Iterator[Chunk]:
        for start in range(0, len(data), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            yield margins_of(blocks, data.X[chunk]), data.codewords[chunk], data.weights[chunk]

    side = _typical_side(data, code)
    return OwnMargins(of_fit, side < _ROWS_FOR_EACH_WEIGHT * data.X.shape[1], all_rows)


def _typical_side(data: TrainingSet, code: CodingMatrix) -> float:
    """The rows on the smaller side of a column."""
    classes = code.row_classes
    sizes = (np.bincount(data.codewords, minlength=data.n_codewords) / np.bincount(classes))[
        classes
    ]
    smaller = np.minimum(sizes @ (code.entries > 0), sizes @ (code.entries < 0))
    return max(len(data) / len(classes), float(np.median(smaller)))
