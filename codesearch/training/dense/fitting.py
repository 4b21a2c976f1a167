"""Fits a model with a given code: the columns on all rows, and the decoder on held-out ones."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.codes.decoders.catalog import decoder_for
from codesearch.codes.decoders.decoding import calibrated
from codesearch.codes.matrix import PLAIN, CodingMatrix
from codesearch.core.arrays import Array
from codesearch.data.folds import Observations, stratified_sample
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.learners.views.view import BaseView
from codesearch.model.answers import DecodedAnswers
from codesearch.model.decisions.landmarks import Clusters, remoteness
from codesearch.model.decisions.profile import MOST_USUAL, Familiarity
from codesearch.model.dense.scorer import DenseScorer, dense_scorer, novelty_of
from codesearch.model.model import Model, with_scorer
from codesearch.training.dense.columns import TrainedCode, train_code
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.designs import Design
from codesearch.training.dense.subclasses import Subclasses
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.recording import Refit, with_record
from codesearch.training.samples import Samples

_LEARNING_FOLDS, _TEMPERATURE_FOLDS = 5, 4
_TEMPERATURE_ROWS = 1000  # One number needs no more.
_ONE_FOLD_FROM = 400  # rows

# From some observations and their rows' numbers among the user's, to their folds.
FoldDealer = Callable[[Observations, Array], Array]


def with_profile(
    model: Model, held_out: HeldOutAnswers, folds: Array, seed: int, refit: Refit | None = None
) -> Model:
    """A held-out row's distance is taken from landmarks without its fold."""
    samples, rows, rng = held_out.samples, held_out.rows, np.random.default_rng([seed, 30])
    data, spaces, clusters = samples.data, dense_scorer(model).spaces(len(samples.data)), None
    profile = with_record(replace(samples.profile, n_view_rows=len(data)), held_out, refit)
    if profile.histograms is not None:
        clusters = Clusters.of(data, spaces[0], rng)
        profile = replace(profile, landmarks=clusters.means(data.X))
    model, probes = replace(model, profile=profile), np.flatnonzero(~samples.is_lone[rows])
    if not len(probes):
        return model
    is_repeated = samples.n_draws[rows] > 1
    if clusters is not None:  # A cluster has formed round each seed.
        is_free = (is_repeated | ~np.isin(rows, clusters.seeds))[probes]
        probes = probes[is_free] if is_free.any() else probes
    probes, distances = rng.permutation(probes)[:MOST_USUAL], np.zeros(len(rows))
    for fold in np.unique(folds[probes]) if clusters is not None else ():
        assert clusters is not None
        is_kept, own = np.ones(len(data), bool), probes[folds[probes] == fold]
        is_kept[rows[(folds == fold) & ~is_repeated]] = False
        distances[own] = remoteness(data.X[rows[own]], clusters.means(data.X, is_kept), spaces)
    answers = held_out.of_columns(probes)
    assert isinstance(answers, DecodedAnswers)
    usual = novelty_of(answers, distances[probes])
    if len(again := rows[probes[is_repeated[probes]]]):  # Such a row meets the model that has it.
        usual[:, is_repeated[probes]] = model.scorer.answers_and_novelty(data.X[again], profile)[1]
    return replace(model, profile=replace(profile, familiarity=Familiarity(usual)))


@dataclass(frozen=True)
class Recipe:
    """All that decides a fit, but the rows."""

    estimator: Any
    code: CodingMatrix | Design
    decoder: Any
    loss: Any
    costs: Array | None
    resources: Resources
    seed: int
    views: Mapping[str, BaseView] | None = None
    fitted_views: Mapping[str, BaseView] = field(default_factory=dict)  # Folds learn their own.


