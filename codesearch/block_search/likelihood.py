"""Kernel ridge's marginal likelihood on a batch of rows, and Adam to climb it.

With the scale profiled out, the loss has the gradient ∂L/∂K = H / 2n − AAᵀ / (2 tr YᵀA).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.core.threads import thread_map
from codesearch.core.vectors import use_widest_vectors
from codesearch.learners.ridge.ridge_fit import RidgeSystem
from codesearch.routed.similarity import LARGEST_EXPONENT
from codesearch.views.adam import Parameters, adam
from codesearch.views.view import single

SMALLEST_RIDGE = 1e-3  # that single precision can factorise
USUAL_RIDGE = 0.03
_BATCHES_PER_STEP = 2


@dataclass(frozen=True)
class Likelihood:
    """The loss of the kernel exp(−exponents), and its slopes along their logs and the ridge's."""

    loss: float
    by_exponents: Array
    by_ridge: float

    @classmethod
    def of(cls, exponents: Array, classes: Array, ridge: float) -> "Likelihood":
        """With a column for each class among the rows."""
        n_rows, ridge = len(classes), max(ridge, SMALLEST_RIDGE)
        gram = np.exp(-np.minimum(exponents, LARGEST_EXPONENT))
        system = RidgeSystem(gram.copy(), np.full(n_rows, ridge))
        targets = (classes[:, None] == np.unique(classes)).astype(np.float32)
        coefficients = system.inverse @ targets
        fit = float(np.vdot(targets, coefficients))
        by_gram = system.inverse / (2 * n_rows) - coefficients @ coefficients.T / (2 * fit)
        loss = (system.log_determinant / n_rows + np.log(fit / n_rows)) / 2
        return cls(float(loss), -by_gram * gram * exponents, ridge * float(by_gram.trace()))


@dataclass(frozen=True)
class Ascent:
    """Adam on two batches at a time."""

    n_steps: int
    n_threads: int
    deadline: float

    def run(
        self,
        start: Parameters,
        rates: Sequence[float],
        draw: Callable[[Parameters], Array],
        gradient: Callable[[Parameters, Array], Parameters],
    ) -> Parameters:
        """`draw` gives the rows of a batch. The result does not depend on the threads."""

        def summed(values: Parameters) -> Parameters:
            batches = [draw(values) for _ in range(_BATCHES_PER_STEP)]
            slopes = thread_map(lambda rows: gradient(values, rows), batches, self.n_threads)
            return [np.add.reduce(own) for own in zip(*slopes, strict=True)]

        return adam(start, rates, summed, self.n_steps, deadline=self.deadline)


def weighted_gaps(weights: Array, points: Array) -> Array:
    """For each feature, the sum over all pairs of their weight × their absolute difference."""
    totals = np.zeros(points.shape[1], np.float32)
    _add_weighted_gaps(single(weights), single(points), totals)
    return 2 * totals


@borrowing
def _add_weighted_gaps(weights: Array, points: Array, totals: Array) -> None:
    """For each feature, the sum over pairs i > j of weights[i, j] × |points[i] − points[j]|."""
    use_widest_vectors()
    for i in range(len(points)):
        for j in range(i):
            weight = weights[i, j]
            for k in range(len(totals)):
                totals[k] += weight * abs(points[i, k] - points[j, k])
