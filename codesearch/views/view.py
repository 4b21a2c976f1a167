"""A fitted view, as plain arrays."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.checks import check_choice
from codesearch.core.compiled import borrowing
from codesearch.core.names import STANDARD, VIEWS


@dataclass(frozen=True, eq=False)
class View:
    """A map of the preprocessed features to as many new ones.

    weighted: x × `scales`.
    whitened: x @ `axes`, or on wide data x + x @ `axes` @ `back`.
    ranked: each feature's `knots` are joined to its `levels` by straight lines, flat at the ends.
    """

    name: str = STANDARD
    scales: Array | None = None
    axes: Array | None = None
    back: Array | None = None
    knots: Array | None = None
    levels: Array | None = None

    def __call__(self, X: Rows) -> Rows:
        if self.name == STANDARD:
            return X
        X = np.ascontiguousarray(X, dtype=np.float32)
        if self.knots is not None and self.levels is not None:
            ranks = np.empty_like(X)
            _interpolate(X, self.knots, self.levels, ranks)
            return ranks
        if self.axes is not None:
            return X @ self.axes if self.back is None else X + X @ self.axes @ self.back
        return X * self.scales

    @property
    def cost(self) -> float:
        """Multiply-adds for one row. A step of a binary search counts as one."""
        if self.knots is not None:
            return len(self.knots) * (2.0 + (self.knots.shape[1] - 1).bit_length())
        return float(sum(array.size for array in self.arrays().values()))

    @property
    def size(self) -> int:
        """The bytes of its tables."""
        return sum(array.nbytes for array in self.arrays().values())

    def pulled_back(self, gradients: Array) -> Array:
        """Gradients in this view, as gradients along the features or along their ranks."""
        if self.levels is not None:
            return gradients * (self.levels[:, -1] - self.levels[:, 0])
        return self(gradients)  # The other maps are symmetric matrices.

    def arrays(self) -> dict[str, Array]:
        """Those that it has."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    @classmethod
    def from_arrays(cls, name: str, arrays: dict[str, Array], n_features: int) -> "View":
        """Refuses whatever the compiled search could not trust."""
        check_choice("The view", name, VIEWS)
        view = cls(name, **{key: np.ascontiguousarray(a, np.float32) for key, a in arrays.items()})
        if view.knots is not None:
            shape = (n_features, max(2, view.knots.shape[-1]))
            if not view.knots.shape == np.shape(view.levels) == shape:  # type: ignore[arg-type]
                raise ValueError("the ranks do not fit the features")
        return view


@borrowing
def _interpolate(X: Array, knots: Array, levels: Array, result: Array) -> None:
    last = knots.shape[1] - 1
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            x, least, most, count = X[i, j], knots[j, 0], knots[j, last], np.int32(0)
            x = least if x < least else (most if x > most else x)
            for k in range(last):  # In vectors, this beats a binary search's wrong guesses.
                count = np.int32(count + np.int32(knots[j, k] <= x))
            low = count - (count > 0)
            width = knots[j, low + 1] - knots[j, low]
            share = (x - knots[j, low]) / width if width > 0 else np.float32(0)
            result[i, j] = levels[j, low] + share * (levels[j, low + 1] - levels[j, low])
