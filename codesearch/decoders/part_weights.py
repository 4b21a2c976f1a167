"""How much each part of a code counts, by the log loss of their sum on held-out rows."""

import numpy as np
from scipy.optimize import minimize

from codesearch.core.arrays import Array

_PULL = 20.0  # towards equal weights, against the summed log loss of all rows
_NEGLIGIBLE = 0.2  # of the largest weight: such a part is not worth its cost


def part_weights(losses: Array, classes: Array, weights: Array) -> Array:
    """From calibrated losses, as parts × classes × rows. Most parts get 0, and none less."""
    found = _best(losses, classes, weights)
    is_kept = found >= _NEGLIGIBLE * found.max()
    found[:] = 0
    found[is_kept] = _best(losses[is_kept], classes, weights)
    return found


def _best(losses: Array, classes: Array, weights: Array) -> Array:
    equal = np.full(len(losses), 1 / len(losses))
    if not len(classes):
        return equal
    shares, flat = (weights / weights.sum()).astype(np.float32), losses.reshape(len(losses), -1)
    of_truth, pull = losses[:, classes, np.arange(len(classes))] @ shares, _PULL / len(classes)

    def loss_and_slopes(point: Array) -> tuple[float, Array]:
        summed = (point.astype(np.float32) @ flat).reshape(losses.shape[1:])
        odds = np.exp(np.maximum((least := summed.min(axis=0)) - summed, -30))
        totals, offsets = odds.sum(axis=0), point - equal
        loss = point @ of_truth + shares @ (np.log(totals, dtype=np.float64) - least)
        slopes = of_truth - flat @ (odds * (shares / totals)).ravel()
        return float(loss + pull * offsets @ offsets), slopes + 2 * pull * offsets

    bounds, options = [(0, None)] * len(equal), {"ftol": 1e-6, "maxiter": 50}
    found = minimize(loss_and_slopes, equal, jac=True, bounds=bounds, options=options).x
    return found if found.any() else equal
