"""What a pickled estimator holds: plain attributes, and its internal objects as stored states.

A user's own functions, estimators and views stand in it as the objects that they are.
"""

import inspect
from dataclasses import asdict, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.errors import InputError
from codesearch.core.own_parts import MissingPart
from codesearch.data.scheme import Scheme
from codesearch.learners.adapter import EstimatorBank, FittedColumn
from codesearch.learners.catalog import SPECS
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.online import RowStore
from codesearch.learners.kernel.bank import KernelBank, PrecomputedBank
from codesearch.learners.linear.trainer import LinearBank
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer
from codesearch.storage.migrations import migrated_config, migrated_model, migrated_record
from codesearch.storage.model_file import FORMAT_VERSION
from codesearch.storage.model_state import model_from_state, model_to_state
from codesearch.storage.pickle_migration import Part, state_of_old_pickle
from codesearch.storage.run_record import (
    RECORD_VERSION,
    RunRecord,
    record_from_json,
    record_to_json,
)


def estimator_to_state(estimator: Any) -> dict[str, Any]:
    """The estimator's attributes, without any class of ours but the public ones."""
    attributes = dict(vars(estimator))
    if "best_estimator_" in attributes:
        del attributes["model_"]  # A search shares it with its winner.
    parts = {name: part for name in vars(estimator) if (part := _to_part(attributes.get(name)))}
    plain = {name: value for name, value in attributes.items() if name not in parts}
    return {"format_version": FORMAT_VERSION, "attributes": plain, "parts": parts}


def attributes_from_state(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """Of a pickle of any release. A parameter that it lacks gets its default."""
    if "format_version" not in state:
        state = state_of_old_pickle(state)
    if state["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"This pickle has format version {state['format_version']}, and this codesearch reads "
            f"up to {FORMAT_VERSION}. Upgrade codesearch."
        )
    parameters = inspect.signature(kind).parameters.values()
    attributes = {one.name: one.default for one in parameters if one.default is not one.empty}
    attributes |= state["attributes"]
    attributes |= {name: _from_part(*part) for name, part in state["parts"].items()}
    if "best_estimator_" in attributes:
        attributes["model_"] = attributes["best_estimator_"].model_
    return attributes


def _to_part(value: Any) -> Part | None:
    """None for a value that is pickled as it is."""
    match value:
        case Model():
            return "model", _model_part(value)
        case CodingMatrix():
            return "code", vars(value) | {"configs": list(map(asdict, value.column_configs))}
        case RunRecord():
            return "record", {"record": record_to_json(value), "version": RECORD_VERSION}
        case Scheme():
            return "scheme", {"text": value.text, "parents": value.parents}
        case MissingPart():
            return "missing", {"kind": value.kind}
        case Forest():
            return "forest", value.to_arrays()
        case RowStore():
            return "rows", vars(value)
        case KernelBank() | LinearBank():
            learner = "rbf" if isinstance(value, KernelBank) else "linear"
            settings, arrays = SPECS[learner].bank_state(value)
            width = (value.vectors if isinstance(value, KernelBank) else value.weights).shape[1]
            return learner, {"settings": settings, "arrays": arrays, "n_features": width}
        case PrecomputedBank():
            return "precomputed", vars(value)
        case EstimatorBank():
            return "estimators", {"columns": list(map(vars, value.columns)), "cost": value.cost}
    return None


def _from_part(kind: str, state: dict[str, Any]) -> Any:
    match kind:
        case "model" | "routed":
            return _model_from_part(state)
        case "code":
            code = CodingMatrix(**{name: state[name] for name in state.keys() - {"configs"}})
            if code.class_offsets is not None and len(code.class_offsets) < len(code.entries):
                code = replace(code, class_offsets=code.class_offsets[code.row_classes])  # of 0.2
            return code.configured([migrated_config(config) for config in state["configs"]])
        case "record":
            return record_from_json(migrated_record(**state))
        case "scheme":
            return Scheme(**state)
        case "missing":
            return MissingPart(**state)
        case "forest":
            return Forest.from_arrays(state, state["planes"].shape[1] - 1)
        case "rows":
            return RowStore(**state)
        case "precomputed":
            return PrecomputedBank(**state)
        case "estimators":
            return EstimatorBank([FittedColumn(**one) for one in state["columns"]], state["cost"])
        case "object":
            return state["object"]
    return SPECS[kind].load_bank(**state)


def _model_part(model: Model) -> dict[str, Any]:
    """What a saved model cannot hold stands beside its state, in which a blank keeps its place."""
    column_sets, banks, views = [], {}, {}
    for number, column_set in enumerate(getattr(model.scorer, "column_sets", ())):
        try:
            column_set.spec.bank_state(column_set.bank)
        except InputError:
            banks[number] = (
                column_set.learner,
                _to_part(column_set.bank) or ("object", {"object": column_set.bank}),
            )
            blank = LinearBank(np.empty(0), np.zeros(len(column_set.places)))
            column_set = replace(column_set, bank=blank, learner="linear")
        view: Any = column_set.view
        if getattr(view, "fitted", None) is not None:
            views[number] = {"given": view.given, "fitted": view.fitted}
            column_set = replace(column_set, view=replace(view, fitted=SimpleNamespace()))
        column_sets.append(column_set)
    content, arrays = model_to_state(
        with_scorer(model, column_sets=tuple(column_sets)) if banks or views else model
    )
    functions = [(kind, model.scorer.parameters.get(kind)) for kind in ("decoder", "loss")]
    return {
        "version": FORMAT_VERSION,
        "content": content,
        "arrays": arrays,
        "banks": banks,
        "views": views,
        "functions": {k: f for k, f in functions if callable(f) and not isinstance(f, MissingPart)},
        "kernel_columns": model.scorer.kernel_columns,
    }


def _model_from_part(state: dict[str, Any]) -> Model:
    content, arrays = migrated_model(state["content"], state["arrays"], state["version"])
    banks = state.get("banks", {})
    views = state.get("views", {})
    needed = state.get("kernel_columns")
    blanks: Any = {f"columns{number}/weights": _ZeroWeights() for number in banks}
    model = model_from_state(content, arrays | blanks).with_own_parts(**state.get("functions", {}))
    if not (banks or views) and needed is None:
        return model
    sets = list(dense_scorer(model).column_sets)
    for number, (learner, bank) in banks.items():
        sets[number] = replace(sets[number], bank=_from_part(*bank), learner=learner)
    for number, own in views.items():
        sets[number] = replace(sets[number], view=replace(sets[number].view, **own))
    return with_scorer(model, column_sets=tuple(sets), kernel_columns=needed)


class _ZeroWeights:
    """Those of a blank bank, which must pass the check of a loaded model on rows of any width."""

    def __matmul__(self, rows: Any) -> float:
        return 0.0
