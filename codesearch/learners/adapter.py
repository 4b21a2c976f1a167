"""Any scikit-learn classifier as the column learner."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.learners.kernel.kernels import Kernel, Points, dense, scale_gamma
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Bank, Fits, RefittingTrainer, Resources, TrainingSet

_WEIGHTS, _GROUPS = "sample_weight", "groups"
# liblinear draws from one global generator, so two of its fits must never overlap.
_LIBLINEAR = threading.Lock()


def weight_parameters(estimator: Any) -> list[str]:
    """Raises if the weights would not reach the classifier."""
    if names := _parameters(estimator, _WEIGHTS):
        return names
    raise InputError(
        f"{type(estimator).__name__} takes no sample weights. Leave out the weights, or use a "
        "learner that takes them. Some wrappers pass them on only with scikit-learn's "
        "enable_metadata_routing and set_fit_request(sample_weight=True)."
    )


def group_parameters(estimator: Any) -> list[str]:
    """Empty if no part of the estimator has a use for groups."""
    return _parameters(estimator, _GROUPS)


def _parameters(estimator: Any, name: str) -> list[str]:
    if get_config()["enable_metadata_routing"]:
        return [name] if _is_requested(estimator, name) else []
    return _unrouted(estimator, name)


def _is_requested(estimator: Any, name: str) -> bool:
    try:
        routing = get_routing_for_object(estimator)
    except NotImplementedError:  # AdaBoost
        return False
    if not isinstance(routing, MetadataRouter):
        return has_fit_parameter(estimator, name) and routing.fit.requests.get(name) is not False
    try:
        routing.route_params(caller="fit", params={name: ()})
    except UnsetMetadataPassedError as error:
        raise InputError(str(error)) from None
    return bool(routing.consumes("fit", [name])) or has_fit_parameter(estimator, name)


def _unrouted(estimator: Any, name: str) -> list[str]:
    """Without routing, each of scikit-learn's wrappers has its own rule for `**params`."""
    if isinstance(estimator, Pipeline):
        steps = estimator.steps[-1:] if name == _WEIGHTS else estimator.steps
        return [f"{step}__{inner}" for step, part in steps for inner in _unrouted(part, name)]
    if isinstance(estimator, VotingClassifier | StackingClassifier):
        parts = [part for _, part in estimator.estimators if part != "drop"]
        is_taken = name == _WEIGHTS and all(name in _unrouted(part, name) for part in parts)
        return [name] if is_taken else []
    names = {name} if hasattr(estimator, "fit") and has_fit_parameter(estimator, name) else set()
    passes_on = isinstance(estimator, BaseSearchCV | RFE | CalibratedClassifierCV)
    if passes_on and not isinstance(estimator, RFECV):
        names.update(_unrouted(estimator.estimator, name))
    if name == _GROUPS and isinstance(estimator, BaseSearchCV | RFECV):
        # These give the groups to their splitter, and to nothing else.
        names = names | {name} if _splits_by_groups(estimator.cv) else names - {name}
    return sorted(names)


def _splits_by_groups(cv: Any) -> bool:
    """Only scikit-learn's own splitters are sure to declare it."""
    if type(cv).__module__.startswith("sklearn."):
        return bool(get_routing_for_object(cv).consumes("split", [_GROUPS]))
    return hasattr(cv, "split")


def seeded(estimator: Any, seed: int) -> Any:
    """A clone, with this seed wherever it had none."""
    settings = estimator.get_params()
    unseeded = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
    return clone(estimator).set_params(**dict.fromkeys(unseeded, seed))


def binary_labels(estimator: Any, signs: Array) -> Array:
    """0 and 1, which are all that XGBoost takes; but −1 and 1 where the estimator needs those."""
    weights = [v for k, v in estimator.get_params().items() if k.endswith("class_weight")]
    names_minus_one = any(isinstance(one, dict) and -1 in one for one in weights)
    # Without scores, its answers serve as margins.
    has_scores = hasattr(estimator, "decision_function") or hasattr(estimator, "predict_proba")
    return (signs > 0 if has_scores and not names_minus_one else signs).astype(np.int64)


@dataclass
class FittedColumn:
    """A fitted estimator, or the constant answer of a column that saw one side only."""

    estimator: Any
    training_rows: Array | None = None  # which kernel values a precomputed kernel needs
    constant: float = 0.0

    def margins(self, X: Rows) -> Array:
        """Its decision function, else 2p − 1, else its ±1 answers."""
        if self.estimator is None:
            return np.full(X.shape[0], self.constant)
        if self.training_rows is not None:
            X = X[:, self.training_rows]
        if hasattr(self.estimator, "decision_function"):
            return np.ravel(self.estimator.decision_function(X))
        if hasattr(self.estimator, "predict_proba"):
            return 2 * self.estimator.predict_proba(X)[:, 1] - 1
        return np.ravel(self.estimator.predict(X)).astype(np.float64)


