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
from codesearch.core.pickling import VersionedPickle
from codesearch.data.distinct import DistinctRows, distinct_rows
from codesearch.data.weights import ClassWeight, row_weights, sample_weights

_FLOATS = (np.float64, np.float32)


class BinaryLearner(VersionedPickle, ClassifierMixin, BaseEstimator):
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
        if _is_clean(X, y):  # The full checks take longer than a small fit.
            self.n_features_in_ = X.shape[1]
            self.__dict__.pop("feature_names_in_", None)
        else:
            X, y = validate_data(self, X, y, **self._accepted_input())
            check_classification_targets(y)
        self.classes_ = np.unique(y)
        classes = np.searchsorted(self.classes_, y)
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

    def _part_rows(
        self, X: Any, y: Any, labels: Any, sample_weight: Any
    ) -> tuple[Array, Array, Array, Array]:
        """Check the input of `partial_fit`. Gives both labels, X, its 0/1 classes and weights."""
        known = getattr(self, "classes_", None)
        X, y = validate_data(self, X, y, reset=known is None, **self._accepted_input())
        check_classification_targets(y)
        if labels is not None:
            labels = np.unique(labels)
            if known is not None and labels.tolist() != known.tolist():
                raise InputError(
                    f"classes is {labels.tolist()}, but the model has {known.tolist()}. "
                    "Leave classes out, or start again with a new model."
                )
        else:
            labels = np.unique(y) if known is None else known
        if len(labels) < 2:
            raise InputError(
                f"Only one class is known: {labels.tolist()}. "
                "Name both in the first call: partial_fit(X, y, classes=[a, b])."
            )
        if len(labels) > 2:
            raise InputError(
                f"Only binary classification is supported, and there are {len(labels)} classes. "
                f"Use ECOCClassifier({type(self).__name__}()) for more."
            )
        if strangers := set(y.tolist()) - set(labels.tolist()):
            raise InputError(
                f"y holds {sorted(strangers)[:20]}, but the classes are {labels.tolist()}. "
                "Correct those labels, or leave their rows out."
            )
        return labels, X, (y == labels[1]).astype(np.int8), sample_weights(sample_weight, len(y))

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


def _is_clean(X: Any, y: Any) -> bool:
    """Whether these are plain arrays that scikit-learn's checks would pass and leave alone."""
    if not (type(X) is type(y) is np.ndarray and X.ndim == 2 and y.shape == X.shape[:1]):
        return False
    is_plain = X.dtype in _FLOATS and X.flags.c_contiguous and y.dtype.kind in "biuU"
    return is_plain and X.size > 0 and bool(np.isfinite(np.vdot(X, X)))


def canonical(X: Rows) -> Rows:
    """X with each sparse entry stored once and in order, as the compiled loops expect."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X
