"""A search under way, and the problem that a training method gives it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import ternary_entries
from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.objectives.candidate import Candidate, SearchRows
from codesearch.objectives.terms import Guarded, ObjectiveError
from codesearch.search.genes import Change, Gene, Genes
from codesearch.search.moves import Move, Site
from codesearch.search.params import Limits, SearchParams
from codesearch.search.population import Individual, has_front, survivors
from codesearch.search.state import SearchState, matrix_mark

Mutation = Callable[[Genes], Genes]

_TRIES = 4  # moves, for each new gene that is wanted


class BudgetSpent(Exception):
    """The search has scored as many matrices as it may."""


class Problem(ABC):
    """Trains and scores the codes of one training method, and knows which changes suit them."""

    rows: SearchRows
    views: tuple[str, ...]

    @property
    @abstractmethod
    def distances(self) -> Array:
        """How far each two classes lie apart."""

    @abstractmethod
    def candidate(self, genes: Genes) -> Candidate | None:
        """The trained code, scored by its difference from the one in focus; None if invalid."""

    @abstractmethod
    def focus(self, genes: Genes) -> Candidate:
        """Make this code the base of those that follow. It changes speed, never a score."""

    @abstractmethod
    def train(self, genes: Sequence[Gene]) -> None:
        """Train these together, ahead of the codes that will have them."""

    @abstractmethod
    def matrix(self, genes: Genes) -> Any:
        """The code as codewords × columns."""

    def n_columns(self, genes: Genes) -> int:
        """The length of the code."""
        return len(genes)

    def is_column(self, signs: Array) -> bool:
        """Whether a column with these signs can be trained."""
        return bool(signs.max() > 0 > signs.min())

    @abstractmethod
    def genes_of(self, signs: Array, views: Any) -> Genes | None:
        """The code of a user's columns × codewords, or the nearest that can be trained."""

    @abstractmethod
    def change_for(self, signs: Array, view: str, place: int | None) -> Change | None:
        """What gives the code in focus a column of these signs, instead of any at this place."""

    @abstractmethod
    def column_for(self, first: int, rng: np.random.Generator) -> int:
        """The place of a column of the code in focus, for a move that is aimed at this class."""

    def changes(self, search: "Search", climb: "Climb") -> Iterator[list[Change]]:
        """One generation's changes to the climb's code, in batches that share no gene."""
        yield search.proposals(self.focus(climb.current.columns))

    def climb(self, search: "Search", climb: "Climb") -> None:
        """One generation of local search."""
        for batch in self.changes(search, climb):
            self.train([gene for change in batch for gene in change.arriving])
            for change in batch:
                if set(change.leaving) <= set(climb.current.columns):
                    climb.attempt([change.applied(climb.current.columns)])

    def mutations(self, search: "Search") -> list[Mutation]:
        """One generation's mutations, from the changes that suit a leading code."""
        changes = chain.from_iterable(self.changes(search, Climb(search)))
        return [change.applied for change in changes]

    def crossover(self, mother: Genes, father: Genes, search: "Search") -> Genes:
        """The mother, with a few of the genes that the father lacks replaced by his own."""
        shared, rng = set(mother).intersection(father), search.rng
        hers, his = ([one for one in parent if one not in shared] for parent in (mother, father))
        count = min(len(hers), len(his), int(rng.geometric(search.params.crossover_stop)))
        leaving = {hers[place] for place in rng.permutation(len(hers))[:count]}
        arriving = [his[place] for place in rng.permutation(len(his))[:count]]
        return (*(gene for gene in mother if gene not in leaving), *arriving)

    def random_codes(self, search: "Search") -> Iterator[Genes]:
        """One generation's codes for the random method: changes of any survivor, not the best."""
        start = search.population[search.rng.integers(len(search.population))].columns
        return (change.applied(start) for change in search.proposals(self.focus(start)))


