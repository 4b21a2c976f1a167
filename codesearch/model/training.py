"""Trains all columns of one code, keeping only what the model needs of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import FITTED_DECODERS
from codesearch.core.threads import thread_map
from codesearch.data.distinct import DistinctRows
from codesearch.data.folds import assign_folds, stratified_sample
from codesearch.decoders.calibration import HeldOut
from codesearch.decoders.lda import Chunk
from codesearch.learners.kernel.trainer import KernelTrainer
from codesearch.learners.linear.trainer import LinearTrainer
from codesearch.learners.trainer import Bank, Fits, Trainer, TrainingSet
from codesearch.model.designs import Designer

_LEARNED_FOLDS = 5
_CHUNK_ROWS = 4096
_SHARPNESS_ROWS = 1000  # One number needs no more.
# With this many rows on each side for each feature, a linear column hardly overfits.
_ROWS_FOR_EACH_WEIGHT = 2
_DECODER_WORK = 3e8  # rows × columns × classes
_LDA_ENTRIES = 20_000_000  # rows × the larger of columns and classes
_DECODER_SIDE = 3000  # The shorter side of the learned decoder's table is factorised.


@dataclass(frozen=True)
class Support:
    """The dual variables, summed over columns and over rows."""

    kind: str  # "exact", or "stand-in" for a learner that has no dual variables
    kappa: float
    row_caps: Array  # C × weight
    row_counts: Array  # Σₛ θ(αᵢˢ)
    row_alphas: Array  # Σₛ αᵢˢ
    column_caps: Array  # Σᵢ capᵢ θ(αᵢˢ)

    def for_given_rows(self, distinct: DistinctRows) -> "Support":
        """From the distinct rows that were trained on, back to the rows that the user gave."""
        return replace(
            self,
            row_caps=distinct.spread(self.row_caps),
            row_alphas=distinct.spread(self.row_alphas),
            row_counts=self.row_counts[distinct.position] * (distinct.share > 0),
        )


@dataclass(frozen=True)
class TrainedCode:
    """A code's columns, with what its decoder and its stability are worked out from."""

    bank: Bank
    held_out: HeldOut
    support: Support | None
    converged: bool


