"""Trains HMLSVM columns, and predicts with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.hmlsvm.tree_column import grow_column
from codesearch.learners.trainer import Bank, Fits, RefittingTrainer, Resources, TrainingSet

_COST_ROWS = 500  # The planes that a row meets are averaged over about this many.

TreeModel = tuple[Forest, Array, float]  # the trees, the stand-in support rows, and the cost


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
