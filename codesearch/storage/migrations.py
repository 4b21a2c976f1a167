"""Brings what earlier format versions stored to the present one."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.names import STANDARD
from codesearch.learners.spec import Arrays

_LEARNERS = {"kernel": "rbf", "linear": "linear", "trees": "hmlsvm"}


def model_from_version_1(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """It had one block, in which each column could have its own multiple of γ."""
    (block,), decoder, arrays = content["columns"], dict(content["decoder"]), dict(arrays)
    factors = arrays.pop("code/gamma_factors", np.ones(block["n_columns"]))
    bank = {name.removeprefix("columns0/"): a for name, a in arrays.items() if "columns0/" in name}
    blocks = []
    for number, factor in enumerate(np.unique(factors).tolist()):
        arrays[f"block{number}/places"] = places = np.flatnonzero(factors == factor)
        own = {"learner": _LEARNERS[block["kind"]], "config": {"gamma_factor": factor}}
        if "gamma_factors" in bank:
            own["kernel"] = block["kernel"] | {"gamma": factor * block["kernel"]["gamma"]}
            arrays |= {f"columns{number}/{k}": a for k, a in _some_columns(bank, places).items()}
        blocks.append(block | own)
    named = {"decoder": decoder["name"], "loss": decoder["loss"]}
    return content | {
        "estimator": block["learner"],
        "columns": blocks,
        "decoder": named | ({"blend": decoder["blend"]} if "decoder/weights" in arrays else {}),
        "inverse_temperature": decoder["sharpness"],
    }, arrays


def model_from_version_2(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Its preprocessing used every column, flagged no gaps, and could only clip."""
    added: Arrays = {"flagged": np.empty(0, np.int64)}
    if (lows := arrays.get("preprocessor/lows")) is not None:
        added |= {"floors": np.full_like(lows, -np.inf), "ceilings": np.full_like(lows, np.inf)}
        added |= {"ramp_places": np.empty(0, np.int64), "ramps": np.empty((0, 3))}
    settings = content["preprocessor"] | {"ignored": [], "frame": False}
    arrays = arrays | {f"preprocessor/{name}": array for name, array in added.items()}
    return content | {"preprocessor": settings}, arrays


def _some_columns(bank: Arrays, places: Any) -> Arrays:
    data, indices, pointers, shape = (
        bank[f"coefficients.{part}"] for part in ("data", "indices", "indptr", "shape")
    )
    whole = sparse.csr_array((data, indices, pointers), shape=tuple(shape))
    whole.check_format(full_check=True)
    parts = {
        p: np.asarray(getattr(whole[places], p)) for p in ("data", "indices", "indptr", "shape")
    }
    return (
        bank
        | {f"coefficients.{p}": a for p, a in parts.items()}
        | {"biases": bank["biases"][places]}
    )


def identity_from_version_1(identity: dict[str, Any]) -> dict[str, Any]:
    """Its runs had no views, and none of the later switches."""
    return {"views": "none", "int8": False, "no_refit": False} | identity


def checkpoint_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its tuned settings were those of the standard view."""
    stages = {
        name: [{STANDARD: tuned}, state] for name, (tuned, state) in content["stages"].items()
    }
    return {"identity": identity_from_version_1(content["identity"]), "stages": stages}


def record_from_version_1(record: dict[str, Any]) -> dict[str, Any]:
    """What it did not measure is None."""
    added = ("validation", "objective", "peak_cost", "importances", "column_views", "tuned")
    lines = {
        part: [{"views": {STANDARD: line["n_columns"]}} | line for line in record[part]]
        for part in ("comparison", "front")
    }
    identity = identity_from_version_1(record["identity"])
    return dict.fromkeys(added) | {"warnings": []} | record | lines | {"identity": identity}
