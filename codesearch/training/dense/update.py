"""Trains a dense code's columns again, in the views that it has, on old and new rows."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy import sparse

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
from codesearch.learners.views.catalog import available_views
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.dense.rounding import rounded
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer
from codesearch.training.dense.fitting import FoldDealer, Recipe, fit_model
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
        before, has_new_class = profile_of(model), len(labels) > len(model.labels)
        is_checked = ~np.isin(labels, model.labels) & addition.is_fair

        def folds_of(drawn: Observations, rows: Array) -> Array:
            """A new class changes every probability, so then the rows are held out afresh."""
            if not has_new_class:
                return np.full(len(rows), -1)
            folds = drawn.folds(_FOLDS, np.random.default_rng(self.seed))
            own = samples.data.codewords[samples.distinct.position[rows]]
            folds[
                (rows >= len(before.is_added)) & ~is_checked[own]
            ] = -1  # Corrections are no fair sample.
            return first_folds(
                folds, max(_FEWEST_HELD_OUT, len(before.record.weights) if before.record else 0)
            )

        heirs = np.searchsorted(labels, model.labels)
        larger = self._retrained(model, samples, heirs, addition.is_old, folds_of)
        if not has_new_class:  # The decoder and the held-out record stay.
            decoding, code = dense_scorer(model).decoding, dense_scorer(larger).code
            decoding = replace(decoding, decoder=replace(cast(Any, decoding.decoder), code=code))
            profile = replace(before, landmarks=profile_of(larger).landmarks)
            larger = replace(with_scorer(larger, decoding=decoding), profile=profile)
        larger = replace(larger, layout=model.layout, rises=model.rises)
        larger = rounded(larger) if model.scorer.is_int8 else larger
        return larger.with_shortcuts(samples.data.X), larger.scorer.code.n_columns, None

    def refitted(
        self, model: Model, samples: Samples, heirs: sparse.csr_array, is_old: Array
    ) -> Model:
        def folds_of(drawn: Observations, rows: Array) -> Array:
            return drawn.folds(_FOLDS, np.random.default_rng(self.seed), _FEWEST_HELD_OUT)

        firsts = np.where(heirs.sum(axis=1) > 0, heirs.argmax(axis=1), -1)
        larger = self._retrained(model, samples, firsts, is_old, folds_of)
        return (rounded(larger) if model.scorer.is_int8 else larger).with_shortcuts(samples.data.X)

    def _retrained(
        self, model: Model, samples: Samples, heirs: Array, is_old: Array, folds_of: FoldDealer
    ) -> Model:
        """The views are learned again only where some of the samples' features are not old."""
        scorer = dense_scorer(model)
        decoder, loss = parameters_of(scorer.decoding.decoder).values()
        recipe = Recipe(
            self.estimator,
            _extended(model, samples, heirs, is_old),
            decoder,
            loss,
            scorer.costs,
            self.resources,
            self.seed,
            available_views(scorer.own_views or None),
            scorer.views if is_old.all() else {},
        )
        return fit_model(samples, recipe, folds_of=folds_of)[0]


def _extended(model: Model, samples: Samples, heirs: Array, is_old: Array) -> CodingMatrix:
    """`heirs` has the new class that takes each old one's codewords, or −1.

    Each further class follows the codeword that the model mostly takes its rows for.
    """
    code, data = dense_scorer(model).code, samples.data
    if code.centres is not None:
        code = replace(code, centres=widened(code.centres, is_old))
    if np.array_equal(heirs, np.arange(len(samples.labels))):
        return code
    firsts = np.unique(heirs, return_index=True)[1][
        int(heirs.min() < 0) :
    ]  # Of merged ones, one stays.
    if len(firsts) < 2:
        raise InputError(f"Fewer than two of the model's classes are left. {SEARCH_AGAIN}")
    order = np.flatnonzero(np.isin(code.row_classes, firsts))
    order = order[np.argsort(heirs[code.row_classes[order]], kind="stable")]
    code, classes = _with_codewords(code, order), heirs[code.row_classes[order]]
    centres = code.centres
    for new in np.setdiff1d(np.arange(len(samples.labels)), classes):
        rows = data.X[np.flatnonzero(data.codewords == new)]
        probes = rows[:: 1 + rows.shape[0] // _PROBES][:, np.flatnonzero(is_old)]
        odds = model.scorer.answers(probes).probabilities.mean(axis=0)
        rivals = heirs[firsts[np.argsort(-odds[firsts])[:_RIVALS]]]
        place = int(np.searchsorted(classes, new))
        code = with_codeword(code, place, np.searchsorted(classes, rivals).tolist())
        classes = np.insert(classes, place, new)
        if centres is not None:
            centres = np.insert(centres, place, np.asarray(rows.mean(axis=0)).ravel(), axis=0)
    return replace(code, row_classes=classes, centres=centres)


def _with_codewords(code: CodingMatrix, order: Array) -> CodingMatrix:
    """Only these, with the columns that still have both signs."""
    columns = np.flatnonzero(np.ptp(code.entries[order], axis=0) == 2)
    moved: Any = {
        name: own[order]
        for name in ("centres", "class_offsets")
        if (own := getattr(code, name)) is not None
    }
    weights = None if code.column_weights is None else code.column_weights[columns]
    smaller = replace(
        code, entries=code.entries[order][:, columns], column_weights=weights, **moved
    )
    return smaller.configured([code.column_configs[at] for at in columns])