def fit_model(
    samples: Samples,
    recipe: Recipe,
    most_rows: float = math.inf,
    folds_of: FoldDealer | None = None,
) -> tuple[Model, bool]:
    """The model, and whether every column converged.

    With `most_rows`, it may learn from a sample, and then has no δ. `folds_of` deals the rows that
    are to be held out, in place of the few that the decoder needs.
    """
    code, rest = recipe.code, (recipe.estimator, recipe.resources, recipe.seed, recipe.views)
    if not isinstance(code, CodingMatrix):
        designer = Trainers.on(samples.data, None, *rest).designer(PLAIN)
        code = designer.design(code, positions=samples.positions)
    parts, inner = Subclasses.of(code), samples
    if parts.centres is not None:
        inner = parts.relabelled(samples := parts.sorted(samples)[0])
    plain, drawn = parts.plain(code), inner.observations
    if is_sampled := most_rows < len(samples.data):
        rng = np.random.default_rng([recipe.seed, 12])
        drawn = drawn[stratified_sample(drawn.classes, int(most_rows), rng)]
        if drawn.groups is not None and not np.ptp(drawn.groups):
            drawn = replace(drawn, groups=None)
    rows, decoder = inner.rows_of(drawn), decoder_for(plain, recipe.decoder, recipe.loss)
    folds = decoder_folds(drawn, decoder.training_rows(), recipe.seed)
    if folds_of is not None:
        folds = folds_of(drawn, inner.distinct.rows[drawn.rows])

    def trained_on(data: TrainingSet, folds: Array | None) -> TrainedCode:
        trainers = Trainers.on(data, folds, *rest)
        trainers.views.fitted = recipe.fitted_views
        return train_code(trainers, plain, f"Training on {len(data):,} rows")

    trained = trained_on(rows, folds)
    decoding, losses = calibrated(decoder, trained.held_out, None)
    decoding, support = parts.merged_decoding(decoding, recipe.costs), None
    answers = DecodedAnswers(decoding, decoding.by_class(losses))
    if not is_sampled:
        if rows is not inner.data:  # Merged rows give the same machine, with fewer vectors.
            trained = trained_on(inner.data, None)
        support = trained.support and trained.support.for_given_rows(samples.distinct)
    model = Model(
        samples.labels, samples.preprocessor, DenseScorer(trained.column_sets, decoding, support)
    )
    held_out = HeldOutAnswers.of(samples, drawn.rows[folds >= 0], answers.__getitem__)
    model = with_profile(model, held_out, folds[folds >= 0], recipe.seed)
    return model if is_sampled else traced(model, samples), trained.converged


def traced(model: Model, samples: Samples) -> Model:
    """A model that was trained on all these samples, with the origin of each support vector."""
    origins = np.column_stack([samples.distinct.rows, samples.data.codewords]).astype(np.int32)
    column_sets = []
    for column_set in dense_scorer(model).column_sets:
        rows = getattr(column_set.bank, "rows", None)
        column_sets.append(
            column_set if rows is None else replace(column_set, origins=origins[rows])
        )
    return with_scorer(model, column_sets=tuple(column_sets))


def decoder_folds(drawn: Observations, most_rows: int | None, seed: int) -> Array:
    """The folds whose margins a decoder is fitted on; −1 marks the rows that it does not need.

    `most_rows` is None for a decoder that has only its temperature to learn.
    """
    rng, wanted = np.random.default_rng(seed), most_rows or _TEMPERATURE_ROWS
    classes, groups, n_folds = drawn.classes, drawn.groups, _TEMPERATURE_FOLDS
    if most_rows:  # Every fold costs a fit, and two leave out little where the rows are plenty.
        n_folds = 2 if len(classes) > 2 * wanted and groups is None else _LEARNING_FOLDS
    folds = drawn.folds(
        n_folds, rng, 1 if not most_rows and len(classes) >= _ONE_FOLD_FROM else math.inf
    )
    chosen = np.flatnonzero(folds >= 0)
    if len(chosen) > wanted and groups is None:
        if most_rows:  # It could never name a class that it had not seen.
            folds[np.delete(chosen, stratified_sample(classes[chosen], wanted, rng))] = -1
        else:
            folds[rng.permutation(chosen)[wanted:]] = -1
    return folds
