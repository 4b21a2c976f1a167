"""The standard view: the prepared rows as they are."""

from typing import Self

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.features import Features
from codesearch.views.view import BaseView, Operation


class StandardView(BaseView):
    """It has seen no labels, so all folds share it."""

    is_linear = True

    def suits(self, features: Features) -> bool:
        return True

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        return self

    def transform(self, features: Features) -> Rows:
        return features.matrix

    def pulled_back(self, gradients: Array) -> Array:
        return gradients

    def operations(self) -> list[Operation]:
        return []
