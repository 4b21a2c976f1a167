"""A search under way: what a method works with. It scores each valid code once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codesearch.codes.matrix import column_keys, ternary_entries
from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.objectives.terms import Guarded, ObjectiveError
from codesearch.search.genes import Column, Columns, columns_in_views
from codesearch.search.moves import Move, Proposal, propose
from codesearch.search.params import Limits, SearchParams
from codesearch.search.population import Individual, has_front, survivors
from codesearch.search.state import SearchState, matrix_mark
from codesearch.training.dense.candidate import Candidate
from codesearch.training.dense.scored import Problem, ScoredMatrix


class BudgetSpent(Exception):
    """The search has scored as many matrices as it may."""


@dataclass
class Search:
    """Matrices are scored by their difference from the one in focus."""

    problem: Problem
    objective: Guarded
    limits: Limits
    state: SearchState
    distances: Array  # between the classes
    moves: Sequence[tuple[Move, float]]  # each with its weight
    params: SearchParams = field(default_factory=SearchParams)

    def __post_init__(self) -> None:
        self._scored: list[Individual] = []  # since the last selection
        self._focus: ScoredMatrix | None = None

    @property
    def rng(self) -> np.random.Generator:
        """The generator that a checkpoint saves."""
        return self.state.rng

    @property
    def population(self) -> list[Individual]:
        """The survivors of the last generation, the best first."""
        return self.state.population

    def leader(self) -> Individual:
        """The best matrix or, on a front, any of them."""
        population = self.population
        return population[self.rng.integers(len(population)) if has_front(population) else 0]

    def focus(self, columns: Columns) -> ScoredMatrix:
        """Make this matrix the base of those that follow. It changes speed, never a score."""
        self._focus = self._matrix(columns)
        return self._focus

    def score(self, columns: Columns) -> Individual | None:
        """None for a matrix that is invalid, of a wrong length or already scored."""
        state, limits, mark = self.state, self.limits, matrix_mark(columns)
        if mark in state.seen or not limits.min_columns <= len(columns) <= limits.max_columns:
            return None
        if state.evaluations >= limits.max_evaluations:
            raise BudgetSpent
        stopping.check()
        if len(set(columns)) < len(columns) or (scored := self._matrix(columns)).min_distance == 0:
            return None
        candidate = Candidate(scored)
        excess = max(0.0, candidate.cost - limits.max_cost) if limits.max_cost < math.inf else 0.0
        excess += limits.size_excess(candidate) if limits.size_excess else 0.0
        individual = Individual(columns, excess, self.objective(candidate))
        for other in (state.population or self._scored)[:1]:
            if len(other.objectives) != len(individual.objectives):
                raise ObjectiveError("The objective must return as many numbers every time.")
        state.seen.add(mark)
        self._scored.append(individual)
        return individual

    def score_matrix(self, matrix: Any, views: Any = None) -> Individual | None:
        """As `score`, for codewords × columns, in the best view or in one named for each."""
        signs, n_codewords = ternary_entries(matrix).T, len(self.distances)
        if signs.shape[1] != n_codewords:
            raise InputError(f"The matrix has {signs.shape[1]} rows. Give it {n_codewords}.")
        if (signs.max(axis=1) < 1).any() or (signs.min(axis=1) > -1).any():
            return None
        return self.score(columns_in_views(column_keys(signs), views, self.problem.cache.configs))

    def new_columns(self, scored: ScoredMatrix) -> list[Proposal]:
        """One generation's proposals for this matrix, trained and put in the pool."""
        count, known = self.params.new_columns, self.state.pool
        proposals = propose(scored, self.moves, self.distances, count, known, self.rng)
        self.add_to_pool([proposal.column for proposal in proposals])
        return proposals

    def add_to_pool(self, columns: Sequence[Column]) -> None:
        """Train the columns together, and remember them in place of the oldest."""
        pool = self.state.pool
        self.problem.cache.get(columns)
        pool.update(dict.fromkeys(columns))
        for column in list(pool)[: max(0, len(pool) - self.params.pool)]:
            del pool[column]

    def select(self) -> None:
        """Merge the matrices just scored into the population."""
        everyone, self._scored = self.population + self._scored, []
        self.state.population = survivors(everyone, self.params)

    def _matrix(self, columns: Columns) -> ScoredMatrix:
        return self.problem.scored(columns) if self._focus is None else self._focus.varied(columns)