@dataclass
class Search:
    """What a search method works with. It scores each valid code once."""

    problem: Problem
    objective: Guarded
    limits: Limits
    state: SearchState
    moves: Sequence[tuple[Move, float]]  # each with its weight
    params: SearchParams = field(default_factory=SearchParams)

    def __post_init__(self) -> None:
        self._scored: list[Individual] = []  # since the last selection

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

    def select(self) -> None:
        """Merge the matrices just scored into the population."""
        everyone, self._scored = self.population + self._scored, []
        self.state.population = survivors(everyone, self.params)

    def focus(self, columns: Genes) -> Candidate:
        """Make this code the base of those that follow. It changes speed, never a score."""
        return self.problem.focus(columns)

    def score(self, columns: Genes) -> Individual | None:
        """None for a code that is invalid, of a wrong length or already scored."""
        state, limits, mark = self.state, self.limits, matrix_mark(columns)
        if mark in state.seen or not limits.min_columns <= len(columns) <= limits.max_columns:
            return None
        if state.evaluations >= limits.max_evaluations:
            raise BudgetSpent
        stopping.check()
        if len(set(columns)) < len(columns) or not (candidate := self.problem.candidate(columns)):
            return None
        excess = max(0.0, candidate.cost - limits.max_cost) if limits.max_cost < math.inf else 0.0
        excess += limits.size_excess(candidate) if limits.size_excess else 0.0
        individual = Individual(columns, excess, self.objective(candidate), self.problem.matrix)
        for other in (state.population or self._scored)[:1]:
            if len(other.objectives) != len(individual.objectives):
                raise ObjectiveError("The objective must return as many numbers every time.")
        state.seen.add(mark)
        self._scored.append(individual)
        return individual

    def score_matrix(self, matrix: Any, views: Any = None) -> Individual | None:
        """As `score`, for codewords × columns, in the best view or in one named for each."""
        signs = ternary_entries(matrix.toarray() if sparse.issparse(matrix) else matrix).T
        if signs.shape[1] != (n_codewords := len(self.problem.rows.labels)):
            raise InputError(f"The matrix has {signs.shape[1]} rows. Give it {n_codewords}.")
        if not all(map(self.problem.is_column, signs)):
            return None
        genes = self.problem.genes_of(signs, views)
        return self.score(genes) if genes else None

    def proposals(self, candidate: Candidate) -> list[Change]:
        """New genes from the moves, for the code in focus. Many aim at the rows now in doubt."""
        problem, rng, count = self.problem, self.rng, self.params.new_columns
        (_, rivals, misses), classes = candidate.holdout.standing, candidate.rows.classes
        odds, weights = candidate.rows.shares * misses + 1e-12, np.array([w for _, w in self.moves])
        rows = rng.choice(len(odds), _TRIES * count, p=odds / odds.sum())
        kinds = rng.choice(len(weights), len(rows), p=weights / weights.sum())
        found: dict[Genes, Change] = {}
        for row, kind in zip(rows, kinds, strict=True):
            place = problem.column_for(int(classes[row]), rng)
            site = Site(candidate, place, int(classes[row]), int(rivals[row]), problem)
            signs = np.asarray(self.moves[kind][0](site, rng), np.int8)
            if problem.is_column(signs):
                change = problem.change_for(signs, site.view, place if site.replaces else None)
                if change and not all(gene in self.state.pool for gene in change.arriving):
                    found[change.arriving] = change
                if len(found) == count:
                    break
        return list(found.values())

    def add_to_pool(self, genes: Sequence[Gene]) -> None:
        """Train the genes together, and remember them in place of the oldest."""
        pool = self.state.pool
        self.problem.train(genes)
        pool.update(dict.fromkeys(genes))
        for gene in list(pool)[: max(0, len(pool) - self.params.pool)]:
            del pool[gene]


class Climb:
    """A local search from a leading code, which keeps each improvement."""

    def __init__(self, search: Search) -> None:
        self._search, self.current, self.n_kept = search, search.leader(), 0

    def attempt(self, trials: list[Genes]) -> bool:
        """Score these codes, and go on from the best if it improves on the current one."""
        scored = map(self._search.score, trials)
        if better := [one for one in scored if one and one.improves_on(self.current)]:
            self.current, self.n_kept = min(better, key=Individual.rank), self.n_kept + 1
            self._search.focus(self.current.columns)
        return bool(better)
