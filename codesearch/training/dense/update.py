"""Trains a dense code's columns again, in the views that it has, on old and new rows."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from codesearch.codes.decoders.catalog import parameters_of
from codesearch.codes.matrix import CodingMatrix
from codesearch.codes.transfer import with_codeword
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.data.folds import Observations, first_folds
from codesearch.data.preprocessing.new_values import widened
from codesearch.data.row_keys import RowKeys
from codesearch.learners.catalog import spec_of
from codesearch.learners.trainer import Resources
from codesearch.learners.views.catalog import available_views
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.dense.rounding import rounded
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer
from codesearch.training.dense.fitting import Recipe, fit_model
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.samples import Samples
from codesearch.training.updating import SEARCH_AGAIN, Addition, Updater

_PROBES, _RIVALS = 200, 4  # rows of a new class; the classes that they look most like
_FOLDS, _FEWEST_HELD_OUT = 5, 1000


class DenseUpdater(Updater):
    """Trains every column again."""

    most_classes = MAX_DENSE_CLASSES

    @classmethod
    def needs_old_rows(cls, model: Model) -> bool:
        profile_of(model)
        if dense_scorer(model).kernel_columns is not None:
            raise InputError("A precomputed kernel has no place for new rows. Fit on all the rows.")
        if dense_scorer(model).is_distilled:
            raise InputError(
                "This model's columns were refitted together with its decoder, by a teacher, so "
                f"they cannot be trained alone. {SEARCH_AGAIN} A run with --no-refit can be "
                "updated."
            )
        return True

    def old_keys(
        self, model: Model, old: LabelledRows | None, override: bool
    ) -> tuple[RowKeys, Array]:
        assert old is not None
        return old.keys, old.y

    def learned(self, model: Model, addition: Addition) -> tuple[Model, int, None]:
        every, histograms, labels = addition.every, profile_of(model).histograms, addition.labels
        assert every is not None and histograms is not None
        if len(labels) > len(model.labels) and every.groups is None and histograms.group_size > 1:
            raise InputError(
                "The model was trained with groups, and needs them to learn a new class. Give "
                "old=(X, y, sample_weight, groups)."
            )
        merge = spec_of(self.estimator).merges_rows
        samples = every.as_samples(replace(model, labels=labels), self.class_weight, merge)
        larger = retrained(
            model, samples, addition.is_old, self.estimator, self.resources, self.seed
        )
        return larger, larger.scorer.code.n_columns, None


def retrained(
    model: Model, samples: Samples, is_old: Array, estimator: Any, resources: Resources, seed: int
) -> Model:
    """The model of these samples. With the same classes, the decoder and the held-out record stay.

    A new class changes every probability, so then the rows are held out afresh. The views are
    learned again only where some of the samples' features are not old.
    """
    scorer = dense_scorer(model)
    decoder, loss = parameters_of(scorer.decoding.decoder).values()
    recipe = Recipe(
        estimator,
        _extended(model, samples, is_old),
        decoder,
        loss,
        model.scorer.costs,
        resources,
        seed,
    )
    recipe = replace(
        recipe,
        views=available_views(scorer.own_views or None),
        fitted_views=scorer.views if is_old.all() else {},
    )
    before, has_new_class = profile_of(model), len(samples.labels) > len(model.labels)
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
        profile = replace(before, landmarks=profile_of(larger).landmarks)
        decoder = replace(cast(Any, scorer.decoding.decoder), code=recipe.code)
        decoding = replace(scorer.decoding, decoder=decoder)
        larger = replace(with_scorer(larger, decoding=decoding), profile=profile)
    larger = replace(larger, layout=model.layout, rises=model.rises)
    return rounded(larger) if model.scorer.is_int8 else larger


def _extended(model: Model, samples: Samples, is_old: Array) -> CodingMatrix:
    """Each new class follows the codeword that the model mostly takes its rows for."""
    code, data = dense_scorer(model).code, samples.data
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
        odds = model.scorer.answers(probes).probabilities.mean(axis=0)
        rivals = np.searchsorted(samples.labels, model.labels[np.argsort(-odds)[:_RIVALS]])
        place = int(np.searchsorted(classes, new))
        code = with_codeword(code, place, np.searchsorted(classes, rivals).tolist())
        classes = np.insert(classes, place, new)
        if centres is not None:
            centres = np.insert(centres, place, np.asarray(rows.mean(axis=0)).ravel(), axis=0)
    return replace(code, row_classes=classes, centres=centres)
