"""From prepared samples to a routed design, and from that to a model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows
from codesearch.core.threads import serial_blas
from codesearch.data.preprocessing import Preprocessor
from codesearch.learners.trainer import TrainingSet
from codesearch.model.answers import Answers, ShortlistAnswers
from codesearch.model.decisions.profile import MOST_USUAL, Familiarity, Profile
from codesearch.model.decisions.track_record import MOST_ANSWERS
from codesearch.model.model import Model, with_scorer
from codesearch.model.routed.scorer import LearnedRows, RoutedScorer, routed_scorer
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.importances import error_rises, rows_to_shuffle
from codesearch.training.recording import with_record
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.design import BlockDesign
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.roles import CHECK, TUNING, FoldRoles
from codesearch.training.routed.subclasses import means_of
from codesearch.training.routed.views import FeatureKinds
from codesearch.training.samples import Samples

_FEW = 30  # held-out rows


def fit_blocks(
    samples: Samples, costs: Array | None, decoder: Any, seed: int, n_threads: int
) -> Model:
    """The model of the first code of blocks, without a search."""
    samples = samples.for_router()
    plan = BlockPlan.of(len(samples.data), len(samples.labels))
    with serial_blas():
        design = design_blocks(samples, plan, seed, n_threads, decoder=decoder)
    return routed_model(samples, design, costs)


def design_blocks(
    samples: Samples, plan: BlockPlan, seed: int, n_threads: int, **more: Any
) -> BlockDesign:
    """The first code, before any search. `more` is for `BlockDesign.of`."""
    rng = np.random.default_rng([seed, 20])
    roles = FoldRoles.dealt(
        samples.data, samples.groups, samples.draws, plan.n_folds, rng, samples.is_hint
    )
    kinds = _kinds_of(samples.preprocessor)
    return BlockDesign.of(roles, samples.labels, kinds, plan, rng, n_threads, **more)


def routed_model(samples: Samples, design: BlockDesign, costs: Array | None) -> Model:
    """Of the design's code as it stands."""
    origins = samples.distinct.rows.astype(np.int32)
    places = samples.distinct.position.astype(np.int32)
    shares = samples.distinct.share.astype(np.float32)
    learned = LearnedRows(samples.keys, places, shares)
    code = replace(design.finished(), vector_weights=samples.data.weights)
    model = Model(samples.labels, samples.preprocessor, RoutedScorer(code, origins, learned, costs))
    return replace(model, profile=_profile(samples, design, routed_scorer(model)))


def held_out_answers(
    samples: Samples,
    design: BlockDesign,
    candidate: BlockCandidate,
    costs: Array | None,
    is_drawn: Array,
) -> HeldOutAnswers:
    """Of the rows that are drawn, and of all that repeat or are alone in their class."""
    roles, named = design.training.roles, design.training.routing.shortlist.classes
    rows = np.flatnonzero((is_drawn | roles.is_lone) & (roles.folds >= 0) | roles.is_repeated)

    def answers_of(entries: Array) -> ShortlistAnswers:
        own = rows[entries]
        return ShortlistAnswers(
            named[own], candidate.probabilities(own), len(samples.labels), costs
        )

    return HeldOutAnswers(samples, rows, samples.n_draws[rows], answers_of, samples.lookups)


def _profile(samples: Samples, design: BlockDesign, scorer: RoutedScorer) -> Profile:
    """From the rows that no view has learned from."""
    training, candidate, rng = design.training, design.candidate, np.random.default_rng(0)
    roles, routing = training.roles, training.routing
    is_drawn = roles.is_check | roles.is_tuning
    is_drawn &= rng.random(len(is_drawn)) * is_drawn.sum() < MOST_ANSWERS
    held_out = held_out_answers(samples, design, candidate, scorer.costs, is_drawn)

    def refit(rows: Array) -> Callable[[Rows], Answers]:
        is_out = np.isin(np.arange(len(samples.data)), rows)
        planes = None if routing.linear is None else routing.linear.refit(~is_out)
        code = design.without(scorer.routed, is_out, planes, range(len(scorer.routed.blocks)))
        return replace(scorer, routed=code).answers

    profile = with_record(samples.profile, held_out, refit)
    rows, fold = held_out.rows, CHECK if (roles.is_check & ~roles.is_lone).any() else TUNING
    odds = np.where(
        roles.folds[rows] == fold, 1.0, roles.is_repeated[rows] * held_out.counts / roles.n_folds
    )
    if (
        profile.lookups
        and "repeats" in profile.lookups.tables
        and (roles.folds == fold).sum() > _FEW
    ):
        odds *= ~roles.is_repeated[rows]  # A row that is looked up is familiar by that alone.
    if not (odds := odds * ~roles.is_lone[rows]).any():
        return replace(profile, record=None)
    marks = np.linspace(0, odds.sum(), int(np.clip(odds.sum(), 1, MOST_USUAL)), endpoint=False)
    entries = np.searchsorted(np.cumsum(odds), marks, side="right")
    probes, answers = rows[entries], held_out.of_columns(entries)
    assert isinstance(answers, ShortlistAnswers)
    centres = means_of(training.projected, routing.subclasses, roles.is_kept_without(fold))
    is_lacking = roles.folds[probes, None] >= 0
    named = routing.shortlist.subclasses[probes, 0]
    nearest = np.where(is_lacking, centres[named], routing.router.centres[named])
    planes = None if routing.linear is None else routing.linear.planes_without_check
    usual = scorer.novelty(answers, candidate.table[probes], roles.X[probes], nearest, planes)
    return replace(profile, familiarity=Familiarity(usual))


def _kinds_of(preprocessor: Preprocessor) -> FeatureKinds:
    units, spreads = np.ones(preprocessor.n_features_out), preprocessor.spreads
    if len(spreads):  # Back into their own units if they are standardised, and else the reverse.
        units[: len(spreads)] = (spreads / spreads.mean()) ** (1 if preprocessor.scale else -1)
    if preprocessor.is_sparse or not preprocessor.gives_sparse:
        return FeatureKinds(units)
    sizes = preprocessor.part_sizes
    encoded = preprocessor.encoded_features
    is_encoded = np.isin(np.arange(len(units)), encoded) if len(encoded) else None
    return FeatureKinds(units, np.repeat(np.arange(len(sizes)), sizes), len(spreads), is_encoded)


def routed_rises(
    design: BlockDesign,
    model: Model,
    samples: Samples,
    rng: np.random.Generator,
    n_threads: int,
) -> Array | None:
    """The check rows of a few blocks, which are trained again without them."""
    training, code = design.training, routed_scorer(model).routed
    roles, routing, count = training.roles, training.routing, rows_to_shuffle(model.preprocessor)
    places = rng.permutation(len(code.blocks))[code.memberships[routing.subclasses, 0]]
    rows = np.flatnonzero(roles.is_check | roles.is_repeated)
    rows = rows[np.argsort(places[rows], kind="stable")[:count]]
    if not len(rows):
        return None
    homes = np.setdiff1d(code.memberships[routing.subclasses[rows]], -1).tolist()
    with progress.step("Shuffling each feature"):
        planes = None if routing.linear is None else routing.linear.planes_without_check
        code = design.without(code, roles.is_check, planes, homes)
        unseeing = with_scorer(model, routed=code)
        return error_rises(
            lambda X: unseeing.scorer.answers(X).predicted,
            TrainingSet(samples.data.X, roles.classes, roles.fold_weights, 0, model.preprocessor),
            samples.table,
            rows,
            rng,
            n_threads,
        )
