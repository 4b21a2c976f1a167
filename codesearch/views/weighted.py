"""The weighted view: each feature times a learned weight."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.views.descent import Descent
from codesearch.views.first_weights import first_log_weights
from codesearch.views.linear_map import LinearMap
from codesearch.views.view import BaseView, Operation, Table, kernel_settings, single


@dataclass(frozen=True, eq=False)
class WeightedView(BaseView):
    """x × `scales`."""

    scales: Table = None

    is_linear = learns_kernel = True

    def expected_size(self, features: Features) -> int:
        return 4 * features.matrix.shape[1]

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        X, width = features.matrix, features.matrix.shape[1]
        first = single(np.exp(first_log_weights(X, y)))
        values, ridge = Descent(X, y, weights, self.effort, rng).run(LinearMap(X * first))
        scales = single(first * LinearMap.scales(values) * width**0.5)
        return replace(self, scales=scales, learned=kernel_settings(width, ridge, weights))

    def transform(self, features: Features) -> Array:
        return single(features.matrix) * self.scales

    def pulled_back(self, gradients: Array) -> Array:
        return self(gradients)

    def operations(self) -> list[Operation]:
        return [("scale", {"scales": self.scales})]
