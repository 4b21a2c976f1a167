"""The router's linear score for each class, from all rows and all features.

The router's view has few axes, and a block few rows. Neither sees evidence that is spread thinly
over many features, as that of rare words or of an embedding is.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy import linalg, sparse
from sklearn.utils.extmath import randomized_svd

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.sparse.fit import SparseFit, SparseSettings, no_groups
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.view import single
from codesearch.model.routed.router import Planes
from codesearch.training.routed.roles import CHECK, TUNING, FoldRoles
from codesearch.training.routed.subclasses import means_of

PlaneFit = Callable[[Array], Planes]  # from the mask of the rows to learn from

_SHRINKAGES = 0.02, 0.2, 0.6, 1.0
_UNLIKELY = 8.0  # log-odds
_MOST_ROWS, _WIDEST, _MOST_AXES = 20_000, 1024, 384
_SETTINGS = SparseSettings(), SparseSettings(margin=7.0, dropout=0.1, damping=3.0)
_FAR_BEHIND = 12.0  # in the scores of sparse columns

Shortfalls = Callable[[Array], Array]  # from the numbers of some rows, to those rows × classes


def sparse_fits(roles: FoldRoles, seed: int) -> list[PlaneFit]:
    """For sparse rows: the sparse code of one-vs-all, with several regularisations."""
    data = TrainingSet(roles.X, roles.classes, roles.weights, roles.n_classes)

    def fit(settings: SparseSettings, is_kept: Array) -> Planes:
        found = SparseFit.of(
            data.subset(np.flatnonzero(is_kept)), no_groups(roles.n_classes), settings, seed
        )
        return Planes(found.weights * np.float32(1 / _FAR_BEHIND), found.biases / _FAR_BEHIND)

    return [partial(fit, one) for one in _SETTINGS]


def discriminant_fits(roles: FoldRoles, rng: np.random.Generator) -> list[PlaneFit]:
    """For dense rows: linear discriminants, with their covariance shrunk by several shares."""
    axes, variances, rest, origin = _within_classes(roles, rng)
    n_rest = len(origin) - len(variances)
    sphere = (variances.sum() + n_rest * rest) / len(origin) or 1.0

    def shrunk_by(share: float) -> PlaneFit:
        along = 1 / ((1 - share) * variances + share * sphere)
        across = 1 / ((1 - share) * rest + share * sphere)
        noise = float(np.sum(along * variances) + n_rest * across * rest)  # of one row

        def fit(is_kept: Array) -> Planes:
            sizes = np.maximum(np.bincount(roles.classes, is_kept), 1)
            means = np.nan_to_num(means_of(roles.X, roles.classes, is_kept) - origin)
            weights = (means @ axes * single(along - across)) @ axes.T + np.float32(across) * means
            norms = np.einsum("ij,ij->i", means, weights, dtype=np.float64)
            # The mean of few rows is partly noise, so it is drawn towards the origin.
            signal = max(float(np.mean(norms - noise / sizes)), 0.01 * noise) or 1.0
            trust = signal / (signal + noise / sizes)
            weights *= trust[:, None] / _UNLIKELY
            intercepts = (np.log(sizes) - trust**2 * norms / 2) / _UNLIKELY - weights @ origin
            return Planes(single(weights.T), single(intercepts))

        return fit

    return list(map(shrunk_by, _SHRINKAGES))


def _within_classes(
    roles: FoldRoles, rng: np.random.Generator
) -> tuple[Array, Array, float, Array]:
    """The widest axes, the variances along them and along any other, and the rows' mean."""
    rows = np.sort(rng.permutation(np.flatnonzero(roles.is_learning))[:_MOST_ROWS])
    x, classes = single(dense(roles.X[rows])), roles.classes[rows]
    sizes = np.bincount(roles.classes, roles.is_learning)[classes]
    origin, freedom = x.mean(axis=0), max(1.0, float(np.sum(1 - 1 / sizes)))
    x -= means_of(roles.X, roles.classes, roles.is_learning)[classes]
    if x.shape[1] <= _WIDEST:
        squares, axes = linalg.eigh((x.T @ x).astype(np.float64))
        return single(axes), squares.clip(0) / freedom, 0.0, origin
    _, lengths, axes = randomized_svd(x, _MOST_AXES, n_iter=2, random_state=0)
    left = max(0.0, float(np.square(x).sum(dtype=np.float64) - np.square(lengths).sum()))
    rest = left / (x.shape[1] - len(lengths))
    return axes.T, np.square(lengths, dtype=np.float64) / freedom, rest / freedom, origin


@dataclass(frozen=True)
class LinearScores:
    """`held_out` takes a fold, and answers its rows by the fit without them."""

    planes: Planes
    planes_without_check: Planes
    held_out: Callable[[int], Shortfalls]
    refit: PlaneFit

    @classmethod
    def of(cls, roles: FoldRoles, rng: np.random.Generator, n_threads: int) -> "LinearScores":
        """With a fit for each fold."""
        fit, folds = plane_fit(roles, rng), np.union1d(roles.folds, [-1, CHECK, TUNING]).tolist()

        @cache
        def without(fold: int) -> Planes:
            return fit(roles.is_kept_without(fold))

        with progress.step("Training linear scores"):  # Discriminants are large, and quick to fit.
            list(thread_map(without, folds if sparse.issparse(roles.X) else [], n_threads))

        def held_out(fold: int) -> Shortfalls:
            planes = (without if sparse.issparse(roles.X) else without.__wrapped__)(fold)
            return lambda rows: planes.shortfalls(roles.X[rows])

        return cls(without(-1), without(CHECK), held_out, fit)


def plane_fit(roles: FoldRoles, rng: np.random.Generator) -> PlaneFit:
    """Of sparse columns for sparse rows, or else of discriminants: what ranks the classes best."""

    def loss(fit: PlaneFit) -> float:
        shortfalls = fit(roles.is_learning).shortfalls(roles.X[roles.probes])
        own = np.take_along_axis(shortfalls, roles.classes[roles.probes, None], 1)
        return float(np.log((shortfalls <= own).sum(axis=1)).sum())

    if sparse.issparse(roles.X):
        return min(sparse_fits(roles, int(rng.integers(2**32))), key=loss)
    return min(discriminant_fits(roles, rng), key=loss)
