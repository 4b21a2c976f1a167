"""Opens estimators that earlier releases pickled, whose modules and attributes have since moved."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any


def _kernel_bank_state(bank: Any, state: dict[str, Any]) -> None:
    """Built anew from its fields, since the rest of its state was a cache."""
    bank.__class__ = import_module("codesearch.learners.kernel.bank").KernelBank
    bank.__init__(*(state[name] for name in ("kernel", "vectors", "coefficients", "biases")))


_OldKernelBank = type("KernelBank", (), {"__setstate__": _kernel_bank_state})

# Each old module, with its new home and its classes that are gone.
_MOVED: dict[str, tuple[str, dict[str, type]]] = {
    "ecoc": ("model", {}),
    "ecoc.classifier": ("model.classifier", {}),
    "ecoc.decoders": ("decoders", {"Decoder": SimpleNamespace}),
    "ecoc.output_code": ("model.output_code", {}),
    "ecoc.stability": ("model.stability", {}),
    "ecoc.training": ("model.support", {}),
    "learners.kernel_bank": ("learners.kernel.bank", {"KernelBank": _OldKernelBank}),
    "learners.kernels": ("learners.kernel.kernels", {}),
    "learners.linear_trainer": ("learners.linear.trainer", {}),
    "learners.tree_trainer": ("learners.hmlsvm.trainer", {}),
    "preprocessing": ("data.preprocessing", {}),
    "preprocessing.preprocessor": ("data.preprocessing.preprocessor", {}),
    "search.estimator": ("runs.estimator", {}),
}


class _OldModules:
    """An import hook, asked only for modules that do not exist."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        is_moved = package == "codesearch" and rest in _MOVED
        return ModuleSpec(name, self, is_package=True) if is_moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home, gone = _MOVED[module.__name__.partition(".")[2]]
        names = vars(import_module(f"codesearch.{home}"))
        vars(module).update({k: v for k, v in names.items() if not k.startswith("__")} | gone)


def install() -> None:
    """Let `pickle` find the old modules."""
    sys.meta_path.append(_OldModules())


def code_state(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `CodingMatrix`. Its γ factors become configs."""
    if "gamma_factors" not in state:
        return state
    from codesearch.codes.configs import ColumnConfig

    state = dict(state)
    if (factors := state.pop("gamma_factors")) is None:
        return state | {"configs": None}
    return state | {"configs": tuple(ColumnConfig(gamma_factor=f) for f in factors.tolist())}


def preprocessor_state(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of a `Preprocessor`. Those of releases 0.1 and 0.2 could only clip."""
    if "bounds" in state:
        return state
    import numpy as np

    from codesearch.data.preprocessing.bounds import Bounds

    gone, bounds = ("_numeric", "n_features_out", "lows", "highs", "wild"), None
    if (lows := state.get("lows")) is not None:
        bounds = Bounds(
            np.full_like(lows, -np.inf), lows, state["highs"], np.full_like(lows, np.inf)
        )
    added: dict[str, Any] = {
        "bounds": bounds,
        "flagged": np.empty(0, int),
        "ignored": [],
        "_is_frame": False,
    }
    kept = {name: value for name, value in state.items() if name not in gone}
    return {"_kept": None} | kept | added | {"numeric": state["_numeric"]}


def _blocks_of(bank: Any, code: Any, learner: str | None) -> Iterator[Any]:
    """One bank served all columns, whatever their γ. Now each γ has its block."""
    from codesearch.model.blocks import Block
    from codesearch.views.standard import StandardView

    for config, places in code.places.items():
        own = bank
        if code.configs:
            kernel = replace(bank.kernel, gamma=bank.kernel.gamma * config.gamma_factor)
            own = type(bank)(kernel, bank.vectors, bank.coefficients[places], bank.biases[places])
        yield Block(StandardView(), own, places, learner)


def block_state(state: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Block`. Release 0.2 had one class for all views."""
    from codesearch.views.catalog import built_in_view
    from codesearch.views.view import View

    if type(old := state["view"]) is not View:
        return state
    tables = {name: table for name, table in vars(old).items() if hasattr(table, "dtype")}
    return state | {"view": replace(built_in_view(old.name), **tables)}


def classifier_state(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of an `ECOCClassifier`, with its fitted parts joined in a `Model`."""
    state = {"views": None} | state
    if "_bank" not in state:
        return state
    from codesearch.decoders.decoding import Decoding
    from codesearch.decoders.registry import decoder_for
    from codesearch.model.model import Model

    bank, old = state["_bank"], state["_decoder"]
    learned = {name: getattr(old, name) for name in ("blend", "weights", "biases")}
    decoder = decoder_for(old.code, old.name, old.loss, **{} if old.weights is None else learned)
    names = {"KernelBank": "rbf", "LinearBank": "linear", "ForestBank": "hmlsvm"}
    model = Model(
        state["classes_"],
        state["_preprocessor"],
        tuple(_blocks_of(bank, old.code, names.get(type(bank).__name__))),
        Decoding(decoder, old.sharpness, state["_costs"]),
        *(state[name] for name in ("_support", "_layout", "_kernel_columns")),
    )
    return {k: v for k, v in state.items() if k == k.strip("_")} | {"model_": model}


def search_state(state: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """The attributes of an `ECOCSearch`, with the parameters that it lacked."""
    if "views" in state:
        return defaults | state
    fitted = {"model_": state["best_estimator_"].model_} if "best_estimator_" in state else {}
    return defaults | state | {"views": "none"} | fitted
