"""A code of trained blocks under trial, as an objective sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.model.routed.code import RoutedCode, within_reach
from codesearch.model.routed.decoder import LeftOut, ShortlistDecoder, brier_scores, truth_table
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.router import Shortlist
from codesearch.training.routed.blocks import BlockTraining, TrainedBlock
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
            sums[:, one.questions] += sign * getattr(one.outputs, self._kind)
            counts[one.questions] += sign

    def __getitem__(self, rows: Array) -> Array:
        return self._sums[:, rows] / np.maximum(self._counts[rows], 1)


class BlockCandidate:
    """A code of blocks under trial, as an objective sees it. The search changes it in place.

    Its rows are those that the search optimises, sorted by class. Every table that would be
    classes × classes or classes × columns is a SciPy sparse array.
    """

    def __init__(self, training: BlockTraining, blocks: Sequence[TrainedBlock], labels: Array):
        self._training, self._roles, self.classes = training, training.roles, labels
        self.blocks, self.table = list(blocks), MarginTable(training, "held_out", blocks)
        self._rows = np.flatnonzero(self._roles.is_searched)
        self.decoder = self.fitted_decoder()

    def fitted_decoder(self, offsets: Array | None = None) -> ShortlistDecoder:
        """On the tuning rows, whose margins no view can have flattered."""
        roles, rows = self._roles, np.flatnonzero(self._roles.is_tuning)
        shortlist, margins, left_out = self._decoder_inputs(rows, self.table)
        usual = ShortlistDecoder.usual(len(margins), roles.classes, roles.weights)
        fitted = usual.fit(shortlist, margins, left_out, roles.fold_weights[rows])
        return replace(fitted, offsets=offsets)

    def exchange(self, old: Sequence[TrainedBlock], new: Sequence[TrainedBlock]) -> None:
        """Put the new blocks in the place of the old."""
        scores = self.row_scores
        self.table.add(old, -1)
        self.table.add(new)
        self.blocks = [one for one in self.blocks if one not in old] + list(new)
        questions = np.concatenate([one.questions for one in (*old, *new)])
        rows = np.unique(questions // self._training.routing.shortlist.classes.shape[1])
        scores[rows] = self._scores_of(rows)

    def probabilities(self, rows: Array, table: MarginTable | None = None) -> Array:
        """Of these rows' shortlists, and of "none of these"."""
        chunks = np.array_split(rows, 1 + len(rows) // _CHUNK)
        inputs = (self._decoder_inputs(one, table or self.table) for one in chunks)
        return np.vstack([self.decoder.probabilities(*one) for one in inputs])

    def code(self, vectors: tuple[Any, ...]) -> RoutedCode:
        """As a model, given the training rows in each view."""
        training, routing = self._training, self._training.routing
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
    def y(self) -> Array:
        """Each row's class, as an index into `classes`."""
        return self._roles.classes[self._rows]

    @property
    def matrix(self) -> sparse.csc_array:
        """Classes × columns, with entries −1, 0 and +1."""
        return self.block_matrix.entries

    @property
    def block_matrix(self) -> BlockMatrix:
        """The same, by its blocks."""
        members = [one.block.classes for one in self.blocks]
        rows = [self._roles.classes[one.block.rows] for one in self.blocks]
        return BlockMatrix.of(members, rows, len(self.classes))

    @property
    def views(self) -> list[str]:
        """Those in which every column is trained."""
        return [one.view for one in self._training.similarities]

    @property
    def n_columns(self) -> int:
        """The length of the code."""
        return sum(len(one.block.classes) for one in self.blocks)

    @property
    def min_distance(self) -> int:
        """The fewest opposed entries between two classes: 0 where only the router parts some."""
        return self.block_matrix.min_distance

    @property
    def distance(self) -> float:
        """The Hamming distance between a row's class and a wrong one, weighted by confusion."""
        return sum(one.opposition for one in self.blocks) / self._confusion

    @property
    def column_deltas(self) -> Array:
        """Each column's part of δ."""
        changes = [one.outputs.loss_changes.mean(axis=0) for one in self.blocks]
        return np.concatenate(changes, dtype=np.float64) / len(self._roles.classes)

    @property
    def delta(self) -> float:
        """The mean change in the columns' summed squared loss at a row that is left out."""
        return float(self.column_deltas.sum())

    @property
    def delta_normalized(self) -> float:
        """δ for one column."""
        return self.delta / self.n_columns

    @property
    def n_support_vectors(self) -> int:
        """A ridge keeps every row."""
        return len(self._roles.classes)

    @property
    def cost(self) -> float:
        """Multiply-adds for a typical row."""
        X, projected, views = self._roles.X, self._training.projected, self._training.similarities
        return self.code(tuple(X if one.axes is None else projected for one in views)).cost

    @property
    def holdout(self) -> "BlockPredictions":
        """Each row's answer by blocks that were trained without it."""
        return BlockPredictions(self, self.table, self._rows)

    @property
    def training(self) -> "BlockPredictions":
        """Each row's answer by blocks that were trained on it."""
        table = MarginTable(self._training, "training", self.blocks)
        return BlockPredictions(self, table, self._rows)

    @property
    def training_error(self) -> float:
        """The weighted share of wrong rows."""
        return self.training.error

    @property
    def smoothed_error(self) -> float:
        """The training error, with doubtful rows counted in part."""
        return self.training.smoothed_error

    def __getattr__(self, name: str) -> Any:
        if name in ("margins", "duals", "column_errors", "confusion"):
            raise InputError(
                f"A code of blocks has no table of {name} for all rows. Use `holdout` or "
                "`training`, or name another learner."
            )
        raise AttributeError(name)

    @property
    def blocks_asked(self) -> float:
        """For a typical row."""
        return sum(one.n_askers for one in self.blocks) / len(self._roles.classes)

    @cached_property
    def _confusion(self) -> float:
        routing = self._training.routing
        is_wrong = routing.shortlist.classes != self._roles.classes[:, None]
        is_wrong &= within_reach(routing.shortlist, routing.reach)
        return float(closeness_of(routing.shortlist)[is_wrong].sum()) or 1.0

    def _decoder_inputs(self, rows: Array, table: MarginTable) -> tuple[Shortlist, Array, LeftOut]:
        shortlist = self._training.routing.shortlist[rows]
        return shortlist, shortlist.with_linear(table[rows]), self._roles.left_out(rows)

    def _scores_of(self, rows: Array) -> Array:
        truth = truth_table(self._training.routing.shortlist[rows], self._roles.classes[rows])
        return brier_scores(self.probabilities(rows), truth)


@dataclass(frozen=True)
class BlockPredictions:
    """A code's answers on the search's rows."""

    _candidate: BlockCandidate
    _table: MarginTable
    _rows: Array

    @property
    def answers(self) -> Array:
        """Each row's predicted class, as an index."""
        return self._named(self._odds[:, :-1].argmax(axis=1))

    @property
    def error(self) -> float:
        """The weighted share of wrong rows."""
        return self._mean(self.answers != self._candidate.y)

    @property
    def smoothed_error(self) -> float:
        """The mean probability that goes to other classes than a row's own."""
        return self._mean(1 - self._own)

    @property
    def brier_score(self) -> float:
        """Of the probabilities of each row's shortlist."""
        if self._table is self._candidate.table:
            return self._mean(self._candidate.row_scores[self._rows])
        return self._mean(brier_scores(self._odds, self._truth))

    @property
    def confusion(self) -> sparse.csr_array:
        """The weight of the rows of each true class × answer."""
        return self._tally(self.answers, 1.0)

    @property
    def smoothed_confusion(self) -> sparse.csr_array:
        """The confusion, with each row split between its own class and its likeliest rival."""
        rivals = self._named(np.where(self._truth, -1, self._odds)[:, :-1].argmax(axis=1))
        return self._tally(self._candidate.y, self._own) + self._tally(rivals, 1 - self._own)

    @cached_property
    def _odds(self) -> Array:
        return self._candidate.probabilities(self._rows, self._table)

    @cached_property
    def _truth(self) -> Array:
        shortlist = self._candidate._training.routing.shortlist[self._rows]
        return truth_table(shortlist, self._candidate.y)

    @property
    def _own(self) -> Array:
        return (self._odds * self._truth)[:, :-1].sum(axis=1)

    def _named(self, places: Array) -> Array:
        return self._candidate._training.routing.shortlist.classes[self._rows, places].clip(0)

    def _mean(self, values: Array) -> float:
        weights = self._candidate._roles.weights[self._rows]
        return float(weights @ values / (weights.sum() or 1))

    def _tally(self, answers: Array, shares: Array | float) -> sparse.csr_array:
        weights, size = self._candidate._roles.weights[self._rows], len(self._candidate.classes)
        return sparse.csr_array((weights * shares, (self._candidate.y, answers)), (size, size))
