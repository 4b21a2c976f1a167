"""Sets up one learner's search, runs it, and names the codes that it sends to validation."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix, ternary_columns
from codesearch.codes.random_codes import sparse_random
from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.decoders.registry import decoder_for
from codesearch.model.designs import Designer
from codesearch.scoring.built_in import built_in
from codesearch.scoring.cache import ColumnCache
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.column import Columns, columns_of
from codesearch.scoring.objectives import Guarded, ObjectiveError
from codesearch.scoring.scored import Problem
from codesearch.search.loop import run_generations
from codesearch.search.methods import method_for
from codesearch.search.moves import weighted_moves
from codesearch.search.params import SearchParams
from codesearch.search.population import first_front, has_front
from codesearch.search.search import Search
from codesearch.search.starts import starting_blocks, starting_matrices
from codesearch.search.state import SearchState
from codesearch.selection.budget import size_excess
from codesearch.selection.entry import Entry
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner, Tuned
from codesearch.selection.limits import search_limits, usual_length
from codesearch.selection.refinement import refined

_FRONT_SIZE = 8
_LONGEST_BLOCK = 500  # columns; a longer design is a rival only
_VIEWS_PARAMS = SearchParams(patience=2, notable_gain=0.06, pool=2500)


@dataclass
class Found:
    """What one learner's search leaves. `failure` is what ended it early."""

    learner: Learner
    entries: list[Entry] = field(default_factory=list)  # the best first
    stopped: str = "skipped"
    history: list[dict[str, Any]] = field(default_factory=list)
    work: dict[str, float] = field(default_factory=dict)
    objective: dict[str, Any] | None = None  # its formula, and the best matrix's terms
    best_configs: dict[str, int] = field(default_factory=dict)  # of the classical blocks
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
                search, _starts(job, learner, search, designer), method,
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


def set_up_search(job: Job, learner: Learner, state: SearchState) -> tuple[Search, Designer, Array]:
    """The search, its designer, and the place of each of its rows in the sample."""
    settings, rows = job.settings, job.rows.searched
    trainers, labels = job.search_trainers(learner, screening=True), job.samples.labels
    shape = CodingMatrix.of(np.empty((len(labels), 0), np.int8))
    if settings.subclasses:
        shape = trainers.designer(learner.configs[0]).design("subclass")
        trainers, order = trainers.by_codeword(shape)
        rows = rows[order]
    is_out_of_fold = (
        learner.has_views and bool(trainers.fold_numbers) and not settings.objective_decides
    )
    # An objective that reads training margins would take whichever view overfits the most.
    configs = (
        learner.configs if is_out_of_fold or settings.views is not None else learner.configs[:1]
    )
    trainers.views.learn(
        [c.view for c in configs],
        trainers.fold_numbers * is_out_of_fold,
        trainers.resources.n_threads,
    )
    cache = ColumnCache(trainers, configs, starts_with_holdout=is_out_of_fold)
    problem = Problem(cache, labels, shape, job.metric, is_out_of_fold, _search_decoder(job, shape))
    designer, data = trainers.designer(configs[0]), trainers.data
    room = (
        len(configs) * sum(b.shape[1] for b in _blocks(learner, designer).values()) * is_out_of_fold
    )
    cost_share = math.pow(min(1, len(data) / len(job.samples.data)), learner.spec.cost_growth)
    limits = search_limits(settings, data.n_codewords, len(data), cost_share, room)
    limits = replace(limits, size_excess=size_excess(job, learner, problem))
    given: dict[str, Any] = {name: getattr(settings, name) for name in ("population", "patience")}
    params = replace(
        _VIEWS_PARAMS if is_out_of_fold else SearchParams(), **{k: v for k, v in given.items() if v}
    )
    search = Search(
        problem, _objective(job, learner, is_out_of_fold), limits, state,
        designer.geometry.distances, weighted_moves(settings.moves, len(configs)), params,
    )  # fmt: skip
    return search, designer, rows


