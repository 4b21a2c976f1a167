"""A replacement for scikit-learn's OutputCodeClassifier."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from codesearch.codes.matrix import binary_columns, min_columns
from codesearch.codes.named import design
from codesearch.core.arrays import Array
from codesearch.core.checks import check_positive
from codesearch.core.seeds import seed_of
from codesearch.learners.adapter import EstimatorTrainer
from codesearch.learners.trainer import Resources, Trainer, TrainingSet
from codesearch.model.classifier import ECOCClassifier
from codesearch.model.samples import encode_labels


class _KeepingEstimators(ECOCClassifier):
    """Fits a clone for each column even of our own learners, since `estimators_` lists them."""

    def _new_trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        return EstimatorTrainer(data, resources, estimator, seed)


class OutputCodeClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """scikit-learn's class of this name, with a well-separated code and `predict_proba`.

    Parameters
    ----------
    estimator : classifier
    code_size : float, default=1.5
        Columns for each class. The length is kept between the fewest columns that tell the
        classes apart and the number of different columns that exist.
    random_state : int, generator or None, default=None
    n_jobs : int or None, default=None

    Attributes
    ----------
    estimators_ : list of classifiers
        One for each column.
    code_book_ : ndarray of shape (n_classes, n_columns)
        Entries are 1 and −1, or 1 and 0 for an estimator without `decision_function`.
    classes_, n_features_in_, feature_names_in_
    """

    def __init__(
        self, estimator: Any, *, code_size: float = 1.5, random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:  # fmt: skip
        self.estimator = estimator
        self.code_size = code_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Design the code, and fit one estimator for each column."""
        check_positive("code_size", self.code_size)
        X = validate_data(self, X, **self._accepted_input())
        n_classes, seed = len(encode_labels(y, X.shape[0])[0]), seed_of(self.random_state)
        length = min(
            max(int(n_classes * self.code_size), min_columns(n_classes)), binary_columns(n_classes)
        )
        code = design("max-distance", n_classes, length, random_state=seed)
        self._model = _KeepingEstimators(
            self.estimator, code, n_jobs=self.n_jobs, random_state=seed
        )
        self._model.fit(X, y)
        bank: Any = self._model.model_.blocks[0].bank
        self.classes_ = self._model.classes_
        self.estimators_ = [column.estimator for column in bank.columns]
        negative = -1.0 if hasattr(self.estimator, "decision_function") else 0.0
        self.code_book_ = np.where(code > 0, 1.0, negative)
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        rows = self._new_rows(X)
        return self._model.predict(rows)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. The largest is the prediction."""
        rows = self._new_rows(X)
        return self._model.predict_proba(rows)

    def _new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **self._accepted_input())

    def _accepted_input(self) -> dict[str, Any]:
        return {"accept_sparse": True, "ensure_all_finite": "allow-nan"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = get_tags(self.estimator).input_tags.sparse
        tags.input_tags.allow_nan = True
        return tags
