"""Sets up and runs any method's search, as the settings steer it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.stopping import until
from codesearch.objectives.built_in import built_in
from codesearch.objectives.terms import Guarded, ObjectiveError
from codesearch.search.genes import Genes
from codesearch.search.loop import run_generations
from codesearch.search.methods import method_for
from codesearch.search.moves import weighted_moves
from codesearch.search.params import Limits, SearchParams
from codesearch.search.population import Individual, first_front, has_front
from codesearch.search.search import Problem, Search
from codesearch.search.state import SearchState
from codesearch.training.settings import Settings

_FRONT_SIZE = 8


def new_search(
    problem: Problem,
    settings: Settings,
    limits: Limits,
    state: SearchState,
    params: SearchParams,
    has_delta: bool = True,
) -> Search:
    """A search with the user's objective and moves."""
    objective = settings.objective
    if isinstance(objective, str):
        objective = built_in(objective, settings.weights, has_delta)
    parts = objective if isinstance(objective, tuple) else (objective,)
    guarded = Guarded((*parts, lambda candidate: candidate.cost) if settings.pareto else parts)
    moves = weighted_moves(settings.moves, len(problem.views))
    return Search(problem, guarded, limits, state, moves, params)


def steered(params: SearchParams, settings: Settings) -> SearchParams:
    """The parameters, with the population and the patience that the user gave."""
    given = {name: getattr(settings, name) for name in ("population", "patience")}
    return replace(params, **{name: value for name, value in given.items() if value})


def run_search(
    search: Search,
    starts: Iterable[Genes],
    settings: Settings,
    keep: Callable[[SearchState], None] = lambda _: None,
) -> str:
    """Search with the user's method and callbacks, and say why it stopped."""
    is_patient = settings.max_evaluations is not None and settings.patience is None
    stopped = run_generations(
        search,
        starts,
        method_for(settings.method),
        is_patient=is_patient,
        callbacks=settings.callbacks,
        keep=keep,
    )
    if search.population and all(one.objectives[0] == math.inf for one in search.population):
        raise InputError(
            f"The objective was infinite for all {search.state.evaluations:,} matrices, so none is "
            "best. Let it return a finite number that falls as a matrix nears what you want."
        )
    return stopped


def best_codes(search: Search) -> list[Individual]:
    """The best code, or points spread along the front; none if nothing was scored."""
    if not has_front(search.population):
        return search.population[:1]
    front = first_front(search.population)
    places = np.unique(np.linspace(0, len(front) - 1, _FRONT_SIZE).round().astype(int))
    return [front[place] for place in places]


def search_until(
    deadline: float, search: Search, first: Genes, starts: Iterable[Genes], settings: Settings
) -> tuple[str, BaseException | None]:
    """Why the search stopped, or else what cut it short. The first code is scored in any case."""
    try:
        search.score(first)
        with until(deadline):
            return run_search(search, starts, settings), None
    except (KeyboardInterrupt, ObjectiveError) as error:
        if not search.population:
            raise
        return "", error
