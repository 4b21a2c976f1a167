"""Breeds matrices from the population, by swapping whole columns."""

import numpy as np

from codesearch.scoring.column import Column, Columns
from codesearch.search.moves import Proposal
from codesearch.search.search import Search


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
