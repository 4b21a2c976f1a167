"""Turns what releases 0.1 and 0.2 pickled into stored states of format versions 1 and 2.

Those releases pickled their internal objects. Only the attributes of these are read here, never a
method or a class, so today's classes of the same names may change freely.
"""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.own_parts import OWN

Part = tuple[str, dict[str, Any]]  # a kind that `pickled_state.py` knows, and a state
Attributes = dict[str, Any]

_CODE_ARRAYS = ("entries", "row_classes", "centres", "class_offsets")
_KINDS_OF_VERSION_1 = {"rbf": "kernel", "hmlsvm": "trees"}


def state_of_old_pickle(old: Attributes) -> dict[str, Any]:
    """The state of any of our estimators, from its attributes."""
    old, parts = dict(old), {}
    if "_decoder" in old:  # an ECOCClassifier of 0.1
        parts["model_"] = "model", _model_of_release_1(old)
        old = {name: value for name, value in old.items() if name == name.strip("_")}
    if "max_evaluations" in old:  # an ECOCSearch, which had no views in 0.1
        shared = ("model_", "classes_", "n_features_in_", "feature_names_in_")
        old = {"views": "none"} | {name: old[name] for name in old if name not in shared}
    if "model_" in old:
        parts["model_"] = "model", _model_of_release_2(_attributes(old.pop("model_")))
    if "_record" in old:
        parts["_record"] = "record", {"record": old.pop("_record"), "version": 2}
    if "_bank" in old:
        learner, settings, arrays = _bank(bank := old.pop("_bank"))
        loadable = {"settings": settings, "arrays": arrays, "n_features": old["n_features_in_"]}
        parts["_bank"] = _foreign_bank(bank) or (learner, loadable)
    if "forest_" in old:  # It did not count its rows, but `support_` numbers them.
        n_rows = int(old["support_"].max(initial=0)) + 1
        old["_history"] = {"fit_rows": n_rows, "fit_weight": n_rows, "later_weight": 0.0, "seed": 0}
        parts["forest_"] = "forest", _arrays("", _attributes(old.pop("forest_")))
    if "_decoding" in old:
        old["_inverse_temperature"] = _attributes(old.pop("_decoding"))["inverse_temperature"]
    for name in ("code", "start_from"):
        if "row_classes" in getattr(old.get(name), "__dict__", ()):
            parts[name] = "code", _code(_attributes(old.pop(name)))
    for name in ("decoder", "loss"):
        if _is_missing(old.get(name)):
            parts[name] = "missing", _attributes(old.pop(name))
    return {"format_version": 2, "attributes": old, "parts": parts}


def _model_of_release_1(old: Attributes) -> dict[str, Any]:
    decoder = _attributes(old["_decoder"])
    code, (learner, settings, bank) = _attributes(decoder["code"]), _bank(old["_bank"])
    known = ("preprocessor", "support", "layout", "kernel_columns", "costs")
    state = _shared(
        {name: old[f"_{name}"] for name in known} | {"labels": old["classes_"]}, decoder
    )
    kind = _KINDS_OF_VERSION_1.get(learner, learner)
    block = settings | {"kind": kind, "learner": None, "n_columns": code["entries"].shape[1]}
    named = {name: decoder[name] for name in ("name", "loss", "sharpness", "blend")}
    state["content"] |= {"columns": [block], "decoder": named}
    state["arrays"] |= _arrays("columns0/", bank)
    if foreign := _foreign_bank(old["_bank"]):
        state["banks"][0] = "rbf" if foreign[0] == "precomputed" else None, foreign
    return state | {"version": 1}


