import warnings

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC

from codesearch import InputError, KernelSVM, LinearSVM
from codesearch.learners.kernel import smo
from codesearch.learners.kernel.gram import QuickRows
from codesearch.learners.trainer import Resources, TrainingSet


def problem(seed, n=300, n_features=5):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, n_features))
    return X, np.where(X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, n) > 0, 1, -1)


def rbf(A, B, gamma):
    return np.exp(-gamma * cdist(A, B, "sqeuclidean"))


def dual_objective(beta, K):
    return np.abs(beta).sum() - beta @ K @ beta / 2


def optimality_gap(model, K, y):
    beta = model.alpha_ * y
    g = y - K @ beta
    can_rise, can_fall = beta < np.maximum(y * model.C, 0), beta > np.minimum(y * model.C, 0)
    return g[can_rise].max() - g[can_fall].min()


@pytest.mark.parametrize("n", [40, 700, 1500])  # the batched, shared and on-demand paths
@pytest.mark.parametrize("kernel", ["rbf", "poly", "linear"])
def test_margins_and_support_match_libsvm(kernel, n):
    X, y = problem(n, n)
    weights = np.random.default_rng(1).uniform(0.2, 2, n)
    settings = {"C": 2, "kernel": kernel, "gamma": 0.2, "coef0": 1, "class_weight": {1: 2}}
    ours = KernelSVM(**settings, tol=1e-4).fit(X, y, sample_weight=weights)
    libsvm = SVC(**settings, tol=1e-6).fit(X, y, weights)
    new = problem(99, 200)[0]
    for rows in (new, new[:3]):  # single and double precision
        np.testing.assert_allclose(
            ours.decision_function(rows), libsvm.decision_function(rows), atol=0.01
        )
    assert len(set(ours.support_) ^ set(libsvm.support_)) <= 0.01 * n + 1


@pytest.mark.parametrize("seed", range(8))
def test_the_dual_objective_matches_libsvm(seed):
    rng = np.random.default_rng(seed)
    (X, y), C, gamma = problem(seed), 10 ** rng.uniform(-2, 3), 10 ** rng.uniform(-2, 1)
    K, libsvm = rbf(X, X, gamma), SVC(C=C, gamma=gamma, tol=1e-6).fit(X, y)
    theirs = dual_objective(libsvm.dual_coef_[0], K[np.ix_(libsvm.support_, libsvm.support_)])
    ours = KernelSVM(C, gamma=gamma).fit(X, y)
    assert dual_objective(ours.alpha_ * y, K) == pytest.approx(theirs, rel=1e-4)
    assert abs(ours.dual_coef_.sum()) < 1e-8 * C


def test_the_bias_free_machine_matches_a_general_optimiser():
    X, y = problem(0, 150)
    Q = rbf(X, X, 0.3) * np.outer(y, y)
    best = optimize.minimize(
        lambda a: (a @ Q @ a / 2 - a.sum(), Q @ a - 1),
        np.zeros(150),
        jac=True,
        bounds=[(0, 5)] * 150,
        options={"ftol": 1e-14, "gtol": 1e-9},
    )
    ours = KernelSVM(5, gamma=0.3, fit_intercept=False).fit(X, y)
    assert ours.intercept_ == [0]
    np.testing.assert_allclose(y * ours.decision_function(X), Q @ best.x, atol=0.005)


def awkward(kind):
    X, y = problem(3, 120)
    if kind == "duplicates":
        return np.vstack([X, X[:30]]), np.concatenate([y, -y[:30]])
    return {"plain": X, "constant": np.c_[X, np.full(120, 7.0)], "huge": X + 1e9}[kind], y


@pytest.mark.parametrize("kind", ["plain", "duplicates", "constant", "huge"])
@pytest.mark.parametrize(
    ("C", "gamma"), [(1e-3, 0.2), (1, 0.2), (1e3, 0.2), (1e6, 0.2), (1e6, 1e-7), (10, 1e6)]
)
def test_optimality_holds_in_double_precision(kind, C, gamma):
    X, y = awkward(kind)
    with warnings.catch_warnings(action="error"):
        model = KernelSVM(C, gamma=gamma).fit(X, y)
    K = rbf(X, X, gamma)
    assert optimality_gap(model, K, y) < 3e-3
    expected = K @ (model.alpha_ * y) + model.intercept_
    np.testing.assert_allclose(
        model.decision_function(np.tile(X, (2, 1)))[: len(y)], expected, atol=5e-3
    )


