"""The curved view: the ranked view's curves, and then a learned linear map."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.views.linear_map import LEARNED_MATRIX_UP_TO, learned_map
from codesearch.views.ranked import RankedView
from codesearch.views.view import BaseView, Operation, Table


@dataclass(frozen=True, eq=False)
class CurvedView(RankedView):
    """The curves' heights @ `axes`. On wide data, the `levels` hold a weight in its place."""

    axes: Table = None

    kernel, builds_on = "rbf", "ranked"

    def suits(self, features: Features) -> bool:
        return BaseView.suits(self, features)

    def expected_size(self, features: Features) -> int:
        width = features.matrix.shape[1]
        return super().expected_size(features) + 4 * width**2 * (width <= LEARNED_MATRIX_UP_TO)

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        found = learned_map(self.transform(features), y, weights, self.effort, rng)
        levels = self.levels * found.scales[:, None]
        return replace(self, levels=levels, axes=found.matrix, learned=found.settings)

    def transform(self, features: Features) -> Array:
        heights = super().transform(features)
        return heights if self.axes is None else heights @ self.axes

    @property
    def cost(self) -> float:
        return super().cost + (0 if self.axes is None else self.axes.size)

    def pulled_back(self, gradients: Array) -> Array:
        return super().pulled_back(gradients if self.axes is None else gradients @ self.axes.T)

    def operations(self) -> list[Operation]:
        product = [] if self.axes is None else [("product", {"matrix": self.axes})]
        return [*super().operations(), *product]
