"""Adds rows to a routed model, which holds its old ones in its views."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from codesearch.block_search.block_growth import Addition, grown
from codesearch.block_search.block_plan import BlockPlan
from codesearch.block_search.fold_roles import FoldRoles
from codesearch.block_search.linear_scores import LinearScores
from codesearch.core.arrays import Array, Rows, stacked
from codesearch.data.distinct import distinct_rows, lone_hashes, row_hashes
from codesearch.data.weights import ClassWeight, row_weights
from codesearch.learners.trainer import TrainingSet
from codesearch.model.deciding import experience_of
from codesearch.model.labelled_rows import LabelledRows
from codesearch.model.routed_model import RoutedModel
from codesearch.model.samples import copies_of
from codesearch.routed.planes import Planes


def lacks_rows(model: RoutedModel) -> bool:
    """Linear scores learn from every feature, and a projection has lost some."""
    return model.routed.planes is not None and model.routed.whole_view is None


def with_rows(
    model: RoutedModel,
    labels: Array,
    old: LabelledRows | None,
    new: LabelledRows,
    class_weight: ClassWeight,
    seed: int,
    n_threads: int,
) -> tuple[RoutedModel, int]:
    """`labels` has the new classes too. Also gives the number of blocks that were trained."""
    code, places = model.routed, np.searchsorted(labels, model.labels)
    distinct = distinct_rows(new.X, np.searchsorted(labels, new.y), new.weights)
    added, copies = new[distinct.rows], copies_of(distinct, new.weights)
    hashes = row_hashes(added.X)
    is_kept = ~np.isin(model.hashes, hashes)
    classes = np.r_[places[code.vector_classes[is_kept]], np.searchsorted(labels, added.y)]
    weights = np.r_[_without_class_weights(model, class_weight)[is_kept], distinct.weights]
    weights = row_weights(labels, classes, weights, class_weight)
    addition = Addition(is_kept, code.ranked(added.X), classes, weights, places)
    larger, n_trained = grown(code, addition, n_threads)
    if code.planes is not None:
        if lacks_rows(model):
            assert old is not None
            every = (
                old.followed_by(new)
                .as_samples(replace(model, labels=labels), class_weight, True)
                .data
            )
            rows = code.ranked(every.X), every.codewords, every.weights
        else:
            rows = stacked([code.whole_vectors()[is_kept], addition.rows]), classes, weights
        larger = replace(larger, planes=_planes(code.planes, *rows, seed, n_threads))
    hashes = lone_hashes(
        np.r_[model.hashes[is_kept], hashes], np.r_[np.ones(is_kept.sum()), copies]
    )
    origins = np.r_[model.origins[is_kept], experience_of(model).n_rows + distinct.rows].astype(
        np.int32
    )
    return replace(model, labels=labels, routed=larger, origins=origins, hashes=hashes), n_trained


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
