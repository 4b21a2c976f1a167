"""Trains a small model as the network that it is: one hidden layer and a softmax."""

from dataclasses import dataclass

import numpy as np

from codesearch.codes.decoders.fitted import LearnedDecoder
from codesearch.codes.decoders.fixed import PLAIN_LOSS
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import memo, stopping
from codesearch.core.arrays import Array
from codesearch.learners.adam import Adam
from codesearch.learners.linear.trainer import LinearBank
from codesearch.training.distillation import loops

BATCH = 128
_RATE, _DECAY = 0.02, 5e-5
_FROZEN = 0.1  # the share of the steps in which the output layer learns alone
_AMPLE_WEIGHTS, _EFFORTS = 6000, (0.8, 2.2)


def effort_for(n_weights: int) -> float:
    """A factor for the steps. A small network fits with difficulty, and its steps cost little."""
    return float(np.clip((_AMPLE_WEIGHTS / n_weights) ** 0.5, *_EFFORTS))


@dataclass(frozen=True)
class ScaledTransferSet:
    """Rows, with the probabilities to give them. Both are in single precision."""

    X: Array  # less the centre, over the spreads
    targets: Array  # rows × classes; a row's sum is its weight
    centre: Array | float = 0.0  # of the real rows
    spreads: Array | float = 1.0
    n_real: int | None = None  # the first rows, where made-up ones follow


class Network:
    """A student of hidden layers and a softmax, which Adam trains.

    A subclass gives the hidden layer. The last of the `parts` is the output layer's, as
    classes × hidden units, with the biases in its last column.
    """

    def __init__(self, starts: list[Array], n_hidden: int, n_classes: int) -> None:
        starts = [*starts, np.zeros((n_classes, n_hidden + 1))]
        own = self._adam = Adam(starts, (0.9, 0.999), 1e-9)
        self._state, (self.values, self.slopes) = own.state, own.state[:2]
        self.parts, self._slopes, self._rates = own.parts, own.slopes, own.rates
        self._hidden, self._back = np.ones((2, n_hidden + 1, BATCH), np.float32)
        self._errors = np.empty((n_classes, BATCH), np.float32)
        self._scratch = np.empty((3, BATCH), np.float32)

    def learn(
        self,
        scaled_set: ScaledTransferSet,
        n_steps: int,
        rng: np.random.Generator,
        frozen: float = _FROZEN,
        rate: float = _RATE,
    ) -> None:
        """From the present values. A resumed run recalls the result."""
        self._state[1] = self._state[3:] = 0  # A recalled result leaves no slopes or moments.
        batches = rng.integers(len(scaled_set.X), size=(n_steps, BATCH))
        arrays = self._state, scaled_set.X, scaled_set.targets, batches
        key = memo.key_of(lambda: (type(self).__name__, frozen, rate, *map(memo.checksum, arrays)))
        self.values[:] = memo.remembered(
            key, lambda: self._descended(scaled_set, batches, frozen, rate)
        )

    def _descended(
        self, scaled_set: ScaledTransferSet, batches: Array, frozen: float, top_rate: float
    ) -> Array:
        """Adam on the cross-entropy. The rate falls to 0 in the second half."""
        X = np.ones((scaled_set.X.shape[1] + 1, BATCH), np.float32)
        targets = np.empty_like(self._errors)
        hidden_slopes, n_steps = self.slopes[: -self.parts[-1].size], len(batches)
        for step, rows in enumerate(batches, 1):
            stopping.check()
            loops.gather(scaled_set.X, rows, X)
            loops.gather(scaled_set.targets, rows, targets)
            self.find_slopes(X, targets)
            is_frozen = step <= frozen * n_steps
            rate = top_rate * min(1, 2 * (1 - step / n_steps))
            self._adam.step(step, rate, is_frozen * len(hidden_slopes), _DECAY)
        return self.values

    def find_slopes(self, X: Array, targets: Array) -> None:
        """Of the mean cross-entropy on a batch. X is features × rows, and its last feature is 1."""
        output, hidden, errors = self.parts[-1], self._hidden, self._errors
        self._forward(X, hidden[:-1])
        loops.to_errors(np.dot(output, hidden, out=errors), targets, self._scratch)
        np.dot(errors, hidden.T, out=self._slopes[-1])
        self._backward(X, hidden[:-1], np.dot(output.T, errors, out=self._back)[:-1])

    def _forward(self, X: Array, hidden: Array) -> None:
        raise NotImplementedError

    def _backward(self, X: Array, hidden: Array, back: Array) -> None:
        """`back` has the slopes of the hidden units."""
        raise NotImplementedError


class HingeNetwork(Network):
    """Linear columns and the learned decoder."""

    def __init__(self, columns: Array, n_classes: int) -> None:
        """`columns` is columns × features, with the biases as its last feature."""
        super().__init__([columns], 2 * len(columns), n_classes)
        self._margins = np.empty((len(columns), BATCH), np.float32)

    def _forward(self, X: Array, hidden: Array) -> None:
        loops.to_hinges(np.dot(self.parts[0], X, out=self._margins), hidden)

    def _backward(self, X: Array, hidden: Array, back: Array) -> None:
        loops.through_hinges(back, self._margins)
        np.dot(self._margins, X.T, out=self._slopes[0])


def taught_columns(
    bank: LinearBank,
    code: CodingMatrix,
    scaled_set: ScaledTransferSet,
    n_steps: int,
    rng: np.random.Generator,
) -> tuple[LinearBank, LearnedDecoder]:
    """These columns, trained on together with a decoder."""
    start = np.c_[bank.weights * scaled_set.spreads, bank.biases + bank.weights @ scaled_set.centre]
    network = HingeNetwork(start, scaled_set.targets.shape[1])
    network.learn(scaled_set, n_steps, rng)
    columns, decoder = (part.astype(np.float64) for part in network.parts)
    weights = columns[:, :-1] / scaled_set.spreads
    return (
        LinearBank(weights, columns[:, -1] - weights @ scaled_set.centre),
        LearnedDecoder(code, "learned", PLAIN_LOSS, 0.0, decoder[:, :-1].copy(), decoder[:, -1]),
    )
