"""Adds rows to a sparse code, by training its columns again on the old rows and the new."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.compressed import single_csr
from codesearch.core.errors import InputError
from codesearch.data.distinct import distinct_rows
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.data.weights import row_weights
from codesearch.learners.sparse.fit import SparseFit, SparseSettings
from codesearch.learners.sparse.sizes import table_bytes
from codesearch.learners.trainer import TrainingSet
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model, with_scorer
from codesearch.model.sparse.neighbours import coarse
from codesearch.model.sparse.scorer import sparse_scorer
from codesearch.objectives.metrics import Metric
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.samples import Samples
from codesearch.training.sparse.candidate import SparseCandidate, weights_read
from codesearch.training.sparse.design import SparseRoles
from codesearch.training.sparse.fitting import FinalFit, columns_of, kept_rows, room_for
from codesearch.training.sparse.groups import genes_of, groups_of
from codesearch.training.updating import SEARCH_AGAIN, Addition, Updater, record_with_new_classes


class SparseUpdater(Updater):
    """The groups, the regularisation, the ranker and any size limit stay."""

    @classmethod
    def needs_old_rows(cls, model: Model) -> bool:
        return not model.scorer.holds_rows

    def old_keys(
        self, model: Model, old: LabelledRows | None, override: bool
    ) -> tuple[RowKeys, Array]:
        scorer = sparse_scorer(model)
        if scorer.given is None or scorer.neighbours is None:
            assert old is not None
            return old.keys, old.y
        return scorer.given.keys, model.labels[scorer.neighbours.classes[scorer.given.places]]

    def widened(self, model: Model, preprocessor: Preprocessor, is_old: Array) -> Model:
        def longer(table: sparse.csr_array) -> sparse.csr_array:
            starts = table.indptr[np.r_[0, np.cumsum(is_old)]]
            return sparse.csr_array(
                (table.data, table.indices, starts), (len(is_old), table.shape[1])
            )

        columns, kept = sparse_scorer(model).columns, sparse_scorer(model).neighbours
        columns = replace(columns, weights=longer(columns.weights))
        kept = kept and replace(
            kept, by_feature=longer(kept.by_feature), encoded=preprocessor.encoded_features
        )
        return replace(
            with_scorer(model, columns=columns, neighbours=kept), preprocessor=preprocessor
        )

    def learned(self, model: Model, addition: Addition) -> tuple[Model, int, None]:
        with progress.step("Training the columns"):
            larger = self._with_rows(model, addition)
            record = record_with_new_classes(
                model, addition, lambda some: self._with_rows(model, some)
            )
        larger = replace(larger, profile=replace(profile_of(model), record=record))
        return larger, larger.scorer.code.n_columns, None

    def kept_rows(self, model: Model) -> LabelledRows | None:
        histograms, preprocessor = profile_of(model).histograms, model.preprocessor
        is_plain = histograms is not None and histograms.group_size == 1
        is_plain &= preprocessor.subject is None and not len(preprocessor.numeric)
        return _kept(model) if is_plain else None

    def refitted(
        self, model: Model, samples: Samples, heirs: sparse.csr_array, is_old: Array
    ) -> Model:
        scorer = sparse_scorer(model)
        roles = SparseRoles.dealt(samples, rng := np.random.default_rng([self.seed, 40]))
        groups = groups_of(genes_of((heirs.T @ scorer.columns.groups).sign()), len(samples.labels))
        shared = roles.trial_rows(Metric(), rng)
        settings = SparseSettings(*scorer.regularisation.tolist())
        fit = SparseFit.of(
            shared.training, groups, settings, self.seed, _room(model, samples.labels, groups)
        )
        own = scorer.max_bytes, scorer.holds_rows, None, self.seed, self.resources.n_threads
        return FinalFit(roles, SparseCandidate(shared, fit), settings, *own).model

    def _with_rows(self, model: Model, addition: Addition) -> Model:
        scorer, labels, every = sparse_scorer(model), addition.labels, _every_row(model, addition)
        classes = np.searchsorted(labels, every.y)
        weights = row_weights(labels, classes, every.weights, self.class_weight)
        distinct = distinct_rows(every.X, classes, weights, groups=every.is_hint)
        data = TrainingSet(
            every.X[distinct.rows],
            classes[distinct.rows],
            distinct.weights,
            len(labels),
            model.preprocessor,
        )
        old, places = scorer.columns.groups, np.searchsorted(labels, model.labels).astype(np.int32)
        groups = sparse.csc_array(
            (old.data, places[old.indices], old.indptr), (len(labels), old.shape[1])
        )
        room = _room(model, labels, groups)
        settings = SparseSettings(*scorer.regularisation.tolist())
        columns = columns_of(
            SparseFit.of(data, groups, settings, self.seed, room),
            data,
            scorer.columns.sharpness,
            scorer.holds_rows and profile_of(model).has_titles,
        )
        columns = columns.rounded(bool(scorer.max_bytes))
        kept = (
            kept_rows(data, distinct, every.keys, every.weights, profile_of(model))
            if scorer.holds_rows
            else {}
        )
        larger = with_scorer(model, columns=columns, reads=weights_read(columns, data.X), **kept)
        return replace(larger, labels=labels)


def _room(model: Model, labels: Array, groups: sparse.csc_array) -> float:
    room = room_for(model.preprocessor, labels, sparse_scorer(model).max_bytes)
    if room <= table_bytes(0, 0, groups):
        raise InputError(f"The new classes do not fit the model's size limit. {SEARCH_AGAIN}")
    return room


def _kept(model: Model) -> LabelledRows | None:
    kept, given = sparse_scorer(model).neighbours, sparse_scorer(model).given
    if kept is None or given is None:
        return None
    X, y = single_csr(kept.by_feature.T)[given.places], model.labels[kept.classes[given.places]]
    cues = (np.zeros(len(y), bool), np.zeros(len(y), np.uint64))
    weights = given.weights.astype(np.float64)
    return LabelledRows(X, y, weights, *cues, given.keys, None, profile_of(model).is_added)


def _every_row(model: Model, addition: Addition) -> LabelledRows:
    """The old rows, as the model keeps them or else as they were given, and then the new."""
    if old := _kept(model):
        addition = replace(addition, old=old, new=replace(addition.new, X=coarse(addition.new.X)))
    assert addition.every is not None
    return addition.every
