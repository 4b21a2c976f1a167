"""Brings what earlier format versions stored to the present one."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import ColumnConfig
from codesearch.core.limits import DEFAULT_MEMORY
from codesearch.core.names import SHORTLIST, STANDARD
from codesearch.core.options import FLAGS, RunOptions
from codesearch.data.preprocessing.lexicon import term_hashes
from codesearch.learners.spec import Arrays
from codesearch.objectives.metrics import wilson_widened
from codesearch.storage.documents import checksum, plain

_LEARNERS = {"kernel": "rbf", "linear": "linear", "trees": "hmlsvm"}


def migrated_model(
    content: dict[str, Any], arrays: Arrays, version: int
) -> tuple[dict[str, Any], Arrays]:
    """A model's state of any format version, in the present one."""
    for step in (model_from_version_1, model_from_version_2, model_from_version_3)[version - 1 :]:
        content, arrays = step(content, arrays)
    return content, arrays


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
    """Its preprocessing used every column, flagged no gaps, and could only clip.

    With subclasses, a fitted decoder and the offsets had one row for each class, not each codeword.
    """
    by_class = arrays.keys() & {"decoder/weights", "decoder/biases", "code/class_offsets"}
    arrays = arrays | {name: arrays[name][arrays["code/row_classes"]] for name in by_class}
    added: Arrays = {"flagged": np.empty(0, np.int64)}
    if (lows := arrays.get("preprocessor/lows")) is not None:
        added |= {"floors": np.full_like(lows, -np.inf), "ceilings": np.full_like(lows, np.inf)}
        added |= {"ramp_places": np.empty(0, np.int64), "ramps": np.empty((0, 3))}
    settings = content["preprocessor"] | {"ignored": [], "frame": False}
    arrays = arrays | {f"preprocessor/{name}": array for name, array in added.items()}
    return content | {"preprocessor": settings}, arrays


_FIRST_RECIPE = {
    "output": None,
    "pooling": ["mean"],
    "most_tokens": 256,
    "prompt": "",
    "counts_positions": False,
}


