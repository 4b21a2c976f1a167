"""Trains linear columns and the learned decoder together, as the network that they are."""

from dataclasses import dataclass

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.decoders.fitted import LearnedDecoder
from codesearch.decoders.fixed import PLAIN_LOSS
from codesearch.learners.linear.trainer import LinearBank

_BATCH = 128
_RATE, _DECAY = 0.02, 1e-5
_MOMENTA = 0.9, 0.999  # Adam's
_FROZEN = 0.1  # the share of the steps in which the decoder learns alone


@dataclass(frozen=True)
class Lessons:
    """Rows, with the probabilities to give them."""

    X: Array
    targets: Array  # rows × classes; a row's sum is its weight
    centre: Array  # of the real rows
    spreads: Array


def taught(
    bank: LinearBank, code: CodingMatrix, lessons: Lessons, n_steps: int, rng: np.random.Generator
) -> tuple[LinearBank, LearnedDecoder]:
    """Adam on the cross-entropy, from these columns. The rate falls to 0 in the second half."""
    X = np.ones((len(lessons.X), len(lessons.centre) + 1), np.float32)
    X[:, :-1] = (lessons.X - lessons.centre) / lessons.spreads
    start = np.vstack(
        [(bank.weights * lessons.spreads).T, bank.biases + bank.weights @ lessons.centre]
    )
    network = Network(start, lessons.targets.shape[1])
    values, slopes = network.values, network.slopes
    mean, square = np.zeros((2, len(values)), np.float32)
    (first, second), targets = _MOMENTA, lessons.targets.astype(np.float32)
    for step, rows in enumerate(rng.integers(len(X), size=(n_steps, _BATCH), dtype=np.int32), 1):
        stopping.check()
        network.find_slopes(X[rows], targets[rows])
        slopes += _DECAY * values
        if step <= _FROZEN * n_steps:
            slopes[: start.size] = 0
        mean += (1 - first) * (slopes - mean)
        square += (1 - second) * (slopes * slopes - square)
        rate = _RATE * min(1, 2 * (1 - step / n_steps)) * (1 - second**step) ** 0.5
        values -= rate / (1 - first**step) * mean / (np.sqrt(square) + 1e-8)
    columns, decoder = network.parts(values.astype(np.float64))
    weights = np.ascontiguousarray(columns[:-1].T) / lessons.spreads
    return (
        LinearBank(weights, columns[-1] - weights @ lessons.centre),
        LearnedDecoder(code, "learned", PLAIN_LOSS, 0.0, decoder[:-1].T.copy(), decoder[-1]),
    )


class Network:
    """All weights are in one vector, so that a step of Adam is a few operations."""

    def __init__(self, columns: Array, n_classes: int) -> None:
        """`columns` is features × columns, with the biases as its last row."""
        self._shape, n_hinges = columns.shape, 2 * columns.shape[1]
        self.values = np.r_[columns.ravel(), np.zeros((n_hinges + 1) * n_classes)].astype("f4")
        self.slopes = np.zeros_like(self.values)

    def parts(self, vector: Array) -> tuple[Array, Array]:
        """The columns' part and the decoder's, each with its biases last."""
        n_inputs, n_columns = self._shape
        cut = n_inputs * n_columns
        return vector[:cut].reshape(self._shape), vector[cut:].reshape(2 * n_columns + 1, -1)

    def find_slopes(self, X: Array, targets: Array) -> None:
        """Of the mean cross-entropy on these rows, whose last feature is 1."""
        (columns, decoder), n = self.parts(self.values), self._shape[1]
        column_slopes, decoder_slopes = self.parts(self.slopes)
        margins, hinges = columns.T @ X.T, np.ones((2 * n + 1, len(X)), np.float32)
        hinges[:n] -= margins
        hinges[n:-1] += margins
        hinges *= (is_open := hinges > 0)
        logits = decoder.T @ hinges
        # The floor keeps clear of subnormal numbers, which are slow.
        errors = np.exp(np.maximum(logits - logits.max(axis=0), -30))
        errors *= targets.sum(axis=1) / errors.sum(axis=0)
        errors -= targets.T
        errors /= len(X)
        np.matmul(hinges, errors.T, out=decoder_slopes)
        back = decoder @ errors
        back *= is_open
        np.matmul(X.T, (back[n:-1] - back[:n]).T, out=column_slopes)
