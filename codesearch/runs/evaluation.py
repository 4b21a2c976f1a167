"""A model's figures on labelled rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import ORDERED_METRICS
from codesearch.data.formats.cells import cell_text
from codesearch.data.readers import Dataset
from codesearch.model.deciding import examined
from codesearch.model.routed_model import AnyModel
from codesearch.scoring.metrics import Metric, confusion_cells

_Z = 1.96


@dataclass(frozen=True)
class Verdicts:
    """A model's answer for each labelled row. An unknown label counts as one more class."""

    classes: Array
    predicted: Array
    confidences: Array  # the probability of the answer
    likelihoods: Array  # that of the row's own class
    likeliest: Array  # With costs, it need not be the answer.
    highest: Array
    unfamiliarity: Array  # 0 unless it was asked for, and the model knows it

    @classmethod
    def of(
        cls, model: AnyModel, X: Any, y: Array, n_threads: int, with_unfamiliarity: bool = False
    ) -> "Verdicts":
        """A chunk of rows at a time."""
        n_classes, places = (
            len(model.labels),
            {one: at for at, one in enumerate(model.labels.tolist())},
        )
        classes, parts = np.array([places.get(label, n_classes) for label in y.tolist()]), []
        chunks: Iterable[Any] = ((*one, 0.0) for one in model.answers(X, n_threads))
        if with_unfamiliarity and model.experience and model.experience.familiarity:
            chunks = examined(model, X, n_threads)
        for rows, answers, unfamiliarity in chunks:
            own = answers.probability_of(classes[rows] % n_classes) * (classes[rows] < n_classes)
            predicted, top = answers.predicted, (one[:, 0] for one in answers.top(1))
            parts.append(
                (predicted, answers.probability_of(predicted), own, *top, 0 * own + unfamiliarity)
            )
        return cls(classes, *map(np.concatenate, zip(*parts, strict=True)))


def evaluate(
    model: AnyModel, X: Any, y: Array, n_threads: int = 1, metric: str | None = None
) -> dict[str, Any]:
    """A label that the model does not know counts as an error."""
    return figures_of(model, Verdicts.of(model, X, y, n_threads), metric)


def figures_of(model: AnyModel, found: Verdicts, metric: str | None) -> dict[str, Any]:
    """As JSON values."""
    classes, predicted, n_classes = found.classes, found.predicted, len(model.labels)
    is_known, n_rows = classes < n_classes, len(classes)
    tally, known = (
        (classes, predicted, np.ones(n_rows), n_classes + 1),
        (classes[is_known], predicted[is_known]),
    )
    error = float(np.mean(predicted != classes))
    figures = {
        "error": error,
        "error_interval": error_interval(error, n_rows),
        "balanced_error": Metric("balanced").of_answers(*tally),
        "macro_f1": 1 - Metric("f1").of_answers(*tally),
        "log_loss": float(-np.log(np.maximum(found.likelihoods, 1e-15)).mean()),
        "n_samples": n_rows,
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


def numbered_suspects(suspects: list[dict[str, Any]], data: Dataset) -> list[dict[str, Any]]:
    """With the rows' numbers in their file, and their IDs."""
    return [
        one
        | {"row": int(one["row"] + 1 if data.rows is None else data.rows[one["row"]])}
        | {"id": None if data.ids is None else cell_text(data.ids.iloc[one["row"]])}
        for one in suspects
    ]


def error_interval(error: float, n_samples: int) -> list[float]:
    """Wilson's 95% interval, which stays sensible at an error of zero."""
    pull = _Z**2 / n_samples
    half = _Z * np.sqrt(error * (1 - error) / n_samples + pull / (4 * n_samples))
    return [float(np.clip((error + pull / 2 + side * half) / (1 + pull), 0, 1)) for side in (-1, 1)]
