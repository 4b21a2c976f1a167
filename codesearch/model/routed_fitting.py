"""From prepared samples to a routed design, and from that to a model."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from codesearch.block_search.bisection import means_of
from codesearch.block_search.block_candidate import BlockCandidate
from codesearch.block_search.block_design import BlockDesign
from codesearch.block_search.block_job import JobRunner
from codesearch.block_search.block_plan import BlockPlan
from codesearch.block_search.fold_roles import CHECK, TUNING, FoldRoles
from codesearch.block_search.joint_view import FeatureKinds
from codesearch.core.arrays import Array
from codesearch.data.distinct import lone_hashes, row_hashes
from codesearch.data.preprocessing import Preprocessor
from codesearch.decisions.experience import Experience
from codesearch.decisions.familiarity import MOST_USUAL, Familiarity
from codesearch.decisions.track_record import MOST_ANSWERS
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.routed_model import RoutedModel
from codesearch.model.samples import Samples


def design_blocks(
    samples: Samples,
    plan: BlockPlan,
    seed: int,
    n_threads: int,
    runner: JobRunner | None = None,
    seconds: float = math.inf,
) -> BlockDesign:
    """The first code, before any search."""
    rng = np.random.default_rng([seed, 20])
    roles = FoldRoles.dealt(samples.data, samples.groups, samples.draws, plan.n_folds, rng)
    kinds = _kinds_of(samples.preprocessor)
    return BlockDesign.of(roles, samples.labels, kinds, plan, rng, n_threads, runner, seconds)


def routed_model(samples: Samples, design: BlockDesign, costs: Array | None) -> RoutedModel:
    """Of the design's code as it stands."""
    origins = samples.distinct.rows.astype(np.int32)
    hashes = lone_hashes(row_hashes(samples.data.X), samples.copies)
    code = replace(design.finished(), vector_weights=samples.data.weights)
    model = RoutedModel(samples.labels, samples.preprocessor, code, origins, hashes, costs)
    return replace(model, experience=_experience(samples, design, model))


def held_out_answers(
    design: BlockDesign, candidate: BlockCandidate, n_classes: int, costs: Array | None, rows: Array
) -> ShortlistAnswers:
    """For these training rows, each as if it had been left out."""
    named = design.training.routing.shortlist.classes[rows]
    return ShortlistAnswers(named, candidate.probabilities(rows), n_classes, costs)


def _experience(samples: Samples, design: BlockDesign, model: RoutedModel) -> Experience:
    """From the rows that no view has learned from."""
    training, candidate = design.training, design.candidate
    roles, routing = training.roles, training.routing
    rows = np.flatnonzero(roles.is_check | roles.is_tuning)
    if not len(rows := np.random.default_rng(0).permutation(rows)[:MOST_ANSWERS]):
        return samples.experience

    answers_of = partial(held_out_answers, design, candidate, len(model.labels), model.costs)
    fold = CHECK if roles.is_check.any() else TUNING
    probes = rows[roles.folds[rows] == fold][:MOST_USUAL]
    centres = means_of(training.projected, routing.subclasses, roles.is_kept_without(fold))
    nearest = centres[routing.shortlist.subclasses[probes, 0]]
    planes = None if routing.linear is None else routing.linear.planes_without_check
    usual = model.oddities(
        answers_of(probes), candidate.table[probes], roles.X[probes], nearest, planes
    )
    rows = rows if roles.draws is None else np.repeat(rows, roles.draws[rows])
    record = samples.track_record(rows, answers_of(rows))
    return replace(samples.experience, record=record, familiarity=Familiarity(usual))


def _kinds_of(preprocessor: Preprocessor) -> FeatureKinds:
    units, spreads = np.ones(preprocessor.n_features_out), preprocessor.spreads
    if len(spreads):  # Back into their own units if they are standardised, and else the reverse.
        units[: len(spreads)] = (spreads / spreads.mean()) ** (1 if preprocessor.scale else -1)
    if preprocessor.is_sparse or not preprocessor.gives_sparse:
        return FeatureKinds(units)
    sizes = preprocessor.part_sizes
    encoded = [one.kind == "encoded" for one in preprocessor.derived for _ in one.sizes]
    marks = np.pad(
        encoded, (len(spreads) + len(preprocessor.categories), len(preprocessor.flagged))
    )
    is_encoded = np.repeat(marks, sizes) if any(encoded) else None
    return FeatureKinds(units, np.repeat(np.arange(len(sizes)), sizes), len(spreads), is_encoded)
