"""A routed code as JSON values and plain arrays, and back."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.own_parts import OWN, MissingPart
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.learners.kernel.spec import packed, unpacked
from codesearch.learners.spec import Arrays
from codesearch.learners.views.ranked import RankedView
from codesearch.learners.views.view import single
from codesearch.model.routed.code import RidgeBlock, RoutedCode
from codesearch.model.routed.decoder import ShortlistDecoder
from codesearch.model.routed.router import Planes, Router
from codesearch.model.routed.scorer import LearnedRows, RoutedScorer
from codesearch.model.routed.similarity import Similarity
from codesearch.storage.flattening import flattened, part_of, rebuilt


def routed_to_state(scorer: RoutedScorer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its JSON values, and the arrays of each of its parts."""
    content, arrays = _code_to_state(scorer.routed)
    parts = {"model": {"origins": scorer.origins}, "learned": flattened(scorer.learned)}
    return {"routed": content}, parts | {"routed": arrays}


def routed_from_state(
    content: dict[str, Any], arrays: Arrays, preprocessor: Preprocessor
) -> RoutedScorer:
    """Raises ValueError, KeyError, TypeError or IndexError if the parts do not fit."""
    code = _code_from_state(
        content["routed"], part_of(arrays, "routed"), len(arrays["model/labels"])
    )
    origins = arrays["model/origins"].reshape(len(code.vector_weights))
    blank = np.zeros((1, preprocessor.n_features_out))
    shortlist, margins = code.margins(
        sparse.csr_array(blank) if preprocessor.gives_sparse else blank
    )
    replace(code.decoder, function=None).probabilities(shortlist, margins)
    learned = rebuilt(LearnedRows, part_of(arrays, "learned"))
    return RoutedScorer(code, origins, learned, arrays.get("model/costs"))


def _code_to_state(code: RoutedCode) -> tuple[dict[str, Any], Arrays]:
    """The blocks' arrays stand one after another."""
    arrays: dict[str, Any] = {
        "axes": code.projection.axes,
        "centres": code.router.centres,
        "centre_classes": code.router.classes,
        "vector_subclasses": code.vector_subclasses,
        "vector_weights": code.vector_weights,
        "sizes": np.array([(len(one.subclasses), len(one.rows)) for one in code.blocks]),
        "subclasses": np.concatenate([one.subclasses for one in code.blocks]),
        "rows": np.concatenate([one.rows for one in code.blocks]),
        "coefficients": np.concatenate([one.coefficients.ravel() for one in code.blocks]),
        "weights": code.decoder.weights,
        "priors": code.decoder.priors,
        "offsets": code.decoder.offsets,
    }
    if code.planes is not None:
        arrays |= packed("planes", code.planes.weights) | {"intercepts": code.planes.intercepts}
    arrays |= {} if code.ranks is None else code.ranks.state()
    views = []
    for number, (one, vectors) in enumerate(zip(code.similarities, code.vectors, strict=True)):
        arrays |= packed(f"vectors{number}", vectors)
        arrays |= {} if one.scales is None else {f"scales{number}": one.scales}
        views.append(
            {
                "view": one.view,
                "power": one.power,
                "gamma": one.gamma,
                "ridge": one.ridge,
                "n_numbers": one.n_numbers,
            }
        )
    sizes = {"n_named": code.n_named, "reach": code.reach, "blocks_asked": code.blocks_asked}
    return sizes | {
        "floor": code.router.floor,
        "penalty": code.router.penalty,
        "views": views,
        "decoder": code.decoder.name,
    }, arrays


def _code_from_state(content: dict[str, Any], arrays: Arrays, n_classes: int) -> RoutedCode:
    projection, views, vectors = Similarity(single(arrays["axes"])), [], []
    terms = float(content["floor"]), float(content["penalty"])
    router, planes = Router(single(arrays["centres"]), arrays["centre_classes"], *terms), None
    if "intercepts" in arrays:
        planes = Planes(unpacked("planes", arrays), single(arrays["intercepts"]))
    ranks, n_features = None, len(arrays["axes"])
    if "knots" in arrays:
        ranks = RankedView().restored({key: arrays[key] for key in ("knots", "levels")}, n_features)
    for number, stored in enumerate(content["views"]):
        axes = projection.axes if stored["view"] == projection.view else None
        scales = single(arrays[f"scales{number}"]) if f"scales{number}" in arrays else None
        kernel = int(stored["power"]), float(stored["gamma"]), float(stored["ridge"])
        views.append(Similarity(axes, scales, *kernel, stored["n_numbers"], str(stored["view"])))
        vectors.append(unpacked(f"vectors{number}", arrays).astype(np.float32, copy=False))
    ends, blocks, start = arrays["sizes"].cumsum(axis=0)[:-1], [], 0
    for subclasses, rows in zip(
        np.split(arrays["subclasses"], ends[:, 0]),
        np.split(arrays["rows"], ends[:, 1]),
        strict=True,
    ):
        classes = np.unique(router.classes[subclasses])
        shape = len(views), len(rows), len(classes)
        coefficients = arrays["coefficients"][start : (start := start + int(np.prod(shape)))]
        blocks.append(RidgeBlock(subclasses, classes, rows, coefficients.reshape(shape)))
    homes, n_named = arrays["vector_subclasses"], int(content["n_named"])
    if not (
        router.classes.shape == router.centres.shape[:1]
        and np.array_equal(np.unique(router.classes), np.arange(n_classes))
        and all(one.shape[0] == len(homes) for one in (*vectors, arrays["vector_weights"]))
        and _lie_below(arrays["rows"], len(homes))
        and _lie_below(homes, len(router.classes))
        and arrays["priors"].shape == (n_classes, 2)
        and (planes is None or planes.weights.shape == (n_features, n_classes))
        and 0 < n_named <= n_classes
    ):
        raise ValueError("the blocks do not fit the router and the classes")
    return RoutedCode(
        projection,
        router,
        n_named,
        float(content["reach"]),
        tuple(views),
        tuple(vectors),
        homes,
        arrays["vector_weights"],
        tuple(blocks),
        ShortlistDecoder(
            arrays["weights"],
            arrays["priors"],
            arrays.get("offsets"),
            MissingPart("decoder") if content["decoder"] == OWN else None,
        ),
        float(content["blocks_asked"]),
        planes,
        ranks,
    )


def _lie_below(indices: Array, end: int) -> bool:
    return indices.dtype.kind == "i" and 0 <= indices.min() <= indices.max() < end
