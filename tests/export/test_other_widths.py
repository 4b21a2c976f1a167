"""A built-in view may change the width, and nothing else has to know."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import codesearch
from codesearch import HMLSVM, ECOCClassifier, KernelSVM, LinearSVM, design
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.learners.views import catalog
from codesearch.learners.views.view import BaseView, single
from codesearch.model.dense.rounding import rounded


@pytest.mark.parametrize(("learner", "width"), [(LinearSVM, 2), (KernelSVM, 9), (HMLSVM, 3)])
def test_a_view_of_another_width(learner, width, blobs, assert_agrees, monkeypatch, tmp_path):
    @dataclass(frozen=True, eq=False)
    class Projected(BaseView):
        matrix: np.ndarray = None
        is_linear = True

        def fit(self, features, y, weights, rng):
            return replace(
                self, matrix=single(rng.normal(size=(5, width)) * np.c_[[1, 1, 1, 1, 0]])
            )

        def transform(self, features):
            return single(features.matrix) @ self.matrix

        def pulled_back(self, gradients):
            return gradients @ self.matrix.T

        def operations(self):
            return [("product", self.state())]

    monkeypatch.setitem(catalog._BUILT_IN, "weighted", Projected)
    X, y = blobs(4, n_features=5)
    X, configs = X + 3, [ColumnConfig("weighted")] * 3 + [ColumnConfig()]
    code = CodingMatrix.of(design("ova", 4)).configured(configs)
    fitted = ECOCClassifier(learner(), code).fit(X, y)
    assert_agrees(rounded(fitted.model_), X)
    codesearch.save(fitted, tmp_path)
    margins = fitted.column_margins(X)
    np.testing.assert_array_equal(codesearch.load(tmp_path).column_margins(X), margins)
    assert fitted.model_.scorer.column_sets[0].view.cost == 5 * width
    assert fitted.feature_importances_.argmin() == 4
    if learner is LinearSVM:
        np.testing.assert_allclose(X @ fitted.coef_.T + fitted.intercept_, margins, atol=1e-4)
