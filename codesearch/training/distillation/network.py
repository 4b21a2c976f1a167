"""Trains a small model as the network that it is: one hidden layer and a softmax."""

from dataclasses import dataclass

import numpy as np

from codesearch.codes.decoders.fitted import LearnedDecoder
from codesearch.codes.decoders.fixed import PLAIN_LOSS
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import memo, stopping
from codesearch.core.arrays import Array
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
class Lessons:
    """Rows, with the probabilities to give them. Both are in single precision."""

    X: Array  # less the centre, over the spreads
    targets: Array  # rows × classes; a row's sum is its weight
    centre: Array | float = 0.0  # of the real rows
    spreads: Array | float = 1.0
    n_real: int | None = None  # the first rows, where made-up ones follow


class Network:
    """All weights are in one vector, so that a step of Adam is one loop.

    A subclass gives the hidden layer. The last of the `parts` is the output layer's, as
    classes × hidden units, with the biases in its last column.
    """

    def __init__(self, starts: list[Array], n_hidden: int, n_classes: int) -> None:
        starts = [*starts, np.zeros((n_classes, n_hidden + 1))]
        ends = np.cumsum([start.size for start in starts])
        self._state = np.zeros((5, ends[-1]), np.float32)
        self.values, self.slopes = self._state[:2]
        self.values[:], self._state[2] = np.concatenate([start.ravel() for start in starts]), 1
        self.parts, self._slopes, self._paces = (
            [own.reshape(s.shape) for own, s in zip(np.split(row, ends), starts, strict=False)]
            for row in self._state[:3]
        )
        self._hidden, self._back = np.ones((2, n_hidden + 1, BATCH), np.float32)
        self._errors = np.empty((n_classes, BATCH), np.float32)
        self._scratch = np.empty((3, BATCH), np.float32)

    def learn(
        self,
        lessons: Lessons,
        n_steps: int,
        rng: np.random.Generator,
        frozen: float = _FROZEN,
        rate: float = _RATE,
    ) -> None:
        """From the present values. A resumed run recalls the result."""
        self._state[1] = self._state[3:] = 0  # A recalled result leaves no slopes or moments.
        batches = rng.integers(len(lessons.X), size=(n_steps, BATCH))
        arrays = self._state, lessons.X, lessons.targets, batches
        key = memo.key_of(lambda: (type(self).__name__, frozen, rate, *map(memo.checksum, arrays)))
        self.values[:] = memo.remembered(
            key, lambda: self._descended(lessons, batches, frozen, rate)
        )

    def _descended(self, lessons: Lessons, batches: Array, frozen: float, top_rate: float) -> Array:
        """Adam on the cross-entropy. The rate falls to 0 in the second half."""
        X = np.ones((lessons.X.shape[1] + 1, BATCH), np.float32)
        targets, (first, second) = np.empty_like(self._errors), loops.MOMENTA
        hidden_slopes, n_steps = self.slopes[: -self.parts[-1].size], len(batches)
        for step, rows in enumerate(batches, 1):
            stopping.check()
            loops.gather(lessons.X, rows, X)
            loops.gather(lessons.targets, rows, targets)
            self.find_slopes(X, targets)
            is_frozen = step <= frozen * n_steps
            rate = top_rate * min(1, 2 * (1 - step / n_steps)) * (1 - second**step) ** 0.5
            loops.adam(
                self._state, is_frozen * len(hidden_slopes), rate / (1 - first**step), _DECAY
            )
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
    bank: LinearBank, code: CodingMatrix, lessons: Lessons, n_steps: int, rng: np.random.Generator
) -> tuple[LinearBank, LearnedDecoder]:
    """These columns, trained on together with a decoder."""
    start = np.c_[bank.weights * lessons.spreads, bank.biases + bank.weights @ lessons.centre]
    network = HingeNetwork(start, lessons.targets.shape[1])
    network.learn(lessons, n_steps, rng)
    columns, decoder = (part.astype(np.float64) for part in network.parts)
    weights = columns[:, :-1] / lessons.spreads
    return (
        LinearBank(weights, columns[:, -1] - weights @ lessons.centre),
        LearnedDecoder(code, "learned", PLAIN_LOSS, 0.0, decoder[:, :-1].copy(), decoder[:, -1]),
    )
