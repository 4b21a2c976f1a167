"""The classifiers from scikit-learn that a comparison offers as outside baselines."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from codesearch.core.arrays import Array
from codesearch.data.folds import assign_folds
from codesearch.data.labels import encode_labels
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import Reading
from codesearch.data.weights import row_weights
from codesearch.learners.kernel.kernels import dense
from codesearch.objectives.metrics import Metric, confusion_matrix

_UNTUNED = {
    "boosting": HistGradientBoostingClassifier,
    "random-forest": RandomForestClassifier,
    "mlp": partial(MLPClassifier, max_iter=500),
}
_C, _GAMMA_TIMES_FEATURES, _TUNING_FOLDS = (0.1, 1, 10, 100, 1000), (1 / 16, 1 / 4, 1, 4, 16), 5


@dataclass
class Peer:
    """Gets the preprocessing that our own models do, and aims at the same metric."""

    name: str
    metric: Metric
    seed: int

    @config_context(enable_metadata_routing=False)  # The parts below make no requests.
    def fit(self, X: Any, y: Any, *, groups: Any = None, sample_weight: Any = None) -> Self:
        """Only `svc` is tuned, on inner folds that keep the groups whole."""
        self.classes_, classes = encode_labels(y, X.shape[0])
        balance = "balanced" if self.metric.name == "balanced" else None
        weights = row_weights(self.classes_, classes, sample_weight, balance)
        self._preprocessor = Preprocessor(scale=True).fit(
            X, weights, classes, reading=Reading(self.name == "boosting")
        )
        rows, rng = self._rows(X), np.random.default_rng(self.seed)
        model = SVC() if self.name == "svc" else _UNTUNED[self.name](random_state=self.seed)
        given = {"sample_weight": weights} if (weights != 1).any() else {}
        if self.name == "svc":
            folds = PredefinedSplit(assign_folds(classes, _TUNING_FOLDS, rng, groups))
            grid = {"C": _C, "gamma": np.divide(_GAMMA_TIMES_FEATURES, rows.shape[1])}
            tuning = GridSearchCV(model, grid, scoring=self._gain, cv=folds, refit=False)
            model.set_params(**tuning.fit(rows, classes, **given).best_params_)
            if self.metric.name == "log-loss" or self.metric.costs is not None:
                model = CalibratedClassifierCV(model, cv=folds)
        self._model = model.fit(rows, classes, **given)
        if isinstance(model, SVC):
            n_classes = len(self.classes_)
            self.n_columns_ = n_classes * (n_classes - 1) // 2
            self.cost_ = model.support_vectors_.size + (n_classes - 1) * len(model.support_)
        return self

    def predict(self, X: Any) -> Array:
        """The likeliest class or, with costs, that of least expected cost."""
        if (costs := self.metric.costs) is None:
            return self.classes_[self._model.predict(self._rows(X))]
        return self.classes_[np.argmin(self.predict_proba(X) @ costs, axis=1)]

    def predict_proba(self, X: Any) -> Array:
        """Samples × classes."""
        return self._model.predict_proba(self._rows(X))

    def _rows(self, X: Any) -> Any:
        rows = self._preprocessor.transform(X)
        return dense(rows) if self.name == "boosting" else rows

    def _gain(self, model: SVC, rows: Any, classes: Array, sample_weight: Any = None) -> float:
        """An uncalibrated machine has no log loss, so then its error stands in."""
        metric = Metric() if self.metric.name == "log-loss" else self.metric
        weights = np.ones(len(classes)) if sample_weight is None else sample_weight
        n_classes = len(self.classes_)
        return -metric.of_confusion(
            confusion_matrix(classes, model.predict(rows), weights, n_classes)
        )
