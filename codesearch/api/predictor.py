"""What the classifier and the search share once fitted: predictions and attributes of a model."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from codesearch.api.answer import answer
from codesearch.core.arrays import Array
from codesearch.core.checks import check_count
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.pickling import VersionedPickle
from codesearch.core.threads import thread_count
from codesearch.data.preprocessing.surprises import Surprises
from codesearch.model.answering import Wishes
from codesearch.model.decisions.deciding import (
    Acceptance,
    drift_watch,
    examined,
    lowest_candidates,
    profile_of,
)
from codesearch.model.device.bank import IntegerBank
from codesearch.model.explanation.explaining import explanation_of
from codesearch.model.explanation.explanation import Explanation
from codesearch.model.model import Model


class Predictor(VersionedPickle, ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier round the model in `model_`."""

    model_: Model
    n_jobs: int | None

    def predict(self, X: Any) -> Array:
        """The label of each row."""
        X = self._inspected(X)
        return self.model_.predict(X, self._n_threads)

    def answer(
        self,
        rows: Any,
        *,
        top: int | None = None,
        accept: float | None = None,
        sets: float | None = None,
        proba: bool = False,
        unfamiliar: bool = False,
        back_off: bool = False,
        level: int | None = None,
        allowed: Iterable[Any] | None = None,
        allowed_column: str | None = None,
    ) -> Any:
        """What `codesearch predict` writes with the flags of these names, in one pass.

        One record (a dict) or one string gets a dict, and a list of records a list of dicts.
        Any other rows get a DataFrame. `allowed` is a list of codes.
        """
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        allowed = [allowed] if isinstance(allowed, str) else allowed
        codes = None if allowed is None else tuple(allowed)
        wishes = Wishes(top, accept, sets, proba, unfamiliar, back_off, level, codes)
        return answer(self.model_, rows, wishes, allowed_column, self.n_jobs)

    def decision_function(self, X: Any) -> Array:
        """A score for each class, the largest being the prediction; 1-D for two classes."""
        X = self._matched(X)
        scores = self.model_.table(X, lambda answers: -answers.risks, self._n_threads)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. Without `costs`, the largest is the prediction."""
        X = self._inspected(X)
        return self.model_.table(X, lambda answers: answers.probabilities, self._n_threads)

    def predict_top(self, X: Any, n: int = 5) -> tuple[Array, Array]:
        """The labels of each row's `n` likeliest classes, and their probabilities: samples × n."""
        check_count("n", n)
        X, n = self._inspected(X), min(n, len(self.classes_))
        parts = [answers.top(n) for _, answers in self.model_.answers(X, self._n_threads, n)]
        classes, probabilities = map(np.concatenate, zip(*parts, strict=True))
        return self.classes_[classes], probabilities

    def predict_accepted(self, X: Any, accuracy: float = 0.95) -> Array:
        """True for as many rows as can be taken with this share of their labels right."""
        X = self._inspected(X)
        accepts = Acceptance.of(self.model_, accuracy)
        if accepts.shortfall:
            warnings.warn(accepts.shortfall, DataWarning, stacklevel=2)
        return np.concatenate(list(map(accepts, examined(self.model_, X, self._n_threads))))

    def predict_sets(self, X: Any, coverage: float = 0.9) -> list[Array]:
        """Each row's possible labels, the likeliest first. So many of them hold the true one."""
        X = self._inspected(X)
        lowest = lowest_candidates(self.model_, coverage)
        chunks = examined(self.model_, X, self._n_threads, with_unfamiliarity=False)
        return [self.classes_[own] for c in chunks for own in c.answers.at_least(lowest[c.kinds])]

    def unfamiliarity(self, X: Any) -> Array:
        """For each row, the share of the held-out training rows that look more usual."""
        X = self._matched(X)
        return np.concatenate([shares for *_, shares in examined(self.model_, X, self._n_threads)])

    def drifted_features(self, X: Any) -> list[str]:
        """The names of the features that are clearly spread otherwise than in training."""
        X = self._matched(X)
        profile_of(self.model_)
        watch = drift_watch(self.model_)
        return list(
            map(self.model_.preprocessor.name_of, watch.add(X).positions() if watch else ())
        )

    def integer_features(self, X: Any) -> Array:
        """The rows as a device without floating point takes them: samples × features, as int16."""
        X, bank = self._matched(X), self._integer_bank()
        return np.vstack(list(self.model_.each_chunk(X, lambda _, rows: bank.features(rows))))

    def predict_integers(self, features: Any) -> tuple[Array, Array]:
        """What the device gives for such rows: indices into `classes_`, and probability bytes."""
        bank, rows = self._integer_bank(), np.asarray(features)
        if rows.shape[1:] != (bank.n_features,) or not np.array_equal(rows, rows.astype(np.int16)):
            raise InputError(
                f"Give rows of {bank.n_features} whole numbers that fit an int16, as "
                "integer_features makes them."
            )
        return bank.answers(rows.astype(np.int16))

    def explain(self, X: Any, row: int = 0, *, top: int = 5) -> Explanation:
        """Why this row of X gets its class: each feature's effect, and the most similar rows."""
        check_count("top", top)
        X = self._matched(X)
        return explanation_of(self.model_, X, row, top)

    @property
    def support_(self) -> Array:
        return self.model_.scorer.support_rows

    @property
    def coef_(self) -> Array:
        return self._linear_form[0]

    @property
    def intercept_(self) -> Array:
        return self._linear_form[1]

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
            raise AttributeError(
                "Only codesearch's own learners and views give feature importances."
            )
        return shares

    @property
    def error_rises_(self) -> Array:
        if self.model_.rises is None:
            raise AttributeError("No features were shuffled for this model.")
        return self.model_.rises

    @property
    def feature_offsets_(self) -> Array:
        return self._integer_bank(AttributeError).scaling[0]

    @property
    def feature_scales_(self) -> Array:
        return self._integer_bank(AttributeError).scaling[1]

    @property
    def _linear_form(self) -> tuple[Array, Array]:
        """The columns' weights and intercepts, in the units of the user's own features."""
        preprocessor = self.model_.preprocessor
        weights, biases = self.model_.scorer.hyperplanes(preprocessor.n_features_out)
        numeric = weights[:, : len(preprocessor.means)]
        if preprocessor.scale:
            numeric /= preprocessor.spreads
            biases -= 0 if preprocessor.is_sparse else numeric @ preprocessor.means
        if preprocessor.categories:
            return weights[:, : weights.shape[1] - len(preprocessor.flagged)], biases
        whole = np.zeros((len(weights), preprocessor.n_features_in))
        whole[:, preprocessor.numeric] = numeric
        return whole, biases

    def _integer_bank(self, fault: type[Exception] = InputError) -> IntegerBank:
        check_is_fitted(self, "model_")
        if (bank := self.model_.scorer.integers) is None:
            raise fault("This model computes in floating point. Search with device=.")
        return bank

    @property
    def _n_threads(self) -> int:
        return thread_count(self.n_jobs)

    def _inspected(self, X: Any) -> Any:
        """X matched to the model, with a warning if cells of it will be treated as missing."""
        X = self._matched(X)
        for note in Surprises(self.model_.preprocessor).add(X).notes():
            warnings.warn(note, DataWarning, stacklevel=3)
        return X

    def _matched(self, X: Any) -> Any:
        if not hasattr(self, "model_"):
            check_is_fitted(self, "model_")
        return self.model_.matched(X, type(self).__name__)
