"""The rise in a dense code's error for each shuffled column, by a fit without the check rows."""

from dataclasses import replace

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.learners.known_learners import trainer_for
from codesearch.model.shuffling import error_rises, rows_to_shuffle
from codesearch.model.training import train_code
from codesearch.selection.finalist import Finalist
from codesearch.selection.run_data import RunData


def rises_of(data: RunData, winner: Finalist) -> Array | None:
    """None for columns that are not trained by their code alone, such as refitted ones."""
    code, learner, settings = winner.named.code, winner.named.learner, data.plan.settings
    is_plain = winner.fit_on_all_rows is None and code.centres is None
    has_unseen = data.is_check.any() and not data.is_check[data.searched].any()
    if not (is_plain and has_unseen and rows_to_shuffle(data.samples.preprocessor)):
        return None
    with progress.step("Shuffling each feature"):
        trainers = data.search_trainers(learner)
        trainers = replace(trainers, folds=np.full(len(trainers.data), -1), new_trainer=trainer_for)
        model = data.model_of(train_code(trainers, code).blocks, winner.result.decoding)
        return error_rises(
            lambda X: model.answers_of(X).predicted,
            data.sample,
            np.flatnonzero(data.is_check),
            np.random.default_rng([settings.random_state, 22]),
            trainers.resources.n_threads,
        )