@dataclass
class EstimatorBank:
    """Asks each column's estimator in turn."""

    columns: list[FittedColumn]
    cost: float = float("nan")

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        return np.array([column.margins(X) for column in self.columns], dtype=np.float64)


class EstimatorTrainer(RefittingTrainer):
    """Of scikit-learn's classifiers only `SVC` has dual variables, and so a δ."""

    def __init__(self, data: TrainingSet, resources: Resources, estimator: Any, seed: int) -> None:
        super().__init__(data, resources, seed)
        if not (hasattr(estimator, "fit") and hasattr(estimator, "get_params")):
            raise InputError(f"{estimator!r} is not a scikit-learn classifier. Pass an instance.")
        self._estimator = estimator
        self._is_pairwise = get_tags(estimator).input_tags.pairwise
        self._weight_names = []
        if (data.weights[data.weights > 0] != 1).any():
            self._weight_names = weight_parameters(estimator)
        settings = estimator.get_params()
        self._is_liblinear = any(
            isinstance(part, LinearSVC) or getattr(part, "solver", None) == "liblinear"
            for part in (estimator, *settings.values())
        )
        self.support = "exact" if isinstance(estimator, SVC) else None
        self._kappa = 0.0
        if self.support:
            self.C = float(estimator.C)

    @property
    def kappa(self) -> float:
        return self._kappa

    def bank(self, models: Sequence[Any]) -> Bank:
        return EstimatorBank(list(models), sum(map(self._cost, models)))

    def _fit(self, rows: Array, y: Array, seed: int) -> FittedColumn:
        if len(np.unique(y)) < 2:
            return FittedColumn(None, constant=float(np.sign(y.sum())))
        estimator = seeded(self._estimator, seed)
        X = self.data.X[np.ix_(rows, rows)] if self._is_pairwise else self.data.X[rows]
        weights = dict.fromkeys(self._weight_names, self.data.weights[rows])
        with _LIBLINEAR if self._is_liblinear else nullcontext():
            estimator.fit(X, binary_labels(estimator, y), **weights)
        return FittedColumn(estimator, rows if self._is_pairwise else None)

    def _margins(self, model: FittedColumn, X: Rows) -> Array:
        return model.margins(X)

    def _describe(self, model: FittedColumn, rows: Array, fits: Fits, column: int) -> None:
        if self.support and model.estimator is not None:
            svc = model.estimator
            fits.duals[column, rows[svc.support_]] = np.abs(dense(svc.dual_coef_)[0])
            # δ bounds each α by C, which the SVC's own class weights stretch.
            self.C = max(self.C, svc.C * float(svc.class_weight_.max()))
            self._kappa = max(self._kappa, self._largest_diagonal(svc, rows))
        fits.costs.append(self._cost(model))

    def _cost(self, model: FittedColumn) -> float:
        """Each `SVC` evaluates its own support vectors. Other estimators do not tell."""
        if not self.support:
            return float("nan")
        vector_cost = 1 if self._is_pairwise else self.data.X.shape[1] + 1
        return 0.0 if model.estimator is None else len(model.estimator.support_) * vector_cost

    def _largest_diagonal(self, svc: Any, rows: Array) -> float:
        if svc.kernel in ("rbf", "sigmoid"):
            return 1.0
        if svc.kernel == "precomputed":
            return float(self.data.X[rows, rows].max())
        X = self.data.X[rows]
        if callable(svc.kernel):
            return float(dense(svc.kernel(X, X)).diagonal().max())
        named = {"auto": 1 / X.shape[1], "scale": scale_gamma(X, np.ones(len(rows)))}
        kernel = Kernel(svc.kernel, named.get(svc.gamma, svc.gamma), svc.degree, svc.coef0)
        return float(kernel.diagonal(Points.of(X)).max())


@dataclass(frozen=True)
class AdapterSpec(LearnerSpec):
    """Serves whatever no compiled trainer does."""

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> EstimatorTrainer:
        return EstimatorTrainer(data, resources, estimator, seed)


def adapter_spec(estimator: Any) -> LearnerSpec:
    """A foreign estimator may not treat a weight as so many copies, so its rows are not merged."""
    is_svc = isinstance(estimator, SVC)
    return AdapterSpec(
        type(estimator).__name__,
        merges_rows=False,
        has_gram=is_svc,
        has_support=is_svc,
        knows_cost=is_svc,
    )
