"""The content of result.json, from which every summary and report is made."""

import platform
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
from scipy.special import betainc

from codesearch import __version__
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import LEARNERS
from codesearch.core.options import RunOptions
from codesearch.data.dataset import Dataset
from codesearch.exporting.kinds import size_of
from codesearch.model.decisions.deciding import Acceptance
from codesearch.model.decisions.track_record import RowKind, TrackRecord
from codesearch.model.model import Model
from codesearch.report.column_roles import column_roles
from codesearch.report.evaluation import evaluate, numbered_suspects
from codesearch.storage.model_state import model_to_state
from codesearch.storage.run_record import (
    AcceptanceFacts,
    AcceptanceLevel,
    KindFacts,
    RunRecord,
    SetLevel,
    record_from_json,
)
from codesearch.training.method import Finalist
from codesearch.training.run import SearchResult

_ACCURACIES, _COVERAGES, _POINTS = (0.8, 0.9, 0.95, 0.99), (0.9, 0.95, 0.99), 100
_CHANCE = 0.025  # that a promise which holds looks as bad on so many rows
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "deap", "networkx", "joblib")
_MOST_IMPORTANCES = 100


def acceptance_facts(
    model: Model, test: TrackRecord | None = None, unfamiliarity: Array | float = 0.0
) -> AcceptanceFacts | None:
    """On test rows, or else on the held-out ones. The thresholds always come from the latter."""
    own = model.profile.record if model.profile else None
    if (rows := test or own) is None:
        return None
    levels, sets = [], []
    for accuracy in _ACCURACIES if own else ():
        assert own is not None
        accepts = Acceptance(own.accepts_from(accuracy), None)
        weights = rows.weights * accepts.takes(rows.confidences, rows.kinds, unfamiliarity)
        right = float(np.average(rows.is_right, weights=weights)) if weights.any() else None
        has_failed = test is not None and _falls_short(rows.is_right[weights > 0], accuracy)
        share = float(weights.sum() / rows.weights.sum())
        levels.append(AcceptanceLevel(accuracy, share, right, has_failed))
    for coverage in (one for one in _COVERAGES if own and test and one <= own.highest_coverage):
        assert own is not None
        is_covered = rows.likelihoods >= own.candidates_from(coverage).clip(0)[rows.kinds]
        sets.append(
            SetLevel(coverage, float(is_covered.mean()), _falls_short(is_covered, coverage))
        )
    curve = rows.curve
    places = np.unique(np.searchsorted(curve.shares, np.arange(1, _POINTS + 1) / _POINTS - 1e-9))
    points = zip(
        curve.shares[places].tolist(), (1 - curve.accuracies[places]).tolist(), strict=True
    )
    return AcceptanceFacts(levels, list(points), sets, _kind_facts(model, rows))


def _falls_short(is_right: Array, share: float) -> bool:
    """Whether so few rows are right that chance hardly explains it."""
    n_wrong = len(is_right) - int(is_right.sum())
    return bool(n_wrong and betainc(n_wrong, len(is_right) - n_wrong + 1, 1 - share) < _CHANCE)


def _kind_facts(model: Model, rows: TrackRecord) -> list[KindFacts]:
    """None where all rows are of one kind."""
    preprocessor, facts = model.preprocessor, []
    columns = {
        RowKind.NEW_VALUE: preprocessor.open_ended or preprocessor.telling,
        RowKind.KNOWN_SUBJECT: [at for at in [preprocessor.subject] if at is not None],
    }
    for kind in map(RowKind, np.unique(rows.kinds).tolist()):
        own = rows[rows.kinds == kind]
        facts.append(
            KindFacts(
                kind.name.lower(),
                list(map(preprocessor.name_of, columns.get(kind, ()))),
                n_rows=int(own.counts.sum()),
                share=float(own.weights.sum() / rows.weights.sum()),
                error=float(np.average(~own.is_right, weights=own.weights)),
            )
        )
    return facts if len(facts) > 1 else []


