"""The router names a row's likely classes, by their subclass centres and any linear scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.compiled import borrowing, use_widest_vectors
from codesearch.learners.kernel.kernels import dense
from codesearch.model.routed.similarity import Similarity

_TILE_ROWS, _TILE_CENTRES, _LANES = 256, 512, 32
_SINGLE_RANGE = 1e4  # of squared norms over squared distances, that single precision resolves

TileShortfalls = Callable[[slice], Array]  # for some of the points: those × classes


@dataclass(frozen=True, eq=False)
class Planes:
    """Scaled so that a class whose score is 1 behind the best is unlikely."""

    weights: Rows  # features × classes
    intercepts: Array

    def shortfalls(self, rows: Rows) -> Array:
        """Samples × classes: how far each score lies behind the row's best."""
        return behind_best(self.scores(rows))

    def scores(self, rows: Rows) -> Array:
        """Samples × classes."""
        return dense(Similarity()(rows) @ self.weights) + self.intercepts


def behind_best(scores: Array) -> Array:
    """Within each row."""
    return scores.max(axis=1, keepdims=True) - scores


@dataclass(frozen=True)
class Shortlist:
    """Samples × places, the nearest first. A place that no class fills has class −1."""

    classes: Array
    subclasses: Array  # the nearest one of each class
    gaps: Array  # the log of each squared distance over the nearest
    shortfalls: Array | None = None  # of each class's linear score behind the row's best

    @classmethod
    def empty(cls, shape: tuple[int, int], has_shortfalls: bool) -> "Shortlist":
        """To be filled by assignment."""
        tables = np.empty(shape, np.int32), np.empty(shape, np.int32), np.empty(shape, np.float32)
        return cls(*tables, np.empty(shape, np.float32) if has_shortfalls else None)

    def __setitem__(self, where: Any, other: "Shortlist") -> None:
        for name, table in vars(self).items():
            if table is not None:
                table[where] = getattr(other, name)

    def __getitem__(self, where: Any) -> "Shortlist":
        shortfalls = None if self.shortfalls is None else self.shortfalls[where]
        return Shortlist(self.classes[where], self.subclasses[where], self.gaps[where], shortfalls)

    def with_linear(self, margins: Array) -> Array:
        """These views × samples × places, and any linear scores as a last view."""
        if self.shortfalls is None:
            return margins
        return np.concatenate([margins, 1 - self.shortfalls[None]], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Router:
    """`centres` are sorted by class. A centre of NaN is never named."""

    centres: Array
    classes: Array  # of each centre
    floor: float = 0.0  # is added to squared distances, so that a tiny one is no infinite lead
    penalty: float = 0.0  # So is this, times the shortfall of the class's linear score.

    def shortlist(
        self,
        points: Array,
        n_named: int,
        shortfalls: TileShortfalls | None = None,
        allowed: Array | None = None,
    ) -> Shortlist:
        """The nearest classes, of any that `allowed` marks for each point."""
        return self.nearest(points, [(self.classes, n_named)], shortfalls, allowed)[0]

    def nearest(
        self,
        points: Array,
        wanted: Sequence[tuple[Array, int]],
        shortfalls: TileShortfalls | None = None,
        allowed: Array | None = None,
    ) -> list[Shortlist]:
        """For each (keys, count): the nearest centres, one at most from each run of equal keys."""
        factors, origin = self._factors
        rankings = [_Ranking(keys, count, len(points), factors.dtype) for keys, count in wanted]
        named = [None if shortfalls is None else np.empty_like(one.best) for one in rankings]
        centred = points - origin
        for start in range(0, len(points), _TILE_ROWS):
            own = slice(start, start + _TILE_ROWS)
            padding = 0, -len(centred[own]) % _LANES
            tile = np.pad(centred[own], (padding, (0, 1)), constant_values=1)
            if shortfalls is not None:
                behind = shortfalls(own)
                penalties = np.ascontiguousarray(
                    np.pad(self.penalty / 2 * behind, (padding, (0, 0))).T
                )
            for first in range(0, len(factors), _TILE_CENTRES):
                scores = factors[first : first + _TILE_CENTRES] @ tile.T
                if shortfalls is not None:
                    scores -= penalties[self.classes[first : first + _TILE_CENTRES]]
                if allowed is not None:
                    is_open = allowed[own].T[self.classes[first : first + _TILE_CENTRES]]
                    scores[:, : is_open.shape[1]][~is_open] = -np.inf
                for ranking in rankings:
                    ranking.add(scores, first, start)
            for table, ranking in zip(named, rankings, strict=True):
                if table is not None:
                    table[own] = np.take_along_axis(behind, self.classes[ranking.places[own]], 1)
        norms = np.einsum("ij,ij->i", centred, centred)[:, None]
        pairs = zip(rankings, named, strict=True)
        return [self._listed(one.places, norms - 2 * one.best, table) for one, table in pairs]

    def with_floor(self) -> "Router":
        """A tenth of a typical squared distance between neighbouring centres. Many may coincide."""
        probes = self.centres[:: -(-len(self.centres) // _TILE_ROWS)].astype(np.float64)
        exact = replace(self, floor=0.0).nearest(probes, [(np.arange(len(self.centres)), 2)])[0]
        squares = np.square(probes - self.centres[exact.subclasses[:, 1]]).sum(axis=1)
        return replace(self, floor=0.1 * float(max(np.median(squares), squares.mean() / 10) or 1))

    def _listed(self, places: Array, squares: Array, shortfalls: Array | None) -> Shortlist:
        is_named = places >= 0
        logs = np.log(np.where(is_named, np.maximum(squares, 0), 0) + max(self.floor, 1e-30))
        gaps = np.where(is_named, logs - logs[:, :1], 0).astype(np.float32)
        return Shortlist(np.where(is_named, self.classes[places], -1), places, gaps, shortfalls)

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """A point with a 1 appended, times these, gives x·c − ‖c‖²/2. Also the origin."""
        origin = np.nanmean(self.centres, axis=0, dtype=np.float64)
        centres = self.centres - origin
        norms = np.einsum("ij,ij->i", centres, centres)
        precision = np.float32 if np.nanmean(norms) < _SINGLE_RANGE * self.floor else np.float64
        return np.column_stack([centres, -norms / 2]).astype(precision), np.asarray(
            origin, precision
        )


class _Ranking:
    def __init__(self, keys: Array, count: int, n_points: int, dtype: Any) -> None:
        is_first = np.append(True, keys[1:] != keys[:-1])
        self._run_starts = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        self.best = np.full((n_points, count), -np.inf, dtype)
        self.places = np.full((n_points, count), -1, np.int32)
        self._bars = np.empty((2, _TILE_ROWS), dtype)

    def add(self, scores: Array, first: int, start: int) -> None:
        if first == 0:  # Nothing beats the bars of the padding.
            self._bars[:] = np.where(
                start + np.arange(_TILE_ROWS) < len(self.best), -np.inf, np.inf
            )
        state = *self._bars, self.best[start:], self.places[start:]
        _rank(scores.reshape(len(scores), -1, _LANES), first, self._run_starts, *state)


@borrowing
def _rank(
    scores: Array,
    first: int,
    run_starts: Array,
    last: Array,
    bar: Array,
    best: Array,
    places: Array,
) -> None:
    """Take in the scores of the centres from `first` on, as centres × strips × points.

    `last` is the score in each point's last place. `bar` is what a centre must beat: that, or the
    best of its own run. Few do, so whole strips are passed over by one vector comparison.
    """
    use_widest_vectors()
    for j in range(len(scores)):
        centre = first + j
        if run_starts[centre] == centre:
            for point in range(len(bar)):
                bar[point] = last[point]
        for strip in range(scores.shape[1]):
            offset, n_above = np.uint64(strip * _LANES), np.int32(0)
            for lane in range(scores.shape[2]):
                n_above |= np.int32(scores[j, strip, lane] > bar[offset + np.uint64(lane)])
            for lane in range(_LANES if n_above else 0):
                i, score = offset + np.uint64(lane), scores[j, strip, lane]
                if not score > bar[i]:
                    continue
                at = best.shape[1] - 1
                for place in range(at if run_starts[centre] < centre else 0):
                    at = place if places[i, place] >= run_starts[centre] else at  # of its own run
                while at > 0 and best[i, at - 1] < score:
                    best[i, at], places[i, at] = best[i, at - 1], places[i, at - 1]
                    at -= 1
                best[i, at], places[i, at] = score, centre
                last[i], bar[i] = best[i, best.shape[1] - 1], score
