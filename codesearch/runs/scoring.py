"""Every term of one given matrix on one data set."""

from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.core.errors import InputError
from codesearch.data.readers import Dataset
from codesearch.learners.hmlsvm import HMLSVM
from codesearch.learners.svm import KernelSVM, LinearSVM
from codesearch.model.classifier import ECOCClassifier
from codesearch.model.stability import stability
from codesearch.runs.evaluation import evaluate

_SUSPECTS = 10


def untuned_learner(name: str, C: float | None, gamma: float | None, has_bias: bool) -> Any:
    """A learner at its defaults, but for the settings given."""
    learners: dict[str, Any] = {
        "rbf": KernelSVM(),
        "poly": KernelSVM(kernel="poly", coef0=1.0),
        "linear": LinearSVM(),
        "hmlsvm": HMLSVM(n_trees=1),
    }
    given = {"C": C, "gamma": gamma, "fit_intercept": None if has_bias else False}
    given = {key: value for key, value in given.items() if value is not None}
    for key in given.keys() - learners[name].get_params().keys():
        flag = "--no-intercept" if key == "fit_intercept" else f"--{key}"
        raise InputError(f"{flag} does not apply to the learner {name}. Omit it.")
    return learners[name].set_params(**given)


def all_terms(model: ECOCClassifier, data: Dataset, retrain: bool) -> dict[str, Any]:
    """Fit the model on all rows, and measure it. Suspect rows count from 1."""
    model.fit(data.X, data.y, groups=data.groups)
    measured, code = stability(model, data.X, data.y, retrain=retrain), model._decoder.code
    terms = {
        "n_samples": len(data.y),
        "n_classes": len(model.classes_),
        "n_columns": code.entries.shape[1],
        "training_error": measured.training_error,
        "min_distance": int(min_distance(code.entries, code.row_classes)),
        "min_distance_half": min_distance(code.entries, code.row_classes, zeros_count_half=True),
        "mean_margin": float(measured.margins.mean()),
        "delta": measured.delta,
        "delta_normalized": measured.delta_normalized,
        "delta_kind": measured.kind,
        "mean_row_bound": float(measured.row_bounds.mean()),
        "generalization_bound": measured.bound,
        "n_support_vectors": model._support and np.count_nonzero(model._support.row_counts),
        "cost": round(model.cost_),
        "suspect_rows": (measured.suspects[:_SUSPECTS] + 1).tolist(),
        "column_shares": measured.column_shares,
    }
    if data.test is not None:
        terms["test_error"] = evaluate(model, data.test.X, data.test.y)["error"]
    return terms
