"""Subclasses are a relabelling: users see their own classes, and figures count those."""

import numpy as np
import pytest
from sklearn.base import clone

from codesearch import ECOCClassifier, ECOCSearch, LinearSVM, load, save, stability


def corners(n, seed):
    """Two classes lie on the diagonals of a square, which no line parts. A third lies aside."""
    rng = np.random.default_rng(seed)
    places = rng.integers(5, size=n)
    X = 6 * np.array([[0, 0], [1, 1], [0, 1], [1, 0], [3, 0]])[places] + rng.normal(size=(n, 2))
    return X, np.array(["rising", "falling", "aside"])[places // 2]


@pytest.mark.parametrize(
    "settings",
    [
        {"subclasses": True},
        {"subclasses": True, "memory": "1MB", "costs": 2 - 2 * np.eye(3)},
        {"subclasses": True, "objective": lambda one: one.smoothed_error, "max_evaluations": 60},
        {"code": "subclass", "decoder": "lda"},
    ],
)
def test_linear_columns_learn_what_no_line_parts(settings, tmp_path):
    (X, y), (X_new, y_new) = corners(3000 if "memory" in settings else 400, 0), corners(1000, 1)
    search = ECOCSearch("linear", **settings).fit(X, y)
    assert search.score(X_new, y_new) > 0.97 and search.comparison_[0]["check_score"] < 0.05
    assert search.classes_.tolist() == ["aside", "falling", "rising"]
    assert len(search.best_matrix_) > 3 == search.predict_proba(X_new).shape[1]
    save(search, tmp_path)
    assert (load(tmp_path).predict(X_new) == search.predict(X_new)).all()
    assert clone(search.best_estimator_).fit(X, y).score(X_new, y_new) > 0.97
    assert ECOCSearch("linear", code=search.best_estimator_.code).fit(X, y).score(X, y) > 0.97


def test_support_vectors_are_traced_to_the_users_own_rows():
    X, y = corners(300, 0)
    model = ECOCClassifier(LinearSVM(C=10), "subclass").fit(X, y)
    is_support = stability(model, X, y).row_bounds > 0
    nearest = np.abs(model.column_margins(X)).min(axis=1)
    assert 0 < is_support.sum() < 100 and (nearest[is_support] < 1.1).mean() > 0.9
