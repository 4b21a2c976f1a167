"""A replacement for scikit-learn's OutputCodeClassifier."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.impute import SimpleImputer
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from codesearch.codes.decoders.decoding import Decoding, HeldOut, calibrated
from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix, binary_columns, min_columns
from codesearch.codes.named import design
from codesearch.core.arrays import Array
from codesearch.core.checks import check_positive
from codesearch.core.errors import InputError
from codesearch.core.pickling import VersionedPickle
from codesearch.core.seeds import seed_of
from codesearch.data.folds import Observations
from codesearch.data.labels import encode_labels
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.learners.adapter import FittedColumn, binary_labels, seeded
from codesearch.training.dense.fitting import decoder_folds


@dataclass(eq=False, repr=False)
class OutputCodeClassifier(VersionedPickle, MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """scikit-learn's class of this name, with a well-separated code and `predict_proba`.

    X reaches the estimator as it is, so that may be a pipeline that takes text or a DataFrame.
    Only if the estimator refuses numeric rows are their missing values filled, with the mean.

    Parameters
    ----------
    estimator : classifier
    code_size : float, default=1.5
        Columns for each class, but at least enough to tell the classes apart. Columns repeat
        only where fewer different ones exist.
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

    __module__ = "codesearch"

    estimator: Any
    _: KW_ONLY
    code_size: float = 1.5
    random_state: Any = None
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        """Design the code, and fit one estimator for each column. Each gets the `fit_params`."""
        check_positive("code_size", self.code_size)
        if get_config()["enable_metadata_routing"]:
            fit_params = process_routing(self, "fit", **fit_params).estimator.fit
        (X,) = indexable(X)
        self._imputer = _imputer_for(X)
        return self._or_filled(lambda rows: self._fit(rows, y, fit_params), X)

    def _fit(self, X: Any, y: Any, fit_params: dict[str, Any]) -> Self:
        seed = seed_of(self.random_state)
        labels, classes = encode_labels(y, _length(X))
        length = max(int(len(labels) * self.code_size), min_columns(len(labels)))
        n_distinct = min(length, binary_columns(len(labels)))
        entries = design("max-distance", len(labels), n_distinct, random_state=seed)
        entries = entries[:, np.arange(length) % n_distinct]
        learner, parallel = seeded(self.estimator, seed), Parallel(self.n_jobs)
        sides = binary_labels(learner, entries.T[:, classes])
        self.estimators_ = parallel(delayed(_fitted)(learner, X, own, fit_params) for own in sides)

        # The probabilities have one temperature, which needs rows that a fit has not seen.
        folds = decoder_folds(Observations.of(classes, None), None, seed)
        folds[np.bincount(classes)[classes] == 1] = -1  # The estimator needs both sides.
        margins = np.zeros((n_distinct, len(classes)))
        for fold in np.unique(folds[folds >= 0]):
            margins[:, folds == fold] = parallel(
                delayed(_held_out_margins)(learner, X, own, fit_params, folds == fold)
                for own in sides[:n_distinct]
            )
        rows, weights = folds >= 0, fit_params.get("sample_weight")
        weights = np.ones(len(classes)) if weights is None else np.asarray(weights, np.float64)
        margins = margins[np.arange(length) % n_distinct][:, rows]
        held_out = HeldOut(margins, classes[rows], weights[rows], folds[rows])
        decoding, _ = calibrated(FixedDecoder(CodingMatrix.of(entries)), held_out, None)
        self._inverse_temperature = decoding.inverse_temperature

        negative = -1.0 if hasattr(self.estimator, "decision_function") else 0.0
        self.classes_, self.code_book_ = labels, np.where(entries > 0, 1.0, negative)
        for name in ("n_features_in_", "feature_names_in_", "_model"):
            if hasattr(self, name):
                delattr(self, name)
            if name.endswith("_") and hasattr(self.estimators_[0], name):
                setattr(self, name, getattr(self.estimators_[0], name))
        return self

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. The largest is the prediction."""
        check_is_fitted(self)
        if hasattr(self, "_model"):  # A fit of release 0.1 also encoded the features.
            return self._model.predict_proba(X)
        columns = list(map(FittedColumn, self.estimators_))
        margins = self._or_filled(
            lambda rows: np.array([c.margins(rows) for c in columns], "f8"), X
        )
        code = CodingMatrix.of(np.where(self.code_book_ > 0, 1, -1).astype(np.int8))
        decoding = Decoding(FixedDecoder(code), self._inverse_temperature)
        return decoding.probabilities(decoding.losses(margins)).T

    def get_metadata_routing(self) -> MetadataRouter:
        """What `fit` gets goes to the estimator's `fit`."""
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(get_tags(self.estimator).input_tags, allow_nan=True)
        return tags

    def _or_filled(self, action: Callable[[Any], Any], X: Any) -> Any:
        """A pipeline's tags do not tell whether it takes NaN, so the estimator is asked."""
        try:
            return action(X)
        except ValueError as refusal:
            if self._imputer is None or "NaN" not in str(refusal):
                raise
        return action(self._imputer.transform(X))


def _imputer_for(X: Any) -> SimpleImputer | None:
    """None for rows that are not all numbers."""
    imputer = SimpleImputer(keep_empty_features=True)
    imputer.set_output(transform="pandas" if is_frame(X) else "default")
    with suppress(ValueError, TypeError):
        return imputer.fit(X)
    return None


def _length(X: Any) -> int:
    if not (shape := getattr(X, "shape", None)) and not isinstance(X, list | tuple):
        shape = np.shape(X)
    if shape == ():
        raise InputError(f"X is {X!r}. Give a sequence of rows.")
    return shape[0] if shape else len(X)


def _fitted(learner: Any, X: Any, y: Array, fit_params: dict[str, Any]) -> Any:
    estimator = seeded(learner, 0)
    estimator.fit(X, y, **fit_params)
    return estimator


def _held_out_margins(
    learner: Any, X: Any, y: Array, fit_params: dict[str, Any], is_out: Array
) -> Array:
    inside, outside = np.flatnonzero(~is_out), np.flatnonzero(is_out)
    X = np.asarray(X) if hasattr(X, "__array__") and not hasattr(X, "shape") else X
    parts = [_safe_indexing(X, rows) for rows in (inside, outside)]
    if get_tags(learner).input_tags.pairwise:
        parts = [(part if sparse.issparse(part) else np.asarray(part))[:, inside] for part in parts]
    own = {
        name: np.asarray(value)[inside] if np.shape(value)[:1] == y.shape else value
        for name, value in fit_params.items()
    }
    return FittedColumn(_fitted(learner, parts[0], y[inside], own)).margins(parts[1])
