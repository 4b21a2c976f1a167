"""Fits a dense code again without some rows: for shuffled columns, and for known and new values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows
from codesearch.learners.known_learners import trainer_for
from codesearch.model.answers import Answers
from codesearch.model.model import Model
from codesearch.model.recording import Refit
from codesearch.model.shuffling import error_rises, rows_to_shuffle
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code
from codesearch.selection.finalist import Finalist
from codesearch.selection.run_data import RunData
from codesearch.views.fold_views import FoldViews


def refit_of(data: RunData, one: Finalist) -> Refit | None:
    """None for columns that are not trained by their code alone, such as refitted ones."""

    def without(rows: Array) -> Callable[[Rows], Answers]:
        kept = data.sample.subset(np.flatnonzero(~np.isin(data.origins, rows)))
        whole = data.sample_trainers(one.named.learner)
        views = FoldViews(kept, np.full(len(kept), -1), whole.seed, whole.views.available, False)
        return _trained(data, one, replace(whole, data=kept, views=views)).answers_of

    return without if _is_plain(one) else None


def _is_plain(one: Finalist) -> bool:
    return one.fit_on_all_rows is None and one.named.code.centres is None


def _trained(data: RunData, one: Finalist, trainers: Trainers) -> Model:
    trainers = replace(trainers, folds=np.full(len(trainers.data), -1), new_trainer=trainer_for)
    return data.model_of(train_code(trainers, one.named.code).blocks, one.result.decoding)


def rises_of(data: RunData, winner: Finalist) -> Array | None:
    """The rise in the error for each shuffled column, by a fit without the check rows."""
    has_unseen = data.is_check.any() and not data.is_check[data.searched].any()
    if not (_is_plain(winner) and has_unseen and rows_to_shuffle(data.samples.preprocessor)):
        return None
    with progress.step("Shuffling each feature"):
        settings, trainers = data.plan.settings, data.search_trainers(winner.named.learner)
        model = _trained(data, winner, trainers)
        return error_rises(
            lambda X: model.answers_of(X).predicted,
            data.sample,
            None if (table := data.samples.table) is None else table.iloc[data.origins],
            np.flatnonzero(data.is_check),
            np.random.default_rng([settings.random_state, 22]),
            trainers.resources.n_threads,
        )
