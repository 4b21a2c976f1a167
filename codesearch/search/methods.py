"""The search methods. One call of a method is one generation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codesearch.codes.matrix import usable_columns
from codesearch.codes.repair import random_signs
from codesearch.core.own_parts import OwnPart
from codesearch.objectives.terms import ObjectiveError
from codesearch.search.genes import Column, Columns, columns_of
from codesearch.search.moves import Proposal
from codesearch.search.population import Individual
from codesearch.search.search import BudgetSpent, Search
from codesearch.training.dense.candidate import Candidate
from codesearch.training.dense.scored import ScoredMatrix

Method = Callable[[Search], Any]


def breed(search: Search, n_children: int, mutations: list[Proposal]) -> None:
    """Score children of parents chosen by tournament, each with one of the mutations."""
    rng, population, params, limits = search.rng, search.population, search.params, search.limits
    # DEAP's own tournament would draw from the global generator.
    draws = rng.integers(len(population), size=(n_children, 2, params.tournament))
    parents = np.sort(draws.min(axis=2), axis=1)
    for number, pair in enumerate(parents[np.argsort(parents[:, 0], kind="stable")]):
        mother, father = (population[place].columns for place in pair)
        search.focus(mother)
        child = crossover(mother, father, params.crossover_stop, rng)
        if mutations:
            arriving, parent = mutations[number % len(mutations)]
            leaving = parent if parent and parent in child else child[rng.integers(len(child))]
            child, draw = swapped(child, leaving, arriving), rng.random()
            if draw < params.resize_chance and limits.min_columns < limits.max_columns:
                child = (*child, leaving) if draw < params.resize_chance / 2 else child[1:]
        search.score(child)


def crossover(mother: Columns, father: Columns, stop: float, rng: np.random.Generator) -> Columns:
    """The mother, with a few of the columns that the father lacks replaced by his own."""
    shared = set(mother).intersection(father)
    hers, his = ([one for one in parent if one not in shared] for parent in (mother, father))
    count = min(len(hers), len(his), int(rng.geometric(stop)))
    leaving = {hers[place] for place in rng.permutation(len(hers))[:count]}
    arriving = [his[place] for place in rng.permutation(len(his))[:count]]
    return (*(column for column in mother if column not in leaving), *arriving)


def swapped(columns: Columns, leaving: Column, arriving: Column) -> Columns:
    """With one column in place of another."""
    place = columns.index(leaving)
    return (*columns[:place], arriving, *columns[place + 1 :])


def local_search(search: Search) -> None:
    """Swap new columns, then known ones, into a leading matrix, and keep each improvement."""
    rng, params, current = search.rng, search.params, search.leader()
    scored = search.focus(current.columns)
    proposals, pool = search.new_columns(scored), list(search.state.pool)
    known = [
        Proposal(pool[place], None) for place in rng.integers(len(pool), size=params.pool_swaps)
    ]
    search.problem.cache.get([proposal.column for proposal in known])
    weakest = _weakest_first(scored, search)
    for column in weakest:  # A search starts from whole classical codes, most of which can go.
        current = _best_of([_without(current.columns, column)], current, search)
    weakest = [column for column in weakest if column in current.columns]
    ranks = (rng.random((len(proposals) + len(known), params.places)) ** 3).tolist()  # mostly low
    for number, (arriving, parent) in enumerate(proposals + known):
        if arriving in (columns := current.columns):
            continue
        own_ranks = ranks[number][: params.places if number < len(proposals) else 1]
        weak = [weakest[int(len(weakest) * rank)] for rank in own_ranks]
        trials = [
            swapped(columns, one, arriving) for one in (parent, *weak) if one and one in columns
        ]
        if len(columns) < search.limits.max_columns:
            trials.append((*columns, arriving))
        if number % params.drop_every == 0:
            trials.append(_without(columns, weak[0]))
        if (best := _best_of(trials, current, search)) is not current:
            current, members = best, set(best.columns)
            weakest = [column for column in (*weakest, arriving) if column in members]


def genetic_search(search: Search) -> None:
    """Breed children by crossover of whole columns, with new columns as mutations."""
    breed(search, search.params.brood, search.new_columns(search.focus(search.leader().columns)))


def hybrid_search(search: Search) -> None:
    """Crossover, then a local search from the best."""
    breed(search, search.params.children, [])
    search.select()
    local_search(search)


def random_sampling(search: Search) -> None:
    """Score random matrices of a pool of random columns: the floor for the other methods."""
    rng, params, n_configs = search.rng, search.params, len(search.problem.cache.configs)
    shape = params.new_columns, len(search.distances)
    drawn = usable_columns(random_signs(shape, rng.uniform(0, params.most_zeros), rng))
    search.add_to_pool(columns_of(drawn, len(search.state.history) % n_configs))
    pool = list(search.state.pool)
    for _ in range(params.brood):
        places = rng.choice(len(pool), min(search.limits.max_columns, len(pool)), replace=False)
        search.score(tuple(pool[place] for place in places))


METHODS: dict[str, Method] = {
    "hybrid": hybrid_search,
    "local": local_search,
    "genetic": genetic_search,
    "random": random_sampling,
}


def method_for(method: str | Method) -> Method:
    """From a name, or a user's own function."""
    if isinstance(method, str):
        return METHODS[method]
    return OwnPart("method", method, (BudgetSpent, ObjectiveError))


def _best_of(trials: list[Columns], current: Individual, search: Search) -> Individual:
    better = [one for one in map(search.score, trials) if one and one.improves_on(current)]
    if better:
        search.focus((current := min(better, key=Individual.rank)).columns)
    return current


def _weakest_first(scored: ScoredMatrix, search: Search) -> list[Column]:
    """The columns, by how little the error rises without each."""
    columns = tuple(scored.columns)
    if not 1 < len(columns) <= search.params.pool_swaps:
        return [columns[place] for place in search.rng.permutation(len(columns))]
    rest = (Candidate(scored.varied(_without(columns, column))) for column in columns)
    errors = [one.holdout.brier_score for one in rest]
    return [columns[place] for place in np.argsort(errors, kind="stable")]


def _without(columns: Columns, leaving: Column) -> Columns:
    return tuple(column for column in columns if column != leaving)
