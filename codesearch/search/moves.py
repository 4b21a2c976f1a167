"""Moves propose new columns for a matrix. Each is a small function of a random generator."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.trees import leaning_column
from codesearch.core.arrays import Array
from codesearch.core.own_parts import OwnPart
from codesearch.objectives.candidate import Candidate


class Site:
    """Where a move works: one column of the matrix, and two classes that the matrix confuses."""

    def __init__(
        self, candidate: Candidate, place: int, first: int, second: int, problem: Any
    ) -> None:
        self.candidate, self.first, self.second = candidate, first, second
        self.signs, self.codewords = candidate.column(place), candidate.rows.classes
        self.views: tuple[str, ...] = problem.views
        # A move may set these: the new column's view, and whether it is tried in the old one's
        # place.
        self.view, self.replaces = candidate.views[place if len(self.views) > 1 else 0], True
        self._place, self._problem = place, problem

    @property
    def margins(self) -> Array:
        """The column's held-out margins on the search's rows."""
        return self.candidate.holdout.column_margins(self._place)

    @property
    def distances(self) -> Array:
        """How far each two classes lie apart."""
        return self._problem.distances


Move = Callable[[Site, np.random.Generator], Any]  # It returns the new column's signs.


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
