"""A linear model's weights, in the units of the user's own features."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.linear.linear_trainer import LinearBank
from codesearch.model.routed_model import AnyModel, RoutedModel

_NOT_LINEAR = "Only columns of LinearSVM, in a linear view, have coefficients."


def linear_form(model: AnyModel) -> tuple[Array, Array]:
    """Columns × features and each column's intercept, for rows without gaps or far values.

    AttributeError if the model is not linear.
    """
    if isinstance(model, RoutedModel):
        raise AttributeError(_NOT_LINEAR)
    preprocessor, n_columns = model.preprocessor, model.code.n_columns
    weights, biases = np.empty((n_columns, preprocessor.n_features_out)), np.empty(n_columns)
    for block in model.blocks:
        if not isinstance(block.bank, LinearBank) or not block.view.is_linear:
            raise AttributeError(_NOT_LINEAR)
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
