"""The router's linear score for each class, from all rows and all features.

The router's view has few axes, and a block few rows. Neither sees evidence that is spread thinly
over many features, as that of rare words or of an embedding is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.linear.trainer import LinearSettings, LinearTrainer
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.learners.views.view import single
from codesearch.model.routed.router import Planes, behind_best
from codesearch.training.routed.roles import CHECK, FoldRoles
from codesearch.training.routed.subclasses import means_of

PlaneFit = Callable[[Array], Planes]  # from the mask of the rows to learn from

_SHRINKAGES = 0.02, 0.2, 0.6, 1.0
_UNLIKELY = 8.0  # log-odds
_MOST_ROWS, _WIDEST, _MOST_AXES = 20_000, 1024, 384
_SETTINGS = LinearSettings(C=1.0, has_bias=True, centred=False, tol=0.2, max_steps=None)

Shortfalls = Callable[[Array], Array]  # from the numbers of some rows, to those rows × classes


def centroid_fit(roles: FoldRoles) -> PlaneFit:
    """For sparse rows: the cosine with each class's mean, in which rare features count most."""
    X = sparse.csr_array(roles.X, dtype=np.float32)
    squares = np.bincount(X.indices, np.square(X.data), X.shape[1])
    rarities = sparse.diags_array(single((squares + (squares.mean() or 1)) ** -0.5))

    def fit(is_kept: Array) -> Planes:
        cells = roles.classes[is_kept], np.flatnonzero(is_kept)
        shape = roles.n_classes, X.shape[0]
        sums = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape) @ X @ rarities
        # A word in many of a class's rows should not drown those in few.
        sums.data = np.sign(sums.data) * np.sqrt(abs(sums.data))
        weights = sparse.csr_array((normalize(sums) @ rarities).T)
        return Planes(weights, np.zeros(roles.n_classes, np.float32))

    probes = X[roles.probes]
    unit = float(np.mean(abs(probes @ fit(roles.is_learning).weights).max(axis=1).toarray())) or 1.0

    def scaled(is_kept: Array) -> Planes:
        planes = fit(is_kept)
        return Planes(planes.weights / np.float32(unit), planes.intercepts)

    return scaled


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
    def of(
        cls, roles: FoldRoles, has_svms: bool, rng: np.random.Generator, n_threads: int
    ) -> "LinearScores":
        """SVMs, or else the quicker scores that the classes' means give."""
        if has_svms:
            return cls._by_svms(roles, n_threads)
        if sparse.issparse(roles.X):
            return cls._by_means(roles, centroid_fit(roles))

        def loss(fit: PlaneFit) -> float:
            shortfalls = fit(roles.is_learning).shortfalls(roles.X[roles.probes])
            own = np.take_along_axis(shortfalls, roles.classes[roles.probes, None], 1)
            return float(np.log((shortfalls <= own).sum(axis=1)).sum())

        return cls._by_means(roles, min(discriminant_fits(roles, rng), key=loss))

    @classmethod
    def _by_means(cls, roles: FoldRoles, fit: PlaneFit) -> "LinearScores":
        def held_out(fold: int) -> Shortfalls:
            planes = fit(roles.is_kept_without(fold))
            return lambda rows: planes.shortfalls(roles.X[rows])

        return cls(fit(roles.is_kept_without(-1)), fit(roles.is_kept_without(CHECK)), held_out, fit)

    @classmethod
    def _by_svms(cls, roles: FoldRoles, n_threads: int) -> "LinearScores":
        n_classes, (n_rows, n_features) = roles.n_classes, roles.X.shape
        data = TrainingSet(roles.X, roles.classes, roles.weights, n_classes)
        trainer = LinearTrainer(data, Resources(screening=True), _SETTINGS)
        tables = np.empty((2, n_features + 1, n_classes), np.float32)
        scores = np.empty((n_rows, n_classes), np.float32)

        def train(own: int) -> None:
            signs = np.where(np.arange(n_classes) == own, 1, -1).astype(np.int8)
            fits = trainer.train(signs[None], roles.folds)
            scores[:, own] = fits.held_out(roles.folds)[0] / 2
            # The fit on all rows is followed by that without the first fold, if there is any.
            for table, ((weights, bias),) in zip(tables, fits.models * 2, strict=False):
                table[:, own] = np.r_[weights, bias] / 2

        with progress.step("Training linear scores", n_classes) as step:
            for _ in thread_map(train, range(n_classes), n_threads):
                step.advance(1)
        whole, without_check = (Planes(table[:-1], table[-1]) for table in tables)

        def refit(is_kept: Array) -> Planes:
            some = replace(roles, weights=roles.weights * is_kept, folds=np.full(n_rows, -1))
            return cls._by_svms(some, n_threads).planes

        return cls(whole, without_check, lambda _: lambda rows: behind_best(scores[rows]), refit)
