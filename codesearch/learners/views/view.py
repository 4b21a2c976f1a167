"""The view protocols, and the standard view, which leaves the prepared rows as they are."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.data.features import Features
from codesearch.data.preprocessing import Preprocessor

Table = Any  # an array that `fit` learns, and None before
Operation = tuple[str, dict[str, Array]]  # a kind in `exporting/column_steps.py`, with tables


class View(Protocol):
    """A fitted map of the features, to any number of new ones. It needs no base class.

    Attributes
    ----------
    name : str
    kernel : {"rbf", "laplacian"}, optional
        What the kernel learner uses in this view. The default is "rbf".
    cost : float, optional
        Multiply-adds for one row, once fitted. The default is inputs × outputs.
    """

    name: str

    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        """Learn from these rows, with each one's class index and weight."""

    def transform(self, features: Features) -> Rows:
        """The new features, as samples × any width."""


class Effort(NamedTuple):
    """Of a descent: the rows in a batch, and the steps."""

    n_rows: int = 400
    n_steps: int = 26


@dataclass(frozen=True, eq=False)
class BaseView(ABC):
    """A view as the toolkit holds it. A subclass's fields are its tables; `fit` gives a copy.

    The tuned γ and C start from values that suit a mean variance near 1. A view that
    `learns_kernel` gives them as `learned`, and needs no grid.
    """

    preprocessor: Preprocessor | None = field(default=None, kw_only=True, repr=False)
    effort: Effort = field(default=Effort(), kw_only=True, repr=False)
    learned: Mapping[str, float] = field(default_factory=dict, kw_only=True)

    kernel = "rbf"
    learns_kernel = False
    builds_on = ""  # the view whose fitted tables its `fit` starts with
    is_linear = False  # without an offset, so that `pulled_back` turns weights into coefficients

    def __call__(self, rows: Rows) -> Rows:
        """Prepared rows, in this view."""
        return self.transform(Features(rows, self.preprocessor))

    def suits(self, features: Features) -> bool:
        """Sparse rows stay sparse, and a single feature has nothing to be weighed against."""
        return isinstance(features.matrix, np.ndarray) and features.matrix.shape[1] > 1

    def expected_size(self, features: Features) -> int:
        """About its `size`, before it is fitted on these rows."""
        return 0

    @abstractmethod
    def fit(self, features: Features, y: Array, weights: Array, rng: np.random.Generator) -> Self:
        """As in `View`. The rows are sorted by class, and every weight is positive."""

    @abstractmethod
    def transform(self, features: Features) -> Rows:
        """As in `View`."""

    def width(self, n_inputs: int) -> int:
        """The number of features that it gives."""
        return self(np.zeros((1, n_inputs))).shape[1]

    @property
    def cost(self) -> float:
        """Multiply-adds for one row."""
        return float(sum(table.size for table in self.state().values()))

    @property
    def size(self) -> int:
        """The bytes of its tables."""
        return sum(table.nbytes for table in self.state().values())

    def pulled_back(self, gradients: Array) -> Array | None:
        """Gradients in this view, as gradients along the prepared features; None if unknown."""
        return None

    def operations(self) -> list[Operation] | None:
        """What an export does to a prepared row, in order; None if it cannot be exported."""
        return None

    def state(self) -> dict[str, Array]:
        """What a saved model holds of it."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def restored(self, state: dict[str, Array], n_inputs: int) -> Self:
        """The inverse of `state`. It must refuse whatever compiled code could not trust."""
        tables: dict[str, Any] = {name: single(table) for name, table in state.items()}
        return replace(self, **tables)


def kernel_settings(width: int, ridge: float, weights: Array) -> dict[str, float]:
    """Of a view whose scale was learned, so that its γ is 1 / width in every fold."""
    return {"C": 1 / (ridge * float(weights.mean())), "gamma": 1 / width}


def single(table: Array) -> Array:
    """In single precision, row by row."""
    return np.ascontiguousarray(table, np.float32)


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
