"""The learned decoder's fit: multinomial logistic regression that corrects a fixed decoder.

    logits = t × prior + W × features + b,    with a penalty of ½λ‖W‖².

A large λ leaves the fixed decoder as it is, so small data sets lose nothing. λ is chosen by
cross-validation, from the largest down, for as long as the held-out log loss falls.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from codesearch.codes.decoders.decoding import best_inverse_temperature
from codesearch.core import stopping
from codesearch.core.arrays import Array

_STRENGTHS = (200.0, 30.0, 5.0, 0.8, 0.1)
_SCOUT_ROWS = 2000  # λ is chosen on as many folds as it takes to hold out this many rows.
_TOLERATED_RISE = 0.01
_PRIOR_PENALTY = 1.0
_MAX_ITERATIONS = 35
_LARGEST_INPUT = 1e3
_PART = 2048  # rows turned into double precision at a time


@dataclass(frozen=True)
class Correction:
    """The prior losses' weight, W and b, and each row's logits from a fit without its fold."""

    prior_weight: float
    weights: Array
    biases: Array
    held_out_logits: Array


def learn_correction(
    inputs_of: Callable[[int], tuple[Array, Array]], classes: Array, weights: Array, folds: Array
) -> Correction | None:
    """None means that the prior alone is best.

    `inputs_of(fold)` gives the features and the prior's losses, each with one column for each
    row, for the fit without that fold; fold −1 stands for the final fit.
    """
    fold_numbers = np.unique(folds).tolist()
    if len(fold_numbers) < 2:
        return None

    def split(fold: int) -> tuple[_Regression, Array, Array]:
        """Even the axes and the prior's temperature come from the other folds alone."""
        (features, losses), kept = inputs_of(fold), folds != fold
        axes, own_weights = _Axes(features[:, kept]), weights[kept] / weights[kept].mean()
        rotated = axes.rotated(features)
        del features
        betas[fold] = best_inverse_temperature(losses[:, kept], classes[kept], own_weights)
        prior = np.maximum(betas[fold] * (losses.min(axis=0) - losses), -_LARGEST_INPUT, dtype="f4")
        fit = _Regression(rotated[:, kept], prior[:, kept], classes[kept], own_weights, axes)
        return fit, rotated[:, ~kept], prior[:, ~kept]

    betas: dict[int, float] = {}
    scouts = {
        fold: split(fold)
        for fold in fold_numbers[: -(-_SCOUT_ROWS * len(fold_numbers) // len(folds))]
    }
    rows = np.isin(folds, list(scouts))
    logits = np.zeros((len(scouts[fold_numbers[0]][2]), len(folds)), np.float32)

    def held_out_loss(strength: float, parts: dict[int, tuple[_Regression, Array, Array]]) -> float:
        for fold, (fit, rotated, prior) in parts.items():
            t, W = fit.solution if strength == np.inf else fit.fit(strength)
            logits[:, folds == fold] = t * prior + W @ rotated
        return calibrated_log_loss(logits[:, rows], classes[rows], weights[rows])

    best, best_loss, previous = None, held_out_loss(np.inf, scouts), np.inf
    for strength in _STRENGTHS:
        loss = held_out_loss(strength, scouts)
        if loss < best_loss:
            best, best_loss = (strength, logits.copy()), loss
        if loss > previous * (1 + _TOLERATED_RISE * (best is None)):
            break
        previous = loss
    if best is None:
        return None
    strength, logits[:] = best
    others = fold_numbers[len(scouts) :]
    scouts.clear()  # Each holds a copy of the rows.
    for fold in others:
        held_out_loss(strength, {fold: split(fold)})
    whole = split(-1)[0]
    t, W = whole.fit(strength)
    return Correction(t * betas[-1], *whole.axes.unrotated(W), logits.astype(np.float64))


def calibrated_log_loss(logits: Array, classes: Array, weights: Array) -> float:
    """The loss at the best temperature. Overconfidence is no fault: that is fitted afterwards."""
    return _log_loss(
        best_inverse_temperature(-logits, classes, weights) * logits, classes, weights
    )[0]


class _Axes:
    """Orthonormal axes that span the centred features and a constant one, for the bias."""

    def __init__(self, features: Array) -> None:
        self._mean = np.minimum(features, _LARGEST_INPUT).mean(axis=1, dtype="f8").astype("f4")
        table = self._centred(features)
        is_wide = len(table) <= table.shape[1]
        long_side = table if is_wide else table.T
        parts = np.array_split(long_side, -(-long_side.shape[1] // _PART), axis=1)
        doubles = (part.astype(np.float64) for part in parts)
        energies, axes = np.linalg.eigh(sum(part @ part.T for part in doubles))
        kept = energies > 1e-9 * energies[-1]
        self.energies, axes = energies[kept], axes[:, kept]  # the sum of squares along each
        self._basis = (axes if is_wide else table @ axes / np.sqrt(self.energies)).astype("f4")

    def rotated(self, features: Array) -> Array:
        return self._basis.T @ self._centred(features)

    def unrotated(self, W: Array) -> tuple[Array, Array]:
        """The weights and biases that do the same on the features themselves."""
        W = W @ self._basis.T
        return W[:, :-1].copy(), W[:, -1] - W[:, :-1].astype(np.float64) @ self._mean

    def _centred(self, features: Array) -> Array:
        table = np.ones((len(features) + 1, features.shape[1]), np.float32)
        np.minimum(features, _LARGEST_INPUT, out=table[:-1])
        table[:-1] -= self._mean[:, None]
        return table


def _log_loss(logits: Array, classes: Array, weights: Array) -> tuple[float, Array]:
    """The summed loss and its gradient, which takes the place of the logits."""
    own = (classes, np.arange(len(classes)))
    logits -= logits.max(axis=0)
    loss = -logits[own]
    np.exp(np.maximum(logits, -40, out=logits), out=logits)
    totals = logits.sum(axis=0)
    logits *= (weights / totals).astype(np.float32)
    logits[own] -= weights
    return float(weights @ (loss + np.log(totals))), logits


class _Regression:
    """One fit on some rows. Each call starts from the last one's solution."""

    def __init__(
        self, features: Array, prior: Array, classes: Array, weights: Array, axes: _Axes
    ) -> None:
        self._features = np.ascontiguousarray(features)
        self._prior = np.ascontiguousarray(prior)
        self._classes, self._weights, self.axes = classes, weights, axes
        self.solution = 1.0, np.zeros((len(prior), len(features)), np.float32)

    def fit(self, strength: float) -> tuple[float, Array]:
        from scipy.optimize import minimize  # Slow to import, and predicting needs none of it.

        features, prior = self._features, self._prior
        t, W = self.solution
        _, slopes = _log_loss(t * prior + W @ features, self._classes, self._weights)
        # Dividing each axis by the root of its curvature makes L-BFGS several times quicker.
        doubt = float(np.abs(slopes).mean()) / 2
        scale = (doubt * self.axes.energies + strength) ** -0.5
        t_scale = (float(np.abs(slopes * prior * prior).sum()) + _PRIOR_PENALTY) ** -0.5

        def unpack(x: Array) -> tuple[float, Array]:
            return float(x[0] * t_scale), (x[1:].reshape(W.shape) * scale).astype(np.float32)

        def loss_and_gradient(x: Array) -> tuple[float, Array]:
            stopping.check()
            t, W = unpack(x)
            loss, slopes = _log_loss(t * prior + W @ features, self._classes, self._weights)
            loss += (strength * float(np.vdot(W, W)) + _PRIOR_PENALTY * (t - 1) ** 2) / 2
            t_slope = float(np.vdot(slopes, prior)) + _PRIOR_PENALTY * (t - 1)
            return loss, np.append(t_slope * t_scale, (slopes @ features.T + strength * W) * scale)

        start = np.append(t / t_scale, W / scale)
        options = {"maxiter": _MAX_ITERATIONS, "ftol": 2e-4, "maxcor": 6}
        result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        self.solution = unpack(result.x)
        return self.solution
