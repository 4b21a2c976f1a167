"""A linear model's weights, in the units of the user's own features."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.linear.linear_trainer import LinearBank
from codesearch.model.model import Model


def linear_form(model: Model) -> tuple[Array, Array]:
    """Columns × features and each column's intercept, for rows without gaps or far values.

    AttributeError if the model is not linear.
    """
    preprocessor, n_columns = model.preprocessor, model.code.n_columns
    weights, biases = np.empty((n_columns, preprocessor.n_features_out)), np.empty(n_columns)
    for block in model.blocks:
        if not isinstance(block.bank, LinearBank) or not block.view.is_linear:
            raise AttributeError("Only columns of LinearSVM, in a linear view, have coefficients.")
        weights[block.places] = block.view.pulled_back(block.bank.weights)
        biases[block.places] = block.bank.biases
    numeric = weights[:, : len(preprocessor.means)]
    if preprocessor.scale:
        numeric /= preprocessor.spreads
        biases -= 0 if preprocessor.is_sparse else numeric @ preprocessor.means
    if preprocessor.categories:
        return weights[:, : weights.shape[1] - len(preprocessor.flagged)], biases
    whole = np.zeros((n_columns, preprocessor.n_features_in))
    whole[:, preprocessor.numeric] = numeric
    return whole, biases
