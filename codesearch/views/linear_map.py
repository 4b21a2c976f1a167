"""A learned linear map z of the features, under the kernel exp(−‖z − z′‖^power)."""

from typing import NamedTuple

import numpy as np

from codesearch.core.arrays import Array
from codesearch.learners.kernel.kernels import TIP
from codesearch.views.adam import Parameters
from codesearch.views.descent import RATE, Backward, Descent
from codesearch.views.view import Effort, kernel_settings, single

LEARNED_MATRIX_UP_TO = 128  # features
_POWERS = 0.5, 2.0
_MATRIX_RATE = 0.3  # for a whole row of it
_PULL, _MATRIX_PULL = 10.0, 100.0


class LearnedMap(NamedTuple):
    """z = (x × `scales`) @ `matrix`, with the kernel's settings that suit z."""

    scales: Array
    matrix: Array | None
    settings: dict[str, float]


def learned_map(
    X: Array, y: Array, weights: Array, effort: Effort, rng: np.random.Generator
) -> LearnedMap:
    """With the power and, unless X is wide, the matrix."""
    width = X.shape[1]
    linear = LinearMap(X, has_matrix=width <= LEARNED_MATRIX_UP_TO, has_power=True)
    values, ridge = Descent(X, y, weights, effort, rng).run(linear)
    return LearnedMap(
        single(linear.scales(values) * width**0.5),
        single(np.eye(width) + values[-1]) if values[-1].size else None,
        kernel_settings(width, ridge, weights) | {"power": linear.power(values)},
    )


class LinearMap:
    """z = (x × a weight for each feature) (I + M). M and the power are learned on request."""

    def __init__(self, X: Array, has_matrix: bool = False, has_power: bool = False) -> None:
        self._X, width = single(X - X.mean(axis=0)), X.shape[1]
        spread = float(np.sqrt(2 * np.square(self._X).sum(axis=1).mean())) or 1.0
        # The logs of the overall scale and of the weights, the power's logit, and M.
        self.start = [np.array([-np.log(spread)]), np.zeros(width), np.zeros(int(has_power))]
        self.start.append(np.zeros((width, width) if has_matrix else 0))
        self.rates = [RATE, RATE, RATE, _MATRIX_RATE / width**0.5]
        self.pulls = [0.0, _PULL, 0.0, _MATRIX_PULL]

    @staticmethod
    def scales(values: Parameters) -> Array:
        """Each feature's weight."""
        return np.exp(values[0] + values[1])

    @staticmethod
    def power(values: Parameters) -> float:
        """Of the distance."""
        least, most = _POWERS
        return (
            least + (most - least) / (1 + float(np.exp(-values[2][0]))) if len(values[2]) else most
        )

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        matrix, power, scaled = values[3], self.power(values), self._X[rows] * self.scales(values)
        z = scaled + scaled @ matrix if matrix.size else scaled
        norms = np.einsum("ij,ij->i", z, z)
        squares = np.maximum((norms + TIP)[:, None] + norms - (2 * z) @ z.T, TIP)
        logs = np.log(squares) if len(values[2]) else squares
        raised = np.exp(power / 2 * logs) if len(values[2]) else squares
        at_zero = TIP ** (power / 2)

        def backward(slopes: Array) -> Parameters:
            by_power, (least, most) = values[2], _POWERS
            if len(by_power):
                turn = (power - least) * (most - power) / (most - least)
                by_tip, slopes = slopes.sum() * at_zero * np.log(TIP), slopes * raised
                by_power = np.array([(np.vdot(slopes, logs) - by_tip) / 2 * turn])
                slopes *= (power / 2) / squares
            by_z = 4 * (slopes.sum(axis=1)[:, None] * z - slopes @ z)
            by_weights = (scaled * (by_z + by_z @ matrix.T if matrix.size else by_z)).sum(axis=0)
            by_matrix = scaled.T @ by_z if matrix.size else matrix
            return [by_weights.sum(keepdims=True), by_weights, by_power, by_matrix]

        return raised - at_zero, backward
