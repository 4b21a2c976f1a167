"""From a job and a tuned learner to a search that is ready to run, and its starting matrices."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix, ternary_columns
from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.decoders.decoder import Decoder
from codesearch.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.decoders.registry import decoder_for
from codesearch.model.designs import Designer
from codesearch.scoring.built_in import built_in
from codesearch.scoring.cache import ColumnCache
from codesearch.scoring.column import Columns, columns_of
from codesearch.scoring.objectives import Guarded
from codesearch.scoring.scored import Problem
from codesearch.search.moves import weighted_moves
from codesearch.search.params import OUT_OF_FOLD_PARAMS, SearchParams
from codesearch.search.search import Search
from codesearch.search.starts import starting_blocks, starting_matrices
from codesearch.search.state import SearchState
from codesearch.selection.budget import size_excess
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.limits import search_limits, usual_length
from codesearch.selection.settings import Settings

_LONGEST_BLOCK = 500  # columns; a longer design is a rival only
_BRIEF = 200  # evaluations


def set_up_search(job: Job, learner: Learner, state: SearchState) -> tuple[Search, Designer, Array]:
    """The search, its designer, and the place of each of its rows in the sample."""
    settings, (problem, rows) = job.settings, _problem(job, learner)
    cache, data = problem.cache, problem.cache.data
    designer, room = cache.trainers.designer(cache.configs[0]), 0
    if problem.is_out_of_fold:
        room = len(cache.configs) * sum(b.shape[1] for b in blocks_of(learner, designer).values())
    cost_share = math.pow(min(1, len(data) / len(job.samples.data)), learner.spec.cost_growth)
    limits = search_limits(settings, data.n_codewords, len(data), cost_share, room)
    limits = replace(limits, max_evaluations=_BRIEF) if learner.is_brief else limits
    given: dict[str, Any] = {"population": settings.population, "patience": settings.patience}
    params = OUT_OF_FOLD_PARAMS if problem.is_out_of_fold else SearchParams()
    search = Search(
        problem,
        _objective(job, learner, problem.is_out_of_fold),
        replace(limits, size_excess=size_excess(job, learner, problem)),
        state,
        designer.geometry.distances,
        weighted_moves(settings.moves, len(cache.configs)),
        replace(params, **{name: value for name, value in given.items() if value}),
    )
    return search, designer, rows


def starts_of(
    settings: Settings, learner: Learner, search: Search, designer: Designer
) -> Iterator[Columns]:
    """A user's own matrix comes first. With views, classical blocks replace the usual designs."""
    problem, limits, distances = search.problem, search.limits, search.distances
    given, longest = None, min(limits.max_columns, ternary_columns(len(distances)))
    if settings.start_from is not None:
        given = transferred(settings.start_from, problem.labels, problem.row_classes, distances)
    elif not (settings.n_columns or settings.max_columns):
        longest = usual_length(len(distances))
    designs = starting_matrices(designer, replace(limits, max_columns=longest), given, search.rng)
    usual = (columns_of(entries.T) for entries in designs)
    if problem.is_out_of_fold:
        yield from [] if given is None else [next(usual)]
        # A random design is drawn anew for each view, so that their union has no twins.
        seeds = range(designer.seed, designer.seed + len(problem.cache.configs))
        blocks = [blocks_of(learner, replace(designer, seed=seed)) for seed in seeds]
        yield from starting_blocks([list(own.values()) for own in blocks])
        if blocks[0] and (learner.is_brief or not settings.wants_short_code):
            return
    yield from usual


def blocks_of(learner: Learner, designer: Designer) -> dict[str, Array]:
    """The classical designs that a search of views starts from."""
    n_classes = designer.data.n_codewords
    lengths = {"ova": n_classes, "ovo": math.comb(n_classes, 2)}
    names = [name for name in learner.spec.blocks if lengths.get(name, 0) <= _LONGEST_BLOCK]
    return {name: designer.design(name).entries for name in names}


def _problem(job: Job, learner: Learner) -> tuple[Problem, Array]:
    settings, rows, configs = job.settings, job.rows.searched, learner.configs
    trainers, labels = job.search_trainers(learner, screening=True), job.samples.labels
    shape = CodingMatrix.of(np.ones((len(labels), 1), np.int8))
    if settings.subclasses:
        shape = trainers.designer(configs[0]).design("subclass")
        trainers, order = trainers.by_codeword(shape)
        rows = rows[order]
    folds = trainers.fold_numbers if learner.has_views and not settings.objective_decides else []
    if not folds and settings.views is None:
        configs = configs[:1]  # Training margins would favour whichever view overfits the most.
    trainers.views.learn([config.view for config in configs], folds, trainers.resources.n_threads)
    cache = ColumnCache(trainers, configs, starts_with_holdout=bool(folds))
    return Problem(cache, labels, shape, job.metric, bool(folds), _decoder(settings, shape)), rows


def _decoder(settings: Settings, shape: CodingMatrix) -> Callable[[CodingMatrix], Decoder] | None:
    """A decoder that learns is too dear for every matrix, so the plain one stands in."""
    decoder, loss = settings.first_decoder, settings.usual_loss
    if decoder_for(shape, decoder, loss).training_rows():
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
