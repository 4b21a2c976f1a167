"""Pointwise hypothesis stability of a fitted classifier."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from codesearch.api.classifier import ECOCClassifier
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.model.dense.scorer import DenseScorer


@dataclass(frozen=True)
class Stability:
    """How much a classifier's margins can change when one training row is left out.

    Attributes
    ----------
    kind : {"exact", "stand-in", "before-refit", "retrained"}
        "exact" comes from dual variables. "stand-in" is for HMLSVM,
        which Theorem 1 does not cover. "before-refit" is that of the SVMs from which
        refitted columns started. "retrained" is measured by leaving each row out.
    training_error : float
    margins : ndarray of shape (n_samples,)
        The multiclass margin of eq. (6): positive where linear decoding is right.
    delta : float
        δ = (2κC/m) Σᵢ Σₛ θ(αᵢˢ), or the mean change of the margin if retrained.
    delta_normalized : float
        The mean over columns of the fraction of rows that are support vectors. If retrained,
        the fraction of the columns' margins that changed.
    row_bounds : ndarray of shape (n_samples,)
        2κ Σₛ αᵢˢ of eq. (17), or the change of each row's margin if retrained.
    row_shares, column_shares : ndarray
        Each row's and each column's part of δ. Each sums to 1.
    """

    kind: str
    training_error: float
    margins: Array
    delta: float
    delta_normalized: float
    row_bounds: Array
    row_shares: Array
    column_shares: Array

    @property
    def bound(self) -> float:
        """Theorem 2's bound on the error, with B = 1. It ranks models; it is usually above 1."""
        m = len(self.margins)
        return self.training_error + math.sqrt((1 + 12 * m * self.delta) / (2 * m))

    @property
    def suspects(self) -> Array:
        """The rows in the order in which to check their labels: the largest share first."""
        return np.lexsort((self.margins, -self.row_bounds, -self.row_shares))


def stability(classifier: Any, X: Any, y: Any, *, retrain: bool = False) -> Stability:
    """Measure the stability of a fitted classifier on the rows that it was trained on.

    Parameters
    ----------
    classifier : ECOCClassifier or ECOCSearch
    X, y
        Its training rows, in the same order.
    retrain : bool, default=False
        Refit without each row in turn, and measure what the dual variables only bound. This
        works with any learner, at the price of one fit for each row.
    """
    classifier = getattr(classifier, "best_estimator_", classifier)
    check_is_fitted(classifier, "model_")
    scorer, y = classifier.model_.scorer.as_dense("stability"), np.ravel(y)
    if not np.isin(y, classifier.classes_).all():
        raise InputError("y has labels that the classifier does not know. Pass its training rows.")
    classes, outputs = np.searchsorted(classifier.classes_, y), classifier.column_margins(X)
    error = float(np.mean(classifier.predict(X) != y))
    margins = _multiclass_margins(scorer, outputs, classes)
    if retrain:
        left_out = _left_out_margins(classifier, scorer, X, y)
        changes = np.abs(margins - _multiclass_margins(scorer, left_out, classes))
        moved = np.abs(outputs - left_out)
        return Stability(
            "retrained",
            error,
            margins,
            float(changes.mean()),
            float(np.mean(moved > 1e-2)),
            changes,
            _shares(changes),
            _shares(moved.sum(axis=0)),
        )
    support = scorer.support
    if support is None:
        raise InputError(
            f"{type(classifier.estimator).__name__} gives no support vectors here, so δ cannot "
            "be read from it. Pass retrain=True to measure it by leaving each row out."
        )
    if len(support.row_counts) != len(y):
        raise InputError(
            f"The classifier was trained on {len(support.row_counts)} rows, and {len(y)} were "
            "given. Pass its training rows."
        )
    rows = 2 * support.kappa * support.row_caps * support.row_counts
    return Stability(
        support.kind,
        error,
        margins,
        float(rows.mean()),
        float(support.row_counts.mean()) / outputs.shape[1],
        2 * support.kappa * support.row_alphas,
        _shares(rows),
        _shares(support.column_caps),
    )


def _multiclass_margins(scorer: DenseScorer, outputs: Array, classes: Array) -> Array:
    code, own = scorer.code, (classes, np.arange(len(classes)))
    distances = scorer.decoding.by_class(-(code.entries @ outputs.T.astype(np.float64)))
    own_distance = distances[own]
    distances[own] = np.inf
    return distances.min(axis=0) - own_distance


def _left_out_margins(classifier: ECOCClassifier, scorer: DenseScorer, X: Any, y: Array) -> Array:
    if scorer.kernel_columns is not None or np.unique(y, return_counts=True)[1].min() < 2:
        raise InputError("Retraining needs features, and two or more rows of each class.")
    template = clone(classifier).set_params(code=scorer.code, decoder="loss-weighted")
    outputs = []
    with progress.step("Leaving each row out", len(y)) as step:
        for row in range(len(y)):
            others = np.delete(np.arange(len(y)), row)
            with progress.listening():
                template.fit(_safe_indexing(X, others), y[others])
            outputs.append(template.column_margins(_safe_indexing(X, [row]))[0])
            step.advance(1)
    return np.array(outputs)


def _shares(values: Array) -> Array:
    return values / (values.sum() or 1.0)
