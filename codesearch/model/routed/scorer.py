"""The scorer of a code of blocks, behind a router."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.names import BLOCKS
from codesearch.core.own_parts import check_own_part
from codesearch.data.row_keys import RowKeys
from codesearch.model.answers import Answers, ShortlistAnswers
from codesearch.model.decisions.profile import Profile, doubts
from codesearch.model.model import Model
from codesearch.model.routed.code import RoutedCode
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.router import Planes, Shortlist
from codesearch.model.scorer import Scorer, Sources, column_line

_CHUNK_ROWS = 8192  # Each block is then asked by enough rows to pay for fetching it.


@dataclass(frozen=True, eq=False)
class LearnedRows:
    """The user's rows, so that an update can correct them without their file."""

    keys: RowKeys
    vectors: Array  # the one that each became
    shares: Array  # its part of that vector's weight


@dataclass(frozen=True, eq=False)
class RoutedScorer(Scorer):
    """Rows pass the router, the blocks that it names, and the decoder."""

    routed: RoutedCode
    origins: Array  # each vector's row among the user's
    learned: LearnedRows
    cost_table: Array | None = None

    kind = "routed"

    @property
    def code(self) -> BlockMatrix:
        return self.routed.matrix

    @property
    def column_views(self) -> list[str]:
        """Every column is trained in the same views."""
        return ["+".join(one.view for one in self.routed.similarities)] * self.code.n_columns

    @property
    def costs(self) -> Array | None:
        return self.cost_table

    @property
    def cost(self) -> float:
        return self.routed.cost

    @property
    def holds_rows(self) -> bool:
        return True

    @property
    def chunk_rows(self) -> int:
        return _CHUNK_ROWS

    @property
    def parameters(self) -> dict[str, Any]:
        own = self.routed.decoder.function
        return {"code": BLOCKS} | ({} if own is None else {"decoder": own})

    def answers(self, rows: Rows, top: int = 0) -> ShortlistAnswers:
        return self._decoded(*self.routed.margins(rows, top))

    def answers_within(self, rows: Rows, allowed: Array, top: int = 0) -> Answers:
        return self._decoded(*self.routed.margins(rows, top, allowed)).within(allowed)

    def answers_and_novelty(
        self, rows: Rows, profile: Profile | None, top: int = 0
    ) -> tuple[ShortlistAnswers, Array]:
        code = self.routed
        shortlist, margins = code.margins(rows, top)
        answers, ranked = self._decoded(shortlist, margins), code.ranked(rows)
        nearest = code.router.centres[shortlist.subclasses[:, 0]]
        own = margins[: len(code.vectors)], ranked, nearest, code.planes
        return answers, self.novelty(answers, *own)

    def novelty(
        self,
        answers: ShortlistAnswers,
        margins: Array,
        rows: Rows,
        nearest: Array,
        planes: Planes | None,
    ) -> Array:
        """The novelty scores, from the margins, the rows past any ranks, and their nearest centres.

        Unknown text lies near every centre, so its best linear score stands in for the distance.
        """
        if planes is not None and sparse.issparse(rows):
            distances = -planes.scores(rows).max(axis=1)
        else:
            gaps = self.routed.projection(rows) - nearest
            distances = np.log(np.square(gaps, dtype=np.float64).sum(axis=1) + 1e-30)
        confidences, best = answers.top(1)[1][:, 0], margins.mean(axis=0).max(axis=1)
        return np.array([doubts(confidences), -best, distances])

    def squared_gradients(self) -> Array:
        """Those of the views stand in for the margins'."""
        total: Any = 0.0
        for one in self.routed.similarities:
            if one.scales is None:
                slopes = np.square(np.asarray(self.routed.projection.axes)).sum(axis=1)
            else:
                slopes = np.square(one.scales)
            total = total + slopes / (slopes.sum() or 1.0)
        return total

    def sources(self, row: Rows, pair: list[int], labels: Array) -> Sources:
        """They come from the blocks that the router asks about the two classes."""
        code, columns, likeness = self.routed, [], dict[int, float]()
        shortlist = code.margins(row)[0]
        points = [one(code.ranked(row)) for one in code.similarities]
        for number, _, places, _ in code.queries(shortlist):
            block = code.blocks[number]
            kernels = [code.kernel(view, block, point)[0] for view, point in enumerate(points)]
            likeness.update(zip(block.rows.tolist(), np.sum(kernels, axis=0), strict=True))
            for named in np.intersect1d(shortlist.classes[0, places], pair):
                place = int(np.searchsorted(block.classes, named))
                at = int(code.matrix.members.indptr[number]) + place
                sides = (
                    labels[[named]],
                    labels[np.setdiff1d(code.vector_classes[block.rows], named)],
                )
                for view, similarity in enumerate(code.similarities):
                    margin = 2 * float(kernels[view] @ block.coefficients[view, :, place]) - 1
                    columns.append(column_line(at, similarity.view, margin, *sides))
        nearest = sorted(likeness, key=lambda at: -likeness[at])
        return columns, [(int(self.origins[at]), int(code.vector_classes[at])) for at in nearest]

    def facts(self, labels: Array) -> dict[str, Any]:
        name = self.routed.decoder.name
        return {"decoder": name, "delta_kind": "leave-one-out", "delta_shares": None}

    def with_own_parts(self, decoder: Any = None, loss: Any = None, views: Any = None) -> Self:
        if decoder is None:
            return self
        own = self.routed.decoder
        check_own_part("decoder", own.function or own.name, decoder)
        return replace(self, routed=replace(self.routed, decoder=replace(own, function=decoder)))

    @property
    def support_rows(self) -> Array:
        return np.sort(self.origins)

    def _decoded(self, shortlist: Shortlist, margins: Array) -> ShortlistAnswers:
        decoder = self.routed.decoder
        odds = decoder.probabilities(shortlist[:, : self.routed.n_named], margins)
        return ShortlistAnswers(shortlist.classes, odds, len(decoder.priors), self.costs)


def routed_scorer(model: Model) -> RoutedScorer:
    """The scorer of a model that is known to be routed."""
    return cast(RoutedScorer, model.scorer)
