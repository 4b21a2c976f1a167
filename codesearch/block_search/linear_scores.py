"""A linear score for each class, from all rows and all features.

The router's view has few axes, and a block few rows. Neither sees evidence that is spread thinly
over many features, as that of rare words or of an embedding is.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from codesearch.block_search.fold_roles import CHECK, FoldRoles
from codesearch.block_search.mean_planes import PlaneFit, centroid_fit, discriminant_fits
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.linear.linear_trainer import LinearSettings, LinearTrainer
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.routed.planes import Planes, behind_best

_SETTINGS = LinearSettings(C=1.0, has_bias=True, centred=False, tol=0.2, max_steps=None)

Shortfalls = Callable[[Array], Array]  # from the numbers of some rows, to those rows × classes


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
