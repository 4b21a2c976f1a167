"""Feature weights, from how steeply trained margins change along each feature.

They are the diagonal of the average gradient outer product, as in recursive feature machines.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.folds import stratified_sample
from codesearch.learners.kernel.gradients import margin_gradients
from codesearch.learners.kernel.kernel_spec import RBF
from codesearch.learners.trainer import Resources, TrainingSet

_ROUNDS = 2
_ROWS, _COLUMNS = 1500, 26
_C = 10.0
_FLOOR = 0.02  # of the mean squared weight, so that no feature is lost for good
_POINTS = (20, 150)  # at which each column's gradient is taken
_WORK = 2_000_000  # points × support vectors × features


def feature_weights(
    X: Array, y: Array, row_weights: Array, kernel: str, rng: np.random.Generator
) -> Array:
    """One weight for each feature, with a mean square of 1."""
    data = TrainingSet(X, y, row_weights, int(y.max()) + 1)
    data = data.subset(stratified_sample(data.codewords, max(_ROWS, 3 * data.n_codewords), rng))
    present = np.unique(data.codewords)
    chosen = rng.permutation(present)[: _COLUMNS if len(present) > 2 else 1]
    signs = np.where(chosen[:, None] == np.arange(data.n_codewords), 1, -1).astype(np.int8)
    weights = np.ones(data.X.shape[1], np.float32)
    for _ in range(_ROUNDS):
        rows = np.ascontiguousarray(data.X * weights, dtype=np.float32)
        weighted = replace(data, X=rows, weights=data.weights / data.weights.mean())
        estimator = RBF.estimator(C=_C, kernel=kernel)
        trainer: Any = RBF.trainer(estimator, weighted, Resources(screening=True), 0)
        trainer.prepare()
        total = np.zeros(len(weights))
        for support, betas, _ in trainer.train(signs, scored=False).models[0]:
            count = np.clip(_WORK // (len(weights) * max(len(support), 1)), *_POINTS)
            points = rng.permutation(support)[:count]
            values = trainer.gram[points][:, support]
            gradients = margin_gradients(
                trainer.settings.kernel, rows[points], rows[support], betas, values
            )
            slopes = np.square(gradients * weights).sum(axis=0)
            total += slopes * len(support) / (slopes.sum() or 1.0)
        if total.any():
            weights = np.sqrt((1 - _FLOOR) * total / total.mean() + _FLOOR).astype(np.float32)
    return weights
