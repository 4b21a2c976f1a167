"""Proposals of new columns for a matrix. Each is a small function of a random generator."""

from dataclasses import dataclass

import numpy as np

from codesearch.codes.geometry import leaning_column
from codesearch.codes.matrix import oriented
from codesearch.core.arrays import Array
from codesearch.scoring.cache import Key, TrainedColumn, signs_of
from codesearch.scoring.candidate import Candidate

_FLIP, _OPPOSE, _FOLLOW, _PAIR = range(4)
_CHANCES = (0.2, 0.2, 0.3, 0.3)


@dataclass(frozen=True)
class Proposal:
    """A new column, and the one that it was made from, if any."""

    key: Key
    parent: Key | None


def propose(
    candidate: Candidate, distances: Array, count: int, known: dict[Key, None],
    rng: np.random.Generator,
) -> list[Proposal]:  # fmt: skip
    """Up to `count` columns that are not known yet, many aimed at the rows now in doubt."""
    problem, columns = candidate._problem, list(candidate._columns.values())
    codewords = problem.cache.trainer.data.codewords
    _, rivals, doubts = candidate._standing(is_holdout=False)
    odds = problem.shares * doubts + 1e-12
    proposals: dict[Key, Proposal] = {}
    rows = rng.choice(len(odds), 4 * count, p=odds / odds.sum())
    for row, kind in zip(rows, rng.choice(4, len(rows), p=_CHANCES), strict=True):
        first = int(codewords[row])
        second = int(rng.choice(np.flatnonzero(problem.row_classes == rivals[row])))
        parent = columns[rng.integers(len(columns))]
        signs = signs_of([parent.key])[0]
        if kind == _FLIP:
            flip_entry(signs, rng)
        elif kind == _OPPOSE:
            oppose(signs, first, second, rng)
        elif kind == _FOLLOW:
            follow_margins(signs, parent, codewords, rng)
        else:
            signs = pair_with_neighbours(distances, first, second, rng)
        if signs.max() > 0 > signs.min() and (key := bytes(oriented(signs))) not in known:
            proposals[key] = Proposal(key, None if kind == _PAIR else parent.key)
            if len(proposals) == count:
                break
    return list(proposals.values())


def flip_entry(signs: Array, rng: np.random.Generator) -> None:
    """Give one entry one of its two other values."""
    row = rng.integers(len(signs))
    signs[row] = (signs[row] + 1 + rng.integers(1, 3)) % 3 - 1


def oppose(signs: Array, first: int, second: int, rng: np.random.Generator) -> None:
    """Make the column oppose two classes or, if it does already, ignore the first."""
    if signs[first] * signs[second] < 0:
        signs[first] = 0
        return
    signs[first] = signs[first] or -signs[second] or rng.choice((-1, 1))
    signs[second] = -signs[first]


def follow_margins(
    signs: Array, column: TrainedColumn, codewords: Array, rng: np.random.Generator
) -> None:
    """Give some classes the side that their rows fall on, or a zero where they straddle."""
    sizes = np.maximum(np.bincount(codewords, minlength=len(signs)), 1)
    lean = np.bincount(codewords, np.sign(column.training.margins), len(signs)) / sizes
    wanted = np.sign(lean) * (np.abs(lean) >= rng.uniform(0.6, 1))
    np.copyto(signs, wanted.astype(np.int8), where=rng.random(len(signs)) < rng.uniform(0.2, 1.2))


def pair_with_neighbours(
    distances: Array, first: int, second: int, rng: np.random.Generator
) -> Array:
    """Two classes opposed, with some of their nearest classes on the side that they lean to."""
    signs = leaning_column(distances, first, second, rng.uniform(0.3, 1.5))
    nearest = np.argsort(np.minimum(distances[first], distances[second]), kind="stable")
    signs[nearest[int(2 * (len(signs) / 1.5) ** rng.random()) :]] = 0
    signs[first], signs[second] = 1, -1
    return signs
