"""The content of result.json, from which every summary and report is made."""

import platform
import shlex
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

from codesearch import __version__
from codesearch.data.readers import Dataset
from codesearch.runs.evaluation import cells_of, evaluate
from codesearch.runs.options import RunOptions
from codesearch.selection.result import Rated, SearchResult
from codesearch.storage.documents import plain

_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "deap", "networkx", "joblib")


def record_of(
    options: RunOptions, identity: dict[str, Any], data: Dataset, result: SearchResult
) -> dict[str, Any]:
    """Test rows are first looked at here, after every choice is made."""
    model, support = result.model, result.model._support
    test = data.test and evaluate(model, data.test.X, data.test.y)

    def line(rated: Rated) -> dict[str, Any]:
        if data.test is None:
            return rated.figures
        own = test if rated.model is model else evaluate(rated.model, data.test.X, data.test.y)
        return rated.figures | {"test_error": own and own["error"]}

    tuned = model.estimator.get_params()
    confusion = result.check_confusion
    return plain(
        {
            "status": "finished" if result.failure is None else result.stopped,
            "code": result.code,
            "learner": result.learner,
            "decoder": model.decoder,
            "n_columns": model.code_matrix_.shape[1],
            "cost": round(model.cost_),
            "C": None if result.learner == "hmlsvm" else tuned["C"],
            "gamma": tuned.get("gamma"),
            "metric": result.metric,
            "test_error": test and test["error"],
            "stopped": result.stopped,
            "seed": options.seed,
            "command": shlex.join(["codesearch", "optimize", *options.arguments()]),
            "settings": asdict(options),
            "identity": identity,
            "versions": _versions(),
            "classes": [str(label) for label in model.classes_.tolist()],
            "n_features": model.n_features_in_,
            "rows": result.rows,
            "work": result.work,
            "notes": data.notes + result.notes,
            "comparison": [line(rated) for rated in result.comparison],
            "front": [line(rated) for rated in result.front],
            "test": test,
            "check_confusion": None if confusion is None else cells_of(confusion),
            "column_errors": result.column_errors,
            "delta_kind": support and support.kind,
            "delta_shares": support and support.column_caps / (support.column_caps.sum() or 1),
            "history": result.history,
        }
    )


@cache
def _versions() -> dict[str, str]:
    own = {"codesearch": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}
