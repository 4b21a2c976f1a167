"""A code under trial, as an objective sees it. Every term is computed when it is first read."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.kernel.kernels import dense
from codesearch.objectives.leads import Standing, weighted_sum
from codesearch.objectives.metrics import Metric, column_errors, confusion_matrix

MOST_FOR_ARRAYS = 200  # classes; past these, a table of them by columns or by themselves is sparse


@dataclass(frozen=True, eq=False)
class SearchRows:
    """The rows that a search optimises, sorted by class, and the metric that it aims at."""

    labels: Array
    classes: Array
    weights: Array
    metric: Metric = field(default_factory=Metric)
    has_sparse_tables: bool = False

    @cached_property
    def shares(self) -> Array:
        """Each row's part of the weight."""
        return self.weights / (self.weights.sum() or 1)

    @property
    def half(self) -> float:
        """Half a row's share of the rows."""
        return 0.5 / max(1, len(self.classes))

    def tally(self, answers: Array, weights: Array) -> Any:
        """The summed weight of each true class × answer."""
        size = len(self.labels)
        if self.has_sparse_tables:
            return sparse.csr_array((weights, (self.classes, answers)), (size, size))
        return confusion_matrix(self.classes, answers, weights, size)


class Predictions(ABC):
    """A candidate's answers on the search's rows."""

    def __init__(self, candidate: "Candidate", is_holdout: bool) -> None:
        self._candidate: Any = candidate
        self._rows, self._is_holdout = candidate.rows, is_holdout

    @property
    @abstractmethod
    def standing(self) -> Standing:
        """How each row fares against its nearest rival."""

    @abstractmethod
    def column_margins(self, place: int) -> Array:
        """One column's output for each row; 0 where the row does not ask that column."""

    @property
    @abstractmethod
    def class_losses(self) -> Array:
        """The decoder's loss, as samples × classes."""

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        check_table("margins", len(self._rows.classes), n_columns := self._candidate.n_columns)
        return np.array([self.column_margins(place) for place in range(n_columns)]).T

    @property
    def answers(self) -> Array:
        """Each row's predicted class, as an index. A tie counts against the candidate."""
        leads, rivals, _ = self.standing
        return np.where(leads > 0, self._rows.classes, rivals)

    @property
    def error(self) -> float:
        """The weighted share of wrong rows."""
        return float(self._rows.shares @ (self.standing.leads <= 0))

    @property
    def smoothed_error(self) -> float:
        """The error, with rows near a boundary counted in part."""
        return weighted_sum(self._rows.shares, self.standing.soft_errors)

    @property
    def misses(self) -> Array:
        """The probability that each row gives to other classes than its own."""
        return self.standing.soft_errors

    @property
    def brier_score(self) -> float:
        """The weighted mean of the squared `misses`."""
        return weighted_sum(self._rows.shares, self.misses**2)

    @property
    def column_errors(self) -> Array:
        """Each column's share of wrong signs, on the rows of its own classes."""
        margins = self.margins.T
        return column_errors(dense(self._candidate.matrix).T[:, self._rows.classes], margins)

    @property
    def confusion(self) -> Any:
        """The weight of the rows of each true class × answer."""
        return self._rows.tally(self.answers, self._rows.weights)

    @property
    def smoothed_confusion(self) -> Any:
        """The confusion, with each row split between its own class and its nearest rival."""
        return self.split_confusion(self.standing.soft_errors)

    def split_confusion(self, lost_shares: Array) -> Any:
        """The confusion, if each row loses this share of itself to its nearest rival."""
        rows = self._rows
        lost = rows.tally(self.standing.rivals, rows.weights * lost_shares)
        return lost + rows.tally(rows.classes, rows.weights - rows.weights * lost_shares)


class Candidate(ABC):
    """A coding matrix under trial, as an objective sees it.

    Its rows are those that the search optimises, sorted by class. The terms about predictions
    are those of `training`; `holdout` has the same ones on held-out margins.
    """

    rows: SearchRows
    predictions_type: ClassVar[type[Predictions]]
    # What the default objective's last two factors are called.
    crowding_name: ClassVar[str] = "1 / (1 + distance weighted by confusion)"
    instability_name: ClassVar[str] = "δ"

    @property
    @abstractmethod
    def matrix(self) -> Any:
        """Codewords × columns, with entries −1, 0 and +1."""

    @abstractmethod
    def column(self, place: int) -> Array:
        """A copy of one column's signs."""

    @property
    @abstractmethod
    def views(self) -> list[str]:
        """The name of each column's view, or of the views that all columns share."""

    @property
    @abstractmethod
    def n_columns(self) -> int:
        """The length of the code."""

    @property
    @abstractmethod
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes. The same signs count once."""

    @property
    @abstractmethod
    def distance(self) -> float:
        """The Hamming distance between a row's class and a wrong one, weighted by confusion."""

    @property
    @abstractmethod
    def column_deltas(self) -> Array:
        """Each column's part of δ."""

    @property
    @abstractmethod
    def duals(self) -> Array:
        """The dual variables α, as samples × columns."""

    @property
    @abstractmethod
    def cost(self) -> float:
        """Multiply-adds for one prediction."""

    @property
    def crowding(self) -> float:
        """The default objective's factor that falls as the codewords move apart."""
        return 1 / (1 + self.distance)

    @property
    def instability(self) -> float:
        """The default objective's factor that rises with δ."""
        return self.delta + self.rows.half

    @property
    def delta(self) -> float:
        """The pointwise hypothesis stability δ."""
        return float(self.column_deltas.sum())

    @property
    def delta_normalized(self) -> float:
        """δ for one column."""
        return self.delta / self.n_columns

    @property
    def n_support_vectors(self) -> int:
        """The rows that shape any column."""
        return len(self.rows.classes)

    @property
    def classes(self) -> Array:
        """The label of each class, in the order of the confusion matrix."""
        return self.rows.labels.copy()

    @property
    def y(self) -> Array:
        """Each row's class, as an index into `classes`."""
        return self.rows.classes.copy()

    @property
    def training(self) -> Predictions:
        """The predictions of columns that were trained on these rows."""
        return self.predictions_type(self, is_holdout=False)

    @property
    def holdout(self) -> Predictions:
        """The predictions of columns that were trained without each row."""
        return self.predictions_type(self, is_holdout=True)

    @property
    def training_error(self) -> float:
        """The weighted share of wrong rows."""
        return self.training.error

    @property
    def smoothed_error(self) -> float:
        """The training error, with rows near a boundary counted in part."""
        return self.training.smoothed_error

    @property
    def margins(self) -> Array:
        """Each column's output, as samples × columns."""
        return self.training.margins

    @property
    def confusion(self) -> Array:
        """True classes × answers, on the training margins."""
        return self.training.confusion

    @property
    def column_errors(self) -> Array:
        """Each column's training error, on the rows of its own classes."""
        return self.training.column_errors


def check_table(name: str, n_rows: int, width: int) -> None:
    """Refuse a table for each of the search's rows that the memory would not hold."""
    if n_rows * width > 2**28:
        raise InputError(
            f"A table of {name} for {n_rows:,} rows × {width:,} is too large. Use the candidate's "
            "`answers`, `confusion` or errors."
        )
