"""The one routine that makes held-out margins: for tuning, the search and validation alike."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codesearch.codes.configs import ColumnConfig
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.core.threads import thread_map
from codesearch.learners.trainer import Bank, Fits, Trainer
from codesearch.model.trainers import Trainers
from codesearch.views.fold_views import FULL

_SCORED_ROWS = 400  # at a time


@dataclass
class CrossFit:
    """Some columns of one config, each fitted without each fold."""

    margins: Array  # columns × rows, each row by the fit without its fold
    n_support: Array  # each column's support vectors on all rows, or as the folds suggest
    banks: dict[int, Bank] = field(default_factory=dict)  # by fold, where a decoder needs them


def cross_fit(
    trainers: Trainers,
    config: ColumnConfig,
    signs: Array,
    take_full: Callable[[Fits], None] | None = None,
) -> CrossFit:
    """`take_full` asks for the fit on all rows too, and gets each batch of it in turn.

    A search's trainers give every row a margin straight from the solver, and a row that is never
    held out gets a training margin. Others score the held-out rows alone, with the very bank that
    a model would have. A row is scored by its fold's fit in every column, also those that ignore
    its class: with the full fit there, a decoder could read the class from which fit answered.
    """
    folds, is_search = trainers.fold_numbers, trainers.for_many_columns
    rows = np.flatnonzero((trainers.folds >= 0) | is_search)
    owners = np.where(trainers.folds < 0, (folds or [FULL])[-1], trainers.folds)[rows]
    result = CrossFit(np.empty((len(signs), len(rows)), np.float32), np.zeros(len(signs)))
    # In the standard view, the folds start from the full fit, on one Gram matrix.
    is_warm = config.view == STANDARD and bool(is_search or take_full or len(folds) > 1)

    def score(trainer: Trainer, fold: int, models: list[Any]) -> None:
        bank, places = trainers.bank(trainer, models), np.flatnonzero(owners == fold)
        chunks = np.array_split(rows[places], max(1, len(places) // _SCORED_ROWS))
        parts = thread_map(lambda own: bank.margins(trainer.data.X[own]), chunks, n_threads)
        result.margins[:, places] = np.hstack(list(parts))
        if trainers.keeps_fold_banks:
            result.banks[fold] = bank

    def fit(fold: int) -> Array:
        trainer, done, counts = trainers.of(config, fold), 0, []
        # Each fold that this pass scores, with the place of its fit among the batch's.
        fits_of = {
            one: (one + 1) * is_warm for one in np.unique(owners).tolist() if is_warm or one == fold
        }
        models: dict[int, list[Any]] = {one: [] for one in fits_of if not is_search}
        for fits in trainer.train_all(signs, trainers.folds if is_warm else None, is_search):
            batch = slice(done, done := done + len(fits.signs))
            counts.append(np.count_nonzero(fits.duals, axis=1))
            if fold == FULL and take_full:
                take_full(fits)
            for one, place in fits_of.items():
                if is_search:
                    result.margins[batch, owners == one] = fits.outputs[place][:, owners == one]
                else:
                    models[one] += fits.models[place]
        list(thread_map(lambda one: score(trainer, one, models[one]), list(models), n_threads))
        return np.concatenate(counts)

    n_threads, counted = trainers.resources.n_threads, [FULL] if is_warm or not folds else folds
    passes = counted + [FULL] * (take_full is not None and FULL not in counted)
    counts = trainers.for_each(fit, passes)[: len(counted)]
    result.n_support = np.sum(counts, axis=0) / max(1, len(counted) - 1)
    return result
