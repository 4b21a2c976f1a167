"""The scorer: the part of a model that turns prepared rows into answers."""

import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from codesearch.codes.matrix import Code
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.model.answers import Answers
from codesearch.model.decisions.profile import Profile

if TYPE_CHECKING:
    from codesearch.model.dense.scorer import DenseScorer
    from codesearch.model.device.bank import IntegerBank

Line = dict[str, Any]
# The columns that tell two classes apart; and kept rows with their classes, the most similar first.
Sources = tuple[list[Line], list[tuple[int, int]]]


class Scorer(ABC):
    """Each kind is a frozen dataclass in a folder of its own.

    What only some kinds can give raises an error here, with the remedy.
    """

    kind: ClassVar[str]  # its key in the tables of storage, export, training and the report
    is_int8 = False  # whether its weights are rounded, so that bytes hold them
    kernel_columns: Array | None = None  # which values of a precomputed kernel it needs
    takes_raw_numbers = False  # whether its rows are prepared without scaling

    @property
    @abstractmethod
    def code(self) -> Code:
        """The coding matrix."""

    @property
    @abstractmethod
    def column_views(self) -> list[str]:
        """The name of each column's view."""

    @property
    @abstractmethod
    def costs(self) -> Array | None:
        """What each confusion costs, as true classes × predicted ones."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """The multiply-adds of a typical prediction; NaN if unknown."""

    @property
    @abstractmethod
    def holds_rows(self) -> bool:
        """Whether training rows could be read back from it."""

    @property
    @abstractmethod
    def chunk_rows(self) -> int:
        """How many rows it answers at once."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """The parameters of an `ECOCClassifier` that would fit the same code again."""

    @abstractmethod
    def answers(self, rows: Rows, top: int = 0) -> Answers:
        """The columns' answers for prepared rows. They name at least the `top` likeliest."""

    @abstractmethod
    def answers_and_novelty(
        self, rows: Rows, profile: Profile | None, top: int = 0
    ) -> tuple[Answers, Array]:
        """The same, and the novelty scores × samples that `Familiarity` takes."""

    @abstractmethod
    def squared_gradients(self) -> Array | None:
        """How steeply the margins change along each prepared feature; None if unknown."""

    @abstractmethod
    def sources(self, row: Rows, pair: list[int], labels: Array) -> Sources:
        """The columns and the training rows behind one prepared row's choice of two classes."""

    @abstractmethod
    def facts(self, labels: Array) -> dict[str, Any]:
        """Its values in a run's record."""

    @abstractmethod
    def with_own_parts(self, decoder: Any = None, loss: Any = None, views: Any = None) -> Self:
        """A loaded scorer, with the user's code that saving left out."""

    def predicted(self, rows: Rows) -> Array:
        """The classes alone, which may take less work."""
        return self.answers(rows).predicted

    def with_shortcuts(self, rows: Rows) -> Self:
        """One whose `predicted` skips what these prepared training rows show to be needless."""
        return self

    def answers_within(self, rows: Rows, allowed: Array, top: int = 0) -> Answers:
        """Answers whose shortlists have only the classes that `allowed` marks for each row."""
        return self.answers(rows, top).within(allowed)

    def peak_cost(self, rows: Rows) -> float:
        """A bound on the cost of the dearest of these prepared rows; NaN if unknown."""
        return math.nan

    @property
    def gamma_factors(self) -> Array:
        """What each column multiplies the learner's γ by."""
        return np.ones(self.code.n_columns)

    @property
    def support_rows(self) -> Array:
        """The training rows that are a support vector of any column."""
        raise AttributeError("Only kernel columns have support vectors.")

    def hyperplanes(self, n_features: int) -> tuple[Array, Array]:
        """Each column's weights on the prepared features, and its bias."""
        raise AttributeError("Only columns of LinearSVM, in a linear view, have coefficients.")

    def as_dense(self, wish: str) -> "DenseScorer":
        """The scorer, for a wish that needs every column's margin on every row."""
        raise InputError(
            f"This model asks only a few blocks of its code for each row, so {wish} does not "
            "apply. For a model that asks every column, name another learner, such as kernel or "
            "linear."
        )

    @property
    def integers(self) -> "IntegerBank | None":
        """All that a model for a device computes."""
        return None


def column_line(at: int, view: str, margin: float, positive: Array, negative: Array) -> Line:
    """One column's answer in an explanation, from the labels on its two sides."""
    sides = [list(dict.fromkeys(side.tolist())) for side in (positive, negative)]
    answer = {"for": sides[margin < 0], "against": sides[margin >= 0]}
    return {"column": at, "view": view, "margin": margin} | answer
