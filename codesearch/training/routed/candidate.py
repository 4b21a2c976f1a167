"""A code of trained blocks under trial, as an objective sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.answers import ShortlistAnswers, truth_table
from codesearch.model.routed.code import RoutedCode, within_reach
from codesearch.model.routed.decoder import LeftOut, ShortlistDecoder, brier_scores
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.router import Shortlist
from codesearch.objectives.candidate import (
    MOST_FOR_ARRAYS,
    Candidate,
    Predictions,
    SearchRows,
    check_table,
)
from codesearch.objectives.leads import Standing, standing_in
from codesearch.objectives.metrics import Metric
from codesearch.training.routed.blocks import BlockTraining, TrainedBlock, block_matrix
from codesearch.training.routed.routing import closeness_of

_CHUNK = 2**15  # rows that are decoded at a time


class MarginTable:
    """Each row's margins, as the mean over the blocks that answer."""

    def __init__(self, training: BlockTraining, kind: str, blocks: Iterable[TrainedBlock]) -> None:
        shape, self._kind = training.routing.shortlist.classes.shape, kind
        self._sums = np.zeros((len(training.similarities), *shape), np.float32)
        self._counts = np.zeros(shape, np.int8)
        self.add(blocks)

    def add(self, blocks: Iterable[TrainedBlock], sign: int = 1) -> None:
        """With a sign of −1, take these blocks out."""
        sums, counts = self._sums.reshape(len(self._sums), -1), self._counts.reshape(-1)
        for one in blocks:
            sums[:, one.queries] += sign * getattr(one.outputs, self._kind)
            counts[one.queries] += sign

    def __getitem__(self, rows: Array) -> Array:
        return self._sums[:, rows] / np.maximum(self._counts[rows], 1)


class BlockPredictions(Predictions):
    """The answers of a code of blocks. A row's lead is in probability."""

    @cached_property
    def standing(self) -> Standing:
        return standing_in(self._named, self._odds, self._rows.classes)

    @property
    def brier_score(self) -> float:
        """Of the probabilities of each row's shortlist."""
        if self._is_holdout:
            return float(self._rows.shares @ self._candidate.row_scores[self._candidate.searched])
        truth = truth_table(self._named, self._rows.classes)
        return float(self._rows.shares @ brier_scores(self._odds, truth))

    def column_margins(self, place: int) -> Array:
        matrix, margins = self._candidate.block_matrix, np.zeros(len(self._shortlists), np.float32)
        one = self._candidate.blocks[matrix.column_blocks[place]]
        is_own = self._shortlists.flat[one.queries] == matrix.members.indices[place]
        outputs = one.outputs.held_out if self._is_holdout else one.outputs.training
        rows = one.queries[is_own] // self._shortlists.shape[1]
        margins[rows] = 2 * outputs[:, is_own].mean(axis=0) - 1
        return margins[self._candidate.searched]

    @property
    def class_losses(self) -> Array:
        check_table("class losses", len(self._named), len(self._rows.labels))
        return ShortlistAnswers(self._named, self._odds, len(self._rows.labels)).losses

    @property
    def _shortlists(self) -> Array:
        return self._candidate.shared.routing.shortlist.classes

    @cached_property
    def _named(self) -> Array:
        return self._shortlists[self._candidate.searched]

    @cached_property
    def _odds(self) -> Array:
        candidate = self._candidate
        table = (
            None
            if self._is_holdout
            else MarginTable(candidate.shared, "training", candidate.blocks)
        )
        return candidate.probabilities(candidate.searched, table)


