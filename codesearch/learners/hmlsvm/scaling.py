"""Standardised rows, and hyperplanes that take them."""

from typing import NamedTuple

import numpy as np

from codesearch.core.arrays import Array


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