def _model_of_release_2(model: Attributes) -> dict[str, Any]:
    decoding = _attributes(model["decoding"])
    decoder, blocks = _attributes(decoding["decoder"]), []
    state = _shared(model | {"costs": decoding["costs"]}, decoder)
    configs = _code(_attributes(decoder["code"]))["configs"]
    for number, block in enumerate(map(_attributes, model["blocks"])):
        learner, settings, bank = _bank(block["bank"])
        if foreign := _foreign_bank(block["bank"]):
            state["banks"][number] = block["learner"], foreign
        learner = learner if foreign else block["learner"]
        blocks.append(settings | {"learner": learner, "config": configs[block["places"][0]]})
        for part, named in (
            ("columns", bank),
            ("view", _attributes(block["view"])),
            ("block", block),
        ):
            state["arrays"] |= _arrays(f"{part}{number}/", named)
    given = {"decoder": decoder.get("function", decoder["name"]), "loss": decoder["loss"]}
    own = {kind: part for kind, part in given.items() if not isinstance(part, str)}
    learned = {} if decoder.get("weights") is None else {"blend": decoder["blend"]}
    state["functions"] = {kind: part for kind, part in own.items() if not _is_missing(part)}
    state["content"] |= {
        "int8": model["is_int8"],
        "columns": blocks,
        "decoder": given | dict.fromkeys(own, OWN) | learned,
        "inverse_temperature": decoding["inverse_temperature"],
    }
    return state | {"version": 2}


def _shared(model: Attributes, decoder: Attributes) -> dict[str, Any]:
    """What format versions 1 and 2 store alike."""
    preprocessor = _attributes(model["preprocessor"])
    support = model["support"] and _attributes(model["support"])
    settings = {name: preprocessor[name] for name in ("scale", "n_features_in", "feature_names")}
    settings["sparse"] = preprocessor["is_sparse"]
    settings["categories"] = list(preprocessor["categories"].items())
    tables = {name: preprocessor.get(name) for name in ("means", "spreads", "lows", "highs")}
    content = {
        "object_labels": model["labels"].dtype == object,
        "layout": model["layout"],
        "preprocessor": settings,
        "support": support and {"kind": support["kind"], "kappa": support["kappa"]},
    }
    arrays = (
        _arrays("model/", {name: model[name] for name in ("labels", "costs")})
        | _arrays("preprocessor/", tables | {"kept": preprocessor.get("_kept")})
        | _arrays("code/", _attributes(decoder["code"]))
        | _arrays("decoder/", {name: decoder.get(name) for name in ("weights", "biases")})
        | _arrays("support/", support or {})
    )
    beside = {"banks": {}, "views": {}, "functions": {}, "kernel_columns": model["kernel_columns"]}
    return {"content": content, "arrays": arrays} | beside


def _bank(old: Any) -> tuple[str, Attributes, Attributes]:
    """The learner, settings and arrays. A bank that no saved model can hold gives a blank one."""
    bank = _attributes(old)
    if "kernel" in bank:
        names = ("vectors", "coefficients", "biases", "gamma_factors")
        arrays = _arrays("", {name: bank.get(name) for name in names})
        return "rbf", {"kernel": _attributes(bank["kernel"])}, arrays
    if "forest" in bank:
        return "hmlsvm", {"cost": bank["cost"]}, _attributes(bank["forest"])
    biases = bank["biases"] if "biases" in bank else np.zeros(len(bank["columns"]))
    return "linear", {}, {"weights": bank.get("weights"), "biases": biases}


def _foreign_bank(old: Any) -> Part | None:
    bank = _attributes(old)
    if "columns" in bank:
        return "estimators", {
            "columns": list(map(_attributes, bank["columns"])),
            "cost": bank["cost"],
        }
    if "support" in bank:
        return "precomputed", {name: bank[name] for name in ("support", "coefficients", "biases")}
    return None


def _code(code: Attributes) -> dict[str, Any]:
    configs = [_attributes(config) for config in code.get("configs") or ()]
    factors = code.get("gamma_factors")
    factors = np.ones(code["entries"].shape[1]) if factors is None else factors
    configs = configs or [{"gamma_factor": factor} for factor in factors.tolist()]
    return {name: code[name] for name in _CODE_ARRAYS} | {"configs": configs}


def _attributes(old: Any) -> Attributes:
    return dict(vars(old))


def _arrays(prefix: str, named: Attributes) -> Attributes:
    """Those values that are arrays, with a sparse matrix in its parts."""
    arrays = {}
    for name, value in named.items():
        if sparse.issparse(value):
            for part in ("data", "indices", "indptr", "shape"):
                arrays[f"{prefix}{name}.{part}"] = np.asarray(getattr(value, part))
        elif isinstance(value, np.ndarray):
            arrays[prefix + name] = value
    return arrays


def _is_missing(part: Any) -> bool:
    """Whether it holds the place of a user's function that a loaded model lacked."""
    is_ours = type(part).__module__.startswith("codesearch.")
    return is_ours and "kind" in _attributes(part)
