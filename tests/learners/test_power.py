"""The RBF kernel with a power of the distance."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from codesearch import InputError, KernelSVM


@pytest.mark.parametrize("n_features", [4, 40])
@pytest.mark.parametrize("power", [0.5, 1.0, 1.7])
def test_margins_are_libsvms_also_for_repeated_rows_one_by_one(power, n_features):
    X = np.random.default_rng(0).normal(size=(400, n_features))
    y, gamma = X[:200, 0] * X[:200, 1] > 0, 1 / n_features
    squares = gamma * cdist(X, X[:200], "sqeuclidean")
    gram = np.exp(0.001 ** (power / 2) - (squares + 0.001) ** (power / 2))
    expected = SVC(C=10, kernel="precomputed", tol=1e-5).fit(gram[:200], y).decision_function(gram)
    model = KernelSVM(10, gamma=gamma, power=power).fit(X[:200], y)
    np.testing.assert_allclose(model.decision_function(X), expected, atol=5e-3)
    np.testing.assert_allclose(model.decision_function(X[:1]), expected[:1], atol=5e-3)


@pytest.mark.parametrize("power", [0, 2.5, "1"])
def test_a_power_that_gives_no_kernel_is_refused(power, blobs):
    with pytest.raises(InputError, match="power"):
        KernelSVM(power=power).fit(*blobs(2))
