"""A trained sparse code under trial, as an objective sees it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import single_csr
from codesearch.core.names import STANDARD
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.sparse.fit import SparseFit
from codesearch.learners.trainer import TrainingSet
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.sparse.code import GroupMatrix
from codesearch.model.sparse.columns import SparseColumns
from codesearch.objectives.candidate import Candidate, Predictions, SearchRows, check_table
from codesearch.objectives.leads import Standing, shortlist_brier_scores, standing_in

_SHARPNESSES = np.log([0.02, 5.0])
_MOST_TO_CALIBRATE = 1500


@dataclass(frozen=True)
class TrialRows:
    """The rows that every code under trial learns from, is scored on, and is probed with."""

    training: TrainingSet
    held_out: TrainingSet
    probes: TrainingSet  # some of the training rows
    rows: SearchRows  # the held-out ones
    probe_rows: SearchRows


class SparsePredictions(Predictions):
    """The answers of sparse columns. A row's lead is in probability.

    Training predictions are those of the probes, which the columns have learned from.
    """

    def __init__(self, candidate: "SparseCandidate", is_holdout: bool) -> None:
        super().__init__(candidate, is_holdout)
        shared = candidate.shared
        self._X = (shared.held_out if is_holdout else shared.probes).X
        self._rows = shared.rows if is_holdout else shared.probe_rows

    @cached_property
    def shortlists(self) -> ShortlistAnswers:
        """Each row's likeliest classes."""
        return answers_by(self._candidate.columns, self._X)

    @cached_property
    def standing(self) -> Standing:
        return standing_in(self.shortlists.named, self.shortlists.odds, self._rows.classes)

    @property
    def brier_score(self) -> float:
        """Of the probabilities of each row's shortlist."""
        return float(self._rows.shares @ self.row_scores)

    @cached_property
    def row_scores(self) -> Array:
        """Each row's Brier score."""
        return shortlist_brier_scores(
            self.shortlists.named, self.shortlists.odds, self._rows.classes
        )

    def column_margins(self, place: int) -> Array:
        return dense(self._X @ self._candidate.columns.weights[:, [place]])[:, 0]

    @property
    def margins(self) -> Array:
        check_table("margins", len(self._rows.classes), self._candidate.n_columns)
        return dense(self._X @ self._candidate.columns.weights)

    @property
    def class_losses(self) -> Array:
        check_table("class losses", len(self._rows.classes), len(self._rows.labels))
        return self.shortlists.losses


class SparseCandidate(Candidate):
    """A sparse code under trial.

    Its δ is the mean change in the probability of a row's class when that row is left out. Leaving
    a row out all but never helps it, so δ is estimated as that mean on training rows less that on
    held-out ones.
    """

    predictions_type = SparsePredictions

    def __init__(self, shared: TrialRows, fit: SparseFit, sharpness: float | None = None) -> None:
        self.shared, self.fit, self.rows = shared, fit, shared.rows
        columns = SparseColumns(fit.weights, fit.groups, fit.biases, sharpness or 1.0)
        self.columns = columns if sharpness else calibrated(columns, shared.held_out)
        self.code = GroupMatrix(fit.groups)

    @cached_property
    def holdout(self) -> SparsePredictions:
        return SparsePredictions(self, is_holdout=True)

    @cached_property
    def training(self) -> SparsePredictions:
        return SparsePredictions(self, is_holdout=False)

    @property
    def matrix(self) -> Any:
        return self.code.entries if self.rows.has_sparse_tables else self.code.entries.toarray()

    def column(self, place: int) -> Array:
        return self.code.entries[:, [place]].toarray()[:, 0]

    @property
    def views(self) -> list[str]:
        return [STANDARD]

    @property
    def n_columns(self) -> int:
        return self.code.n_columns

    @cached_property
    def min_distance(self) -> int:
        """The fewest columns in which two classes differ."""
        return self.code.min_distance

    @property
    def distance(self) -> float:
        _, rivals, misses = self.holdout.standing
        confusion = self.rows.shares * misses
        distances = self.code.distances(self.rows.classes, rivals)
        return float((confusion * distances).sum() / (confusion.sum() or 1))

    @property
    def delta(self) -> float:
        seen = self.shared.probe_rows.shares @ self.training.misses
        return max(0.0, float(self.rows.shares @ self.holdout.misses - seen))

    @property
    def column_deltas(self) -> Array:
        """δ is shared out by the columns' numbers of weights."""
        counts = np.bincount(self.fit.table.indices, minlength=self.n_columns)
        return self.delta * counts / max(1, counts.sum())

    @property
    def duals(self) -> Array:
        """The size of the loss's slope along each column's margin, on the probes."""
        check_table("duals", len(classes := self.shared.probes.codewords), self.n_columns)
        slopes = self.training.shortlists.probabilities
        slopes[np.arange(len(classes)), classes] -= 1
        return abs(slopes @ self.code.entries)

    @property
    def cost(self) -> float:
        return weights_read(self.columns, self.shared.probes.X) + self.code.entries.nnz


def answers_by(columns: SparseColumns, X: Rows) -> ShortlistAnswers:
    """The columns' own answers for prepared rows."""
    lists = columns.shortlists(X)
    return ShortlistAnswers(lists.named, lists.odds(), len(columns.biases))


def weights_read(columns: SparseColumns, X: Rows) -> float:
    """By one of these rows, on average."""
    some = single_csr(X[:: 1 + X.shape[0] // 1000])
    return float(np.diff(columns.weights.indptr)[some.indices].sum() / max(1, some.shape[0]))


def calibrated(columns: SparseColumns, held_out: TrainingSet) -> SparseColumns:
    """With the sharpness that makes these rows' classes likeliest."""
    some = held_out.subset(np.arange(0, len(held_out), 1 + len(held_out) // _MOST_TO_CALIBRATE))
    shares = some.weights / (some.weights.sum() or 1) * len(some)

    def loss(log: float) -> float:
        answers = answers_by(replace(columns, sharpness=math.exp(log)), some.X)
        # The floor bounds the say of a wrong label. The square decides where rows are few.
        return log**2 - float(shares @ np.log(answers.probability_of(some.codewords) + 1e-6))

    found = minimize_scalar(loss, bounds=_SHARPNESSES, options={"xatol": 0.05})
    return replace(columns, sharpness=math.exp(found.x))
