"""A sparse code as JSON values and plain arrays, and back."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.learners.spec import Arrays
from codesearch.model.sparse.columns import SparseColumns
from codesearch.model.sparse.neighbours import Neighbours, Ranker
from codesearch.model.sparse.scorer import GivenRows, SparseScorer
from codesearch.storage.flattening import flattened, part_of, rebuilt


def sparse_to_state(scorer: SparseScorer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its JSON values, and the arrays of each of its parts."""
    columns, kept = scorer.columns, scorer.neighbours
    arrays = _tight("weights", columns.weights) | _tight("groups", columns.groups.T)
    arrays |= {"biases": columns.biases, "regularisation": scorer.regularisation}
    if kept is not None:
        arrays |= _tight("rows", kept.by_feature) | {
            "classes": kept.classes,
            "encoded": kept.encoded,
        }
        arrays["lone_size"] = np.array(kept.lone_size)
    content = {"sharpness": columns.sharpness, "reads": scorer.reads, "max_bytes": scorer.max_bytes}
    parts = {"sparse": arrays, "given": flattened(scorer.given), "ranker": flattened(scorer.ranker)}
    return {"sparse": content}, parts


def sparse_from_state(
    content: dict[str, Any], arrays: Arrays, preprocessor: Preprocessor
) -> SparseScorer:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""
    own, settings = part_of(arrays, "sparse"), content["sparse"]
    n_features, n_classes = preprocessor.n_features_out, len(arrays["model/labels"])
    groups = _loose("groups", own, len(own["groups.lengths"]), n_classes).T
    weights, kept = _loose("weights", own, n_features, sum(groups.shape)), None
    biases = own["biases"].astype(np.float32).reshape(n_classes)
    if "classes" in own:
        classes = np.arange(n_classes, dtype=np.int32)[own["classes"].ravel()]
        kept = Neighbours(
            _loose("rows", own, n_features, len(classes)),
            classes,
            np.arange(n_features)[own["encoded"]],
            float(own["lone_size"]),
        )
    return SparseScorer(
        SparseColumns(weights, groups, biases, float(settings["sharpness"])),
        own["regularisation"],
        float(settings["reads"]),
        settings["max_bytes"],
        kept,
        rebuilt(GivenRows | None, part_of(arrays, "given")),
        rebuilt(Ranker | None, part_of(arrays, "ranker")),
        arrays.get("model/costs"),
    )


def _tight(name: str, table: sparse.csr_array) -> Arrays:
    """Steps between indices, and each byte of the numbers apart, so that they compress well."""
    kind = np.uint16 if table.shape[1] <= 2**16 else np.uint32
    steps = np.diff(table.indices.astype(kind), prepend=kind(0))
    parts = {"steps": steps, "values": table.data.astype(np.float16)}
    planes = {
        key: one.view(np.uint8).reshape(-1, one.itemsize).T.copy() for key, one in parts.items()
    }
    return {
        f"{name}.{key}": one for key, one in (planes | {"lengths": np.diff(table.indptr)}).items()
    }


def _loose(name: str, arrays: Arrays, *shape: int) -> sparse.csr_array:
    """The inverse of `_tight`, with every index checked."""
    steps, halves = arrays[f"{name}.steps"], arrays[f"{name}.values"]
    if len(steps) not in (2, 4) or halves.shape != (2, steps.shape[1]):
        raise ValueError(f"its {name} have a wrong shape")
    indices, values = np.empty(steps.shape[1], np.int32), np.empty(steps.shape[1], np.float32)
    numbers = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)
    steps, halves = (np.ascontiguousarray(one, np.uint8) for one in (steps, halves))
    _unpack(steps, halves, numbers, indices, values)
    starts = np.r_[0, np.cumsum(arrays[f"{name}.lengths"])].astype(np.int32)
    table = sparse.csr_array((values, indices, starts), shape)
    table.check_format(full_check=True)
    return table


@borrowing
def _unpack(steps: Array, halves: Array, numbers: Array, indices: Array, values: Array) -> None:
    """One pass, where NumPy would take five. `numbers` has the value of each half float."""
    index, mask = np.int64(0), (1 << 8 * len(steps)) - 1
    for at in range(len(indices)):
        step = np.int64(steps[0, at]) | np.int64(steps[1, at]) << 8
        if len(steps) > 2:
            step |= np.int64(steps[2, at]) << 16 | np.int64(steps[3, at]) << 24
        index = (index + step) & mask
        indices[at] = index
        values[at] = numbers[np.uint32(halves[0, at]) | np.uint32(halves[1, at]) << np.uint32(8)]
