"""Trains a dense code's columns again, in the views that it has, on old and new rows."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from codesearch.codes.decoders.catalog import parameters_of
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.transfer import with_codeword
from codesearch.core.arrays import Array
from codesearch.data.folds import Observations, first_folds
from codesearch.data.preprocessing.new_values import widened
from codesearch.learners.trainer import Resources
from codesearch.learners.views.catalog import available_views
from codesearch.model.decisions.deciding import experience_of
from codesearch.model.dense.rounding import rounded
from codesearch.model.model import Model
from codesearch.training.dense.fitting import Recipe, fit_model
from codesearch.training.samples import Samples

_PROBES, _RIVALS = 200, 4  # rows of a new class; the classes that they look most like
_FOLDS, _FEWEST_HELD_OUT = 5, 1000


def retrained(
    model: Model, samples: Samples, is_old: Array, estimator: Any, resources: Resources, seed: int
) -> Model:
    """With the same classes, the decoder and the held-out record stay.

    A new class changes every probability, so then the rows are held out afresh. The views are
    learned again only where some of the samples' features are not old.
    """
    decoder, loss = parameters_of(model.decoding.decoder).values()
    recipe = Recipe(
        estimator, _extended(model, samples, is_old), decoder, loss, model.costs, resources, seed
    )
    recipe = replace(
        recipe,
        views=available_views(model.own_views or None),
        fitted_views=model.views if is_old.all() else {},
    )
    before, has_new_class = experience_of(model), len(samples.labels) > len(model.labels)
    is_known = np.isin(samples.labels, model.labels)

    def folds_of(drawn: Observations, rows: Array) -> Array:
        if not has_new_class:
            return np.full(len(rows), -1)
        folds = drawn.folds(_FOLDS, np.random.default_rng(seed))
        own = samples.data.codewords[samples.distinct.position[rows]]
        folds[(rows >= before.n_rows) & is_known[own]] = -1  # Corrections are no fair sample.
        return first_folds(
            folds, max(_FEWEST_HELD_OUT, len(before.record.weights) if before.record else 0)
        )

    larger = fit_model(samples, recipe, folds_of=folds_of)[0]
    if not has_new_class:
        experience = replace(before, landmarks=experience_of(larger).landmarks)
        decoder = replace(cast(Any, model.decoding.decoder), code=recipe.code)
        larger = replace(
            larger, decoding=replace(model.decoding, decoder=decoder), experience=experience
        )
    larger = replace(larger, layout=model.layout, rises=model.rises)
    return rounded(larger) if model.is_int8 else larger


def _extended(model: Model, samples: Samples, is_old: Array) -> CodingMatrix:
    """Each new class follows the codeword that the model mostly takes its rows for."""
    code, data = model.code, samples.data
    if code.centres is not None:
        code = replace(code, centres=widened(code.centres, is_old))
    if len(samples.labels) == len(model.labels):
        return code
    old = classes = np.searchsorted(samples.labels, model.labels)[code.row_classes]
    if (np.diff(old) < 0).any():  # Numbers that have become text sort otherwise.
        order, parts = np.argsort(old, kind="stable"), ("entries", "centres", "class_offsets")
        moved = {name: own[order] for name in parts if (own := getattr(code, name)) is not None}
        code, classes = replace(code, **moved), old[order]
    centres = code.centres
    for new in np.setdiff1d(np.arange(len(samples.labels)), old):
        rows = data.X[np.flatnonzero(data.codewords == new)]
        probes = rows[:: 1 + rows.shape[0] // _PROBES][:, np.flatnonzero(is_old)]
        odds = model.answers_of(probes).probabilities.mean(axis=0)
        rivals = np.searchsorted(samples.labels, model.labels[np.argsort(-odds)[:_RIVALS]])
        place = int(np.searchsorted(classes, new))
        code = with_codeword(code, place, np.searchsorted(classes, rivals).tolist())
        classes = np.insert(classes, place, new)
        if centres is not None:
            centres = np.insert(centres, place, np.asarray(rows.mean(axis=0)).ravel(), axis=0)
    return replace(code, row_classes=classes, centres=centres)