def _search_decoder(job: Job, shape: CodingMatrix) -> Any:
    """A decoder that learns is too dear for every matrix, so the plain one stands in."""
    decoder, loss = job.settings.decoder or PLAIN_DECODER, job.settings.loss or PLAIN_LOSS
    if decoder_for(
        replace(shape, entries=np.ones((len(shape.entries), 1))), decoder, loss
    ).training_rows():
        decoder = PLAIN_DECODER
    is_plain = (decoder, loss) == (PLAIN_DECODER, PLAIN_LOSS)
    return None if is_plain else partial(decoder_for, decoder=decoder, loss=loss)


def _objective(job: Job, learner: Learner, is_out_of_fold: bool) -> Guarded:
    settings, objective = job.settings, job.settings.objective
    if isinstance(objective, str):
        if not learner.spec.has_support:
            job.remarks.note(f"δ is left out: {learner.name} has no support vectors.")
        objective = built_in(objective, settings.weights, learner.spec.has_support, is_out_of_fold)
    parts = objective if isinstance(objective, tuple) else (objective,)
    return Guarded((*parts, lambda candidate: candidate.cost) if settings.pareto else parts)


def _blocks(learner: Learner, designer: Designer) -> dict[str, Array]:
    n_classes = designer.data.n_codewords
    lengths = {"ova": n_classes, "ovo": math.comb(n_classes, 2)}
    names = [name for name in learner.spec.blocks if lengths.get(name, 0) <= _LONGEST_BLOCK]
    return {name: designer.design(name).entries for name in names if learner.has_views}


def _starts(job: Job, learner: Learner, search: Search, designer: Designer) -> Iterator[Columns]:
    settings, problem, limits = job.settings, search.problem, search.limits
    n_classes, given = len(search.distances), None
    if settings.start_from is not None:
        given = transferred(
            settings.start_from, problem.labels, problem.row_classes, search.distances
        )
    longest = min(limits.max_columns, ternary_columns(n_classes))
    if problem.is_out_of_fold and not (settings.n_columns or settings.max_columns):
        longest = usual_length(n_classes) if given is None else longest
    designs = starting_matrices(designer, replace(limits, max_columns=longest), given, search.rng)
    usual = (columns_of(entries.T) for entries in designs)
    if not problem.is_out_of_fold:
        yield from usual
        return
    blocks = list(_blocks(learner, designer).values())
    yield from [next(usual)] if given is not None else []
    starts = starting_blocks(blocks, len(problem.cache.configs))
    is_limited = (
        settings.n_columns or settings.max_columns or settings.has_budget or settings.pareto
    )
    yield from chain(starts, usual if is_limited or not blocks else ())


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
    """Take from the search what later steps need, so that its caches can go. Gives more entries."""
    settings, learner, problem, best = (
        job.settings,
        found.learner,
        search.problem,
        search.population[0],
    )
    if all(math.inf in one.objectives[:1] for one in search.population):
        raise InputError(
            f"The objective was infinite for all {search.state.evaluations:,} matrices, so none is "
            "best. Let it return a finite number that falls as a matrix nears what you want."
        )
    with until(math.inf):
        found.objective = _terms(search, Candidate(problem.scored(best.columns)), learner)
    if not isinstance(settings.objective, str):
        found.judge = search, rows
    if problem.is_out_of_fold and len(problem.cache.configs) > 1 and not settings.subclasses:
        with suppress(OutOfTime):
            found.best_configs = _best_configs(problem, _blocks(learner, designer))
    is_refined = learner.spec.trusts_own_margins and settings.decoder in (None, "learned")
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


def _best_configs(problem: Problem, blocks: dict[str, Array]) -> dict[str, int]:
    if {"ovo", "ova"} <= blocks.keys():
        blocks = blocks | {"ovo+ova": np.hstack([blocks["ovo"], blocks["ova"]])}

    def loss(entries: Array, config: int) -> float:
        columns = tuple(dict.fromkeys(columns_of(entries.T, config)))
        return Candidate(problem.scored(columns)).holdout.brier_score

    configs = range(len(problem.cache.configs))
    return {name: min(configs, key=partial(loss, entries)) for name, entries in blocks.items()}
