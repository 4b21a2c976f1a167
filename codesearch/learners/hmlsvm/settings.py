"""Everything that decides how a column's trees are grown."""

import math
from dataclasses import dataclass, replace
from numbers import Integral, Real

from codesearch.core.errors import InputError


@dataclass(frozen=True)
class TreeSettings:
    """Plain JSON values. `HMLSVM` documents the first six."""

    algorithm: str = "refined"
    plane_cost: float = 1.0
    n_trees: int = 1
    n_neighbors: int = 32
    C: float = 0.5
    bound_weight: float = 0.3
    epochs: int = 20  # passes of the joint refit
    try_linear: bool = True  # whether one hyperplane may replace the trees
    max_planes: int = 400  # where the paper's algorithm stops at the latest

    def __post_init__(self) -> None:
        if self.algorithm not in ("refined", "paper"):
            raise InputError(f"algorithm is {self.algorithm!r}. Use 'refined' or 'paper'.")
        for name in ("n_trees", "n_neighbors", "epochs", "max_planes"):
            value = getattr(self, name)
            if not isinstance(value, Integral) or int(value) < 1:
                raise InputError(f"{name} is {value!r}. Use a whole number of 1 or more.")
            object.__setattr__(self, name, int(value))
        for name in ("plane_cost", "C", "bound_weight"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
                raise InputError(f"{name} is {value!r}. Use a finite number that is not negative.")
            object.__setattr__(self, name, float(value))
        if self.C == 0:
            raise InputError("C is 0, so no SVM could learn. Use a number above 0.")

    def cheap(self) -> "TreeSettings":
        """Settings for a screening fit: rougher, and several times cheaper."""
        return replace(
            self,
            n_trees=1,
            epochs=min(self.epochs, 3),
            try_linear=False,
            max_planes=min(self.max_planes, 40),
        )