def fit_record(options: RunOptions, data: Dataset, result: SearchResult) -> RunRecord:
    """What any fit has. Test rows are first looked at here, after every choice is made."""
    contest, model, run = result.contest, result.model, result.run
    test = data.test and evaluate(model, data.test.X, data.test.y, metric=options.metric)
    numbers = np.arange(1, result.rows["given"] + 1) if data.rows is None else data.rows

    def line(one: Finalist) -> dict[str, Any]:
        if data.test is None or one.model is None:
            return one.figures
        own = test if one.model is model else evaluate(one.model, data.test.X, data.test.y)
        return one.figures | {"test_error": own and own["error"]}

    checked = dict(vars(result.validation)) if result.validation else {}
    confusion, winner = checked.pop("confusion", None), contest.winner.figures
    n_learners = len({one.figures["learner"] for one in contest.comparison})
    learner = options.learner or ("auto" if n_learners > 1 else winner["learner"])
    return record_from_json(
        {
            "status": "finished" if contest.failure is None else contest.stopped,
            "code": winner["code"],
            "learner": winner["learner"],
            **model_facts(model),
            "peak_cost": _whole(result.peak_cost),
            "tuned": {},
            **contest.facts,
            "columns": column_roles(model.preprocessor, data.layout),
            "error_rises": _largest(model, model.rises),
            "encoder": next(
                (asdict(one) for one in model.preprocessor.derived if one.kind == "encoded"), None
            ),
            "metric": run.metric.title,
            "test_error": test and test["error"],
            "stopped": contest.stopped,
            "seed": options.seed,
            "settings": asdict(options)
            | {"learner": learner if learner in (*LEARNERS, "auto") else options.learner},
            "plan": run.plan.values(),
            "versions": _versions(),
            "n_features": model.preprocessor.n_features_in,
            "rows": result.rows,
            "grouping": run.samples.grouping,
            "work": contest.work,
            "notes": [*data.notes, *run.plan.notes, *contest.notes],
            "warnings": [*run.warnings, *contest.warnings],
            "comparison": list(map(line, contest.comparison)),
            "front": list(map(line, contest.front)),
            "test": test,
            "check_confusion": confusion,
            "levels": checked.pop("levels", []),
            "column_errors": checked.pop("column_errors", None),
            "suspects": numbered_suspects(checked.pop("suspects", []), data),
            "id_column": data.id_column,
            "baselines": result.baselines,
            "skipped_rows": np.setdiff1d(np.arange(1, numbers[-1]), numbers, assume_unique=True),
            "validation": checked or None,
            "history": contest.history,
        }
    )


def _whole(cost: float) -> int | None:
    return None if np.isnan(cost) else round(cost)


def model_facts(model: Model) -> dict[str, Any]:
    """The values of a record that follow from the model alone."""
    scorer, size, array_bytes = model.scorer, size_of(model), None
    if size is None:
        with suppress(InputError):  # It may have a part that cannot be saved.
            array_bytes = sum(array.nbytes for array in model_to_state(model)[1].values())
    return scorer.facts(model.labels) | {
        "kind": scorer.kind,
        "classes": [str(label) for label in model.labels.tolist()],
        "titles": model.titles,
        "n_columns": scorer.code.n_columns,
        "int8": scorer.is_int8,
        "cost": _whole(scorer.cost),
        "size": size,
        "array_bytes": array_bytes,
        "holds_rows": scorer.holds_rows,
        "acceptance": msgspec.to_builtins(acceptance_facts(model)),
    }


def importances_of(model: Model) -> list[tuple[str, float]] | None:
    """The names and shares of the features that matter most."""
    return _largest(model, model.importances)


def _largest(model: Model, shares: Array | None) -> list[tuple[str, float]] | None:
    if shares is None:
        return None
    top = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANCES].tolist()
    names = model.preprocessor.feature_names
    return [(names[at] if names else f"feature {at + 1}", float(shares[at])) for at in top]


@cache
def _versions() -> dict[str, str]:
    own = {"codesearch": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}
