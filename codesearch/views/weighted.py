"""The weighted view: each feature times a learned weight."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.features import Features
from codesearch.views.relevance import feature_weights
from codesearch.views.view import BaseView, Operation, Table, single


@dataclass(frozen=True, eq=False)
class WeightedView(BaseView):
    """x × `scales`."""

    scales: Table = None

    is_linear = True

    def expected_size(self, features: Features) -> int:
        return 4 * features.matrix.shape[1]

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        return replace(self, scales=feature_weights(features.matrix, y, weights, self.kernel, rng))

    def transform(self, features: Features) -> Array:
        return single(features.matrix) * self.scales

    def pulled_back(self, gradients: Array) -> Array:
        return self(gradients)

    def operations(self) -> list[Operation]:
        return [("scale", {"scales": self.scales})]
