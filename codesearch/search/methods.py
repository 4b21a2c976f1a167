"""The search methods. One call of a method is one generation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codesearch.core.own_parts import OwnPart
from codesearch.objectives.terms import ObjectiveError
from codesearch.search.search import BudgetSpent, Climb, Mutation, Search

SearchMethod = Callable[[Search], Any]


def local_search(search: Search) -> None:
    """Try changes to a leading code, and keep each improvement."""
    search.problem.climb(search, Climb(search))


def genetic_search(search: Search) -> None:
    """Breed children by crossover of whole genes, with new genes as mutations."""
    breed(search, search.params.brood, search.problem.mutations(search))


def hybrid_search(search: Search) -> None:
    """Breed children by crossover, and then search locally from the best."""
    breed(search, search.params.children, [])
    search.select()
    local_search(search)


def random_sampling(search: Search) -> None:
    """Score random codes: the floor for the other methods."""
    for genes in search.problem.random_codes(search):
        search.score(genes)


def breed(search: Search, n_children: int, mutations: list[Mutation]) -> None:
    """Score children of parents chosen by tournament, each with one of the mutations."""
    population = search.population
    # DEAP's own tournament would draw from the global generator.
    draws = search.rng.integers(len(population), size=(n_children, 2, search.params.tournament))
    parents = np.sort(draws.min(axis=2), axis=1)
    for number, pair in enumerate(parents[np.argsort(parents[:, 0], kind="stable")]):
        mother, father = (population[place].columns for place in pair)
        search.focus(mother)
        child = search.problem.crossover(mother, father, search)
        search.score(mutations[number % len(mutations)](child) if mutations else child)


METHODS: dict[str, SearchMethod] = {
    "hybrid": hybrid_search,
    "local": local_search,
    "genetic": genetic_search,
    "random": random_sampling,
}


def method_for(method: str | SearchMethod) -> SearchMethod:
    """The search method of this name, or a user's own function."""
    if isinstance(method, str):
        return METHODS[method]
    return OwnPart("method", method, (BudgetSpent, ObjectiveError))
