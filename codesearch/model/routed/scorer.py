"""A fitted model whose code is made of blocks, behind a router."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.decisions.profile import Experience, doubts
from codesearch.model.model import BaseModel, Model
from codesearch.model.routed.code import RoutedCode
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.router import Planes, Shortlist

_CHUNK_ROWS = 8192  # Each block is then asked by enough rows to pay for fetching it.


@dataclass(frozen=True, eq=False)
class LearnedRows:
    """The user's rows, so that an update can correct them without their file."""

    keys: RowKeys
    vectors: Array  # the one that each became
    shares: Array  # its part of that vector's weight


@dataclass(frozen=True, eq=False)
class RoutedModel(BaseModel):
    """Rows pass the preprocessor, the router, the blocks that it names, and the decoder."""

    labels: Array
    preprocessor: Preprocessor
    routed: RoutedCode
    origins: Array  # each vector's row among the user's
    learned: LearnedRows
    costs: Array | None = None  # true classes × predicted ones
    layout: dict[str, Any] | None = None  # of the file that it was trained from
    rises: Array | None = None  # in held-out error, when each input feature is shuffled
    experience: Experience | None = None

    is_int8, exports_rows, integers = False, True, None

    @property
    def code(self) -> BlockMatrix:
        """The coding matrix."""
        return self.routed.matrix

    @property
    def row_labels(self) -> Array:
        """The label of each codeword."""
        return self.labels

    @property
    def column_views(self) -> list[str]:
        """Every column is trained in the same views."""
        return ["+".join(one.view for one in self.routed.similarities)] * self.code.n_columns

    @property
    def cost(self) -> float:
        """Multiply-adds for a typical prediction."""
        return self.routed.cost

    @property
    def chunk_rows(self) -> int:
        return _CHUNK_ROWS

    @cached_property
    def gradient_shares(self) -> Array:
        """Each input feature's share of the views' squared gradients."""
        preprocessor, total = self.preprocessor, 0.0
        for one in self.routed.similarities:
            if one.scales is None:
                slopes = np.square(np.asarray(self.routed.projection.axes)).sum(axis=1)
            else:
                slopes = np.square(one.scales)
            total = total + slopes / (slopes.sum() or 1.0)
        shares = np.bincount(preprocessor.feature_of_output, total, preprocessor.n_features_in)
        return shares / (shares.sum() or 1.0)

    def answers_of(self, rows: Rows, top: int = 0) -> ShortlistAnswers:
        return self._decoded(*self.routed.margins(rows, top))

    def answers_and_oddities(self, rows: Rows, top: int = 0) -> tuple[ShortlistAnswers, Array]:
        code = self.routed
        shortlist, margins = code.margins(rows, top)
        answers, ranked = self._decoded(shortlist, margins), code.ranked(rows)
        nearest = code.router.centres[shortlist.subclasses[:, 0]]
        own = margins[: len(code.vectors)], ranked, nearest, code.planes
        return answers, self.oddities(answers, *own)

    def oddities(
        self,
        answers: ShortlistAnswers,
        margins: Array,
        rows: Rows,
        nearest: Array,
        planes: Planes | None,
    ) -> Array:
        """From the blocks' margins, the rows past any ranks, and their nearest centres.

        Unknown text lies near every centre, so its best linear score stands in for the distance.
        """
        if planes is not None and sparse.issparse(rows):
            remoteness = -planes.scores(rows).max(axis=1)
        else:
            gaps = self.routed.projection(rows) - nearest
            remoteness = np.log(np.square(gaps, dtype=np.float64).sum(axis=1) + 1e-30)
        confidences, best = answers.top(1)[1][:, 0], margins.mean(axis=0).max(axis=1)
        return np.array([doubts(confidences), -best, remoteness])

    def _decoded(self, shortlist: Shortlist, margins: Array) -> ShortlistAnswers:
        odds = self.routed.decoder.probabilities(shortlist[:, : self.routed.n_named], margins)
        return ShortlistAnswers(shortlist.classes, odds, len(self.labels), self.costs)

    def with_own_parts(
        self, decoder: Any = None, loss: Any = None, views: Any = None
    ) -> "RoutedModel":
        """It has no part of a user's."""
        return self


AnyModel = Model | RoutedModel


def dense_model(model: AnyModel, wish: str) -> Model:
    """The model, for a wish that needs every column's margin on every row."""
    if isinstance(model, RoutedModel):
        raise InputError(
            f"This model asks only a few blocks of its code for each row, so {wish} does not "
            "apply. For a model that asks every column, name another learner, such as kernel or "
            "linear."
        )
    return model
