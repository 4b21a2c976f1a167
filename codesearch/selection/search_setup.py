"""From a tuned learner to a search that is ready to run, and its starting matrices."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.named import FIXED_LENGTH
from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.decoders.known_decoders import decoder_for
from codesearch.model.designs import Designer
from codesearch.scoring.built_in import built_in
from codesearch.scoring.cache import ColumnCache
from codesearch.scoring.column import Columns, columns_of
from codesearch.scoring.objectives import Guarded
from codesearch.scoring.scored import Problem
from codesearch.search.moves import weighted_moves
from codesearch.search.params import Limits
from codesearch.search.search import Search
from codesearch.search.starts import starting_blocks, starting_matrices
from codesearch.search.state import SearchState
from codesearch.selection.budget import size_excess
from codesearch.selection.learner_plans import LearnerPlan
from codesearch.selection.plan import Plan
from codesearch.selection.run_data import RunData


def set_up_search(
    data: RunData, learner: LearnerPlan, state: SearchState
) -> tuple[Search, Designer]:
    """The search, and the designer of its starts."""
    plan, settings, problem = data.plan, data.plan.settings, _problem(data, learner)
    cache, (shortest, longest) = problem.cache, plan.lengths
    designer = cache.trainers.designer(cache.configs[0])
    if not settings.n_columns:  # A free length must allow all starts side by side.
        room = len(cache.configs) * sum(
            one.shape[1] for one in start_codes(learner, designer).values()
        )
        longest = max(longest, min(room, settings.max_columns or room))
    # What a column costs on the search's rows, over what it will on all.
    cost_share = min(1, len(cache.data) / plan.shape.n_rows) ** learner.spec.cost_growth
    max_cost, excess = (
        (settings.max_cost or math.inf) * cost_share,
        size_excess(data, learner, problem),
    )
    limits = Limits(shortest, longest, max_cost, plan.max_evaluations, excess)
    objective = settings.objective
    if isinstance(objective, str):
        objective = built_in(objective, settings.weights, learner.spec.has_support)
    parts = objective if isinstance(objective, tuple) else (objective,)
    guarded = Guarded((*parts, lambda candidate: candidate.cost) if settings.pareto else parts)
    moves, distances = (
        weighted_moves(settings.moves, len(cache.configs)),
        designer.geometry.distances,
    )
    return Search(problem, guarded, limits, state, distances, moves, plan.search), designer


def starts_of(
    plan: Plan, learner: LearnerPlan, search: Search, designer: Designer
) -> Iterator[Columns]:
    """A user's own matrix, the learner's starts in each view, and any designs of a set length."""
    settings, limits, given = plan.settings, search.limits, None
    if settings.start_from is not None:
        given = transferred(settings.start_from, search.problem.labels, search.distances)
    else:
        limits = replace(limits, max_columns=plan.lengths[1])
    designs = (columns_of(one.T) for one in starting_matrices(designer, limits, given, search.rng))
    yield from [] if given is None else [next(designs)]
    # A random design is drawn anew for each view, so that their union has no twins.
    seeds = range(designer.seed, designer.seed + len(search.problem.cache.configs))
    by_view = (start_codes(learner, replace(designer, seed=seed)) for seed in seeds)
    yield from starting_blocks([list(own.values()) for own in by_view])
    if plan.starts_from_designs or not learner.starts:
        yield from designs


def start_codes(learner: LearnerPlan, designer: Designer) -> dict[str, Array]:
    """The classical codes that the search starts from."""
    return {name: designer.design(name).entries for name in learner.starts}


def _problem(data: RunData, learner: LearnerPlan) -> Problem:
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
    return Problem(ColumnCache(trainers, configs), labels, data.metric, new_decoder)
