"""Training rows, indexed by their features, and the ranker that weighs what they say."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.core.compressed import assembled, compressed, single_csr, with_values
from codesearch.model.answers import at_places
from codesearch.model.sparse.loops import (
    KERNEL,
    LOG_SHARE,
    N_CLUES,
    NEAREST,
    RULED_OUT,
    SCORE,
    SHARED,
    SUM,
    fill_ranked,
)

_ROW_WORK = 10_000  # entries of the index that a typical row reads
_LARGEST, _LOST_BITS = 6e4, 6
_LEAST_LOG = -20


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Rows sorted by class. They are compared by their rarer features, which say most."""

    by_feature: sparse.csr_array  # features × rows
    classes: Array
    encoded: Array  # the features that are an encoder's
    lone_size: float  # the rows that a class of one row counts as having

    @classmethod
    def of(cls, X: Rows, classes: Array, encoded: Array, has_titles: bool) -> "Neighbours":
        """With the values rounded. A class with only its title is taken to be as common as most."""
        lone_size = float(np.median(np.bincount(classes))) if has_titles else 1.0
        return cls(single_csr(coarse(X).T), classes.astype(np.int32), encoded, max(lone_size, 1.0))

    @cached_property
    def index(self) -> tuple[Array, Array, Array]:
        """`by_feature`, without the commonest features."""
        lengths = np.diff(self.by_feature.indptr)
        is_term = ~np.isin(np.arange(len(lengths)), self.encoded)
        ordered = np.sort(lengths[is_term]).astype(np.int64)
        most = ordered[np.cumsum(ordered**2) <= _ROW_WORK * len(self.classes)].max(initial=1)
        is_kept, table = (lengths <= most) & is_term, self.by_feature
        starts, entries = np.r_[0, np.cumsum(lengths * is_kept)], np.repeat(is_kept, lengths)
        parts = table.data[entries], table.indices[entries], starts.astype(np.int32)
        return compressed(assembled(*parts, table.shape[1]))

    @cached_property
    def tables(self) -> tuple[Any, Array, Array]:
        """The index, the rows' classes, and where each class's rows start."""
        return self.index, self.classes, np.r_[0, np.cumsum(np.bincount(self.classes))]

    def nearest(self, row: Rows, count: int) -> Array:
        """The rows that have the largest product with this one."""
        products = (single_csr(row) @ self.by_feature).toarray()[0]
        order = np.argsort(-products, kind="stable")[:count]
        return order[products[order] > 0]

    def inputs(self, named: Array, clues: Array) -> Array:
        """What the ranker sees, as samples × (places + 1) × inputs. The last is "none of these"."""
        sizes, own = self._sizes[np.minimum(named, len(self._sizes) - 1)], clues.transpose(2, 0, 1)
        score, nearest, shared = (
            own[at].max(axis=1, keepdims=True) for at in (SCORE, NEAREST, SHARED)
        )
        of_class = [
            np.maximum(own[LOG_SHARE], _LEAST_LOG),
            own[SCORE],
            (own[SCORE] - score) / (abs(score) + 0.1),
            *own[NEAREST:SUM],
            own[SUM] / sizes,
            np.log(own[KERNEL] + 0.01),
            own[NEAREST] / (nearest + 1e-6),
            own[SHARED],
            own[SHARED] - shared,
            np.log(sizes),
            1 / sizes,
            *own[N_CLUES:],
        ]
        table = np.zeros((len(named), named.shape[1] + 1, len(of_class) + 3), np.float32)
        table[:, :-1, :-3], table[..., -3], table[..., -2] = np.stack(of_class, 2), nearest, score
        table[:, -1, 0] = np.log(np.maximum(1 - np.exp(own[LOG_SHARE]).sum(axis=1), 1e-5))
        table[:, -1, -1] = 1
        table[:, :-1, 0][own[SCORE] == RULED_OUT] = -np.inf
        return table

    def encoded_clues(self, rows: Rows, named: Array) -> Array:
        """Samples × places × 4: the cosines of a row's vector with each class's mean and nearest
        row, and how far those lie behind the row's best.
        """
        (vectors, starts, means), parts = self._vectors, []
        points, places = single_csr(rows)[:, self.encoded].toarray(), np.full(len(self._sizes), -1)
        places[self.classes[starts]] = np.arange(len(starts))
        for some in row_chunks(len(points), vectors.shape[1]):
            tables = points[some] @ means, np.maximum.reduceat(points[some] @ vectors, starts, 1)
            own = places[np.minimum(named[some], len(places) - 1)]
            cosines = np.dstack([at_places(one, own) * (own >= 0) for one in tables])
            best = np.dstack([one.max(axis=1, keepdims=True) for one in tables])
            parts.append(np.dstack([cosines, cosines - best]))
        return np.vstack(parts)

    @cached_property
    def _vectors(self) -> tuple[Array, Array, Array]:
        """Features × rows, where each class's rows start, and features × those classes."""
        vectors, starts = self.by_feature[self.encoded].toarray(), np.unique(self.classes, True)[1]
        means = np.add.reduceat(vectors, starts, 1)
        return vectors, starts, means / np.linalg.norm(means, axis=0).clip(1e-9)

    @cached_property
    def _sizes(self) -> Array:
        sizes = np.r_[np.bincount(self.classes), 0].clip(1)
        return np.where(sizes == 1, self.lone_size, sizes).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Ranker:
    """A network of one hidden layer, which all classes share. It gives each place its log-odds."""

    hidden: Array  # inputs × units
    thresholds: Array
    outputs: Array  # for each unit
    direct: Array  # for each input

    def odds(self, inputs: Array) -> Array:
        """Samples × places. A place whose first input is −∞ is ruled out."""
        odds = np.empty(inputs.shape[:2])
        fill_ranked(np.ascontiguousarray(inputs), self._tables, np.empty(len(self.outputs)), odds)
        return odds

    @cached_property
    def _tables(self) -> tuple[Array, ...]:
        tables = self.hidden, self.thresholds, self.outputs, self.direct
        return tuple(np.ascontiguousarray(one, np.float64) for one in tables)


def coarse(X: Rows) -> sparse.csr_array:
    """With five significant bits, which is enough to compare rows, and packs into a byte."""
    X = single_csr(X)
    bits = X.data.clip(-_LARGEST, _LARGEST).astype(np.float16).view(np.uint16)
    bits = (bits + np.uint16(1 << _LOST_BITS - 1)) >> _LOST_BITS << _LOST_BITS
    return with_values(X, bits.view(np.float16).astype(np.float32))
