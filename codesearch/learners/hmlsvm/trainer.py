"""The HMLSVM learner: it trains columns, and predicts with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.seeds import seed_of
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.paper import paper_tree
from codesearch.learners.hmlsvm.refined import refined_trees
from codesearch.learners.hmlsvm.sample import LIGHTEST, Sample, constant_tree
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.spec import Arrays, LearnerSpec, Timing
from codesearch.learners.trainer import (
    Bank,
    Fits,
    RefittingTrainer,
    Resources,
    Trainer,
    TrainingSet,
)

# A row whose signed margin is below this stands in for a support vector.
SUPPORT_MARGIN = 0.75
_COST_ROWS = 500  # The planes that a row meets are averaged over about this many.

TreeModel = tuple[Forest, Array, float]  # the trees, the stand-in support rows, and the cost


def grow_column(
    X: Array, rows: Array, signs: Array, weights: Array, settings: TreeSettings, seed: int
) -> tuple[Forest, Array]:
    """Fit the given rows of X, whose `signs` (±1) and `weights` align with `rows`.

    Returns a forest of one column, and a mask over `rows` of the stand-ins for support vectors.
    The result depends on the arguments alone. Only the ratios of the weights matter.
    """
    used = np.flatnonzero(weights > LIGHTEST * weights.max(initial=0))
    used = used[np.argsort(signs[used] > 0, kind="stable")]
    relative = weights[used] / weights[used].mean() if len(used) else weights[used]
    sample = Sample(
        np.ascontiguousarray(X[rows[used]], dtype=np.float32),
        signs[used].astype(np.float32),
        relative.astype(np.float32),
    )
    is_support = np.zeros(len(rows), bool)
    if not sample.has_both_sides:
        return Forest.of_column([constant_tree(sample)]), is_support
    rng = np.random.default_rng(seed)
    if settings.algorithm == "paper":
        tree, is_support[used] = paper_tree(sample, settings, rng)
        return Forest.of_column([tree], is_min_max=True), is_support
    forest = Forest.of_column(refined_trees(sample, settings, rng))
    is_support[used] = sample.signs * forest.margins(sample.X)[:, 0] < SUPPORT_MARGIN
    return forest, is_support


@dataclass
class ForestBank:
    """All columns' trees, walked in one compiled call."""

    forest: Forest
    cost: float

    def margins(self, X: Rows) -> Array:
        """Columns × samples."""
        return np.ascontiguousarray(self.forest.margins(X).T)


class TreeTrainer(RefittingTrainer):
    """A search screens with the cheap fit; only the finalists get the full one."""

    support = "stand-in"

    def __init__(
        self, data: TrainingSet, resources: Resources, settings: TreeSettings, seed: int
    ) -> None:
        super().__init__(data, resources, seed)
        if sparse.issparse(data.X):
            raise InputError("HMLSVM needs dense features. Use the linear learner for sparse data.")
        self._settings = settings.cheap() if resources.screening else settings
        self._X = np.ascontiguousarray(data.X, dtype=np.float32)
        self._cost_rows = self._X[:: -(-len(data) // _COST_ROWS)].copy()

    def bank(self, models: Sequence[Any]) -> Bank:
        forests, _, costs = zip(*models, strict=True)
        return ForestBank(Forest.join(forests), sum(costs))

    def _fit(self, rows: Array, y: Array, seed: int) -> TreeModel:
        weights = self.data.weights[rows]
        forest, is_support = grow_column(self._X, rows, y, weights, self._settings, seed)
        cost = float(forest.planes_met(self._cost_rows).mean()) * self._X.shape[1]
        return forest, rows[is_support].astype(np.int32), cost

    def _margins(self, model: TreeModel, X: Rows) -> Array:
        return model[0].margins(X)[:, 0]

    def _describe(self, model: TreeModel, rows: Array, fits: Fits, column: int) -> None:
        fits.duals[column, model[1]] = 1
        fits.costs.append(model[2])


@dataclass(frozen=True)
class TreeSpec(LearnerSpec):
    """Columns of `HMLSVM`. Their cost is a mean over rows."""

    def trainer(
        self, estimator: Any, data: TrainingSet, resources: Resources, seed: int
    ) -> Trainer:
        own_seed = 0 if estimator.random_state is None else seed_of(estimator.random_state)
        return TreeTrainer(data, resources, estimator.settings(), (seed + own_seed) % 2**32)

    def peak_cost(self, bank: Any, X: Rows) -> float:
        return float(bank.forest.planes_met(X).sum(axis=1).max() * X.shape[1])

    def gradients(self, bank: Any) -> Array:
        return bank.forest.planes[:, :-1]

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        return {"cost": bank.cost}, bank.forest.to_arrays()

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> Bank:
        return ForestBank(Forest.from_arrays(arrays, n_features), float(settings["cost"]))


TREES = TreeSpec(
    "hmlsvm",
    "codesearch.learners.hmlsvm.estimator.HMLSVM",
    defaults={"n_trees": 1},
    tuning_design="ova",
    tuning_rows=2000,
    uses_views=True,
    starts=("ova", "dense"),
    vectors_per_class=4,
    takes_sparse=False,
    needs_scaling=True,
    timing=Timing(15.0, 0.15, 1.0, 2.5, 0.3),
)
