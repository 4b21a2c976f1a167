"""Runs one learner's search, and names the codes that it sends to validation."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.random_codes import sparse_random
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.model.designs import Designer
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.column import columns_of
from codesearch.scoring.objectives import ObjectiveError
from codesearch.search.loop import run_generations
from codesearch.search.methods import method_for
from codesearch.search.population import first_front, has_front
from codesearch.search.search import Search
from codesearch.search.state import SearchState
from codesearch.selection.entry import Entry
from codesearch.selection.heats import Heats, run_heats
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner, Tuned
from codesearch.selection.limits import search_limits
from codesearch.selection.refinement import refined
from codesearch.selection.search_setup import set_up_search, starts_of

_FRONT_SIZE = 8


@dataclass
class Found:
    """What one learner's search leaves. `failure` is what ended it early."""

    learner: Learner
    entries: list[Entry] = field(default_factory=list)  # the best first
    stopped: str = "skipped"
    history: list[dict[str, Any]] = field(default_factory=list)
    work: dict[str, float] = field(default_factory=dict)
    objective: dict[str, Any] | None = None  # its formula, and the best matrix's terms
    heats: Heats = field(default_factory=Heats)
    judge: tuple[Search, Array] | None = None  # for a user's objective, with its sample rows
    failure: BaseException | None = None


def searched(
    job: Job, learner: Learner, tuned: Tuned, state: SearchState | None, deadline: float
) -> Found:
    """Search from the state, or from the start. Ctrl-C leaves the best so far."""
    settings, started = job.settings, time.monotonic()
    state = state or SearchState(np.random.default_rng([settings.random_state, 3]))
    search, designer, rows = set_up_search(job, learner, state)
    found = Found(learner, stopped="interrupted", history=state.history)
    extra, searched_at = [], None
    method = method_for(settings.method)
    try:
        with until(deadline):
            found.stopped = run_generations(
                search, starts_of(settings, learner, search, designer), method,
                is_patient=settings.max_evaluations is not None and settings.patience is None,
                callbacks=settings.callbacks, keep=partial(job.journal.keep, learner.name, tuned),
            )  # fmt: skip
            searched_at = time.monotonic()
            if state.population:
                extra = _conclude(job, found, search, designer, rows)
    except (KeyboardInterrupt, ObjectiveError) as failure:
        found.failure = failure
    found.entries = _entries(job, learner, search) + extra
    found.work = {
        "evaluations": state.evaluations,
        "columns_trained": search.problem.cache.n_trained,
        "search_seconds": (searched_at or time.monotonic()) - started,
    }
    if state.population:
        job.journal.flush(found.entries[0].code, job.samples.labels)
    return found


def _entries(job: Job, learner: Learner, search: Search) -> list[Entry]:
    """The best matrix, or points spread along the front; a random one if none was scored."""
    problem, chosen = search.problem, search.population[:1]
    if not chosen:
        n_codewords, rng = len(search.distances), np.random.default_rng(0)
        entries = sparse_random(
            n_codewords, search_limits(job.settings, n_codewords).max_columns, rng
        )
        return [Entry("sparse", learner, problem.code_of(columns_of(entries.T)), ())]
    if has_front(search.population):
        front = first_front(search.population)
        places = np.unique(np.linspace(0, len(front) - 1, _FRONT_SIZE).round().astype(int))
        chosen = [front[place] for place in places]
    return [
        Entry("searched", learner, problem.code_of(one.columns), one.objectives) for one in chosen
    ]


def _conclude(
    job: Job, found: Found, search: Search, designer: Designer, rows: Array
) -> list[Entry]:
    """Take what later steps need, so that the search's caches can go. Gives more entries."""
    settings, learner, problem = job.settings, found.learner, search.problem
    if all(math.inf in one.objectives[:1] for one in search.population):
        raise InputError(
            f"The objective was infinite for all {search.state.evaluations:,} matrices, so none is "
            "best. Let it return a finite number that falls as a matrix nears what you want."
        )
    with until(math.inf):
        found.objective = _terms(
            search, Candidate(problem.scored(search.population[0].columns)), learner
        )
    if not isinstance(settings.objective, str):
        found.judge = search, rows
    if problem.is_out_of_fold and not settings.subclasses:
        with suppress(OutOfTime):
            found.heats = run_heats(job, learner, problem, designer)
    is_refined = learner.spec.trusts_own_margins and settings.decoder in (None, "learned")
    is_refined &= not learner.is_brief
    if is_refined and not settings.objective_decides and (columns := refined(search, designer)):
        return [Entry("refined", learner, problem.code_of(columns), ())]
    return []


def _terms(search: Search, best: Candidate, learner: Learner) -> dict[str, Any]:
    has_delta = learner.spec.has_support
    return {
        "formula": getattr(search.objective.objectives[0], "formula", None),
        "values": search.population[0].objectives,
        "n_columns": best.n_columns,
        "training_error": best.training_error,
        "smoothed_error": best.smoothed_error,
        "brier_score": best.holdout.brier_score if search.problem.is_out_of_fold else None,
        "min_distance": best.min_distance,
        "min_distance_normalized": best.min_distance / best.n_columns,
        "delta": best.delta if has_delta else None,
        "delta_normalized": best.delta_normalized if has_delta else None,
    }
