"""The one number that turns a decoder's losses into probabilities."""

import numpy as np

from codesearch.core.arrays import Array


def best_inverse_temperature(losses: Array, classes: Array, weights: Array) -> float:
    """The β for which softmax(−β × losses) has the lowest log loss.

    One imagined row for which the runner-up is right keeps β finite when no real row is wrong.
    """
    gaps = losses - losses.min(axis=0)
    own, shares = gaps[classes, np.arange(len(classes))], weights / weights.sum()
    runner_up = np.partition(gaps, 1, axis=0)[1]
    typical = float(np.median(runner_up)) or float(gaps.mean()) or 1.0
    # An outlier's huge margin must not flatten the probabilities of all other rows.
    target = shares @ np.minimum(own, 20 * typical) + typical / (len(classes) + 2)
    gaps, target = np.minimum(gaps / typical, 1e6).astype(np.float32), target / typical
    low, high, beta = 1e-3, 1e3, 3.0
    for _ in range(40):  # Newton's method on log β, kept inside a bracket.
        odds = np.exp(np.maximum(-beta * gaps, -60))
        total, weighted = odds.sum(axis=0), odds * gaps
        mean = weighted.sum(axis=0) / total
        expected = max(float(shares @ mean), 1e-30)
        variance = float(shares @ ((weighted * gaps).sum(axis=0) / total - mean**2))
        low, high = (beta, high) if expected > target else (low, beta)
        change = np.log(expected / target) * expected / max(beta * variance, 1e-30)
        if abs(change) < 1e-3 or high < 1.001 * low:
            break
        guess = beta * float(np.exp(np.clip(change, -3, 3)))
        beta = guess if low < guess < high else (low * high) ** 0.5
    return beta / typical
