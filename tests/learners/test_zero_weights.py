import numpy as np
import pytest
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC

from codesearch.learners.kernel.kernels import Kernel
from codesearch.learners.kernel.trainer import KernelSettings, KernelTrainer
from codesearch.learners.trainer import Resources, TrainingSet

PATHS = [(30, True), (420, True), (30, False)]  # small columns, large ones, and rows on demand


def rows_of(size):
    rng, y = np.random.default_rng(size), np.repeat(np.arange(4), size)
    return rng.normal(size=(len(y), 4)) + np.eye(4)[y], y, 1.0 * (rng.random(len(y)) < 0.75)


def trainer_of(X, y, weights, shared, kernel="rbf"):
    settings = KernelSettings(Kernel(kernel, 0.3), 2.0, True, 1e-4, None)
    trainer = KernelTrainer(TrainingSet(X, y, weights, 4), Resources(), settings)
    if shared:
        trainer.prepare()
    return trainer


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(("size", "shared"), PATHS)
def test_rows_of_weight_zero_are_scored_but_not_fitted(size, shared, kernel):
    X, y, weights = rows_of(size)
    signs, folds = np.array([[1, -1, 0, 1], [0, 1, -1, -1]], np.int8), np.arange(len(y)) % 2
    trainer = trainer_of(X, y, weights, shared, kernel)
    fits, unscored = trainer.train(signs, folds), trainer.train(signs, scored=False)
    K = pairwise_kernels(X, metric=kernel, gamma=0.3)
    for column, labels in enumerate(signs[:, y]):
        for fit in range(3):
            kept = (labels != 0) & (weights > 0) & (folds != fit - 1)
            libsvm = SVC(C=2, kernel="precomputed", tol=1e-5).fit(K[kept][:, kept], labels[kept])
            expected = libsvm.decision_function(K[:, kept])
            np.testing.assert_allclose(fits.outputs[fit, column], expected, atol=2e-3)
    assert not fits.duals[:, weights == 0].any()
    np.testing.assert_allclose(trainer.bank(unscored.models[0]).margins(X), fits.margins, atol=2e-3)


@pytest.mark.parametrize("kernel", ["rbf", "laplacian"])
@pytest.mark.parametrize(("size", "shared"), PATHS)
def test_a_side_without_weighted_rows_loses_everywhere(size, shared, kernel):
    X, y, _ = rows_of(size)
    trainer = trainer_of(X, y, 1.0 * (y < 2), shared, kernel)
    signs = np.array([[1, 1, -1, 0], [-1, -1, 1, 1], [0, 0, 1, -1]], np.int8)
    expected = np.repeat([[1], [-1], [0]], len(y), axis=1)
    fits, unscored = trainer.train(signs, np.arange(len(y)) % 2), trainer.train(signs, scored=False)
    assert fits.converged
    assert (fits.outputs == expected).all()
    assert (trainer.bank(unscored.models[0]).margins(X) == expected).all()
