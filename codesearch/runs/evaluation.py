"""A model's figures on labelled rows."""

import warnings
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import ORDERED_METRICS
from codesearch.core.read_options import ReadOptions
from codesearch.core.threads import thread_count
from codesearch.data.readers import Dataset, read_labelled
from codesearch.model.routed_model import AnyModel
from codesearch.report.words import class_figures
from codesearch.runs.row_sketch import Sketch, shared_part, sketch_of
from codesearch.scoring.metrics import Metric, confusion_cells
from codesearch.storage.documents import contents_of
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import RunRecord

_Z = 1.96


def evaluate_file(
    model: AnyModel, folder: str, path: str, flags: ReadOptions, n_jobs: int
) -> dict[str, Any]:
    """A saved model's figures on a file. It says so if the run was trained on those rows."""
    data = _read(model, path, flags)
    for note in data.notes:
        progress.say(note)
    metric = None
    with suppress(InputError):  # A folder that `save` wrote has no record.
        record = read_record(folder)
        metric = record.settings.metric
        if sketch := record.row_sketch or _sketch_from_file(model, record, path, flags):
            _warn_of_training_rows(shared_part(sketch, data.X, data.y))
    with progress.step("Predicting"):
        figures = evaluate(model, data.X, data.y, thread_count(n_jobs), metric)
    by_class = class_figures(figures["confusion"], model.labels.tolist())
    return figures | {"classes": model.labels, "by_class": by_class}


def _read(model: AnyModel, path: str, flags: ReadOptions) -> Dataset:
    return read_labelled(path, flags, model.preprocessor, model.labels, model.layout)


def _sketch_from_file(
    model: AnyModel, record: RunRecord, path: str, flags: ReadOptions
) -> Sketch | None:
    """A record without a sketch knows only its file. If this is that file, the rows are in it."""
    settings = record.settings
    has_test_pair = record.test and not settings.test
    if record.identity["data"] != contents_of(path) or has_test_pair:
        return None
    with warnings.catch_warnings(action="ignore"):
        as_trained = replace(flags, sheet=settings.sheet, features=settings.features)
        rows = _read(model, path, as_trained)
    return sketch_of(rows.X, rows.y)


def _warn_of_training_rows(share: float) -> None:
    if share == 1:
        progress.say(
            "Warning: the model was trained on this file's rows, so this is no test error."
        )
    elif share:
        progress.say(
            f"Warning: the model was trained on about {share:.0%} of this file's rows, so the "
            "error is too low. Test on rows that were kept out of training."
        )


def evaluate(
    model: AnyModel, X: Any, y: Array, n_threads: int = 1, metric: str | None = None
) -> dict[str, Any]:
    """A label that the model does not know counts as an error, under one more class."""
    n_classes, places = len(model.labels), {one: at for at, one in enumerate(model.labels.tolist())}
    classes = np.array([places.get(label, n_classes) for label in y.tolist()])
    predicted, likelihoods, is_known = (
        np.empty(len(y), np.intp),
        np.zeros(len(y)),
        classes < n_classes,
    )
    for rows, answers in model.answers(X, n_threads):
        predicted[rows] = answers.predicted
        likelihoods[rows] = answers.probability_of(classes[rows] % n_classes) * is_known[rows]
    tally, known = (
        (classes, predicted, np.ones(len(y)), n_classes + 1),
        (classes[is_known], predicted[is_known]),
    )
    error = float(np.mean(predicted != classes))
    figures = {
        "error": error,
        "error_interval": error_interval(error, len(y)),
        "balanced_error": Metric("balanced").of_answers(*tally),
        "macro_f1": 1 - Metric("f1").of_answers(*tally),
        "log_loss": float(-np.log(np.maximum(likelihoods, 1e-15)).mean()),
        "n_samples": len(y),
        "n_unknown_labels": int(np.count_nonzero(classes == n_classes)),
        "n_columns": model.code.n_columns,
        "cost": round(model.cost),
        "confusion": confusion_cells(*known),
    }
    if model.costs is not None and is_known.any():
        name = metric if metric in ORDERED_METRICS else "mean_cost"
        value = Metric(name, model.costs).of_answers(*known, np.ones(is_known.sum()), n_classes)
        figures[name] = 1 - value if name == "kappa" else value
    return figures


def error_interval(error: float, n_samples: int) -> list[float]:
    """Wilson's 95% interval, which stays sensible at an error of zero."""
    pull = _Z**2 / n_samples
    half = _Z * np.sqrt(error * (1 - error) / n_samples + pull / (4 * n_samples))
    return [float(np.clip((error + pull / 2 + side * half) / (1 + pull), 0, 1)) for side in (-1, 1)]
