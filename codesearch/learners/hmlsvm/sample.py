"""The training rows of one column, standardised and in the form that the compiled loops take."""

from typing import NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import LEAF, Tree
from codesearch.learners.hmlsvm.growth import fit_plane

LIGHTEST = 1e-20  # A row of a smaller relative weight would vanish in float32.


class Scaling(NamedTuple):
    """What standardises a row."""

    mean: Array
    scale: Array

    @classmethod
    def of(cls, X: Array, weights: Array) -> "Scaling":
        mean = np.average(X, axis=0, weights=weights)
        spread = np.sqrt(np.average(np.square(X - mean), axis=0, weights=weights))
        # What is left of a constant feature is rounding error, which must not be blown up.
        return cls(mean, np.where(spread > 1e-12 * np.abs(mean), spread, 1.0))

    def standardise(self, X: Array) -> Array:
        """Rounds to float32 last, so that a large offset costs no precision."""
        result = np.empty(X.shape, np.float32)
        return np.divide(X - self.mean, self.scale, out=result, casting="same_kind")

    def planes_from(self, other: "Scaling", planes: Array) -> Array:
        """The hyperplanes that take rows standardised by `other`, rewritten for this scaling."""
        raw = planes[:, :-1] / other.scale
        biases = planes[:, -1] + raw @ (self.mean - other.mean)
        return np.column_stack([raw * self.scale, biases]).astype(np.float32)


class Sample(NamedTuple):
    """Contiguous float32 arrays, negative rows first. The weights are positive and average 1."""

    X: Array
    signs: Array
    weights: Array

    def take(self, rows: Array) -> "Sample":
        """The rows with the given ascending indices."""
        return Sample(self.X[rows], self.signs[rows], self.weights[rows])

    @property
    def has_both_sides(self) -> bool:
        return len(self.signs) > 0 and self.signs[0] != self.signs[-1]


def stump(plane: Array, negative: float, positive: float) -> Tree:
    """A tree of one hyperplane, with the given value on each side."""
    values = np.array([[negative, positive]], np.float32)
    return Tree(plane[None], np.full((1, 2), LEAF, np.int32), values)


def constant_tree(sample: Sample) -> Tree:
    """The mean sign, for rows that no hyperplane can split."""
    mean = np.average(sample.signs, weights=sample.weights) if len(sample.signs) else 0.0
    value = float(np.clip(mean, -1, 1))
    return stump(np.zeros(sample.X.shape[1] + 1, np.float32), value, value)


def linear_svm(sample: Sample, C: float, is_support: Array) -> Array:
    """The hyperplane of a linear SVM on all rows. Marks its support vectors."""
    plane = np.empty(sample.X.shape[1] + 1, np.float32)
    rows = np.arange(len(sample.signs), dtype=np.int64)
    fit_plane(sample.X, sample.signs, rows, sample.weights * np.float32(C), plane, is_support)
    return plane
