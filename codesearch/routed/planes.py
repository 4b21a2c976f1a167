"""The router's linear score for each class."""

from dataclasses import dataclass

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import dense
from codesearch.routed.similarity import Similarity


@dataclass(frozen=True, eq=False)
class Planes:
    """Scaled so that a class whose score is 1 behind the best is unlikely."""

    weights: Rows  # features × classes
    intercepts: Array

    def shortfalls(self, rows: Rows) -> Array:
        """Samples × classes: how far each score lies behind the row's best."""
        return behind_best(self.scores(rows))

    def scores(self, rows: Rows) -> Array:
        """Samples × classes."""
        return dense(Similarity()(rows) @ self.weights) + self.intercepts


def behind_best(scores: Array) -> Array:
    """Within each row."""
    return scores.max(axis=1, keepdims=True) - scores