def decoder_rows(decoder: str, n_columns: int, n_classes: int) -> int:
    """The most rows that this decoder is fitted on."""
    if decoder not in FITTED_DECODERS:
        return _SHARPNESS_ROWS
    if decoder == "lda":
        return min(_LDA_ENTRIES // max(n_columns, n_classes), 50_000)
    rows = min(max(_DECODER_WORK / (n_columns * n_classes), 5 * n_classes), 50_000)
    return int(rows if 2 * n_columns <= _DECODER_SIDE else min(rows, _DECODER_SIDE))


def decoder_folds(
    classes: Array, n_columns: int, decoder: str, groups: Array | None, seed: int
) -> Array:
    """The folds whose margins a decoder is fitted on; −1 marks the rows that it does not need."""
    rng, is_learned = np.random.default_rng(seed), decoder in FITTED_DECODERS
    wanted, n_folds = decoder_rows(decoder, n_columns, classes.max() + 1), 4
    if is_learned:  # Every fold costs a fit, and two leave out little where the rows are plenty.
        n_folds = 2 if len(classes) > 2 * wanted and groups is None else _LEARNED_FOLDS
    folds = assign_folds(classes, n_folds, rng, groups)
    if not is_learned and len(classes) >= 400:
        folds[folds > 0] = -1
    chosen = np.flatnonzero(folds >= 0)
    if len(chosen) > wanted and groups is None:
        if is_learned:  # It could never name a class that it had not seen.
            folds[np.delete(chosen, stratified_sample(classes[chosen], wanted, rng))] = -1
        else:
            folds[rng.permutation(chosen)[wanted:]] = -1
    return folds


def train_code(
    designer: Designer, code: CodingMatrix, folds: Array, title: str | None = None
) -> TrainedCode:
    """Memory does not grow with rows × columns: each batch is summed up and dropped."""
    trainer, order = designer.trainer_of(code)
    data, signs = trainer.data, code.signs
    back = order if isinstance(order, slice) else np.argsort(order)
    counts, alphas = np.zeros(len(data)), np.zeros(len(data))
    models: list[list[Any]] = [[] for _ in range(folds.max() + 2)]
    column_weights, converged = [], True
    with progress.step(title, len(signs)) as step:
        for fits in _batches(trainer, code, folds[order]):
            is_support = fits.duals > 0
            counts += is_support.sum(axis=0)
            for duals in fits.duals:  # One by one, as the size of a batch follows the threads.
                alphas += duals
            column_weights.append(np.einsum("cm,m->c", is_support, data.weights))
            for known, new in zip(models, fits.models, strict=True):
                known += new
            converged &= fits.converged
            step.advance(len(fits.signs))
    support = None
    if trainer.support is not None:
        caps, column_caps = trainer.C * data.weights, trainer.C * np.concatenate(column_weights)
        support = Support(
            trainer.support, trainer.kappa, caps[back], counts[back], alphas[back], column_caps
        )

    def bank(fold: int) -> Bank:
        joined: Any = trainer.bank(models[fold + 1])
        return (
            joined
            if code.gamma_factors is None
            else replace(joined, gamma_factors=code.gamma_factors)
        )

    held_out = _held_out(bank, designer.data, folds, signs, trainer)
    return TrainedCode(bank(-1), held_out, support, converged)


def _held_out(
    bank: Callable[[int], Bank], data: TrainingSet, folds: Array, signs: Array, trainer: Trainer
) -> HeldOut:
    """A row is scored by its fold's fit in every column, also those that ignore its class.

    With the full fit there, a learned decoder could read the class from which fit had answered.
    """
    rows = np.flatnonzero(folds >= 0)
    margins = np.empty((len(signs), len(rows)), np.float32)

    def score(fold: int) -> None:
        is_out = folds[rows] == fold
        margins[:, is_out] = bank(fold).margins(data.X[rows[is_out]])

    def margins_of_fit(fold: int) -> Array:
        return bank(fold).margins(data.X[rows]).astype(np.float32)

    def all_rows() -> Iterator[Chunk]:
        whole = bank(-1)
        for start in range(0, len(data), _CHUNK_ROWS):
            part = slice(start, start + _CHUNK_ROWS)
            yield whole.margins(data.X[part]), data.codewords[part], data.weights[part]

    list(thread_map(score, np.unique(folds[rows]).tolist(), trainer.resources.n_threads))
    held_out = HeldOut(margins, data.codewords[rows], data.weights[rows], folds[rows])
    # With more features than rows any column overfits, and its folds' weights are large to keep.
    if not isinstance(trainer, LinearTrainer) or len(data) < data.X.shape[1]:
        return held_out
    smaller_sides = np.minimum(trainer.count_rows(signs > 0), trainer.count_rows(signs < 0))
    side = max(len(data) / data.n_codewords, float(np.median(smaller_sides)))
    overfits = side < _ROWS_FOR_EACH_WEIGHT * data.X.shape[1]
    return replace(held_out, margins_of_fit=margins_of_fit, overfits=overfits, all_rows=all_rows)


def _batches(trainer: Trainer, code: CodingMatrix, folds: Array) -> Iterator[Fits]:
    if code.gamma_factors is None:
        yield from trainer.train_all(code.signs, folds, scored=False)
        return
    if not isinstance(trainer, KernelTrainer) or trainer.settings.kernel.name != "rbf":
        raise InputError("This code has a γ for each column, so it needs an RBF KernelSVM.")
    for factor in np.unique(code.gamma_factors):
        own = trainer if factor == 1 else trainer.narrowed(float(factor))
        yield from own.train_all(code.signs[code.gamma_factors == factor], folds, scored=False)
