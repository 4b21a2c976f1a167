"""What the public binary classifiers share: input checks, labels and weights."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.learners.distinct import DistinctRows, distinct_rows
from codesearch.learners.weights import ClassWeight, row_weights

_FLOATS = (np.float64, np.float32)


class BinaryLearner(ClassifierMixin, BaseEstimator):
    """Base of the binary classifiers. A positive margin means `classes_[1]`."""

    class_weight: ClassWeight
    _takes_sparse = True

    def predict(self, X: Any) -> Array:
        """The label of each row of X."""
        is_positive = self.decision_function(X) > 0
        return self.classes_[is_positive.astype(np.intp)]

    def _training_rows(
        self, X: Any, y: Any, sample_weight: Any, merge: bool = True
    ) -> tuple[Rows, Array, DistinctRows]:
        """Check the input of `fit`. Gives all of X, its 0/1 classes and the rows to train on."""
        X, y = validate_data(self, X, y, **self._accepted_input())
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        if len(self.classes_) == 1:
            raise InputError("y has one class only. A classifier needs two.")
        if len(self.classes_) > 2:
            raise InputError(
                f"Only binary classification is supported, and y has {len(self.classes_)} "
                f"classes. Use ECOCClassifier({type(self).__name__}()) for more."
            )
        X = canonical(X)
        weights = row_weights(self.classes_, classes, sample_weight, self.class_weight)
        return X, classes, distinct_rows(X, classes, weights, merge)

    def _new_rows(self, X: Any) -> Rows:
        """Check the input of a prediction."""
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **self._accepted_input())

    def _accepted_input(self) -> dict[str, Any]:
        formats = "csr" if self._takes_sparse else False
        return {"accept_sparse": formats, "dtype": _FLOATS, "order": "C"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.sparse = self._takes_sparse
        return tags


def canonical(X: Rows) -> Rows:
    """X with each sparse entry stored once and in order, as the compiled loops expect."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
