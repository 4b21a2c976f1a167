"""Gives a dense model its experience, from its answers on held-out rows."""

from dataclasses import replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decisions.familiarity import MOST_USUAL, Familiarity
from codesearch.decisions.landmarks import Clusters, remoteness
from codesearch.model.answers import DecodedAnswers
from codesearch.model.held_out import HeldOutAnswers
from codesearch.model.model import Model
from codesearch.model.recording import Refit, with_record


def with_experience(
    model: Model, held_out: HeldOutAnswers, folds: Array, seed: int, refit: Refit | None = None
) -> Model:
    """A held-out row's distance is taken from landmarks without its fold."""
    samples, rows, rng = held_out.samples, held_out.rows, np.random.default_rng([seed, 30])
    data, spaces, clusters = samples.data, model.spaces(len(samples.data)), None
    experience = with_record(replace(samples.experience, n_view_rows=len(data)), held_out, refit)
    if experience.histograms is not None:
        clusters = Clusters.of(data, spaces[0], rng)
        experience = replace(experience, landmarks=clusters.means(data.X))
    model, probes = replace(model, experience=experience), np.flatnonzero(~samples.is_lone[rows])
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
    usual = model.oddities(answers, distances[probes])
    if len(again := rows[probes[is_repeated[probes]]]):  # Such a row meets the model that has it.
        usual[:, is_repeated[probes]] = model.answers_and_oddities(data.X[again])[1]
    return replace(model, experience=replace(experience, familiarity=Familiarity(usual)))
