import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.svm import SVC

from codesearch import KernelSVM
from codesearch.learners.kernel import manhattan
from codesearch.learners.kernel.kernels import scale_gamma


def problem(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(0, 0.5, n) > 0
    return X * (np.abs(X) > 0.4), y


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(st.integers(1, 11), st.integers(1, 50), st.sampled_from([1, 2, 7, 33, 2100]))
def test_every_way_to_take_distances_agrees_with_scipy(m, n, n_features):
    rng = np.random.default_rng([m, n])
    A, B = (rng.normal(size=(k, n_features)) * (rng.random((k, n_features)) < 0.5) for k in (m, n))
    expected = cdist(A, B, "cityblock")
    for left, right in ((A, B), (sparse.csr_array(A), B), map(sparse.csr_matrix, (A, B))):
        np.testing.assert_allclose(manhattan.distances(left, right), expected, atol=1e-9)
    rows = A.astype(np.float32)
    quick = manhattan.Panels.of(B).negated_distances(rows, manhattan.feature_sums(rows))
    np.testing.assert_allclose(-quick[:, :n], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("n", "C", "form"),
    [
        (40, 2, np.asarray),  # batched
        (900, 2, np.float32),  # a shared Gram matrix
        (1500, 2, np.asarray),  # rows on demand
        (300, 1e7, np.asarray),  # double precision
        (300, 2, lambda X: X + 1e9),
        (300, 2, sparse.csr_array),
    ],
)
def test_margins_match_libsvm_on_a_precomputed_kernel(n, C, form):
    (X, y), new = problem(n, n), problem(1, 300)[0]
    weights = np.random.default_rng(1).uniform(0.2, 2, n)
    ours = KernelSVM(C, kernel="laplacian", gamma=0.3, tol=1e-4).fit(
        form(X), y, sample_weight=weights
    )
    libsvm = SVC(C=C, kernel="precomputed", tol=1e-6).fit(
        laplacian_kernel(X, gamma=0.3), y, weights
    )
    expected = libsvm.decision_function(laplacian_kernel(new, X, gamma=0.3))
    for count in (1, 19, 300):
        margins = ours.decision_function(form(new[:count]))
        np.testing.assert_allclose(margins, expected[:count], atol=2e-3)


def test_the_usual_gamma_is_one_over_the_mean_distance():
    rng = np.random.default_rng(0)
    X, copies = rng.normal(3, [1, 5, 20], size=(400, 3)), rng.integers(0, 4, 400)
    expected = 1 / pdist(np.repeat(X, copies, axis=0), "cityblock").mean()
    for rows in (X, sparse.csr_array(X)):
        assert scale_gamma(rows, 1.0 * copies, "laplacian") == pytest.approx(expected, rel=0.05)
    assert scale_gamma(np.full((7, 2), 0.1), np.ones(7), "laplacian") == 1
