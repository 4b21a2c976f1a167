"""What the classifier and the search share once fitted: predictions and attributes of a model."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from codesearch.core.arrays import Array
from codesearch.core.threads import thread_count
from codesearch.model.model import Model


class Predictor(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier round the `Model` in `model_`."""

    model_: Model
    n_jobs: int | None

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        X = self._matched(X)
        return self.model_.predict(X, self._n_threads)

    def decision_function(self, X: Any) -> Array:
        """A score for each class, the largest being the prediction; 1-D for two classes."""
        X = self._matched(X)
        scores = -self.model_.from_losses(X, self.model_.decoding.risks, self._n_threads)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. Without `costs`, the largest is the prediction."""
        X = self._matched(X)
        return self.model_.from_losses(X, self.model_.decoding.probabilities, self._n_threads)

    @property
    def classes_(self) -> Array:
        return self.model_.labels

    @property
    def n_features_in_(self) -> int:
        return self.model_.preprocessor.n_features_in

    @property
    def feature_names_in_(self) -> Array:
        if (names := self.model_.preprocessor.feature_names) is None:
            raise AttributeError("The training data had no feature names.")
        return np.array(names, dtype=object)

    @property
    def feature_importances_(self) -> Array:
        if (shares := self.model_.importances) is None:
            raise AttributeError("Only codesearch's own learners give feature importances.")
        return shares

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _matched(self, X: Any) -> Any:
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        return self.model_.matched(X, type(self).__name__)
