"""Runs one learner's search, and names the codes that it sends to validation."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.column import columns_of
from codesearch.scoring.objectives import ObjectiveError
from codesearch.scoring.scored import Problem
from codesearch.search.loop import run_generations
from codesearch.search.methods import method_for
from codesearch.search.population import first_front, has_front
from codesearch.search.search import Search
from codesearch.search.state import SearchState
from codesearch.selection.journal import Journal
from codesearch.selection.learner_plans import LearnerPlan, Tuned
from codesearch.selection.rivals import NamedCode, unsearched_code
from codesearch.selection.run_data import RunData
from codesearch.selection.search_setup import set_up_search, start_codes, starts_of

_FRONT_SIZE = 8


@dataclass
class SearchOutcome:
    """What one learner's search leaves. `failure` is what ended it early."""

    learner: LearnerPlan
    codes: list[NamedCode] = field(default_factory=list)  # the best first
    stopped: str = "skipped"
    history: list[dict[str, Any]] = field(default_factory=list)
    work: dict[str, float] = field(default_factory=dict)
    objective: dict[str, Any] | None = None  # its formula, and the best matrix's terms
    best_configs: dict[str, int] = field(default_factory=dict)  # of the codes that it started from
    search: Search | None = None  # kept only for a user's objective, which has more to say
    failure: BaseException | None = None


def search_codes(
    data: RunData, learner: LearnerPlan, tuned: Tuned, journal: Journal
) -> SearchOutcome:
    """Search from the journal's state, or from the start. Ctrl-C leaves the best so far."""
    settings, started = data.plan.settings, time.monotonic()
    state = journal.recall(learner.name)[1]
    state = state or SearchState(np.random.default_rng([settings.random_state, 3]))
    with until(math.inf):
        search, designer = set_up_search(data, learner, state)
    outcome = SearchOutcome(learner, stopped="interrupted", history=state.history)
    try:
        outcome.stopped = run_generations(
            search,
            starts_of(data.plan, learner, search, designer),
            method_for(settings.method),
            is_patient=settings.max_evaluations is not None and settings.patience is None,
            callbacks=settings.callbacks,
            keep=partial(journal.keep, learner.name, tuned),
        )
        if state.population:
            outcome.objective = _terms(search, learner)
            outcome.search = None if isinstance(settings.objective, str) else search
            with suppress(OutOfTime):
                outcome.best_configs = _best_configs(search.problem, start_codes(learner, designer))
    except (KeyboardInterrupt, ObjectiveError) as failure:
        outcome.failure = failure
    outcome.codes = _best_codes(search, learner) or [unsearched_code(data, learner)]
    outcome.work = {
        "evaluations": state.evaluations,
        "columns_trained": search.problem.cache.n_trained,
        "search_seconds": time.monotonic() - started,
    }
    if state.population:
        journal.flush(outcome.codes[0].code, data.samples.labels)
    return outcome


def _best_codes(search: Search, learner: LearnerPlan) -> list[NamedCode]:
    """The best matrix, or points spread along the front."""
    best, code_of = search.population[:1], search.problem.code_of
    if best and has_front(search.population):
        front = first_front(search.population)
        places = np.unique(np.linspace(0, len(front) - 1, _FRONT_SIZE).round().astype(int))
        best = [front[place] for place in places]
    return [NamedCode("searched", learner, code_of(one.columns), one.objectives) for one in best]


def _best_configs(problem: Problem, codes: dict[str, Array]) -> dict[str, int]:
    """The view in which each did best on the search's rows."""
    if {"ovo", "ova"} <= codes.keys():
        codes["ovo+ova"] = np.hstack([codes["ovo"], codes["ova"]])

    def loss(entries: Array, config: int) -> float:
        columns = tuple(dict.fromkeys(columns_of(entries.T, config)))
        return Candidate(problem.scored(columns)).holdout.brier_score

    configs = range(len(problem.cache.configs))
    return {name: min(configs, key=partial(loss, entries)) for name, entries in codes.items()}


def _terms(search: Search, learner: LearnerPlan) -> dict[str, Any]:
    if all(one.objectives[0] == math.inf for one in search.population):
        raise InputError(
            f"The objective was infinite for all {search.state.evaluations:,} matrices, so none is "
            "best. Let it return a finite number that falls as a matrix nears what you want."
        )
    with until(math.inf):
        best = Candidate(search.problem.scored(search.population[0].columns))
        return {
            "formula": getattr(search.objective.objectives[0], "formula", None),
            "values": search.population[0].objectives,
            "n_columns": best.n_columns,
            "training_error": best.training_error,
            "smoothed_error": best.smoothed_error,
            "brier_score": best.holdout.brier_score,
            "min_distance": best.min_distance,
            "min_distance_normalized": best.min_distance / best.n_columns,
            "delta": best.delta if learner.spec.has_support else None,
            "delta_normalized": best.delta_normalized if learner.spec.has_support else None,
        }
