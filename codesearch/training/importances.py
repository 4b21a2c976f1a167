"""How much each of the user's columns is worth: the rise in held-out error when it is shuffled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.threads import thread_map
from codesearch.data.preprocessing import Preprocessor
from codesearch.learners.trainer import TrainingSet

MOST_SHUFFLED = 100  # Of more columns, each alone is worth too little to measure.
_PREDICTIONS, _MOST_EACH = 16_000, 1000  # in all, and for one column


def rows_to_shuffle(preprocessor: Preprocessor) -> int:
    """The held-out rows that `error_rises` can use: none, if the columns are one or too many."""
    n_columns = len(np.unique(preprocessor.feature_of_output))
    return min(_MOST_EACH, _PREDICTIONS // n_columns) * (1 < n_columns <= MOST_SHUFFLED)


def error_rises(
    predict: Callable[[Rows], Array],
    data: TrainingSet,
    table: Any,
    held_out: Array,
    rng: np.random.Generator,
    n_threads: int,
) -> Array:
    """For each input feature. `predict` was not trained on the held-out rows.

    `table` has the same rows as they were given, for features that several columns share.
    """
    X, classes, weights, preprocessor = data.X, data.codewords, data.weights, data.preprocessor
    assert preprocessor is not None
    origins, count = preprocessor.feature_of_output, rows_to_shuffle(preprocessor)
    # Where the rows are few, each is used several times, with other donors.
    rows = np.resize(rng.permutation(held_out), count)
    donors = rng.integers(len(classes), size=count)
    own, other, shares = X[rows], X[donors], weights[rows] / weights[rows].sum()

    def error(position: int) -> float:
        is_shuffled = origins == position
        if position in preprocessor.joined:
            cells = table.iloc[rows].copy()
            cells.isetitem(position, table.iloc[donors, position].to_numpy())
            mixed = preprocessor.transform(cells)
        elif sparse.issparse(X):
            mixed = (
                own.multiply(~is_shuffled[None]).tocsr() + other.multiply(is_shuffled[None]).tocsr()
            )
        else:
            mixed = np.where(is_shuffled, other, own)
        return float(shares @ (predict(mixed) != classes[rows]))

    positions, rises = np.unique(origins).tolist(), np.zeros(preprocessor.n_features_in)
    whole, *errors = thread_map(error, [-1, *positions], n_threads)
    rises[positions] = np.array(errors) - whole
    return rises
