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


@dataclass(frozen=True)
class DecodedAnswers:
    """From the losses of every class, as classes × samples."""

    decoding: Decoding
    class_losses: Array

    def __getitem__(self, samples: Array) -> "DecodedAnswers":
        return DecodedAnswers(self.decoding, self.class_losses[:, samples])

    @property
    def predicted(self) -> Array:
        return self.decoding.predicted(self.class_losses)

    @cached_property
    def probabilities(self) -> Array:
        return self.decoding.probabilities(self.class_losses).T

    @property
    def losses(self) -> Array:
        return self.class_losses.T

    @property
    def risks(self) -> Array:
        return self.decoding.risks(self.class_losses).T

    def top(self, count: int) -> tuple[Array, Array]:
        classes = np.argsort(self.losses, axis=1, kind="stable")[:, :count]
        return classes, np.take_along_axis(self.probabilities, classes, axis=1)

    def probability_of(self, classes: Array) -> Array:
        return self.probabilities[np.arange(len(classes)), classes]

    def at_least(self, probability: Array) -> list[Array]:
        counts = np.count_nonzero(self.probabilities >= probability[:, None], axis=1)
        return [own[:count] for own, count in zip(self.top(counts.max())[0], counts, strict=True)]

    def mixed(self, kept: Array, added: sparse.csr_array) -> "DecodedAnswers":
        rows, losses = np.flatnonzero(kept < 1), self.class_losses.astype(np.float64)
        shares = self.decoding.probabilities(losses[:, rows]) * kept[rows] + added[rows].toarray().T
        shares += np.maximum(1 - shares.sum(axis=0), 0) / len(shares)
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

    @property
    def predicted(self) -> Array:
        return self.top(1)[0][:, 0] if self.costs is None else self.risks.argmin(axis=1)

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
        places = np.argsort(-self._own, axis=1, kind="stable")[:, :count]
        classes, own = (np.take_along_axis(one, places, 1) for one in (self.named, self._own))
        return classes.clip(0), own + self._each

    def probability_of(self, classes: Array) -> Array:
        return (self._own * (self.named == classes[:, None])).sum(axis=1) + self._each[:, 0]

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
        padding = (0, 0), (0, max(0, places.max(initial=0) + 1 - width))
        named = np.pad(self.named, padding, constant_values=-1)
        odds = np.pad(self._own.astype(np.float64) * kept[:, None], padding)
        named[rows, places] = added.indices
        odds[rows, places] += added.data
        rest = np.where(kept < 1, np.maximum(1 - odds.sum(axis=1), 0), self.odds[:, -1])
        return replace(self, named=named, odds=np.column_stack([odds, rest]))

    @cached_property
    def _own(self) -> Array:
        n_further = self.named.shape[1] + 1 - self.odds.shape[1]
        return np.pad(self.odds[:, :-1], ((0, 0), (0, n_further)))

    @property
    def _each(self) -> Array:
        return self.odds[:, -1:] / self.n_classes


def truth_table(named: Array, classes: Array) -> Array:
    """Marks each row's class in its shortlist, or else the place after it."""
    is_own = named == classes[:, None]
    return np.column_stack([is_own, ~is_own.any(axis=1)])
