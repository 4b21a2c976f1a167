"""The learned decoder: multinomial logistic regression that corrects a fixed decoder.

    logits = t × prior + W × features + b,    with a penalty of ½λ‖W‖².

A large λ leaves the fixed decoder as it is, so small data sets lose nothing. λ is chosen by
cross-validation, from the largest down, for as long as the held-out log loss falls.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from codesearch.core import stopping
from codesearch.core.arrays import Array

_STRENGTHS = 10.0 ** np.arange(2.5, -2, -2 / 3)
_BIAS_SCALE = 1.0  # The bias is the weight of a constant feature of this size.
_PRIOR_PENALTY = 1.0
_MAX_ITERATIONS = 60
_LARGEST_INPUT = 1e3


@dataclass(frozen=True)
class Correction:
    """The fitted t, W and b, with each row's logits from a fit without its fold."""

    prior_weight: float
    weights: Array
    biases: Array
    held_out_logits: Array


def learn_correction(
    features: Array, prior: Array, classes: Array, weights: Array, folds: Array
) -> Correction | None:
    """Arrays are features or classes × samples. None means that the prior alone is best."""
    fold_numbers = np.unique(folds)
    if len(fold_numbers) < 2:
        return None
    weights = weights / weights.mean()
    features = np.minimum(features, _LARGEST_INPUT)
    mean = features.mean(axis=1, dtype=np.float64)
    centred = np.vstack([features - mean[:, None], np.full(len(classes), _BIAS_SCALE)])
    basis, energies = _principal_axes(centred)
    rotated = (basis.T @ centred).astype(np.float32)
    prior = np.maximum(prior, -_LARGEST_INPUT).astype(np.float32)

    def problem(rows: Array) -> _Regression:
        return _Regression(rotated[:, rows], prior[:, rows], classes[rows], weights[rows], energies)

    problems = [problem(folds != fold) for fold in fold_numbers]
    best, best_loss = None, _log_loss(prior.copy(), classes, weights)[0]
    previous, logits = np.inf, np.empty_like(prior)
    for strength in _STRENGTHS:
        for fold, part in zip(fold_numbers, problems, strict=True):
            t, W = part.fit(strength)
            logits[:, folds == fold] = t * prior[:, folds == fold] + W @ rotated[:, folds == fold]
        loss = _log_loss(logits.copy(), classes, weights)[0]
        if loss < best_loss:
            best, best_loss = (strength, logits.astype(np.float64), problems[0].solution), loss
        if loss > previous:
            break
        previous = loss
    if best is None:
        return None
    whole = problem(np.ones(len(classes), dtype=bool))
    strength, held_out_logits, whole.solution = best
    t, W = whole.fit(strength)
    W = W @ basis.T
    biases = _BIAS_SCALE * W[:, -1] - W[:, :-1] @ mean
    return Correction(t, W[:, :-1].astype(np.float32), biases, held_out_logits)


def _principal_axes(features: Array) -> tuple[Array, Array]:
    """Orthonormal axes that span the samples, and the sum of squares along each."""
    is_wide = len(features) <= features.shape[1]
    energies, axes = np.linalg.eigh(features @ features.T if is_wide else features.T @ features)
    kept = energies > 1e-9 * energies[-1]
    energies, axes = energies[kept], axes[:, kept]
    return (axes if is_wide else features @ axes / np.sqrt(energies)), energies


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
        self, features: Array, prior: Array, classes: Array, weights: Array, energies: Array
    ) -> None:
        self._features = np.ascontiguousarray(features)
        self._prior = np.ascontiguousarray(prior)
        self._classes, self._weights, self._energies = classes, weights, energies
        self.solution = 1.0, np.zeros((len(prior), len(features)), np.float32)

    def fit(self, strength: float) -> tuple[float, Array]:
        features, prior = self._features, self._prior
        t, W = self.solution
        _, slopes = _log_loss(t * prior + W @ features, self._classes, self._weights)
        # Dividing each axis by the root of its curvature makes L-BFGS several times quicker.
        doubt = float(np.abs(slopes).mean()) / 2
        scale = (doubt * self._energies + strength) ** -0.5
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
        options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-4, "maxcor": 6}
        result = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options)
        self.solution = unpack(result.x)
        return self.solution
