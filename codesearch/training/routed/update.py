"""Adds rows to a routed model, which holds its old ones in its views."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, stacked
from codesearch.data.distinct import distinct_rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.new_values import widened
from codesearch.data.weights import ClassWeight, row_weights
from codesearch.learners.trainer import TrainingSet
from codesearch.model.routed.router import Planes
from codesearch.model.routed.scorer import LearnedRows, RoutedModel
from codesearch.training.labelled_rows import LabelledRows
from codesearch.training.routed.growth import Addition, grown
from codesearch.training.routed.linear_scores import LinearScores
from codesearch.training.routed.plan import BlockPlan
from codesearch.training.routed.roles import FoldRoles


def lacks_rows(model: RoutedModel) -> bool:
    """Linear scores learn from every feature, and a projection has lost some."""
    return model.routed.planes is not None and model.routed.whole_view is None


def with_features(model: RoutedModel, preprocessor: Preprocessor, is_old: Array) -> RoutedModel:
    """For a preprocessor that has more features. The old rows get their old answers.

    A new feature has the scale of the one before it, which is of the same column.
    """
    code, sources = model.routed, np.cumsum(is_old) - 1
    if is_old.all():
        return replace(model, preprocessor=preprocessor)
    axes, planes, ranks = np.asarray(code.projection.axes)[sources], code.planes, code.ranks
    # Without linear scores, only the projection can show the router a new value.
    size = np.sqrt(np.square(axes[~is_old]).mean()) * (planes is None)
    axes[~is_old] = np.random.default_rng(0).normal(0, size, axes[~is_old].shape)
    if planes is not None:
        weights = widened(planes.weights.T, is_old).T
        planes = replace(planes, weights=weights.tocsr() if sparse.issparse(weights) else weights)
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
        vectors=tuple(widened(rows, is_old) if one.axes is None else rows for one, rows in vectors),
        planes=planes,
        ranks=ranks,
    )
    return replace(model, preprocessor=preprocessor, routed=code)


def with_rows(
    model: RoutedModel,
    labels: Array,
    every: LabelledRows | None,
    new: LabelledRows,
    is_replaced: Array,
    class_weight: ClassWeight,
    seed: int,
    n_threads: int,
) -> tuple[RoutedModel, int]:
    """`labels` has the new classes too, and `every` the old rows with the new, if they are needed.

    Also gives the number of blocks that were trained.
    """
    code, places, old = model.routed, np.searchsorted(labels, model.labels), model.learned
    distinct = distinct_rows(new.X, np.searchsorted(labels, new.y), new.weights)
    added, shares = new[distinct.rows], old.shares * ~is_replaced
    left = np.bincount(old.vectors, shares, len(code.vector_weights))
    is_kept = left > 0
    classes = np.r_[places[code.vector_classes[is_kept]], np.searchsorted(labels, added.y)]
    weights = np.r_[(left * _without_class_weights(model, class_weight))[is_kept], distinct.weights]
    weights = row_weights(labels, classes, weights, class_weight)
    addition = Addition(is_kept, code.ranked(added.X), classes, weights, places)
    larger, n_trained = grown(code, addition, n_threads)
    if code.planes is not None:
        if lacks_rows(model):
            assert every is not None
            data = every.as_samples(replace(model, labels=labels), class_weight, True).data
            rows = code.ranked(data.X), data.codewords, data.weights
        else:
            rows = stacked([code.whole_vectors()[is_kept], addition.rows]), classes, weights
        larger = replace(larger, planes=_planes(code.planes, *rows, seed, n_threads))
    learned = LearnedRows(
        old.keys.followed_by(new.keys, is_replaced),
        np.r_[
            (np.cumsum(is_kept) - 1).clip(0)[old.vectors], is_kept.sum() + distinct.position
        ].astype(np.int32),
        np.r_[shares / np.maximum(left[old.vectors], 1e-30), distinct.share].astype(np.float32),
    )
    origins = np.r_[model.origins[is_kept], len(shares) + distinct.rows].astype(np.int32)
    return replace(model, labels=labels, routed=larger, origins=origins, learned=learned), n_trained


def _without_class_weights(model: RoutedModel, class_weight: ClassWeight) -> Array:
    weights, classes = model.routed.vector_weights, model.routed.vector_classes
    if class_weight == "balanced":
        return weights * (np.bincount(classes) / np.bincount(classes, weights))[classes]
    return weights / row_weights(model.labels, classes, None, class_weight)


def _planes(
    before: Planes, X: Rows, classes: Array, weights: Array, seed: int, n_threads: int
) -> Planes:
    """Of the same kind as before: only SVMs give dense weights for sparse rows."""
    has_svms, rng = (
        sparse.issparse(X) and not sparse.issparse(before.weights),
        np.random.default_rng([seed, 20]),
    )
    order = np.argsort(classes, kind="stable")
    data = TrainingSet(X[order], classes[order], weights[order], int(classes.max()) + 1)
    roles = FoldRoles.dealt(data, None, None, BlockPlan.n_folds, rng)
    roles = replace(roles, folds=np.full(len(order), -1)) if has_svms else roles
    return LinearScores.of(roles, has_svms, rng, n_threads).planes
