"""Moves propose new columns for a matrix. Each is a small function of a random generator."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from codesearch.codes.matrix import oriented
from codesearch.codes.trees import leaning_column
from codesearch.core.arrays import Array
from codesearch.core.own_parts import OwnPart
from codesearch.search.genes import Column, signs_of
from codesearch.training.dense.candidate import Candidate
from codesearch.training.dense.scored import ScoredMatrix

_TRIES = 4  # for each column that is wanted


@dataclass
class Site:
    """Where a move works: one column of the matrix, and two classes that the matrix confuses."""

    signs: Array  # a copy of the column
    view: str  # the new column's, which a move may set to another of `views`
    first: int
    second: int
    margins: Array  # the column's, on the search's rows
    codewords: Array  # of those rows
    distances: Array  # between the classes
    views: tuple[str, ...]
    candidate: Candidate
    replaces: bool = True  # whether the new column is also tried in the old one's place


Move = Callable[[Site, np.random.Generator], Any]  # It returns the new column's signs.


class Proposal(NamedTuple):
    """A new column, and the one that it was made from, if any."""

    column: Column
    parent: Column | None


def propose(
    scored: ScoredMatrix,
    moves: Sequence[tuple[Move, float]],
    distances: Array,
    count: int,
    known: Container[Column],
    rng: np.random.Generator,
) -> list[Proposal]:
    """Up to `count` columns that are not known yet, many aimed at the rows now in doubt."""
    problem, candidate = scored.problem, Candidate(scored)
    codewords, views = problem.cache.data.codewords, tuple(c.view for c in problem.cache.configs)
    _, rivals, soft_errors = scored.standing(is_holdout=True)
    outputs, odds = scored.outputs(is_holdout=True), problem.shares * soft_errors + 1e-12
    rows = rng.choice(len(odds), _TRIES * count, p=odds / odds.sum())
    weights = np.array([weight for _, weight in moves])
    proposals: dict[Column, Proposal] = {}
    for row, kind in zip(
        rows, rng.choice(len(moves), len(rows), p=weights / weights.sum()), strict=True
    ):
        parent = scored.columns[place := int(rng.integers(len(outputs)))]
        site = Site(
            signs_of([parent])[0],
            views[parent.config],
            int(codewords[row]),
            int(rivals[row]),
            outputs[place].margins,
            codewords,
            distances,
            views,
            candidate,
        )
        signs = np.asarray(moves[kind][0](site, rng), np.int8)
        if signs.max() > 0 > signs.min():
            column = Column(bytes(oriented(signs)), views.index(site.view))
            if column not in known:
                proposals[column] = Proposal(column, parent if site.replaces else None)
            if len(proposals) == count:
                break
    return list(proposals.values())


def flip_entry(site: Site, rng: np.random.Generator) -> Array:
    """Give one entry one of its two other values."""
    row = rng.integers(len(site.signs))
    site.signs[row] = (site.signs[row] + 1 + rng.integers(1, 3)) % 3 - 1
    return site.signs


def oppose(site: Site, rng: np.random.Generator) -> Array:
    """Make the column oppose the two classes or, if it does already, ignore the first."""
    signs, first, second = site.signs, site.first, site.second
    if signs[first] * signs[second] < 0:
        signs[first] = 0
    else:
        signs[first] = signs[first] or -signs[second] or rng.choice((-1, 1))
        signs[second] = -signs[first]
    return signs


def follow_margins(site: Site, rng: np.random.Generator) -> Array:
    """Give some classes the side that their rows fall on, or a zero where they straddle."""
    n = len(site.signs)
    sizes = np.maximum(np.bincount(site.codewords, minlength=n), 1)
    lean = np.bincount(site.codewords, np.sign(site.margins), n) / sizes
    wanted = np.sign(lean) * (np.abs(lean) >= rng.uniform(0.6, 1))
    return np.where(rng.random(n) < rng.uniform(0.2, 1.2), wanted, site.signs)


def new_pair(site: Site, rng: np.random.Generator) -> Array:
    """Invent a column for the two classes."""
    site.replaces = False
    return pair_with_neighbours(site.distances, site.first, site.second, rng)


def change_view(site: Site, rng: np.random.Generator) -> Array:
    """Keep the signs, and see the features in another way."""
    others = [view for view in site.views if view != site.view] or site.views
    site.view = others[rng.integers(len(others))]
    return site.signs


MOVES: dict[str, tuple[Move, float]] = {
    "flip": (flip_entry, 0.2),
    "oppose": (oppose, 0.2),
    "follow": (follow_margins, 0.3),
    "pair": (new_pair, 0.3),
    "view": (change_view, 0.25),
}
_OWN_WEIGHT = 0.25


def weighted_moves(moves: Sequence[str | Move] | None, n_views: int) -> list[tuple[Move, float]]:
    """From names and a user's own functions. None is every built-in move that applies."""
    if moves is None:
        moves = [name for name in MOVES if name != "view" or n_views > 1]
    return [
        MOVES[m] if isinstance(m, str) else (partial(_checked, OwnPart("move", m)), _OWN_WEIGHT)
        for m in moves
    ]


def pair_with_neighbours(
    distances: Array, first: int, second: int, rng: np.random.Generator
) -> Array:
    """Two classes opposed, with some of their nearest classes on the side that they lean to."""
    signs = leaning_column(distances, first, second, rng.uniform(0.3, 1.5))
    nearest = np.argsort(np.minimum(distances[first], distances[second]), kind="stable")
    signs[nearest[int(2 * (len(signs) / 1.5) ** rng.random()) :]] = 0
    signs[first], signs[second] = 1, -1
    return signs


def _checked(move: OwnPart, site: Site, rng: np.random.Generator) -> Array:
    shape = site.signs.shape
    signs = np.asarray(result := move(site, rng))
    if signs.shape != shape or not set(signs.tolist()) <= {-1, 0, 1}:
        raise move.fault(f"returned {result!r}. It must return {shape[0]} entries of -1, 0 or 1.")
    if site.view not in site.views:
        raise move.fault(f"chose the view {site.view!r}. This search has {site.views}.")
    return signs
