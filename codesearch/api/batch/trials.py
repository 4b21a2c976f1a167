"""One method on one outer fold of a comparison: fitted from nothing, and scored on the fold."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags

from codesearch.api.batch.peers import Peer
from codesearch.api.predictor import Predictor
from codesearch.api.runs.from_flags import ordered_labels, settings_for, training_data
from codesearch.api.search import ECOCSearch
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import BASELINES, BLIND, INDEPENDENT
from codesearch.core.options import RunOptions
from codesearch.data.dataset import Dataset
from codesearch.data.folds import assign_folds
from codesearch.data.labels import class_positions, declared_positions, encode_labels
from codesearch.files.atomic import make_folder
from codesearch.learners.adapter import group_parameters, weight_parameters
from codesearch.objectives.metrics import Metric, cost_table
from codesearch.storage.documents import plain, read_document, write_document
from codesearch.training.routed.blind import BlindMethod

SCORE, FORMAT_VERSION = "score.json", 1


class BlindSearch(ECOCSearch):
    """The method "blind"."""

    _methods = (BlindMethod(),)


@dataclass(frozen=True)
class Trial:
    """`repeat` and `fold` count from 1. The folds follow from the data and `seed` alone."""

    data: str
    method: str
    repeat: int
    fold: int
    n_folds: int
    seed: int
    metric: str
    baseline: str | None = None

    def seed_for(self, own: int) -> int:
        """A method gets a new seed in each trial, so that its luck counts as noise."""
        return int(np.random.default_rng([own, self.repeat, self.fold]).integers(2**31))


def outer_folds(data: Dataset, n_folds: int, seed: int, repeat: int) -> Array:
    """Each row's fold, from 0. A class's only row or group has −1, and is always trained on."""
    classes = encode_labels(data.y, data.X.shape[0] if hasattr(data.X, "shape") else len(data.X))[1]
    folds = assign_folds(classes, n_folds, np.random.default_rng([seed, repeat]), data.groups)
    if (n_filled := len(np.unique(folds[folds >= 0]))) < n_folds:
        unit = "rows" if data.groups is None else "groups"
        hint = f" If the rows are independent, give the groups as {INDEPENDENT}."
        raise InputError(
            f"The {unit} that can be held out fill only {n_filled} of the {n_folds} folds. "
            f"Use fewer folds, or more {unit} of each class.{hint * bool(data.grouping)}"
        )
    return folds


def metric_for(name: str, costs: Any, y: Any) -> Metric:
    """The metric on these labels."""
    labels = encode_labels(y, len(y))[0]
    positions = class_positions(labels, declared_positions(y, labels))
    return Metric.of(name, cost_table(costs, labels), positions)


def measured(trial: Trial, method: Any, data: Dataset, costs: Any) -> dict[str, Any]:
    """The figures of an estimator, or of a baseline's name."""
    is_out = outer_folds(data, trial.n_folds, trial.seed, trial.repeat) == trial.fold - 1
    inside, outside = np.flatnonzero(~is_out), np.flatnonzero(is_out)
    y, started = _safe_indexing(data.y, inside), time.monotonic()
    if isinstance(method, str) and method in BASELINES:
        data = data.features_only()
        model: Any = Peer(method, metric_for(trial.metric, costs, y), trial.seed_for(trial.seed))
    else:
        model = _reseeded(method, trial)
    given: dict[str, Any] = {}
    if data.groups is None and isinstance(model, ECOCSearch):
        given["groups"] = INDEPENDENT  # as the outer folds take them to be
    elif data.groups is not None:
        given |= dict.fromkeys(group_parameters(model), data.groups[inside])
    if data.weights is not None:
        given |= dict.fromkeys(weight_parameters(model), data.weights[inside])
    model.fit(_rows_for(model, data.X, inside, inside), y, **given)

    X = _rows_for(model, data.X, outside, inside)
    labels, classes = encode_labels(data.y, len(data.y))
    answers = np.searchsorted(labels, model.predict(X))
    likelihoods = np.zeros(len(outside))
    if trial.metric == "log-loss":
        is_own = np.searchsorted(labels, model.classes_) == classes[outside, None]
        likelihoods = (model.predict_proba(X) * is_own).sum(axis=1)
    weights = np.ones(len(outside)) if data.weights is None else data.weights[outside]
    metric = metric_for(trial.metric, costs, data.y)
    losses = metric.row_losses(classes[outside], answers, likelihoods, weights, len(labels))
    n_columns, cost = getattr(model, "n_columns_", None), getattr(model, "cost_", np.nan)
    if isinstance(model, Predictor):
        n_columns, cost = model.model_.scorer.code.n_columns, model.model_.scorer.cost
    learner = method if isinstance(method, str) else type(model).__name__
    if isinstance(model, ECOCSearch):
        learner = model.comparison_[0]["learner"]
    return {
        "learner": learner,
        "score": float(np.average(losses, weights=weights)),
        "columns": n_columns,
        "cost": None if np.isnan(cost) else round(cost),
        "seconds": round(time.monotonic() - started, 2),
    }


def run_trial(trial: Trial, options: RunOptions, located: Mapping[str, Any], folder: Path) -> None:
    """A trial that flags describe, into its folder."""
    options = replace(options, **located)
    data = training_data(options).features_only()
    settings = settings_for(options, np.unique(data.y))
    settings = replace(settings, **data.columns_said)
    data = replace(data, y=ordered_labels(data.y, options.order))
    method: Any = trial.baseline
    if method not in BASELINES:
        method = (BlindSearch if method == BLIND else ECOCSearch)(**vars(settings))
    write_score(folder, measured(trial, method, data, settings.costs))


def write_score(folder: Path, figures: dict[str, Any]) -> None:
    """Where this stands, the trial is finished."""
    make_folder(folder)
    write_document(folder / SCORE, "score", FORMAT_VERSION, plain(figures))


def read_score(folder: Path) -> dict[str, Any] | None:
    """The figures of a finished trial."""
    if not (folder / SCORE).exists():
        return None
    figures = read_document(folder / SCORE, "score", FORMAT_VERSION, "Delete it, and run again.")[0]
    return {"learner": None} | figures


def _rows_for(model: Any, X: Any, rows: Array, training_rows: Array) -> Any:
    """Of a precomputed kernel, only the columns of the training rows."""
    if not (hasattr(model, "__sklearn_tags__") and get_tags(model).input_tags.pairwise):
        return _safe_indexing(X, rows)
    X = X if hasattr(X, "shape") else np.asarray(X)
    if X.shape != (X.shape[0], X.shape[0]):
        raise InputError(
            f"{type(model).__name__} takes a precomputed kernel or distances, but X has the "
            f"shape {X.shape}. Give a square matrix over all the rows."
        )
    return _safe_indexing(_safe_indexing(X, rows), training_rows, axis=1)


def _reseeded(estimator: Any, trial: Trial) -> Any:
    seeds = {
        name: trial.seed_for(trial.seed if value is None else int(value))
        for name, value in estimator.get_params().items()
        if name.endswith("random_state") and isinstance(value, int | np.integer | None)
    }
    return clone(estimator).set_params(**seeds)
