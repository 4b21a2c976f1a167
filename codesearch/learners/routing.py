"""The names under which an estimator's `fit` takes the rows' weights or groups."""

from typing import Any

from sklearn import get_config
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from codesearch.core.errors import InputError

_WEIGHTS, _GROUPS = "sample_weight", "groups"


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
