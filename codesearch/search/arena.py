"""Where matrices are scored: each once, only if valid, and within the budget."""

import math
from dataclasses import dataclass

from codesearch.core import stopping
from codesearch.scoring.cache import Key
from codesearch.scoring.candidate import Candidate, Problem
from codesearch.scoring.objectives import Guarded, ObjectiveError
from codesearch.search.state import Individual, SearchState, matrix_mark


class BudgetSpent(Exception):
    """The search has scored as many matrices as it may."""


@dataclass(frozen=True)
class Limits:
    """Hard limits on a matrix, and on the search."""

    min_columns: int
    max_columns: int
    max_cost: float = math.inf
    max_evaluations: float = math.inf


class Arena:
    """Scores matrices by their difference from the one in focus."""

    def __init__(
        self, problem: Problem, objective: Guarded, limits: Limits, state: SearchState
    ) -> None:
        self.problem, self.limits, self.state = problem, limits, state
        self.scored: list[Individual] = []  # since the last selection
        self._objective = objective
        self._focus: Candidate | None = None

    def focus(self, keys: tuple[Key, ...]) -> Candidate:
        """Make this matrix the base of those that follow. It changes speed, never a score."""
        self._focus = self._candidate(keys)
        return self._focus

    def score(self, keys: tuple[Key, ...]) -> Individual | None:
        """None for a matrix that is invalid, of a wrong length or already scored."""
        state, limits, mark = self.state, self.limits, matrix_mark(keys)
        if mark in state.seen or not limits.min_columns <= len(keys) <= limits.max_columns:
            return None
        if state.evaluations >= limits.max_evaluations:
            raise BudgetSpent
        stopping.check()
        if len(set(keys)) < len(keys) or (candidate := self._candidate(keys)).min_distance == 0:
            return None
        excess = max(0.0, candidate.cost - limits.max_cost) if limits.max_cost < math.inf else 0.0
        individual = Individual(keys, (excess, *self._objective(candidate)))
        for other in (state.population or self.scored)[:1]:
            if len(other.values) != len(individual.values):
                raise ObjectiveError("The objective must return as many numbers every time.")
        state.seen.add(mark)
        self.scored.append(individual)
        return individual

    def _candidate(self, keys: tuple[Key, ...]) -> Candidate:
        return self.problem.candidate(keys) if self._focus is None else self._focus._varied(keys)
