"""One generation of each search method."""

from collections.abc import Callable

import numpy as np
from deap import tools

from codesearch.codes.matrix import usable_columns
from codesearch.codes.repair import random_signs
from codesearch.core.arrays import Array
from codesearch.scoring.cache import Key, keys_of
from codesearch.scoring.candidate import Candidate
from codesearch.search.arena import Arena
from codesearch.search.moves import Proposal, propose
from codesearch.search.state import Individual

POPULATION = 12
_POOL = 1000
# For one generation. They are fixed, so that the result does not follow the threads.
_NEW_COLUMNS = 24
_POOL_SWAPS = 300
_CHILDREN = 40

Matrix = tuple[Key, ...]


def local_search(arena: Arena, distances: Array) -> None:
    """Swap new columns, then known ones, into a leading matrix, and keep each improvement."""
    rng, limits = arena.state.rng, arena.limits
    current = _leader(arena)
    candidate = arena.focus(current.keys)
    proposals = _new_columns(arena, candidate, distances)
    pool = list(arena.state.pool)
    known = [Proposal(pool[place], None) for place in rng.integers(len(pool), size=_POOL_SWAPS)]
    arena.problem.cache.get([proposal.key for proposal in known])
    weakest = _weakest_first(candidate, rng)
    # Cubes favour the weakest. A new column cost a fit, so it is tried in more places.
    ranks = (rng.random((len(proposals) + len(known), 3)) ** 3).tolist()
    for number, proposal in enumerate(proposals + known):
        if proposal.key in current.keys:
            continue
        own_ranks = ranks[number][: 3 if number < len(proposals) else 1]
        leaving = [proposal.parent, *[weakest[int(len(weakest) * rank)] for rank in own_ranks]]
        trials = [
            _swapped(current.keys, key, proposal.key) for key in leaving if key in current.keys
        ]
        if len(current.keys) < limits.max_columns:
            trials.append((*current.keys, proposal.key))
        if number % 8 == 0:
            trials.append(tuple(key for key in current.keys if key != leaving[1]))
        scored = [one for one in map(arena.score, trials) if one and one.improves_on(current)]
        if scored:
            current = min(scored, key=lambda one: one.values)
            arena.focus(current.keys)
            weakest = [key for key in weakest if key in current.keys]
            weakest += [proposal.key] * (proposal.key in current.keys)


def genetic_search(arena: Arena, distances: Array) -> None:
    """Breed children by crossover of whole columns, with new columns as mutations."""
    proposals = _new_columns(arena, arena.focus(_leader(arena).keys), distances)
    _breed(arena, 10 * _CHILDREN, proposals)


def hybrid_search(arena: Arena, distances: Array) -> None:
    """Crossover, then a local search from the best."""
    _breed(arena, _CHILDREN, [])
    select(arena)
    local_search(arena, distances)


def random_sampling(arena: Arena, distances: Array) -> None:
    """Score random matrices of a pool of random columns: the floor for the other methods."""
    rng, length = arena.state.rng, arena.limits.max_columns
    drawn = random_signs((_NEW_COLUMNS, len(distances)), rng.uniform(0, 0.9), rng)
    _add_to_pool(arena, keys_of(usable_columns(drawn)))
    pool = list(arena.state.pool)
    for _ in range(10 * _CHILDREN):
        places = rng.choice(len(pool), min(length, len(pool)), replace=False)
        arena.score(tuple(pool[place] for place in places))


GENERATIONS: dict[str, Callable[[Arena, Array], None]] = {
    "hybrid": hybrid_search,
    "local": local_search,
    "genetic": genetic_search,
    "random": random_sampling,
}


def select(arena: Arena) -> None:
    """Merge the matrices just scored into the population, the best first."""
    state = arena.state
    everyone, arena.scored = state.population + arena.scored, []
    if everyone and len(everyone[0].values) > 2:
        within_limit = [one for one in everyone if one.values[0] == 0]
        size = 2 * POPULATION
        chosen = (
            tools.selNSGA2(within_limit, size) if within_limit else tools.selBest(everyone, size)
        )
        state.population = sorted(chosen, key=lambda one: one.values)
        return
    # Near copies of the best would leave crossover nothing to mix.
    state.population = []
    for one in tools.selBest(everyone, len(everyone)):
        own = set(one.keys)
        if all(len(own.difference(kept.keys)) > len(own) // 5 for kept in state.population):
            state.population.append(one)
            if len(state.population) == POPULATION:
                break


def crossover(mother: Matrix, father: Matrix, rng: np.random.Generator) -> Matrix:
    """The mother, with a few of the columns that the father lacks replaced by his own."""
    shared = set(mother).intersection(father)
    hers, his = ([k for k in parent if k not in shared] for parent in (mother, father))
    count = min(len(hers), len(his), int(rng.geometric(0.35)))
    leaving = {hers[place] for place in rng.permutation(len(hers))[:count]}
    arriving = [his[place] for place in rng.permutation(len(his))[:count]]
    return (*(key for key in mother if key not in leaving), *arriving)


def _breed(arena: Arena, n_children: int, mutations: list[Proposal]) -> None:
    rng, population = arena.state.rng, arena.state.population
    # DEAP's own tournament would draw from the global generator.
    parents = np.sort(rng.integers(len(population), size=(n_children, 2, 3)).min(axis=2), axis=1)
    for number, (mother, father) in enumerate(parents[np.argsort(parents[:, 0], kind="stable")]):
        arena.focus(population[mother].keys)
        child = crossover(population[mother].keys, population[father].keys, rng)
        if mutations:
            mutation = mutations[number % len(mutations)]
            leaving = (
                mutation.parent if mutation.parent in child else child[rng.integers(len(child))]
            )
            change = rng.random()
            child = _swapped(child, leaving, mutation.key)
            if change < 0.2 and arena.limits.min_columns < arena.limits.max_columns:
                child = (*child, leaving) if change < 0.1 else child[1:]
        arena.score(child)


def _leader(arena: Arena) -> Individual:
    """The best matrix or, on a front, any of them."""
    population = arena.state.population
    is_front = len(population[0].values) > 2
    return population[arena.state.rng.integers(len(population)) if is_front else 0]


def _new_columns(arena: Arena, candidate: Candidate, distances: Array) -> list[Proposal]:
    proposals = propose(candidate, distances, _NEW_COLUMNS, arena.state.pool, arena.state.rng)
    _add_to_pool(arena, tuple(proposal.key for proposal in proposals))
    return proposals


def _add_to_pool(arena: Arena, keys: Matrix) -> None:
    pool = arena.state.pool
    arena.problem.cache.get(keys)
    pool.update(dict.fromkeys(keys))
    for key in list(pool)[: max(0, len(pool) - _POOL)]:
        del pool[key]


def _weakest_first(candidate: Candidate, rng: np.random.Generator) -> list[Key]:
    """The columns, by how little the smoothed error rises without each."""
    keys = list(candidate._keys)
    if not 1 < len(keys) <= _POOL_SWAPS:
        return [keys[place] for place in rng.permutation(len(keys))]
    rises = [candidate._varied([k for k in keys if k != key]).smoothed_error for key in keys]
    return [keys[place] for place in np.argsort(rises, kind="stable")]


def _swapped(keys: Matrix, leaving: Key | None, arriving: Key) -> Matrix:
    place = keys.index(leaving)
    return (*keys[:place], arriving, *keys[place + 1 :])
