"""Dense weights on an encoder's features, which are trained apart from the sparse ones."""

import numpy as np
from scipy import sparse
from scipy.special import softmax

from codesearch.core import stopping
from codesearch.core.compressed import single_csr
from codesearch.learners.sparse.fit import class_sums, encoded_features
from codesearch.learners.trainer import TrainingSet

_BATCH, _PASSES, _MOST_STEPS, _RATE = 256, 12, 800, 0.3
_SHARPNESS = 20  # from cosines to log-odds
_SAY = 30  # from cosines to margins, beside those of the terms


def with_encoded(weights: sparse.csr_array, data: TrainingSet) -> sparse.csr_array:
    """Features × columns. Each class's own column starts from its mean, and learns by softmax."""
    if not len(features := encoded_features(data)):
        return weights
    X, rng = single_csr(data.X)[:, features].toarray(), np.random.default_rng(0)
    planes, squares = class_sums(X, data), np.ones((data.n_codewords, 1), np.float32)
    planes /= np.linalg.norm(planes, axis=1, keepdims=True).clip(1e-9)
    shape = min(_MOST_STEPS, _PASSES * len(data) // _BATCH), _BATCH
    for rows in rng.choice(len(data), shape, p=data.weights / data.weights.sum()):
        stopping.check()
        misses = softmax(_SHARPNESS * X[rows] @ planes.T, axis=1)
        misses[np.arange(_BATCH), data.codewords[rows]] -= 1
        slopes = np.where(abs(misses) < 1e-9, 0, misses).T @ X[rows]  # Subnormal numbers are slow.
        squares += np.square(slopes).sum(axis=1, keepdims=True)
        planes -= _RATE * slopes / np.sqrt(squares)
    classes, places = np.indices(planes.shape, np.int32).reshape(2, -1)
    cells = _SAY * planes.ravel(), (features.astype(np.int32)[places], classes)
    return weights + sparse.csr_array(cells, weights.shape)
