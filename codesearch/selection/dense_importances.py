"""The rise in a dense code's error for each shuffled column, by a fit without the check rows."""

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.model.shuffling import error_rises, rows_to_shuffle
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code
from codesearch.selection.run_data import RunData
from codesearch.selection.validation import Finalist


def rises_of(data: RunData, winner: Finalist) -> Array | None:
    """None for columns that are not trained by their code alone, such as refitted ones."""
    code, learner, settings = winner.named.code, winner.named.learner, data.plan.settings
    is_plain = winner.fit_on_all_rows is None and code.centres is None
    if not (is_plain and data.is_check.any() and rows_to_shuffle(data.samples.preprocessor)):
        return None
    rows = data.sample.subset(data.searched)
    resources, seed = settings.resources(), settings.random_state
    with progress.step("Shuffling each feature"):
        trainers = Trainers.on(rows, None, learner.estimator, resources, seed, learner.views)
        model = data.model_of(train_code(trainers, code).blocks, winner.result.decoding)
        return error_rises(
            lambda X: model.answers_of(X).predicted,
            data.sample,
            np.flatnonzero(data.is_check),
            np.random.default_rng([seed, 22]),
            resources.n_threads,
        )
