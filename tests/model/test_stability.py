import numpy as np
import pytest
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from codesearch import HMLSVM, ECOCClassifier, InputError, KernelSVM, LinearSVM, design, stability


@pytest.mark.parametrize("learner", [KernelSVM, SVC])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_every_term_against_the_formulas_on_libsvm(learner, kernel, blobs):
    (X, y), code, settings = (
        blobs(4, 20),
        design("sparse", 4, 8),
        {"C": 3, "kernel": kernel, "gamma": 0.2, "tol": 1e-5},
    )
    alpha, outputs = np.zeros((80, 8)), np.zeros((80, 8))
    for s, column in enumerate(code.T):
        rows = np.flatnonzero(column[y])
        svc = SVC(**settings).fit(X[rows], column[y[rows]])
        alpha[rows[svc.support_], s], outputs[:, s] = (
            np.abs(svc.dual_coef_[0]),
            svc.decision_function(X),
        )
    kappa, is_support = 1 if kernel == "rbf" else (X**2).sum(axis=1).max(), alpha > 0
    agreement = outputs @ code.T
    margins = [row[c] - np.delete(row, c).max() for row, c in zip(agreement, y, strict=True)]

    found = stability(ECOCClassifier(learner(**settings), code).fit(X, y), X, y)
    assert found.kind == "exact"
    assert found.delta == pytest.approx(2 * kappa * 3 / 80 * is_support.sum())
    assert found.delta_normalized == pytest.approx(is_support.mean())
    assert found.bound == pytest.approx(
        found.training_error + ((1 + 12 * 80 * found.delta) / 160) ** 0.5
    )
    np.testing.assert_allclose(found.margins, margins, atol=0.01)
    np.testing.assert_allclose(
        found.row_bounds, 2 * kappa * alpha.sum(axis=1), rtol=0.01, atol=0.01
    )
    np.testing.assert_allclose(found.row_shares, is_support.sum(axis=1) / is_support.sum())
    np.testing.assert_allclose(found.column_shares, is_support.sum(axis=0) / is_support.sum())


BIAS_FREE = [
    KernelSVM(2, gamma=0.3, fit_intercept=False, tol=1e-6),
    LinearSVM(0.3, fit_intercept=False, tol=1e-6),
]


@pytest.mark.parametrize("learner", BIAS_FREE)
def test_lemma_1_against_real_leave_one_out(learner, blobs):
    X, y = blobs(2, 20, spread=0.6)
    y, full = 2 * y - 1, clone(learner).fit(X, y)
    diagonal = np.ones(40) if isinstance(learner, KernelSVM) else (X**2).sum(axis=1)
    left_out = [
        clone(learner).fit(np.delete(X, i, 0), np.delete(y, i)).decision_function(X[[i]])[0]
        for i in range(40)
    ]
    drop = y * (full.decision_function(X) - left_out)
    assert (drop >= -1e-4).all()
    assert (drop <= full.alpha_ * diagonal + 1e-4).all()
    assert drop.max() > 0.1


@pytest.mark.parametrize("learner", BIAS_FREE)
@pytest.mark.parametrize("code", ["ova", "dense", "ovo", "sparse"])
def test_equation_17_against_real_leave_one_out(learner, code, blobs):
    X, y = blobs(4, 8)
    model = ECOCClassifier(learner, code).fit(X, y)
    bound, measured = stability(model, X, y), stability(model, X, y, retrain=True)
    assert (measured.row_bounds <= bound.row_bounds + 1e-3).all()
    assert 0.05 < measured.delta <= bound.row_bounds.mean() <= bound.delta


def test_a_column_that_ignores_a_row_does_not_change_without_it(blobs):
    X, y = blobs(4, 10)
    model = ECOCClassifier(KernelSVM(gamma=0.3, tol=1e-6), "ovo")
    before, after = (clone(model).fit(X[start:], y[start:]).column_margins(X) for start in (0, 1))
    ignores = design("ovo", 4)[y[0]] == 0
    np.testing.assert_allclose(before[:, ignores], after[:, ignores], atol=1e-4)


def test_wrong_labels_are_the_first_suspects(blobs):
    X, y = blobs(5, 40, spread=6)
    y[:3] = (y[:3] + 1) % 5
    found = stability(ECOCClassifier(KernelSVM(gamma=0.01), "ovo").fit(X, y), X, y)
    assert {0, 1, 2} <= set(found.suspects[:10])


def test_delta_is_never_silently_zero(blobs):
    X, y = blobs(3, 10)
    model = ECOCClassifier(GaussianNB()).fit(X, y)
    with pytest.raises(InputError, match="retrain=True"):
        stability(model, X, y)
    assert stability(model, X, y, retrain=True).delta > 0
    assert stability(ECOCClassifier(HMLSVM()).fit(X, y), X, y).kind == "stand-in"
