"""Scored matrices, and which of them survive. All use of DEAP is here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import SimpleNamespace
from typing import Any

from codesearch.core.arrays import Array
from codesearch.search.genes import Genes, signs_of
from codesearch.search.params import SearchParams


@dataclass(frozen=True, eq=False)
class Individual:
    """A scored code. Its `columns` are genes, and `violation` is how far it is over a limit."""

    columns: Genes
    violation: float
    objectives: tuple[float, ...]
    matrix_of: Callable[[Genes], Any] = lambda columns: signs_of(columns).T

    @property
    def matrix(self) -> Array:
        """Codewords × columns."""
        return self.matrix_of(self.columns)

    def rank(self) -> tuple[float, tuple[float, ...]]:
        """Sorts those within the limit first, then by each objective in turn."""
        return self.violation, self.objectives

    def improves_on(self, other: "Individual") -> bool:
        """Closer to the cost limit or, if level on that, better and in nothing worse."""
        if self.violation != other.violation:
            return self.violation < other.violation
        return self.objectives != other.objectives and no_worse(self.objectives, other.objectives)


def no_worse(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    """In every objective."""
    return all(a <= b for a, b in zip(first, second, strict=True))


def has_front(population: list[Individual]) -> bool:
    """Whether there are several objectives."""
    return bool(population) and len(population[0].objectives) > 1


def survivors(everyone: list[Individual], params: SearchParams) -> list[Individual]:
    """The next population, the best first."""
    if has_front(everyone):
        from deap import tools

        size, allowed = 2 * params.population, [one for one in everyone if one.violation == 0]
        chosen = [w.individual for w in tools.selNSGA2(_wrapped(allowed), size)] if allowed else []
        return sorted(chosen or everyone, key=Individual.rank)[:size]
    kept: list[Individual] = []
    for one in sorted(everyone, key=Individual.rank):
        # Near copies of the best would leave crossover nothing to mix.
        own, needed = set(one.columns), len(one.columns) // params.distinct_one_in
        if all(len(own.difference(other.columns)) > needed for other in kept):
            kept.append(one)
            if len(kept) == params.population:
                break
    return kept


def first_front(population: list[Individual]) -> list[Individual]:
    """Those that no other improves on, in order."""
    front = [one for one in population if not any(other.improves_on(one) for other in population)]
    return sorted(front, key=Individual.rank)


def _wrapped(individuals: list[Individual]) -> list[Any]:
    fitness = _fitness_class(len(individuals[0].objectives))
    return [SimpleNamespace(individual=one, fitness=fitness(one.objectives)) for one in individuals]


@cache
def _fitness_class(n_objectives: int) -> type:
    from deap import base

    # DEAP's `creator` would make a global class instead.
    return type("Fitness", (base.Fitness,), {"weights": (-1.0,) * n_objectives})
