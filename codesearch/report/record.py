"""The content of result.json, from which every summary and report is made."""

import platform
from collections import Counter
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
import numpy as np
from scipy.special import betainc

from codesearch import __version__
from codesearch.core.arrays import Array
from codesearch.core.names import SHORTLIST
from codesearch.core.options import RunOptions
from codesearch.data.dataset import Dataset
from codesearch.exporting.program import size_of
from codesearch.learners.catalog import SPECS
from codesearch.model.decisions.deciding import Acceptance
from codesearch.model.decisions.track_record import RowKind, TrackRecord
from codesearch.model.device.footprint import Footprint
from codesearch.model.routed.scorer import AnyModel, RoutedModel
from codesearch.report.column_roles import column_roles
from codesearch.report.evaluation import evaluate, numbered_suspects
from codesearch.report.plan_text import plan_values
from codesearch.storage.model_state import model_to_state
from codesearch.storage.run_record import (
    AcceptanceFacts,
    AcceptanceLevel,
    DeviceFacts,
    KindFacts,
    RunRecord,
    SetLevel,
    record_from_json,
)
from codesearch.training.result import Choice, Rated, SearchResult

_ACCURACIES, _COVERAGES, _POINTS = (0.8, 0.9, 0.95, 0.99), (0.9, 0.95, 0.99), 100
_CHANCE = 0.025  # that a promise which holds looks as bad on so many rows
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "deap", "networkx", "joblib")
_MOST_IMPORTANCES = 100


def acceptance_facts(
    model: AnyModel, test: TrackRecord | None = None, unfamiliarity: Array | float = 0.0
) -> AcceptanceFacts | None:
    """On test rows, or else on the held-out ones. The thresholds always come from the latter."""
    own = model.experience.record if model.experience else None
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


def _kind_facts(model: AnyModel, rows: TrackRecord) -> list[KindFacts]:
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


def device_facts(model: AnyModel) -> DeviceFacts | None:
    """None for any other model."""
    if (bank := model.integers) is None:
        return None
    layers = [f"{one.width:,} {one.kind}" for one in bank.layers[:-1]]
    footprint = asdict(Footprint.of(bank, model.labels))
    return DeviceFacts(**footprint, n_pieces=bank.curves.n_pieces, layers=layers)


def fit_record(options: RunOptions, data: Dataset, result: SearchResult) -> RunRecord:
    """What any fit has. Test rows are first looked at here, after every choice is made."""
    choice, model = result.choice, result.choice.classifier.model_
    test = data.test and evaluate(model, data.test.X, data.test.y, metric=options.metric)
    numbers = np.arange(1, result.rows["given"] + 1) if data.rows is None else data.rows

    def line(rated: Rated) -> dict[str, Any]:
        if data.test is None or rated.classifier is None:
            return rated.figures
        other = rated.classifier.model_
        own = test if other is model else evaluate(other, data.test.X, data.test.y)
        return rated.figures | {"test_error": own and own["error"]}

    checked = dict(vars(choice.validation)) if choice.validation else {}
    confusion = checked.pop("confusion", None)
    n_learners = len({line.figures["learner"] for line in choice.comparison})
    learner = options.learner or ("auto" if n_learners > 1 else choice.learner)
    return record_from_json(
        {
            "status": "finished" if result.failure is None else result.stopped,
            "code": choice.code,
            "learner": choice.learner,
            **model_facts(model),
            "peak_cost": _whole(result.peak_cost),
            "tuned": _tuned(model, choice),
            "blocks": result.blocks,
            "columns": column_roles(model.preprocessor, data.layout),
            "error_rises": _largest(model, model.rises),
            "encoder": next(
                (asdict(one) for one in model.preprocessor.derived if one.kind == "encoded"), None
            ),
            "metric": result.metric,
            "test_error": test and test["error"],
            "stopped": result.stopped,
            "seed": options.seed,
            "settings": asdict(options) | {"learner": None if options.device else learner},
            "plan": plan_values(result.plan),
            "versions": _versions(),
            "n_features": model.preprocessor.n_features_in,
            "rows": result.rows,
            "grouping": result.grouping,
            "work": result.work,
            "notes": data.notes + result.notes,
            "warnings": result.warnings,
            "objective": result.objective,
            "comparison": [line(rated) for rated in choice.comparison],
            "front": [line(rated) for rated in choice.front],
            "test": test,
            "check_confusion": confusion,
            "column_errors": checked.pop("column_errors", None),
            "suspects": numbered_suspects(checked.pop("suspects", []), data),
            "id_column": data.id_column,
            "baselines": choice.baselines,
            "skipped_rows": np.setdiff1d(np.arange(1, numbers[-1]), numbers, assume_unique=True),
            "validation": checked or None,
            "history": result.history,
        }
    )


def _whole(cost: float) -> int | None:
    return None if np.isnan(cost) else round(cost)


def model_facts(model: AnyModel) -> dict[str, Any]:
    """The values of a record that follow from the model alone."""
    facts = {
        "classes": [str(label) for label in model.labels.tolist()],
        "n_columns": model.code.n_columns,
        "int8": model.is_int8,
        "cost": _whole(model.cost),
        "acceptance": msgspec.to_builtins(acceptance_facts(model)),
        "device": msgspec.to_builtins(device_facts(model)),
    }
    if isinstance(model, RoutedModel):
        facts["array_bytes"] = sum(array.nbytes for array in model_to_state(model)[1].values())
        return facts | {"decoder": SHORTLIST, "delta_kind": "leave-one-out", "delta_shares": None}
    support = model.support
    return facts | {
        "decoder": model.decoding.decoder.name,
        "size": size_of(model),
        "column_views": model.column_views,
        "delta_kind": support and support.kind,
        "delta_shares": support and support.column_caps / (support.column_caps.sum() or 1),
    }


def _tuned(model: AnyModel, choice: Choice) -> dict[str, dict[str, Any]]:
    """The tuned settings of each view in the model, the one with the most columns first."""
    if isinstance(model, RoutedModel):
        return {
            one.view: {"power": one.power, "gamma": one.gamma, "ridge": one.ridge}
            for one in model.routed.similarities
        }
    if model.integers:
        return {}
    own = choice.classifier.estimator.get_params()
    names = SPECS[choice.learner].grid if choice.learner in SPECS else ()
    configs = {config.view: dict(config.settings) for config in model.code.places}
    return {
        view: {name: (own | configs[view])[name] for name in names}
        | {name: value for name, value in configs[view].items() if name == "power"}
        for view, _ in Counter(model.column_views).most_common()
    }


def importances_of(model: AnyModel) -> list[tuple[str, float]] | None:
    """The names and shares of the features that matter most."""
    return _largest(model, model.importances)


def _largest(model: AnyModel, shares: Array | None) -> list[tuple[str, float]] | None:
    if shares is None:
        return None
    top = np.argsort(-shares, kind="stable")[:_MOST_IMPORTANCES].tolist()
    names = model.preprocessor.feature_names
    return [(names[at] if names else f"feature {at + 1}", float(shares[at])) for at in top]


@cache
def _versions() -> dict[str, str]:
    own = {"codesearch": __version__, "python": platform.python_version()}
    return own | {name: version(name) for name in _LIBRARIES}
