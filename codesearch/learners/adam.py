"""Adam, at a rate that falls to zero over the second half."""

import math
import time
from collections.abc import Callable, Sequence

import numpy as np

from codesearch.core.arrays import Array

Parameters = list[Array]


def adam(
    start: Parameters,
    rates: Sequence[float],
    gradient: Callable[[Parameters], Parameters],
    n_steps: int,
    momentum: float = 0.9,
    deadline: float = math.inf,
) -> Parameters:
    """The parameters after so many steps, or at the deadline. Each array has its own rate."""
    values = [one.astype(np.float32) for one in start]
    means, squares = ([np.zeros_like(one) for one in values] for _ in range(2))
    for step in range(1, n_steps + 1):
        if time.monotonic() > deadline:
            break
        pace = min(1, 2 - 2 * (step - 1) / n_steps) / (1 - momentum**step)
        for at, slope in enumerate(gradient(values)):
            means[at] += (1 - momentum) * (slope - means[at])
            squares[at] += 0.01 * (np.square(slope) - squares[at])
            spread = np.sqrt(squares[at] / (1 - 0.99**step)) + 1e-7
            values[at] -= rates[at] * pace * means[at] / spread
    return values
