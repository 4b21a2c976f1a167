"""A model's figures on labelled rows."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import ORDERED_METRICS
from codesearch.data.dataset import Dataset
from codesearch.files.formats.cells import cell_text
from codesearch.model.decisions.deciding import examined
from codesearch.model.decisions.verdicts import Verdicts
from codesearch.model.model import Model
from codesearch.objectives.metrics import Metric, confusion_cells

_Z = 1.96
_LONGEST = 100  # characters that are shown of a cell


def verdicts_of(
    model: Model, X: Any, y: Array, n_threads: int, with_unfamiliarity: bool = False
) -> tuple[Verdicts, Array]:
    """On labelled rows, with their unfamiliarity. An unknown label counts as one more class."""
    places = {one: at for at, one in enumerate(model.labels.tolist())}
    classes, nodes = np.array([places.get(label, len(places)) for label in y.tolist()]), None
    if hierarchy := model.hierarchy:
        nodes = hierarchy.scheme.nodes_of(y)
        known = np.full(len(hierarchy.scheme.codes) + 1, len(places))
        known[hierarchy.nodes] = np.arange(len(places))
        classes = known[nodes]
    with_unfamiliarity &= bool(model.profile and model.profile.familiarity)
    parts, shares = [], []
    for rows, answers, kinds, unfamiliarity in examined(model, X, n_threads, 0, with_unfamiliarity):
        found = Verdicts.of(answers, classes[rows], classes[rows] == len(places), kinds)
        parts.append(found if nodes is None else found.with_levels(answers, hierarchy, nodes[rows]))
        shares.append(unfamiliarity)
    return Verdicts.joined(parts), np.concatenate(shares)


def evaluate(
    model: Model, X: Any, y: Array, n_threads: int = 1, metric: str | None = None
) -> dict[str, Any]:
    """A label that the model does not know counts as an error."""
    return figures_of(model, verdicts_of(model, X, y, n_threads)[0], metric)


def figures_of(model: Model, found: Verdicts, metric: str | None) -> dict[str, Any]:
    """As JSON values."""
    classes, predicted, n_classes = found.classes, found.predicted, len(model.labels)
    is_known, n_rows = classes < n_classes, len(classes)
    tally = (classes, predicted, np.ones(n_rows), n_classes + 1)
    known = (classes[is_known], predicted[is_known])
    error = float(np.mean(predicted != classes))
    figures = {
        "error": error,
        "error_interval": error_interval(error, n_rows),
        "balanced_error": Metric("balanced").of_answers(*tally),
        "macro_f1": 1 - Metric("f1").of_answers(*tally),
        "log_loss": float(-np.log(np.maximum(found.likelihoods, 1e-15)).mean()),
        "n_samples": n_rows,
        "n_unknown_labels": int(np.count_nonzero(classes == n_classes)),
        "n_columns": model.scorer.code.n_columns,
        "cost": round(model.scorer.cost),
        "confusion": confusion_cells(*known),
    }
    if model.hierarchy:
        figures["levels"] = found.level_figures()
    if model.scorer.costs is not None and is_known.any():
        name = metric if metric in ORDERED_METRICS else "mean_cost"
        value = Metric(name, model.scorer.costs).of_answers(
            *known, np.ones(is_known.sum()), n_classes
        )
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


def row_texts(model: Model, X: Any) -> list[str]:
    """What each row says in the model's columns of text."""
    return joined_texts(model.matched(X).iloc[:, model.preprocessor.text_positions])


def joined_texts(table: Any) -> list[str]:
    """Each row's cells, cut short."""
    rows = (
        filter(None, map(cell_text, row)) for row in table.to_numpy(object, na_value=None).tolist()
    )
    return [" | ".join(one[:_LONGEST] + "…" * (len(one) > _LONGEST) for one in row) for row in rows]


def error_interval(error: float, n_samples: int) -> list[float]:
    """Wilson's 95% interval, which stays sensible at an error of zero."""
    shift = _Z**2 / n_samples
    half = _Z * np.sqrt(error * (1 - error) / n_samples + shift / (4 * n_samples))
    return [
        float(np.clip((error + shift / 2 + side * half) / (1 + shift), 0, 1)) for side in (-1, 1)
    ]