def model_from_version_3(content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """It dropped unknown terms and values, looked nothing up, and knew one kind of row."""
    settings = {"coded": [], "derived": []} | content["preprocessor"]
    added_fields: dict[str, Any] = {
        "text": {"n_spare": 0, "further": []},
        "encoded": {"recipe": _FIRST_RECIPE},
    }
    derived = [one | added_fields.get(one["kind"], {}) for one in settings["derived"]]
    settings |= {"derived": derived, "telling": [], "open_ended": [], "subject": None}
    is_wide = any(len(values) > 100 for _, values in settings["categories"])
    settings["gives_sparse"] = (
        settings["sparse"] or is_wide or any("terms" in one for one in derived)
    )
    for at, one in ((at, one) for at, one in enumerate(derived) if "terms" in one):
        one["lengths"] = [2, 5] if one["analyzer"] == "char_wb" else [0, 0]
        own = {"hashes": term_hashes(one.pop("terms")), "counts": np.array(one.pop("counts"), "i4")}
        arrays = arrays | {f"preprocessor/derived{at}.{name}": a for name, a in own.items()}
    if (hashes := arrays.get("model/hashes")) is not None:
        # It had a hash for each vector that occurred once, and nothing of the cells.
        origins, size = arrays["model/origins"], int(arrays["experience/n_rows"])
        keys = {
            name: np.zeros(size, kind)
            for name, kind in (("hashes", "u8"), ("copies", "i4"), ("shares", "f4"))
        }
        keys |= {"cells": np.zeros((size, 1), "u8"), "vectors": np.zeros(size, "i4")}
        keys["hashes"][origins], keys["vectors"][origins] = hashes, np.arange(len(origins))
        keys["copies"][origins], keys["shares"][origins] = 1, 1
        of_keys = "hashes", "cells", "copies"
        arrays = arrays | {f"learned/{'keys.' * (n in of_keys)}{n}": a for n, a in keys.items()}
    if (weights := arrays.get("experience/record.weights")) is not None:
        added: Arrays = {"counts": np.ones(len(weights)), "kinds": np.zeros(len(weights), np.int8)}
        arrays = arrays | {f"experience/record.{name}": one for name, one in added.items()}
    if "routed" in content:
        kind: dict[str, Any] = {
            "kind": "routed",
            "routed": content["routed"] | {"decoder": SHORTLIST},
        }
    else:  # A distilled model was known only by the kind of its δ.
        kind = {"kind": "device" if content["columns"][0]["learner"] == "integer" else "dense"}
        kind["distilled"] = (content["support"] or {}).get("kind") == "before-refit"
    return content | kind | {"preprocessor": settings}, arrays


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
    """Its runs had no views."""
    return {"views": "none"} | identity


def flags_from_version_3(flags: dict[str, Any]) -> dict[str, Any]:
    """Its --text named categories."""
    return flags | {"text": [], "category": flags["text"]} if flags.get("text") else flags


def identity_from_version_3(identity: dict[str, Any]) -> dict[str, Any]:
    """It knew an encoder by its whole path."""
    encoder = identity.get("encoder")
    return flags_from_version_3(identity) | {"encoder": encoder and Path(encoder).name}


def with_defaults(identity: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """A stored identity, in which a flag that did not exist then has its default."""
    return {name: plain(FLAGS[name].default) for name in names} | identity


def settings_from_identity(identity: dict[str, Any], recorded: dict[str, Any]) -> dict[str, Any]:
    """Checkpoints of 0.1 and 0.2 lack the budget and the paths, which a run's record may have."""
    files = [name for name, value in identity.items() if str(value).startswith("sha256:")]
    sizes = {name: identity.get(name) for name in ("memory", "max_size")}
    if sizes["memory"] == DEFAULT_MEMORY:
        sizes["memory"] = None
    return (
        identity
        | {name: size and str(size) for name, size in sizes.items()}
        | {name: recorded.get(name) for name in (*files, "evaluations", "time", "test")}
    )


def stored_job_name(out: Path, name: str, options: RunOptions) -> str:
    """A job's folder. Releases 0.1 and 0.2 left the learner rbf out of the hash in its name.

    Up to release 0.3, the hash had --text for --category.
    """
    if options.category and not options.text and not (out / name).exists():
        options = replace(options, text=options.category, category=())
        old = name[:-8] + checksum(replace(options, jobs=-1).arguments())[:8]
        with suppress(OSError, ValueError, KeyError):
            if json.loads((out / old / "checkpoint.json").read_bytes())["format_version"] <= 3:
                return old
    if (out / name).exists() or options.learner not in (None, "rbf"):
        return name
    source, _, seed, _ = name.split("-")
    mark = checksum(replace(options, jobs=-1, learner=None).arguments())[:8]
    old = f"{source}-rbf-{seed}-{mark}"
    with suppress(OSError, ValueError, KeyError):
        identity = json.loads((out / old / "checkpoint.json").read_bytes())["identity"]
        # Only in 0.1, whose runs had no views, did a job that named no learner get rbf.
        if options.learner or identity_from_version_1(identity)["views"] == "none":
            return old
    return name


def checkpoint_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its tuned settings were those of the standard view."""
    stages = {
        name: [{STANDARD: tuned}, state] for name, (tuned, state) in content["stages"].items()
    }
    return {"identity": identity_from_version_1(content["identity"]), "stages": stages}


def checkpoint_from_version_2(content: dict[str, Any]) -> dict[str, Any]:
    """Scores on training margins mean nothing to today's search, which starts from their matrices.

    Subclasses were cut in another way, so such a search starts again.
    """
    identity, stages = content["identity"], dict(content["stages"])
    for learner, (tuned, state) in stages.items():
        was_held_out = learner == "kernel" or list(tuned) != [STANDARD]
        if identity["subclasses"]:
            stages[learner] = [tuned, None]
        elif state and not was_held_out and identity["objective"] in ("stability", "holdout"):
            starts = [columns for columns, _ in state["population"]]
            fresh = {"population": [], "seen": [], "history": [], "starts": starts}
            stages[learner] = [tuned, state | fresh]
    return content | {"stages": stages}


def migrated_record(record: dict[str, Any], version: int) -> dict[str, Any]:
    """Version 1 had the standard view only. Up to version 2, C and γ stood at the top."""
    if version == 1:
        record = record | {
            part: [{"views": {STANDARD: line["n_columns"]}} | line for line in record[part]]
            for part in ("comparison", "front")
        }
        record["identity"] = identity_from_version_1(record["identity"])
    if version <= 2 and not record.get("tuned"):
        tuned = {name: record[name] for name in ("C", "gamma") if record[name] is not None}
        record = record | {"tuned": {STANDARD: tuned}}
    if version <= 2:  # Where no row was wrong, the standard error was stored as 0.
        count = (record.get("validation") or {}).get("n_groups") or record["rows"]["check"]
        for line in (one for one in record["comparison"][:1] if one["check_score_se"] == 0):
            line["check_score_se"] = wilson_widened(0, 0, count)
    if version <= 3:
        is_routed = record.get("decoder") == SHORTLIST
        record = record | {
            "kind": "routed" if is_routed else "device" if record.get("device") else "dense"
        }
    if version <= 3 and "identity" in record:  # An estimator's record has none.
        record = record | {"identity": identity_from_version_3(record["identity"])}
        record["settings"] = flags_from_version_3(record["settings"])
    return record


def migrated_config(stored: dict[str, Any]) -> ColumnConfig:
    """A pickled column's config. Version 3 marked some as ridge, which a refit trains as SVMs."""
    return ColumnConfig(**{name: value for name, value in stored.items() if name != "is_ridge"})
