"""Saves and loads a classifier: its model, with the parameters that a refit needs."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from codesearch.api.classifier import ECOCClassifier, classifier_of
from codesearch.core.errors import InputError
from codesearch.learners.catalog import SPECS
from codesearch.storage.model_file import MATRIX, MODEL, read_model, reporting_damage, write_model
from codesearch.storage.run_folder import REPORT

_PARAMETERS = ("scale", "memory", "random_state")  # The threads belong to a machine.


def save(model: Any, folder: str | Path, *, overwrite: bool = False) -> None:
    """Save a fitted `ECOCClassifier`, or the winner of an `ECOCSearch`, in a folder.

    The folder gets the model and `matrix.csv`, and serves as `--model` on the command line.
    A search also leaves its `report.html`.
    """
    check_is_fitted(model)
    classifier, folder = getattr(model, "best_estimator_", model), Path(folder)
    if not isinstance(classifier, ECOCClassifier):
        raise InputError(f"Cannot save a {type(classifier).__name__}. Pass an ECOCClassifier.")
    has_report = hasattr(model, "_record")
    names = [MODEL, MATRIX, *[REPORT] * has_report]
    if not overwrite and any((folder / name).exists() for name in names):
        raise InputError(f"{folder} already holds a model. Pass overwrite=True to replace it.")
    estimator, weights = classifier.estimator, classifier.class_weight
    recipe = {
        "parameters": {name: _parameters(classifier)[name] for name in _PARAMETERS},
        "design": classifier.code if isinstance(classifier.code, str) else None,
        "class_weight": weights if isinstance(weights, str | None) else list(weights.items()),
        "estimator": None
        if estimator is None
        else {"name": type(estimator).__name__, "parameters": _parameters(estimator)},
    }
    write_model(classifier.model_, folder, recipe)
    if has_report:
        model.report(folder / REPORT, overwrite=True)


def load(
    folder: str | Path, *, decoder: Any = None, loss: Any = None, views: Any = None
) -> ECOCClassifier:
    """Load the model of a run folder, or of a folder that `save` wrote.

    Code is never saved, so a model with your own `decoder`, `loss` or `views` needs them again.
    """
    model, content = read_model(folder)
    model = model.with_own_parts(decoder=decoder, loss=loss, views=views)
    with reporting_damage(folder):
        types = {spec.estimator_type().__name__: spec.estimator_type() for spec in SPECS.values()}
        stored, weights = content["estimator"], content["class_weight"]
        return classifier_of(
            model,
            stored and types[stored["name"]](**stored["parameters"]),
            **({"code": content["design"]} if content["design"] else {}),
            class_weight=dict(weights) if isinstance(weights, list) else weights,
            **content["parameters"],
        )


def _parameters(estimator: Any) -> dict[str, Any]:
    parameters = estimator.get_params(deep=False)
    if isinstance(parameters.get("random_state"), np.random.RandomState | np.random.Generator):
        parameters["random_state"] = None
    return parameters
