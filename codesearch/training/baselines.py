"""Plain classifiers on the same rows as a model, so that its error can be judged.

Each gets a bounded amount of work. One that would need more is left out.
"""

import warnings

import numpy as np
from scipy import sparse
from scipy.special import softmax

from codesearch.core import progress, stopping
from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.core.threads import thread_map
from codesearch.learners.adam import Parameters, adam
from codesearch.learners.kernel.kernels import dense, squared_norms
from codesearch.learners.trainer import TrainingSet
from codesearch.model.routed.similarity import Similarity

MODEL = "model"
COMMONEST = "commonest class"
NEAREST = "nearest row"
LOGISTIC = "logistic regression"

_FEWEST_ROWS, _MOST_ROWS = 300, 5000  # that are answered
_NEAREST_WORK, _DENSE_WORK, _SPARSE_WORK = 4e10, 6e10, 1e9  # multiply-adds
_BATCH, _FEWEST_STEPS, _DRAWS_OF_A_CLASS, _RATE = 250, 100, 70, 8.0
_LOOSENESS = 30.0  # C, for rows of length 1
_WIDE = 1000  # sparse features
_EPOCHS, _SPARSE_STEPS, _TILE = 3, 30_000, 4096


def affordable_rows(data: TrainingSet, weights: Array, seed: int) -> tuple[Array, Array]:
    """Of rows with these weights, as many as a search for the nearest row allows.

    Also the weight that each then stands for. Heavy rows are all kept (priority sampling).
    """
    count = int(np.clip(_NEAREST_WORK / max(data.X.size, 1), _FEWEST_ROWS, _MOST_ROWS))
    priorities = weights / (1 - np.random.default_rng([seed, 31]).random(len(weights)))
    order = np.argsort(-priorities)
    rows = np.sort(order[:count])
    return rows, np.maximum(weights[rows], priorities[order[count:]].max(initial=0))


def baseline_answers(
    data: TrainingSet,
    X: Rows,
    folds: tuple[Array, Array],
    units: tuple[Array, Array],
    n_threads: int = 1,
) -> dict[str, Array]:
    """Each baseline's class for the rows X. The pairs are for the training rows, and for X.

    A row is answered by a regression without its fold, and by no neighbour of its own unit.
    """
    commonest = np.bincount(data.codewords, data.weights).argmax()
    with progress.step("Trying plain baselines"):
        answers = {
            COMMONEST: np.full(X.shape[0], commonest),
            NEAREST: _nearest(data, X, *units, n_threads),
        }
        numbers, logistic = np.unique(folds[1]), np.empty(X.shape[0], np.intp)
        for fold in numbers:
            own, others = folds[1] == fold, data.subset(np.flatnonzero(folds[0] != fold))
            is_wide = sparse.issparse(X) and X.shape[1] > _WIDE
            regression = _by_sparse_regression if is_wide else _by_regression
            if (found := regression(others, X[own], 1 / len(numbers))) is None:
                return answers
            logistic[own] = found
    return answers | {LOGISTIC: logistic}


def _nearest(data: TrainingSet, X: Rows, units: Array, own_units: Array, n_threads: int) -> Array:
    euclidean, places = Similarity(), np.zeros(X.shape[0], np.intp)
    points, least = euclidean(X), np.full(X.shape[0], np.inf)
    # Of equally near rows, one is drawn by its weight.
    lots = np.random.default_rng(0).exponential(data.weights.min() / data.weights)
    lots = (1e-5 * lots.clip(max=5)).astype(np.float32)

    def nearest_of_tile(start: int) -> tuple[Array, Array]:
        some = slice(start, start + _TILE)
        squares = euclidean.distances(points, euclidean(data.X[some]))
        squares += lots[some]
        squares[own_units[:, None] == units[some]] = np.inf
        return start + squares.argmin(axis=1), squares.min(axis=1)

    for nearest, square in thread_map(nearest_of_tile, range(0, len(data), _TILE), n_threads):
        places, least = np.where(square < least, nearest, places), np.minimum(square, least)
    return data.codewords[places]


def _by_regression(data: TrainingSet, X: Rows, share: float) -> Array | None:
    """By Adam, since scikit-learn's solvers take longer than a whole run on many classes."""
    n_classes, rng = data.n_codewords, np.random.default_rng(0)
    n_steps = max(_FEWEST_STEPS, _DRAWS_OF_A_CLASS * n_classes // _BATCH)
    if 2 * n_steps * _BATCH * X.shape[1] * n_classes > share * _DENSE_WORK:
        return None
    drawn = rng.choice(len(data), (n_steps, _BATCH), p=data.weights / data.weights.sum())
    first, batches = dense(data.X[drawn[0]]), iter(drawn)
    length = float(np.sqrt(first.var(axis=0).sum())) or 1.0
    centre, decay = first.mean(axis=0), _BATCH / len(data) / max(length**2, _LOOSENESS)

    def logits(rows: Rows, weights: Array, biases: Array) -> tuple[Array, Array]:
        inputs = ((dense(rows) - centre) / length).astype(np.float32, copy=False)
        return inputs, inputs @ weights + biases

    def gradient(values: Parameters) -> Parameters:
        stopping.check()
        inputs, scores = logits(data.X[rows := next(batches)], *values)
        # Smaller shares would go subnormal, which is slow.
        misses = softmax(np.maximum(scores - scores.max(axis=1, keepdims=True), -20), axis=1)
        misses[np.arange(_BATCH), data.codewords[rows]] -= 1
        return [inputs.T @ misses + decay * values[0], misses.sum(axis=0)]

    start = [np.zeros((X.shape[1], n_classes)), np.zeros(n_classes)]
    rate = _RATE / X.shape[1] ** 0.5  # A step then moves the scores alike for any width.
    fitted = adam(start, [rate, rate / 4], gradient, n_steps)
    return np.concatenate(
        [logits(X[rows], *fitted)[1].argmax(axis=1) for rows in row_chunks(*X.shape)]
    )


def _by_sparse_regression(data: TrainingSet, X: Rows, share: float) -> Array | None:
    """One class against the rest, since a step of Adam would touch every feature."""
    from sklearn.linear_model import SGDClassifier

    n_epochs = max(_EPOCHS, _SPARSE_STEPS // len(data))
    work = n_epochs * (data.X.nnz + data.X.shape[1]) * data.n_codewords
    if work > share * _SPARSE_WORK or not np.ptp(data.codewords):
        return None
    alpha = (squared_norms(data.X).mean() or 1) / _LOOSENESS / len(data)
    learner = SGDClassifier("log_loss", alpha=alpha, max_iter=n_epochs, tol=None, random_state=0)
    rows, asked = (
        sparse.csr_matrix((one.data, one.indices, one.indptr), one.shape) for one in (data.X, X)
    )
    with warnings.catch_warnings(action="ignore"):
        learner.fit(rows, data.codewords, sample_weight=data.weights / data.weights.mean())
    return learner.predict(asked)


def errors_of(answers: dict[str, Array], classes: Array, weights: Array) -> dict[str, float]:
    """Each one's share of wrong rows."""
    return {
        name: float(np.average(own != classes, weights=weights)) for name, own in answers.items()
    }
