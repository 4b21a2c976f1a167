"""The scorer of a sparse code."""

from dataclasses import dataclass
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import single_csr
from codesearch.core.errors import InputError
from codesearch.core.names import GROUPS, SOFTMAX, STANDARD
from codesearch.data.row_keys import RowKeys
from codesearch.model.answers import Answers, ShortlistAnswers
from codesearch.model.decisions.profile import Profile, doubts
from codesearch.model.model import Model
from codesearch.model.scorer import Scorer, Sources, column_line
from codesearch.model.sparse.code import GroupMatrix
from codesearch.model.sparse.columns import ALL_ALLOWED, N_NAMED, Shortlists, SparseColumns
from codesearch.model.sparse.loops import NEAREST, SCORE
from codesearch.model.sparse.neighbours import Neighbours, Ranker

_CHUNK_ROWS, _MOST_SOURCES = 2048, 50


@dataclass(frozen=True, eq=False)
class GivenRows:
    """The user's rows, so that an update can correct them without their file."""

    keys: RowKeys
    weights: Array  # without those of the classes
    places: Array  # among the kept rows
    origins: Array  # of each kept row, among these


@dataclass(frozen=True, eq=False)
class SparseScorer(Scorer):
    """The columns name the likeliest classes. A `ranker` orders them again, by the `neighbours`."""

    columns: SparseColumns
    regularisation: Array  # for an update: the values of `SparseSettings`
    reads: float  # the weights that a typical row meets
    max_bytes: int | None = None
    neighbours: Neighbours | None = None
    given: GivenRows | None = None
    ranker: Ranker | None = None
    cost_table: Array | None = None

    kind = "sparse"

    @property
    def code(self) -> GroupMatrix:
        return GroupMatrix(self.columns.groups)

    @property
    def column_views(self) -> list[str]:
        return [STANDARD] * self.code.n_columns

    @property
    def costs(self) -> Array | None:
        return self.cost_table

    @property
    def cost(self) -> float:
        total = self.reads + self.columns.groups.nnz + len(self.columns.biases)
        if self.ranker is None or self.neighbours is None:
            return total
        lengths = np.diff(self.neighbours.index[2]).astype(float)
        return (
            total
            + lengths @ lengths / len(self.neighbours.classes)
            + N_NAMED * self.ranker.hidden.size
        )

    @property
    def holds_rows(self) -> bool:
        return self.neighbours is not None

    @property
    def chunk_rows(self) -> int:
        return _CHUNK_ROWS

    @property
    def parameters(self) -> dict[str, Any]:
        return {"code": GROUPS}

    def answers(self, rows: Rows, top: int = 0) -> ShortlistAnswers:
        return self._answers(self._shortlists(rows, top))

    def answers_and_novelty(
        self, rows: Rows, profile: Profile | None, top: int = 0
    ) -> tuple[ShortlistAnswers, Array]:
        return self.decoded(self._shortlists(rows, top))

    def answers_within(self, rows: Rows, allowed: Array, top: int = 0) -> Answers:
        return self._answers(self._shortlists(rows, top, np.array(allowed, order="C"))).within(
            allowed
        )

    def decoded(self, lists: Shortlists) -> tuple[ShortlistAnswers, Array]:
        """The answers, and the novelty scores."""
        answers, best = self._answers(lists), -np.maximum.reduce(lists.clues[:, :N_NAMED], 1).T
        own = doubts(np.maximum.reduce(answers.odds[:, :-1], 1))
        return answers, np.array(
            [own, best[SCORE], best[SCORE if self.ranker is None else NEAREST]]
        )

    def _shortlists(self, rows: Rows, top: int, allowed: Array = ALL_ALLOWED) -> Shortlists:
        return self.columns.shortlists(rows, top, self.neighbours if self.ranker else None, allowed)

    def _answers(self, lists: Shortlists) -> ShortlistAnswers:
        if self.ranker is None or self.neighbours is None:
            odds = lists.odds()
        else:
            odds = self.ranker.odds(
                self.neighbours.inputs(lists.named[:, :N_NAMED], lists.clues[:, :N_NAMED])
            )
        return ShortlistAnswers(lists.named, odds, len(self.columns.biases), self.cost_table)

    def squared_gradients(self) -> Array:
        return self.columns.weights.power(2).sum(axis=1)

    def sources(self, row: Rows, pair: list[int], labels: Array) -> Sources:
        entries, margins = self.code.entries, (single_csr(row) @ self.columns.weights).toarray()[0]
        words, columns = entries.tocsr()[pair].toarray(), []
        for at in np.flatnonzero((words[0] != words[1]) & (margins != 0)).tolist():
            signs = entries[:, [at]].toarray()[:, 0]
            others = labels[np.union1d(np.flatnonzero(signs < 0), np.array(pair)[signs[pair] < 1])]
            columns.append(column_line(at, STANDARD, float(margins[at]), labels[signs > 0], others))
        if self.neighbours is None or self.given is None:
            return columns, []
        rows = self.neighbours.nearest(row, _MOST_SOURCES)
        found = self.given.origins[rows].tolist(), self.neighbours.classes[rows].tolist()
        return columns, list(zip(*found, strict=True))

    def facts(self, labels: Array) -> dict[str, Any]:
        decoder = SOFTMAX if self.ranker is None else "ranker"
        return {"decoder": decoder, "delta_kind": "estimate", "delta_shares": None}

    def with_own_parts(self, decoder: Any = None, loss: Any = None, views: Any = None) -> Self:
        return self

    def hyperplanes(self, n_features: int) -> tuple[Array, Array]:
        biases = np.pad(self.columns.biases, (0, self.columns.groups.shape[1]))
        return sparse.csr_array(self.columns.weights.T), biases

    def as_dense(self, wish: str) -> Any:
        raise InputError(
            f"This model's columns are trained together, so {wish} does not apply. For a model of "
            "separate columns, name another learner, such as kernel or linear."
        )


def sparse_scorer(model: Model) -> SparseScorer:
    """The scorer of a model that is known to be sparse."""
    return cast(SparseScorer, model.scorer)
