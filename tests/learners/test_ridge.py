import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import laplacian_kernel, rbf_kernel

from codesearch import ECOCClassifier, ECOCSearch, InputError, RidgeSVM, load, save
from codesearch.learners.ridge import trainer
from codesearch.learners.ridge.system import RidgeSystem

KERNELS = {"rbf": rbf_kernel, "laplacian": laplacian_kernel}


def reference(gram, y, weights, rows, C):
    """Margins on all rows, of scikit-learn's kernel ridge trained on these."""
    ridge = KernelRidge(alpha=1 / C, kernel="precomputed")
    return ridge.fit(gram[np.ix_(rows, rows)], y[rows], weights[rows]).predict(gram[:, rows])


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("has_groups", [False, True])
def test_margins_and_delta_equal_real_retraining(blobs, kernel, has_groups):
    (X, y), rng = blobs(2, rows=45, spread=0.7), np.random.default_rng(1)
    weights, rows, signs = rng.uniform(0.5, 2, 90), np.arange(90), 2.0 * y - 1
    groups = rng.integers(12, size=90) if has_groups else rows
    model = RidgeSVM(5, kernel=kernel, gamma=0.3)
    model.fit(X, y, sample_weight=weights, groups=groups if has_groups else None)
    gram = KERNELS[kernel](X, gamma=0.3) + 1
    whole = reference(gram, signs, weights, rows, 5)
    held_out = [reference(gram, signs, weights, rows[groups != groups[i]], 5)[i] for i in rows]
    alone = np.array([reference(gram, signs, weights, rows[rows != i], 5)[i] for i in rows])
    np.testing.assert_allclose(model.decision_function(X), whole, atol=2e-3)
    np.testing.assert_allclose(model.held_out_margins_, held_out, atol=1e-8)
    assert model.delta_ == pytest.approx(np.abs((signs - alone) ** 2 - (signs - whole) ** 2).mean())


def test_leaving_out_one_of_several_copies_equals_retraining(blobs):
    X, y = blobs(2, rows=15)
    gram, copies, signs = rbf_kernel(X, gamma=0.3), 1.0 + np.arange(30) % 3, 2.0 * y - 1
    system = RidgeSystem(gram.copy(), 0.2 / copies)
    found = signs - system.left_out_residuals(system.solve(signs[:, None]), 1 / copies)[:, 0]
    for row in range(30):
        fewer = copies - (np.arange(30) == row)
        expected = reference(gram, signs, fewer, np.flatnonzero(fewer), 5)[row]
        assert found[row] == pytest.approx(expected)


def test_a_gram_matrix_that_rounding_spoilt_gets_a_larger_ridge():
    system = RidgeSystem(np.array([[1, 1.001], [1.001, 1]], np.float32), np.full(2, 1e-4))
    assert system.ridges.min() > 1e-3
    assert np.isfinite(system.solve(np.eye(2))).all()


def test_columns_of_a_code_equal_single_machines_and_share_factorisations(blobs, monkeypatch):
    (X, y), sizes = blobs(6), []

    def counted(gram, ridges):
        sizes.append(len(gram))
        return RidgeSystem(gram, ridges)

    monkeypatch.setattr(trainer, "RidgeSystem", counted)
    ECOCClassifier(RidgeSVM(gamma=0.2), "exhaustive").fit(X, y)
    assert sizes.count(len(y)) == 1
    model = ECOCClassifier(RidgeSVM(gamma=0.2), "sparse").fit(X, y)
    for column, margins in zip(model.code_matrix_.T, model.column_margins(X).T, strict=True):
        used = column[y] != 0
        single = RidgeSVM(gamma=0.2).fit(X[used], column[y][used])
        np.testing.assert_allclose(margins, single.decision_function(X), atol=5e-3)


def test_a_dense_search_of_ridge_columns_is_saved(blobs, tmp_path, no_pictures):
    X, y = blobs(4, spread=3)
    search = ECOCSearch("ridge", max_columns=5, max_evaluations=40).fit(X, y)
    assert search.best_matrix_.shape[1] <= 5
    assert search.score(X, y) > 0.85
    save(search, tmp_path)
    np.testing.assert_allclose(load(tmp_path).predict_proba(X), search.predict_proba(X))


def test_a_column_that_would_not_fit_the_memory_is_refused(blobs):
    with pytest.raises(InputError, match="does not fit the memory"):
        ECOCClassifier(RidgeSVM(), "ova", memory="1MB").fit(*blobs(3, rows=100))


@pytest.mark.parametrize("n_rows", [1, 64, 65, 201])
def test_the_inverse_is_numpys(n_rows):
    gram = rbf_kernel(np.random.default_rng(0).normal(size=(n_rows, 3)))
    found = RidgeSystem(gram.copy(), np.full(n_rows, 0.1)).inverse
    np.testing.assert_allclose(found, np.linalg.inv(gram + 0.1 * np.eye(n_rows)), atol=1e-9)
