"""A learned linear map z of the features, under the kernel exp(−‖z − z′‖^power)."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.views.adam import Parameters
from codesearch.views.descent import RATE, X_, Backward
from codesearch.views.view import single

_POWERS = 0.5, 2.0
_MATRIX_RATE = X_("MR", 0.3)  # for a whole row of it
_PULL, _MATRIX_PULL = X_("PULL", 10.0), X_("MPULL", 100.0)
_SAME = 1e-5  # Below this squared distance, rounding gives the direction.


class LinearMap:
    """z = (x × a weight for each feature) (I + M). M and the power are learned only if asked for."""

    def __init__(self, X: Array, has_matrix: bool = False, has_power: bool = False) -> None:
        self._X, width = single(X - X.mean(axis=0)), X.shape[1]
        spread = float(np.sqrt(X_("S0", 2) * np.square(self._X).sum(axis=1).mean())) or 1.0
        # The logs of the overall scale and of the weights, the power's logit, and M.
        self.start = [np.array([-np.log(spread)]), np.zeros(width), np.zeros(int(has_power))]
        self.start.append(np.zeros((width, width) if has_matrix else 0))
        self.rates = RATE, RATE, RATE, _MATRIX_RATE / width**0.5
        self.pulls = 0.0, _PULL, 0.0, _MATRIX_PULL

    @staticmethod
    def scales(values: Parameters) -> Array:
        """Each feature's weight."""
        return np.exp(values[0] + values[1])

    @staticmethod
    def power(values: Parameters) -> float:
        """Of the distance."""
        least, most = _POWERS
        return least + (most - least) / (1 + float(np.exp(-values[2][0]))) if len(values[2]) else most

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        matrix, power, scaled = values[3], self.power(values), self._X[rows] * self.scales(values)
        z = scaled + scaled @ matrix if matrix.size else scaled
        norms = np.einsum("ij,ij->i", z, z)
        squares = np.maximum(norms[:, None] + norms - (2 * z) @ z.T, _SAME)
        logs = np.log(squares) if len(values[2]) else squares
        exponents = np.exp(power / 2 * logs) if len(values[2]) else squares
        np.fill_diagonal(exponents, 0)

        def backward(slopes: Array) -> Parameters:
            by_power, (least, most) = values[2], _POWERS
            if len(by_power):
                slopes = slopes * exponents
                turn = (power - least) * (most - power) / (most - least)
                by_power = np.array([np.vdot(slopes, logs) / 2 * turn])
                slopes *= (power / 2) * (squares > _SAME) / squares
            by_z = 4 * (slopes.sum(axis=1)[:, None] * z - slopes @ z)
            by_weights = (scaled * (by_z + by_z @ matrix.T if matrix.size else by_z)).sum(axis=0)
            by_matrix = scaled.T @ by_z if matrix.size else matrix
            return [by_weights.sum(keepdims=True), by_weights, by_power, by_matrix]

        return exponents, backward
