"""Trains a dense code's columns again, in the views that it has, on old and new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.codes.extension import with_codeword
from codesearch.codes.matrix import CodingMatrix
from codesearch.decisions.landmarks import Clusters
from codesearch.decoders.decoding import calibrated
from codesearch.decoders.known_decoders import decoder_for, parameters_of
from codesearch.learners.trainer import Resources
from codesearch.model.fitting import decoder_folds, traced
from codesearch.model.model import Model
from codesearch.model.rounding import rounded
from codesearch.model.samples import Samples
from codesearch.model.subclasses import Subclasses
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code

_PROBES = 200  # rows of a new class, by which its twin is found


def retrained(
    model: Model, samples: Samples, estimator: Any, resources: Resources, seed: int
) -> Model:
    """The samples may have more classes than the model. Then a learned decoder learns again."""
    code, decoder = _extended(model, samples), model.decoding.decoder
    parts, inner = Subclasses.of(code), samples
    if parts.centres is not None:
        inner = parts.relabelled(samples := parts.sorted(samples)[0])
    code, data, folds = parts.plain(code), inner.data, None
    if is_learned := len(samples.labels) > len(model.labels) and bool(decoder.state()):
        folds = decoder_folds(data.codewords, decoder.training_rows(), None, seed)
    trainers = Trainers.on(data, folds, estimator, resources, seed)
    trainers.views.fitted = model.views
    trained = train_code(trainers, code, f"Training on {len(data):,} rows")
    decoder = decoder_for(code, **parameters_of(decoder), **{} if is_learned else decoder.state())
    decoding = replace(model.decoding, decoder=decoder)
    if is_learned:
        decoding = calibrated(decoder, trained.held_out, None)[0]
    clusters = Clusters.of(samples.data, model.main_view, np.random.default_rng([seed, 30]))
    larger = replace(
        model,
        labels=samples.labels,
        blocks=trained.blocks,
        decoding=parts.merged_decoding(decoding, model.costs),
        support=trained.support and trained.support.for_given_rows(samples.distinct),
        is_int8=False,
        experience=replace(samples.experience, landmarks=clusters.means(samples.data.X)),
    )
    return traced(rounded(larger) if model.is_int8 else larger, samples)


def _extended(model: Model, samples: Samples) -> CodingMatrix:
    """Each new class follows the codeword that the model mostly takes its rows for."""
    code, data = model.code, samples.data
    if len(samples.labels) == len(model.labels):
        return code
    old = classes = np.searchsorted(samples.labels, model.labels)[code.row_classes]
    centres = code.centres
    for new in np.setdiff1d(np.arange(len(samples.labels)), old):
        rows = data.X[np.flatnonzero(data.codewords == new)]
        answers = model.answers_of(rows[:: 1 + rows.shape[0] // _PROBES]).predicted
        twin = np.searchsorted(samples.labels, model.labels[np.bincount(answers).argmax()])
        place = int(np.searchsorted(classes, new))
        code = with_codeword(code, place, int(np.searchsorted(classes, twin)))
        classes = np.insert(classes, place, new)
        if centres is not None:
            centres = np.insert(centres, place, np.asarray(rows.mean(axis=0)).ravel(), axis=0)
    return replace(code, row_classes=classes, centres=centres)
