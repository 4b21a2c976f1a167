"""Adam, for the views, the students and the baselines."""

import math
import time
from collections.abc import Callable, Sequence
from itertools import takewhile

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled

Parameters = list[Array]

_F = np.float32


class Adam:
    """All parameters lie in one vector, so that a step is one compiled loop.

    `parts`, `slopes` and `rates` are views of it, in the shapes of the starts. The caller fills
    in the slopes before each step, and may set each parameter's relative rate.
    """

    def __init__(
        self, starts: Parameters, momenta: tuple[float, float], least_slope: float
    ) -> None:
        ends = np.cumsum([s.size for s in starts])
        self._momenta = momenta
        self._floor = least_slope**2
        self.state = np.zeros((5, ends[-1]), np.float32)  # values, slopes, rates and two moments
        self.state[0], self.state[2] = np.concatenate([start.ravel() for start in starts]), 1
        self.parts, self.slopes, self.rates = (
            [own.reshape(s.shape) for own, s in zip(np.split(row, ends), starts, strict=False)]
            for row in self.state[:3]
        )

    def step(self, number: int, rate: float, start: int = 0, decay: float = 0.0) -> None:
        """Take the step of this number, counting from 1, on the parameters from `start` on."""
        first, second = self._momenta
        rate = rate * (1 - second**number) ** 0.5 / (1 - first**number)
        _step(self.state, start, rate, decay, 1 - first, 1 - second, self._floor)


def adam(
    start: Parameters,
    rates: Sequence[float],
    gradient: Callable[[Parameters], Parameters],
    n_steps: int,
    momentum: float = 0.9,
    deadline: float = math.inf,
) -> Parameters:
    """The parameters after so many steps, or at the deadline. The rates end at 0."""
    optimiser = Adam(start, (momentum, 0.99), 1e-7)
    for own, rate in zip(optimiser.rates, rates, strict=True):
        own[:] = rate
    for step in takewhile(lambda _: time.monotonic() <= deadline, range(1, n_steps + 1)):
        for own, slopes in zip(optimiser.slopes, gradient(optimiser.parts), strict=True):
            own[:] = slopes
        optimiser.step(step, min(1, 2 - 2 * (step - 1) / n_steps))
    return optimiser.parts


@compiled
def _step(
    state: Array, start: int, rate: float, decay: float, first: float, second: float, floor: float
) -> None:
    values, slopes, rates = state[0, start:], state[1, start:], state[2, start:]
    means, squares = state[3, start:], state[4, start:]
    for i in range(len(values)):
        slope = slopes[i] + _F(decay) * values[i] / (rates[i] * rates[i])
        means[i] += _F(first) * (slope - means[i])
        squares[i] += _F(second) * (slope * slope + _F(floor) - squares[i])
        values[i] -= _F(rate) * rates[i] * means[i] / np.sqrt(squares[i])