@pytest.mark.parametrize(("C", "gamma"), [(10, 0.2), (10, 2), (100, 0.01)])
def test_rows_computed_in_single_precision_leave_the_solution_optimal(C, gamma):
    X, y = problem(1, 900)
    model = KernelSVM(C, gamma=gamma).fit(X, y)
    trainer = model._trainer(TrainingSet(X, np.sort(y > 0) * 1, np.ones(900), 2), Resources())
    assert isinstance(trainer._source, QuickRows)
    assert optimality_gap(model, rbf(X, X, gamma), y) < 2e-3


def test_a_row_cache_and_working_set_too_small_for_the_problem_change_nothing():
    X, y = problem(0, 1600)
    order = np.argsort(y)
    data = TrainingSet(X[order], (y[order] > 0) * 1, np.ones(1600), 2)
    margins = []
    for memory in (2**20, 2**30):
        trainer = KernelSVM(10, gamma=1)._trainer(data, Resources(memory=memory))
        trainer.prepare()
        margins.append(trainer.train(np.array([[-1, 1]], np.int8), np.arange(1600) % 2).outputs)
    np.testing.assert_allclose(*margins, atol=0.01)


@pytest.mark.parametrize("rows", [15, 150])
@pytest.mark.parametrize(
    "learner",
    [KernelSVM(3, gamma=0.3), KernelSVM(3, gamma=0.3, fit_intercept=False), LinearSVM(tol=1e-4)],
)
def test_warm_started_folds_equal_fits_from_nothing(learner, rows, blobs):
    X, y = blobs(4, rows)
    X, y = X[np.argsort(y)], np.sort(y)
    signs, folds = np.array([[1, -1, 0, 1]], np.int8), np.arange(len(y)) % 3
    trainer = learner._trainer(TrainingSet(X, y, np.ones(len(y)), 4), Resources())
    (fits,) = trainer.train_all(signs, folds)
    for fold in range(3):
        kept = (folds != fold) & (y != 2)
        expected = learner.fit(X[kept], signs[0, y[kept]]).decision_function(X[folds == fold])
        np.testing.assert_allclose(fits.held_out(folds)[0, folds == fold], expected, atol=0.01)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, np.float32])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_linear_margins_and_objective_match_liblinear(form, fit_intercept):
    X, y = problem(0)
    X, weights = np.maximum(X, 0), np.random.default_rng(1).uniform(0.2, 2, len(y))
    ours = LinearSVM(0.5, fit_intercept=fit_intercept, tol=1e-5).fit(
        form(X), y, sample_weight=weights
    )
    liblinear = LinearSVC(
        C=0.5, loss="hinge", fit_intercept=fit_intercept, tol=1e-8, max_iter=10**6
    )
    margins = liblinear.fit(X, y, weights).decision_function(X)
    np.testing.assert_allclose(ours.decision_function(form(X)), margins, atol=2e-3)
    w = np.append(liblinear.coef_, liblinear.intercept_)
    primal = w @ w / 2 + 0.5 * weights @ np.maximum(1 - y * margins, 0)
    assert dual_objective(ours.alpha_ * y, X @ X.T + fit_intercept) == pytest.approx(
        primal, rel=1e-5
    )


def test_centring_makes_a_shift_of_the_features_harmless():
    X, y = problem(0)
    near, far = (LinearSVM(center=True, tol=1e-5).fit(X + shift, y) for shift in (0, 1e9))
    np.testing.assert_allclose(near.decision_function(X), far.decision_function(X + 1e9), atol=2e-3)


def test_sparse_and_precomputed_input_give_the_dense_result():
    X, y = problem(0)
    expected = KernelSVM(gamma=0.2).fit(X, y).decision_function(X)
    for model, rows in (
        (KernelSVM(gamma=0.2), sparse.csr_array(X)),
        (KernelSVM(kernel="precomputed"), rbf(X, X, 0.2)),
    ):
        np.testing.assert_allclose(model.fit(rows, y).decision_function(rows), expected, atol=5e-3)


@pytest.mark.parametrize(
    "model", [LinearSVM(1000), KernelSVM(1000, kernel="poly", degree=2, gamma=1)]
)
def test_a_hopelessly_scaled_fit_ends_with_one_warning(model):
    X, y = problem(0, 100)
    X[:, 4] = 1e5 + 1e3 * X[:, 4]
    with pytest.warns(ConvergenceWarning, match="Scaling") as caught:
        model.fit(X, y)
    assert len(caught) == 1
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize(
    "model", [KernelSVM(C=0), KernelSVM(gamma=-1), KernelSVM(kernel="rfb"), LinearSVM(tol=np.nan)]
)
def test_bad_settings_are_named(model):
    with pytest.raises(InputError, match=r"^(C|gamma|kernel|tol) is "):
        model.fit(*problem(0, 20))


def test_runs_of_flags():
    assert smo.runs_of(np.array([1, 1, 0, 1, 0, 0, 1], bool)).tolist() == [[0, 2], [3, 4], [6, 7]]
