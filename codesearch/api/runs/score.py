"""Every term of one given matrix on one data set."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from codesearch.api.classifier import ECOCClassifier
from codesearch.api.runs.from_flags import given_classifier
from codesearch.api.saving import load
from codesearch.api.stability import stability
from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import ColumnConfig, user_matrix
from codesearch.core.errors import InputError
from codesearch.data.dataset import Dataset
from codesearch.learners.catalog import SPECS, WITH_GIVEN_GAMMA
from codesearch.model.dense.scorer import dense_scorer
from codesearch.report.evaluation import evaluate
from codesearch.storage.model_file import MODEL
from codesearch.storage.part_file import load_part

_SUSPECTS = 10


def classifier_to_score(flags: dict[str, Any], labels: Any) -> ECOCClassifier:
    """With a run as the matrix, its settings are the defaults; otherwise the learner's."""
    given = {"C": flags["C"], "gamma": flags["gamma"]}
    given |= {"fit_intercept": False if flags["no_intercept"] else None}
    given = {key: value for key, value in given.items() if value is not None}
    classifier = given_classifier(SPECS[flags["learner"] or WITH_GIVEN_GAMMA].estimator(), flags)
    if (Path(flags["matrix"]) / MODEL).is_file() and flags["learner"] is None:
        run = load(flags["matrix"])
        same = {name: getattr(run, name) for name in ("decoder", "loss", "class_weight")}
        classifier.set_params(**same, scale=run.scale and classifier.scale)
        classifier.estimator = run.estimator or classifier.estimator
        code = run.model_.scorer.as_dense("score").code
        if code.centres is None:
            entries = user_matrix(classifier.code, labels).entries
            configs = [_with_settings(config, given) for config in code.column_configs]
            code = replace(code, entries=entries, class_offsets=None).configured(configs)
        classifier.code = code
    for key in given.keys() - classifier.estimator.get_params().keys():
        flag = "--no-intercept" if key == "fit_intercept" else f"--{key}"
        raise InputError(
            f"{flag} does not apply to {type(classifier.estimator).__name__}. Omit it."
        )
    classifier.estimator.set_params(**given)
    for kind in ("decoder", "loss"):
        if (part := flags[kind]) is not None:
            is_file = part.lower().endswith(".py")
            classifier.set_params(**{kind: load_part(part, kind) if is_file else part})
    return classifier


def all_terms(classifier: ECOCClassifier, data: Dataset, retrain: bool) -> dict[str, Any]:
    """Fit the classifier on all rows, and measure it. Suspect rows count from 1."""
    classifier.fit(data.X, data.y, sample_weight=data.weights, groups=data.groups)
    model, scorer = classifier.model_, dense_scorer(classifier.model_)
    measured, code = stability(classifier, data.X, data.y, retrain=retrain), scorer.code
    rows = np.arange(len(data.y)) + 1 if data.rows is None else data.rows
    terms = {
        "learner": " ".join(repr(classifier.estimator).split()),
        "views": list(dict.fromkeys(scorer.column_views)),
        "decoder": scorer.decoding.decoder.name,
        "scaled": classifier.scale,
        "n_samples": len(data.y),
        "n_classes": len(model.labels),
        "n_columns": code.n_columns,
        "training_error": measured.training_error,
        "min_distance": int(min_distance(code.entries, code.row_classes)),
        "min_distance_half": min_distance(code.entries, code.row_classes, zeros_count_half=True),
        "mean_margin": float(measured.margins.mean()),
        "delta": measured.delta,
        "delta_normalized": measured.delta_normalized,
        "delta_kind": measured.kind,
        "mean_row_bound": float(measured.row_bounds.mean()),
        "generalization_bound": measured.bound,
        "n_support_vectors": scorer.support and np.count_nonzero(scorer.support.row_counts),
        "cost": round(scorer.cost),
        "suspect_rows": rows[measured.suspects[:_SUSPECTS]].tolist(),
        "column_shares": measured.column_shares,
    }
    if data.test is not None:
        terms["test_error"] = evaluate(model, data.test.X, data.test.y)["error"]
    return terms


def _with_settings(config: ColumnConfig, given: dict[str, Any]) -> ColumnConfig:
    settings = tuple((dict(config.settings) | given).items())
    return replace(config, settings=settings) if config.learner else config
