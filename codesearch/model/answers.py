"""What a model believes about some rows. Only a caller who asks gets samples × classes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from codesearch.codes.decoders.decoding import Decoding
from codesearch.core.arrays import Array


class Answers(Protocol):
    """Classes are indices into the model's labels."""

    def __getitem__(self, samples: Array) -> "Answers":
        """Those of some samples."""

    @property
    def predicted(self) -> Array:
        """Each sample's class: the likeliest or, with costs, that of the least expected cost."""

    @property
    def probabilities(self) -> Array:
        """Samples × classes."""

    @property
    def losses(self) -> Array:
        """Samples × classes, the smallest being the likeliest."""

    @property
    def risks(self) -> Array:
        """Samples × classes, the smallest being the prediction."""

    def top(self, count: int) -> tuple[Array, Array]:
        """The likeliest classes and their probabilities, as samples × count."""

    def probability_of(self, classes: Array) -> Array:
        """Of one class for each sample."""

    def at_least(self, probability: Array) -> list[Array]:
        """Each sample's classes that are so likely, the likeliest first."""

    def mixed(self, kept: Array, added: sparse.csr_array) -> "Answers":
        """With probabilities of kept × its own + added. All classes share what that leaves."""

    def within(self, allowed: Array) -> "Answers":
        """Given that each sample's class is among those that `allowed` marks for it."""

    def summed(self, groups: Array, n_groups: int) -> "Answers":
        """About groups of classes, from the group of each class."""


class _WholeTable:
    """What follows from the probabilities of all classes."""

    probabilities: Array
    costs: Array | None

    def top(self, count: int) -> tuple[Array, Array]:
        table = self.probabilities
        classes = np.sort(np.argpartition(-table, min(count, table.shape[1]) - 1)[:, :count])
        order = np.argsort(-(odds := at_places(table, classes)), kind="stable")
        return at_places(classes, order), at_places(odds, order)

    def probability_of(self, classes: Array) -> Array:
        return self.probabilities[np.arange(len(classes)), classes]

    def at_least(self, probability: Array) -> list[Array]:
        counts = np.count_nonzero(self.probabilities >= probability[:, None], axis=1)
        classes = self.top(max(1, counts.max()))[0]
        return [own[:count] for own, count in zip(classes, counts, strict=True)]

    def mixed_table(self, kept: Array, added: sparse.csr_array) -> Array:
        table = self.probabilities * kept[:, None] + added.toarray()
        return table + np.maximum(1 - table.sum(axis=1, keepdims=True), 0) / table.shape[1]

    def within(self, allowed: Array) -> "TableAnswers":
        table = np.maximum(self.probabilities, 1e-300, dtype=np.float64) * allowed
        return TableAnswers(table / table.sum(axis=1, keepdims=True), self.costs)

    def summed(self, groups: Array, n_groups: int) -> "TableAnswers":
        return TableAnswers(_summed(self.probabilities, groups, n_groups))


@dataclass(frozen=True)
class TableAnswers(_WholeTable):
    """From samples × classes. A class of probability 0 is ruled out."""

    probabilities: Array
    costs: Array | None = None

    def __getitem__(self, samples: Array) -> "TableAnswers":
        return replace(self, probabilities=self.probabilities[samples])

    @property
    def predicted(self) -> Array:
        return (
            self.probabilities.argmax(axis=1) if self.costs is None else self.risks.argmin(axis=1)
        )

    @property
    def losses(self) -> Array:
        return -np.log(np.maximum(self.probabilities, 1e-300))

    @property
    def risks(self) -> Array:
        risks = self.losses if self.costs is None else self.probabilities @ self.costs
        return np.where(self.probabilities > 0, risks, np.inf)

    def at_least(self, probability: Array) -> list[Array]:
        return super().at_least(np.maximum(probability, 5e-324))

    def mixed(self, kept: Array, added: sparse.csr_array) -> "TableAnswers":
        return replace(self, probabilities=self.mixed_table(kept, added))


@dataclass(frozen=True)
class DecodedAnswers(_WholeTable):
    """From the losses of every class, as classes × samples."""

    decoding: Decoding
    class_losses: Array

    def __getitem__(self, samples: Array) -> "DecodedAnswers":
        return DecodedAnswers(self.decoding, self.class_losses[:, samples])

    @property
    def predicted(self) -> Array:
        return self.decoding.predicted(self.class_losses)

    @cached_property
    def probabilities(self) -> Array:  # type: ignore[override]
        return self.decoding.probabilities(self.class_losses).T

    @property
    def losses(self) -> Array:
        return self.class_losses.T

    @property
    def risks(self) -> Array:
        return self.decoding.risks(self.class_losses).T

    @property
    def costs(self) -> Array | None:  # type: ignore[override]
        return self.decoding.costs

    def top(self, count: int) -> tuple[Array, Array]:
        classes = np.argsort(self.losses, axis=1, kind="stable")[:, :count]
        return classes, at_places(self.probabilities, classes)

    def within(self, allowed: Array) -> TableAnswers:
        losses = np.where(allowed.T, self.class_losses, self.class_losses.max() + 1e3)
        return TableAnswers(self.decoding.probabilities(losses).T, self.costs).within(allowed)

    def mixed(self, kept: Array, added: sparse.csr_array) -> "DecodedAnswers":
        rows, losses = np.flatnonzero(kept < 1), self.class_losses.astype(np.float64)
        shares = (
            DecodedAnswers(self.decoding, losses[:, rows]).mixed_table(kept[rows], added[rows]).T
        )
        losses[:, rows] = -np.log(np.maximum(shares, 1e-300)) / self.decoding.inverse_temperature
        return DecodedAnswers(self.decoding, losses)