class BlockCandidate(Candidate):
    """A code of blocks under trial, which the search changes in place.

    Its δ is the mean change in the columns' summed squared loss at a row that is left out.
    """

    predictions_type = BlockPredictions

    def __init__(
        self,
        shared: BlockTraining,
        blocks: Sequence[TrainedBlock],
        labels: Array,
        metric: Metric | None = None,
    ) -> None:
        roles = self._roles = shared.roles
        self.shared, self.searched = shared, np.flatnonzero(roles.is_searched)
        own = roles.classes[self.searched], roles.weights[self.searched], metric or Metric()
        self.rows = SearchRows(labels, *own, len(labels) > MOST_FOR_ARRAYS)
        self.blocks, self.table = list(blocks), MarginTable(shared, "held_out", blocks)
        self.decoder = self.fitted_decoder()

    def fitted_decoder(self) -> ShortlistDecoder:
        """On the tuning rows, whose margins no view can have flattered."""
        roles, rows = self._roles, np.flatnonzero(self._roles.is_tuning)
        shortlist, margins, left_out = self._decoder_inputs(rows, self.table)
        usual = ShortlistDecoder.usual(len(margins), roles.classes, roles.weights)
        usual = replace(usual, function=self.shared.decoder)
        return usual.fit(shortlist, margins, left_out, roles.fold_weights[rows])

    def become(self, blocks: Sequence[TrainedBlock]) -> None:
        """Change to the code of these blocks, and score again only the rows that they differ on."""
        scores, before, now = self.row_scores, set(self.blocks), set(blocks)
        old, new = [b for b in self.blocks if b not in now], [b for b in blocks if b not in before]
        self.table.add(old, -1)
        self.table.add(new)
        self.blocks = list(blocks)
        vars(self).pop("block_matrix", None)
        if old or new:
            queries = np.concatenate([one.queries for one in (*old, *new)])
            rows = np.unique(queries // self.shared.routing.shortlist.classes.shape[1])
            scores[rows] = self._scores_of(rows)

    @cached_property
    def block_matrix(self) -> BlockMatrix:
        """The coding matrix, by its blocks."""
        return block_matrix(self.blocks, self._roles)

    @property
    def matrix(self) -> Any:
        entries = self.block_matrix.entries
        return entries if self.rows.has_sparse_tables else entries.toarray()

    def column(self, place: int) -> Array:
        return self.block_matrix.columns(slice(place, place + 1)).toarray()[:, 0]

    @property
    def duals(self) -> Array:
        """The size of each ridge coefficient, as a mean over the views."""
        check_table("duals", len(self._roles.classes), self.n_columns)
        duals = np.zeros((len(self._roles.classes), self.n_columns), np.float32)
        for one, start in zip(self.blocks, self.block_matrix.members.indptr, strict=False):
            own = abs(one.block.coefficients).mean(axis=0)
            duals[one.block.rows, start : start + own.shape[1]] = own
        return duals[self.searched]

    def probabilities(self, rows: Array, table: MarginTable | None = None) -> Array:
        """Of these rows' shortlists, and of "none of these"."""
        chunks = np.array_split(rows, 1 + len(rows) // _CHUNK)
        inputs = (self._decoder_inputs(one, table or self.table) for one in chunks)
        return np.vstack([self.decoder.probabilities(*one) for one in inputs])

    def code(self, vectors: tuple[Any, ...]) -> RoutedCode:
        """As a model, given the training rows in each view."""
        training, routing = self.shared, self.shared.routing
        return RoutedCode(
            training.projection,
            routing.router,
            routing.shortlist.classes.shape[1],
            routing.reach,
            training.similarities,
            vectors,
            routing.subclasses,
            self._roles.weights,
            tuple(one.block for one in self.blocks),
            self.decoder,
            self.blocks_asked,
            None if routing.linear is None else routing.linear.planes,
            training.ranks,
        )

    @cached_property
    def row_scores(self) -> Array:
        """The held-out Brier score of every row."""
        return self._scores_of(np.arange(len(self._roles.classes)))

    @property
    def views(self) -> list[str]:
        """Those in which every column is trained."""
        return [one.view for one in self.shared.similarities]

    @property
    def n_columns(self) -> int:
        return sum(len(one.block.classes) for one in self.blocks)

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes: 0 where only the router parts some."""
        return self.block_matrix.min_distance

    @property
    def distance(self) -> float:
        return sum(one.opposition for one in self.blocks) / self._confusion

    @property
    def column_deltas(self) -> Array:
        changes = [one.outputs.loss_changes.mean(axis=0) for one in self.blocks]
        return np.concatenate(changes, dtype=np.float64) / len(self._roles.classes)

    @property
    def cost(self) -> float:
        X, projected, views = self._roles.X, self.shared.projected, self.shared.similarities
        return self.code(tuple(X if one.axes is None else projected for one in views)).cost

    @property
    def blocks_asked(self) -> float:
        """For a typical row."""
        return sum(one.n_query_rows for one in self.blocks) / len(self._roles.classes)

    @cached_property
    def _confusion(self) -> float:
        routing = self.shared.routing
        is_wrong = routing.shortlist.classes != self._roles.classes[:, None]
        is_wrong &= within_reach(routing.shortlist, routing.reach)
        return float(closeness_of(routing.shortlist)[is_wrong].sum()) or 1.0

    def _decoder_inputs(self, rows: Array, table: MarginTable) -> tuple[Shortlist, Array, LeftOut]:
        shortlist = self.shared.routing.shortlist[rows]
        return shortlist, shortlist.with_linear(table[rows]), self._roles.left_out(rows)

    def _scores_of(self, rows: Array) -> Array:
        truth = truth_table(self.shared.routing.shortlist.classes[rows], self._roles.classes[rows])
        return brier_scores(self.probabilities(rows), truth)
