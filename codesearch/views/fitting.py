"""Learns each view from training rows. All keep the features' mean variance near 1."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.names import STANDARD
from codesearch.data.folds import stratified_sample
from codesearch.learners.kernel.merging import FEWEST_MERGED
from codesearch.learners.trainer import TrainingSet
from codesearch.views.relevance import feature_weights
from codesearch.views.view import View

_MOST_ROWS, _MOST_CELLS = 20_000, 2**23
_KNOTS = 129
_FULL_MATRIX_UP_TO = 1024  # features
_LOW_RANK = 256
_LEAST_SHRINKAGE = 0.01


def suits(name: str, is_sparse: bool, n_features: int) -> bool:
    """Sparse rows stay sparse, and a single feature has nothing to be weighed against."""
    return name == STANDARD or (not is_sparse and (n_features > 1 or name == "ranked"))


def expected_size(name: str, n_rows: int, n_features: int) -> int:
    """About the bytes of the view's tables, before it is learned."""
    axes = n_features if n_features <= _FULL_MATRIX_UP_TO else 2 * _LOW_RANK
    each = {"weighted": 1, "whitened": axes, "ranked": 2 * _knot_count(n_rows, _KNOTS)}
    return 4 * n_features * each.get(name, 0)


def plain_ranks(data: TrainingSet, n_knots: int) -> View:
    """The ranked view without its learned weights.

    A knot is the mean of a few neighbouring values, since features that rise together would
    spell out whole rows. No value is in two knots, unless there are hardly any.
    """
    values, ranks = mid_ranks(np.asarray(data.X, np.float32), data.weights)
    width, count = min(FEWEST_MERGED, len(data)), _knot_count(len(data), n_knots)
    places = np.linspace(0, len(data) - width, count).astype(int)[:, None] + np.arange(width)
    knots, ranks = (
        np.ascontiguousarray(table[:, places].mean(axis=2, dtype=np.float64), np.float32)
        for table in (values, ranks)
    )
    return View("ranked", knots=knots, levels=(ranks - np.float32(0.5)) * np.float32(12**0.5))


def fit_view(name: str, data: TrainingSet, seed: int) -> View:
    """Learn the view from a bounded sample of the rows that have weight."""
    if name == STANDARD:
        return View()
    if sparse.issparse(data.X):
        raise InputError(f"The {name} view needs dense features. Use the standard one.")
    rng, data = np.random.default_rng([seed, 6]), data.subset(np.flatnonzero(data.weights))
    size = max(min(_MOST_ROWS, _MOST_CELLS // data.X.shape[1]), 3 * data.n_codewords)
    return _FITTERS[name](data.subset(stratified_sample(data.codewords, size, rng)), rng)


def _weighted(data: TrainingSet, rng: np.random.Generator) -> View:
    return View("weighted", scales=feature_weights(data, "rbf", rng))


def _ranked(data: TrainingSet, rng: np.random.Generator) -> View:
    view = plain_ranks(data, _KNOTS)
    weights = feature_weights(replace(data, X=view(data.X)), "laplacian", rng)
    return replace(view, levels=(view.levels * weights[:, None]).astype(np.float32))


def _knot_count(n_rows: int, most: int) -> int:
    return max(2, min(most, n_rows // FEWEST_MERGED))


def mid_ranks(X: Array, weights: Array) -> tuple[Array, Array]:
    """Each feature's sorted values, and for each the share of weight below it plus half its own."""
    order = np.argsort(X.T, axis=1)
    values, shares = np.take_along_axis(X.T, order, axis=1), (weights / weights.sum())[order]
    above = np.cumsum(shares, axis=1)
    is_step = np.diff(values, axis=1) > 0
    starts = np.where(np.pad(is_step, ((0, 0), (1, 0))), above - shares, 0)
    ends = np.where(np.pad(is_step, ((0, 0), (0, 1))), above, 1)
    ranks = np.maximum.accumulate(starts, axis=1) / 2
    ranks += np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1] / 2
    return np.ascontiguousarray(values), np.ascontiguousarray(ranks, np.float32)


def _whitened(data: TrainingSet, rng: np.random.Generator) -> View:
    X, classes, (n_rows, n_features) = data.X.astype(np.float64), data.codewords, data.X.shape
    shares = data.weights / np.bincount(classes, data.weights)[classes]
    means = sparse.csr_array((shares, (classes, np.arange(n_rows)))) @ X
    residuals = (X - means[classes]) * np.sqrt(data.weights / data.weights.sum())[:, None]
    mean_variance = max(float(np.vdot(residuals, residuals)) / n_features, 1e-12)
    # The fewer the rows for each feature, the less the covariance is trusted.
    shrinkage = max(_LEAST_SHRINKAGE, n_features / (n_features + n_rows))

    def gains(variances: Array) -> Array:
        return (1 + (1 / shrinkage - 1) * np.maximum(variances, 0) / mean_variance) ** -0.5

    if n_features <= _FULL_MATRIX_UP_TO:
        variances, axes = np.linalg.eigh(residuals.T @ residuals)
        matrix = axes * gains(variances) @ axes.T
        spread = float(np.sqrt((X @ matrix).var(axis=0).mean())) or 1.0
        return View("whitened", axes=(matrix / spread).astype(np.float32))
    basis = rng.normal(size=(n_rows, min(_LOW_RANK, n_rows)))
    for _ in range(2):  # Power iteration finds the widest axes.
        basis = np.linalg.qr(residuals @ (residuals.T @ basis))[0]
    _, roots, axes = np.linalg.svd(basis.T @ residuals, full_matrices=False)
    back = (gains(roots**2) - 1)[:, None] * axes
    return View("whitened", axes=np.ascontiguousarray(axes.T, "f4"), back=back.astype("f4"))


_FITTERS: dict[str, Callable[[TrainingSet, np.random.Generator], View]] = {
    "weighted": _weighted,
    "whitened": _whitened,
    "ranked": _ranked,
}