@dataclass(frozen=True)
class ShortlistAnswers:
    """From each sample's shortlist, whose `odds` end with that of "none of these".

    `named` may go on past the odds, with classes in the router's order.
    """

    named: Array
    odds: Array
    n_classes: int
    costs: Array | None = None

    def __getitem__(self, samples: Array) -> "ShortlistAnswers":
        return replace(self, named=self.named[samples], odds=self.odds[samples])

    @property
    def predicted(self) -> Array:
        if self.costs is not None:
            return self.risks.argmin(axis=1)
        return np.maximum(self.named[np.arange(len(self.named)), self._own.argmax(axis=1)], 0)

    @property
    def probabilities(self) -> Array:
        table, (rows, places) = self._each.repeat(self.n_classes, 1), np.nonzero(self.named >= 0)
        table[rows, self.named[rows, places]] += self._own[rows, places]
        return table

    @property
    def losses(self) -> Array:
        return -np.log(np.maximum(self.probabilities, 1e-300))

    @property
    def risks(self) -> Array:
        return self.losses if self.costs is None else self.probabilities @ self.costs

    def top(self, count: int) -> tuple[Array, Array]:
        own, rows = self._own, np.arange(len(self.named))[:, None]
        places = (-own).argsort(axis=1, kind="stable")[:, :count]
        return np.maximum(self.named[rows, places], 0), own[rows, places] + self._each

    def probability_of(self, classes: Array) -> Array:
        return np.add.reduce(self._own * (self.named == classes[:, None]), 1) + self._each[:, 0]

    def at_least(self, probability: Array) -> list[Array]:
        (classes, odds), every = self.top(self.named.shape[1]), np.arange(self.n_classes)
        counts = np.count_nonzero((odds >= probability[:, None]) & (odds > self._each), axis=1)
        named = (own[:count] for own, count in zip(classes, counts, strict=True))
        return [
            np.r_[own, np.delete(every, own)] if takes_all else own
            for own, takes_all in zip(named, self._each[:, 0] >= probability, strict=True)
        ]

    def mixed(self, kept: Array, added: sparse.csr_array) -> "ShortlistAnswers":
        rows, width = np.repeat(np.arange(len(kept)), np.diff(added.indptr)), self.named.shape[1]
        is_same = self.named[rows] == added.indices[:, None]
        further = width + np.arange(len(rows)) - added.indptr[rows]
        places = np.where(is_same.any(axis=1), is_same.argmax(axis=1), further)
        named = np.full((len(kept), max(width, places.max(initial=0) + 1)), -1, self.named.dtype)
        odds = np.zeros(named.shape)
        named[:, :width], odds[:, :width] = self.named, self._own * kept[:, None]
        named[rows, places] = added.indices
        odds[rows, places] += added.data
        rest = np.where(kept < 1, np.maximum(1 - odds.sum(axis=1), 0), self.odds[:, -1])
        return replace(self, named=named, odds=np.column_stack([odds, rest]))

    def within(self, allowed: Array) -> TableAnswers:
        rest = self.odds[:, -1:] * allowed / allowed.sum(axis=1, keepdims=True)
        table = _summed(self._own, self.named, self.n_classes) + rest
        return TableAnswers(table, self.costs).within(allowed)

    def summed(self, groups: Array, n_groups: int) -> TableAnswers:
        """A class that is not named is most likely kin to those that are."""
        table = (
            _summed(self._own, groups[self.named], n_groups) + 1e-9 * self.odds[:, -1:] / n_groups
        )
        return TableAnswers(table / table.sum(axis=1, keepdims=True))

    @property
    def _own(self) -> Array:
        own, n_further = self.odds[:, :-1], self.named.shape[1] + 1 - self.odds.shape[1]
        return np.hstack([own, np.zeros((len(own), n_further), own.dtype)]) if n_further else own

    @property
    def _each(self) -> Array:
        return self.odds[:, -1:] / self.n_classes


def truth_table(named: Array, classes: Array) -> Array:
    """Marks each row's class in its shortlist, or else the place after it."""
    is_own = named == classes[:, None]
    return np.column_stack([is_own, ~is_own.any(axis=1)])


def at_places(table: Array, places: Array) -> Array:
    """Each row's entries at its own places."""
    return table[np.arange(len(table))[:, None], places]


def _summed(odds: Array, groups: Array, n_groups: int) -> Array:
    """Samples × groups, from the group of each of the odds."""
    cells = groups % n_groups + n_groups * np.arange(len(odds))[:, None]
    return np.bincount(cells.ravel(), odds.ravel(), len(odds) * n_groups).reshape(-1, n_groups)
