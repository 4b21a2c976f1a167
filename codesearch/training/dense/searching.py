"""Sets up and runs one learner's search, and names the codes that it sends to validation."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.decoders.catalog import decoder_for
from codesearch.codes.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime, until
from codesearch.objectives.terms import ObjectiveError
from codesearch.search.genes import Genes, columns_of
from codesearch.search.params import Limits
from codesearch.search.search import Search
from codesearch.search.state import SearchState
from codesearch.training.dense.budget import size_excess
from codesearch.training.dense.cache import ColumnCache
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.designs import Designer
from codesearch.training.dense.learner_plans import LearnerPlan, Tuned
from codesearch.training.dense.plan import DensePlan
from codesearch.training.dense.problem import DenseProblem, tables_of
from codesearch.training.dense.rivals import NamedCode, unsearched_code
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.scored import Tables
from codesearch.training.dense.starts import starting_blocks, starting_matrices
from codesearch.training.method import Journal
from codesearch.training.searching import best_codes, new_search, run_search


def set_up_search(
    data: RunData, learner: LearnerPlan, state: SearchState
) -> tuple[Search, Designer]:
    """The search, and the designer of its starts."""
    plan, settings, tables = data.plan, data.plan.settings, _tables(data, learner)
    cache, (shortest, longest) = tables.cache, plan.lengths
    designer = cache.trainers.designer(cache.configs[0])
    if not settings.n_columns:  # A free length must allow all starts side by side.
        room = len(cache.configs) * sum(
            one.shape[1] for one in start_codes(learner, designer).values()
        )
        longest = max(longest, min(room, settings.max_columns or room))
    # What a column costs on the search's rows, over what it will on all.
    cost_share = min(1, len(cache.data) / plan.shape.n_rows) ** learner.spec.cost_growth
    max_cost = (settings.max_cost or math.inf) * cost_share
    excess = size_excess(data, learner, tables)
    limits = Limits(shortest, longest, max_cost, plan.max_evaluations, excess)
    problem = DenseProblem(tables, designer.geometry.distances)
    return new_search(
        problem, settings, limits, state, plan.search, learner.spec.has_support
    ), designer


def starts_of(
    plan: DensePlan, learner: LearnerPlan, search: Search, designer: Designer
) -> Iterator[Genes]:
    """A user's own matrix, the learner's starts in each view, and any designs of a set length."""
    settings, limits, given = plan.settings, search.limits, None
    if settings.start_from is not None:
        given = transferred(
            settings.start_from, search.problem.rows.labels, search.problem.distances
        )
    else:
        limits = replace(limits, max_columns=plan.lengths[1])
    designs = (columns_of(one.T) for one in starting_matrices(designer, limits, given, search.rng))
    yield from [] if given is None else [next(designs)]
    # A random design is drawn anew for each view, so that their union has no twins.
    seeds = range(designer.seed, designer.seed + len(search.problem.views))
    by_view = (start_codes(learner, replace(designer, seed=seed)) for seed in seeds)
    yield from starting_blocks([list(own.values()) for own in by_view])
    if plan.starts_from_designs or not learner.starts:
        yield from designs


def start_codes(learner: LearnerPlan, designer: Designer) -> dict[str, Array]:
    """The classical codes that the search starts from."""
    return {name: designer.design(name).entries for name in learner.starts}


def _tables(data: RunData, learner: LearnerPlan) -> Tables:
    settings, labels = data.plan.settings, data.samples.labels
    trainers = data.search_trainers(learner, screening=True)
    configs = learner.configs[: data.plan.most_views]
    views = [config.view for config in configs]
    trainers.views.learn(views, trainers.fold_numbers, trainers.resources.n_threads)
    decoder, loss = settings.first_decoder, settings.usual_loss
    any_code = CodingMatrix.of(FIXED_LENGTH["minimal"](len(labels)))
    if decoder_for(any_code, decoder, loss).training_rows():  # That is too dear for every matrix.
        decoder = PLAIN_DECODER
    is_plain = (decoder, loss) == (PLAIN_DECODER, PLAIN_LOSS)
    new_decoder = None if is_plain else partial(decoder_for, decoder=decoder, loss=loss)
    return Tables(ColumnCache(trainers, configs), labels, data.metric, new_decoder)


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
        starts = starts_of(data.plan, learner, search, designer)
        outcome.stopped = run_search(
            search, starts, settings, partial(journal.keep, learner.name, tuned)
        )
        if state.population:
            outcome.objective = _terms(search, learner)
            outcome.search = None if isinstance(settings.objective, str) else search
            with suppress(OutOfTime):
                outcome.best_configs = _best_configs(
                    tables_of(search), start_codes(learner, designer)
                )
    except (KeyboardInterrupt, ObjectiveError) as failure:
        outcome.failure = failure
    outcome.codes = _best_codes(search, learner) or [unsearched_code(data, learner)]
    outcome.work = {
        "evaluations": state.evaluations,
        "columns_trained": tables_of(search).cache.n_trained,
        "search_seconds": time.monotonic() - started,
    }
    if state.population:
        journal.flush(outcome.codes[0].code, data.samples.labels)
    return outcome


def _best_codes(search: Search, learner: LearnerPlan) -> list[NamedCode]:
    code_of, best = tables_of(search).code_of, best_codes(search)
    return [NamedCode("searched", learner, code_of(one.columns), one.objectives) for one in best]


def _best_configs(tables: Tables, codes: dict[str, Array]) -> dict[str, int]:
    """The view in which each did best on the search's rows."""
    if {"ovo", "ova"} <= codes.keys():
        codes["ovo+ova"] = np.hstack([codes["ovo"], codes["ova"]])

    def loss(entries: Array, config: int) -> float:
        columns = tuple(dict.fromkeys(columns_of(entries.T, config)))
        return DenseCandidate(tables.scored(columns)).holdout.brier_score

    configs = range(len(tables.cache.configs))
    return {name: min(configs, key=partial(loss, entries)) for name, entries in codes.items()}


def _terms(search: Search, learner: LearnerPlan) -> dict[str, Any]:
    with until(math.inf):
        best = DenseCandidate(tables_of(search).scored(search.population[0].columns))
        return {
            "formula": search.objective.formula(best),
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
