"""A view of a sparse table, with a learned weight for each number, category and text."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from codesearch.block_search.likelihood import (
    SMALLEST_RIDGE,
    USUAL_RIDGE,
    Ascent,
    Likelihood,
    Parameters,
    weighted_gaps,
)
from codesearch.core.arrays import Array, Rows
from codesearch.routed.similarity import Similarity
from codesearch.views.view import single

_TYPICAL_EXPONENT = 1.5


@dataclass(frozen=True)
class FeatureKinds:
    """What the views know of the prepared features."""

    units: Array  # their other plausible scale, such as that in which they were measured
    parts: Array | None = None  # of a sparse table: the features of a part share their weight
    n_numbers: int = 0  # which come first
    is_encoded: Array | None = None  # whether each is an encoder's


def joint_views(
    X: Rows, classes: Array, kinds: FeatureKinds, draw: Callable[..., Array], ascent: Ascent
) -> list[Similarity]:
    """All parts together and, with an encoder, the same without it and it alone."""
    parts, n_numbers, X = np.asarray(kinds.parts), kinds.n_numbers, sparse.csr_array(X)
    # Weights multiply L1 distances and squared ones, so the latter's scales are their roots.
    powers = np.where(np.arange(len(parts)) < n_numbers, 1, 0.5)

    def view(weights: Array, ridge: float = USUAL_RIDGE) -> Similarity:
        scales = single(weights[parts] ** powers)
        return Similarity(scales=scales, n_numbers=n_numbers, ridge=max(ridge, SMALLEST_RIDGE))

    def learned(values: Parameters) -> tuple[Array, float]:
        log_weights, (log_gamma, log_ridge) = values
        return start * np.exp(log_weights + log_gamma), USUAL_RIDGE * float(np.exp(log_ridge))

    def gradient(values: Parameters, rows: Array) -> Parameters:
        points = (current := view(*learned(values)))(X[rows])
        exponents = current.distances(points, points) + 1e-9
        slopes = Likelihood.of(exponents, classes[rows], current.ridge)
        pulls = single(slopes.by_exponents / exponents)
        # Σᵢⱼ pullsᵢⱼ (zᵢₖ − zⱼₖ)² for each feature k, from the entries that are stored.
        used, places = np.unique(points.indices, return_inverse=True)
        compact = sparse.csr_array((points.data, places, points.indptr), (len(rows), len(used)))
        owners = np.repeat(np.arange(len(rows)), np.diff(points.indptr))
        terms = pulls.sum(axis=1)[owners] * points.data - (compact.T @ pulls)[places, owners]
        by_features = np.bincount(points.indices, 2 * points.data * terms, len(parts))
        by_features[:n_numbers] = weighted_gaps(pulls, points[:, :n_numbers].toarray())
        by_weights = np.bincount(parts, by_features)
        return [by_weights, np.array([by_weights.sum(), slopes.by_ridge])]

    def typical(weights: Array) -> float:
        points = (one := view(weights))(probes)
        return float(one.distances(points, points).mean()) or 1.0

    probes, start = X[draw()], np.ones(parts.max() + 1)
    start *= _TYPICAL_EXPONENT / typical(start)
    weights, ridge = learned(ascent.run([0 * start, np.zeros(2)], [0.15, 0.05], draw, gradient))
    views = [view(weights, ridge)]
    if kinds.is_encoded is not None:
        is_encoded = np.bincount(parts, kinds.is_encoded) > 0
        for name, own in (("words", weights * ~is_encoded), ("encoder", weights * is_encoded)):
            views.append(replace(view(own * _TYPICAL_EXPONENT / typical(own), ridge), name=name))
    return views
