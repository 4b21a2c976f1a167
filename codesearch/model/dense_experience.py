"""Gives a dense model its experience, from its answers on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decisions.familiarity import MOST_USUAL, Familiarity
from codesearch.decisions.landmarks import Clusters, remoteness
from codesearch.model.answers import DecodedAnswers
from codesearch.model.model import Model
from codesearch.model.samples import Samples


@dataclass(frozen=True)
class HeldOutAnswers:
    """`rows` are the samples' distinct rows, of which one may stand for several observations."""

    rows: Array
    folds: Array
    answers: DecodedAnswers


def with_experience(model: Model, samples: Samples, held_out: HeldOutAnswers, seed: int) -> Model:
    """A held-out row's distance is taken from landmarks without its fold."""
    data, rows, rng = samples.data, held_out.rows, np.random.default_rng([seed, 30])
    experience, clusters = replace(samples.experience, n_view_rows=len(data)), None
    spaces = model.spaces(len(data))
    if experience.histograms is not None:
        clusters = Clusters.of(data, spaces[0], rng)
        experience = replace(experience, landmarks=clusters.means(data.X))
    if not len(rows):
        return replace(model, experience=experience)
    distances, probes = np.zeros(len(rows)), np.arange(len(rows))
    if clusters is not None and not (is_seed := np.isin(rows, clusters.seeds)).all():
        probes = probes[~is_seed]  # A cluster has formed round each of the others.
    probes = rng.permutation(probes)[:MOST_USUAL]
    for fold in np.unique(held_out.folds[probes]):
        is_kept, own = np.ones(len(data), bool), probes[held_out.folds[probes] == fold]
        is_kept[rows[held_out.folds == fold]] = False
        is_kept[rows[held_out.folds != fold]] = True
        if clusters is not None:
            distances[own] = remoteness(data.X[rows[own]], clusters.means(data.X, is_kept), spaces)
    usual = model.oddities(held_out.answers, distances)[:, probes]
    record = samples.track_record(rows, held_out.answers)
    return replace(
        model, experience=replace(experience, record=record, familiarity=Familiarity(usual))
    )
