"""Adds rows to a routed model, which holds its old ones in its views."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, stacked
from codesearch.core.errors import InputError
from codesearch.data.distinct import distinct_rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.new_values import widened
from codesearch.data.row_keys import RowKeys
from codesearch.data.weights import ClassWeight, row_weights
from codesearch.learners.trainer import TrainingSet
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model, with_scorer
from codesearch.model.routed.router import Planes
from codesearch.model.routed.scorer import LearnedRows, routed_scorer
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.routed.fitting import fit_blocks
from codesearch.training.routed.growth import Vectors, grown
from codesearch.training.routed.linear_scores import plane_fit
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.roles import FoldRoles
from codesearch.training.samples import Samples
from codesearch.training.updating import Addition, Updater, record_with_new_classes


class RoutedUpdater(Updater):
    """Trains only the blocks whose rows change."""

    @classmethod
    def needs_old_rows(cls, model: Model) -> bool:
        """Linear scores learn from every feature, and a projection has lost some."""
        profile_of(model)
        code = routed_scorer(model).routed
        return code.planes is not None and code.whole_view is None

    def old_keys(
        self, model: Model, old: LabelledRows | None, override: bool
    ) -> tuple[RowKeys, Array]:
        learned, code = routed_scorer(model).learned, routed_scorer(model).routed
        if override and (learned.keys.hashes == np.iinfo(np.uint64).max).any():
            raise InputError(
                "This model is from release 0.3, which did not note which rows it had seen several "
                "times, so it cannot override them. Train it again, or leave the override out."
            )
        return learned.keys, model.labels[code.vector_classes[learned.vectors]]

    def widened(self, model: Model, preprocessor: Preprocessor, is_old: Array) -> Model:
        """The old rows keep their answers.

        A new feature has the scale of the one before it, which is of the same column.
        """
        code, sources = routed_scorer(model).routed, np.cumsum(is_old) - 1
        if is_old.all():
            return replace(model, preprocessor=preprocessor)
        axes, planes, ranks = np.asarray(code.projection.axes)[sources], code.planes, code.ranks
        # Without linear scores, only the projection can show the router a new value.
        size = np.sqrt(np.square(axes[~is_old]).mean()) * (planes is None)
        axes[~is_old] = np.random.default_rng(0).normal(0, size, axes[~is_old].shape)
        if planes is not None:
            weights = widened(planes.weights.T, is_old).T
            planes = replace(
                planes, weights=weights.tocsr() if sparse.issparse(weights) else weights
            )
        if ranks is not None:
            knots, levels = np.asarray(ranks.knots)[sources], np.asarray(ranks.levels)[sources]
            knots[~is_old] = levels[~is_old] = np.linspace(0, 1, knots.shape[1])
            ranks = replace(ranks, knots=knots, levels=levels)
        views = [
            replace(
                one,
                axes=None if one.axes is None else axes,
                scales=None if one.scales is None else one.scales[sources],
            )
            for one in code.similarities
        ]
        vectors = zip(views, code.vectors, strict=True)
        code = replace(
            code,
            projection=replace(code.projection, axes=axes),
            similarities=tuple(views),
            vectors=tuple(
                widened(rows, is_old) if one.axes is None else rows for one, rows in vectors
            ),
            planes=planes,
            ranks=ranks,
        )
        return replace(with_scorer(model, routed=code), preprocessor=preprocessor)

    def learned(self, model: Model, addition: Addition) -> tuple[Model, int, int]:
        larger, n_trained = self._with_rows(model, addition)
        profile = replace(
            profile_of(larger),
            record=record_with_new_classes(
                model, addition, lambda some: self._with_rows(model, some)[0]
            ),
        )
        return replace(larger, profile=profile), n_trained, len(routed_scorer(larger).routed.blocks)

    def refitted(
        self, model: Model, samples: Samples, heirs: sparse.csr_array, is_old: Array
    ) -> Model:
        decoder = routed_scorer(model).routed.decoder.function
        return fit_blocks(samples, None, decoder, self.seed, self.resources.n_threads)

    def _with_rows(self, model: Model, addition: Addition) -> tuple[Model, int]:
        scorer = routed_scorer(model)
        labels = addition.labels
        new = addition.new
        is_replaced = addition.is_replaced
        code, places, old = scorer.routed, np.searchsorted(labels, model.labels), scorer.learned
        class_weight, n_threads = self.class_weight, self.resources.n_threads
        distinct = distinct_rows(new.X, np.searchsorted(labels, new.y), new.weights)
        added, shares = new[distinct.rows], old.shares * ~is_replaced
        left = np.bincount(old.vectors, shares, len(code.vector_weights))
        is_kept = left > 0
        classes = np.r_[places[code.vector_classes[is_kept]], np.searchsorted(labels, added.y)]
        weights = np.r_[
            (left * _without_class_weights(model, class_weight))[is_kept], distinct.weights
        ]
        weights = row_weights(labels, classes, weights, class_weight)
        vectors = Vectors(is_kept, code.ranked(added.X), classes, weights, places)
        larger, n_trained = grown(code, vectors, n_threads)
        if code.planes is not None:
            if self.needs_old_rows(model):
                assert addition.every is not None
                data = addition.every.as_samples(
                    replace(model, labels=labels), class_weight, True
                ).data
                rows = code.ranked(data.X), data.codewords, data.weights
            else:
                rows = stacked([code.whole_vectors()[is_kept], vectors.rows]), classes, weights
            larger = replace(larger, planes=_planes(*rows, self.seed))
        learned = LearnedRows(
            old.keys.followed_by(new.keys, is_replaced),
            np.r_[
                (np.cumsum(is_kept) - 1).clip(0)[old.vectors], is_kept.sum() + distinct.position
            ].astype(np.int32),
            np.r_[shares / np.maximum(left[old.vectors], 1e-30), distinct.share].astype(np.float32),
        )
        origins = np.r_[scorer.origins[is_kept], len(shares) + distinct.rows].astype(np.int32)
        model = with_scorer(model, routed=larger, origins=origins, learned=learned)
        return replace(model, labels=labels), n_trained


def _without_class_weights(model: Model, class_weight: ClassWeight) -> Array:
    code = routed_scorer(model).routed
    weights, classes = code.vector_weights, code.vector_classes
    if class_weight == "balanced":
        return weights * (np.bincount(classes) / np.bincount(classes, weights))[classes]
    return weights / row_weights(model.labels, classes, None, class_weight)


def _planes(X: Rows, classes: Array, weights: Array, seed: int) -> Planes:
    rng, order = np.random.default_rng([seed, 20]), np.argsort(classes, kind="stable")
    data = TrainingSet(X[order], classes[order], weights[order], int(classes.max()) + 1)
    roles = FoldRoles.dealt(data, None, None, BlockPlan.n_folds, rng)
    return plane_fit(roles, rng)(np.ones(len(order), bool))
