"""Learns a view by gradient descent on kernel ridge's leave-one-out loss, on batches of rows.

With H = (K + λI)⁻¹, A = HY and h = diag H, the rows' left-out residuals are R = A / h. A loss with
the slopes S along R has the gradient ∂L/∂K = H diag(Σ S·R / h) H − H (S / h) Aᵀ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.learners.adam import Parameters, adam
from codesearch.learners.kernel.kernels import squared_norms
from codesearch.learners.ridge.system import RidgeSystem
from codesearch.learners.views.view import Effort

RATE = 0.2  # of the logarithms
_MOMENTUM = 0.6
_LARGEST_EXPONENT = 20.0  # Products of smaller kernel values go subnormal, and those are slow.
_LEAST_RIDGE, _FIRST_RIDGE = 0.003, 0.1
_SHARPEST = 8.0  # log-odds for a whole margin; more would chase single rows
_ROWS_PER_CLASS = 8  # in a batch
_MOST_EVIDENCE = 10  # classes that a row is counted as telling apart

Backward = Callable[[Array], Parameters]


class Map(Protocol):
    """A view's free parameters, and the kernel exp(−exponents) that they give."""

    start: Parameters
    rates: list[float]
    pulls: list[float]  # to the start, each worth so many rows

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        """Between these rows, with the way from a loss's slopes along them to the parameters'."""


@dataclass(frozen=True)
class Descent:
    """`by_odds` takes the cross-entropy, which curves need; otherwise it is the squared error."""

    X: Array
    classes: Array
    weights: Array
    effort: Effort
    rng: np.random.Generator
    by_odds: bool = False

    def run(self, view: Map) -> tuple[Parameters, float]:
        """The view's parameters, and the ridge that suits them."""
        draw, n_classes = self._batches(), len(np.unique(self.classes))
        evidence = len(self.classes) * np.clip(n_classes - 1, 1, _MOST_EVIDENCE)

        def gradient(values: Parameters) -> Parameters:
            stopping.check()
            *own, (ridge, sharpness) = values
            exponents, backward = view.exponents(own, rows := draw())
            gram = np.exp(-np.minimum(exponents, _LARGEST_EXPONENT))
            by_gram, by_sharpness = self.slopes(gram, rows, _ridge(ridge), sharpness)
            by_ridge = by_gram.trace() * (_ridge(ridge) - _LEAST_RIDGE)
            by_gram *= gram
            slopes = zip(backward(-by_gram), own, view.start, view.pulls, strict=True)
            pulled = [one + pull / evidence * (value - start) for one, value, start, pull in slopes]
            return [*pulled, np.array([by_ridge, by_sharpness])]

        start, rates = [*view.start, np.zeros(2)], [*view.rates, RATE]
        *own, (ridge, _) = adam(start, rates, gradient, self.effort.n_steps, _MOMENTUM)
        return own, _ridge(ridge)

    def slopes(
        self, gram: Array, rows: Array, ridge: float, sharpness: float
    ) -> tuple[Array, float]:
        """Of the loss on these rows: along their Gram matrix, and along the sharpness."""
        classes, weights = self.classes[rows], self.weights[rows, None]
        shares = (weights / weights.sum()).astype(gram.dtype)
        truth = (classes[:, None] == np.unique(classes)).astype(gram.dtype)
        inverse = RidgeSystem(gram.copy(), np.full(len(rows), ridge)).inverse
        coefficients, diagonal = inverse @ (truth - truth.mean(axis=0)), inverse.diagonal()[:, None]
        residuals, by_sharpness = coefficients / diagonal, 0.0
        if self.by_odds:
            share = float(1 / (1 + np.exp(-sharpness)))
            logits = _SHARPEST * share * (truth - residuals)
            odds = np.exp(logits - logits.max(axis=1, keepdims=True))
            misses = shares * (truth - odds / odds.sum(axis=1, keepdims=True))
            slopes, by_sharpness = _SHARPEST * share * misses, (share - 1) * np.vdot(misses, logits)
        else:
            slopes = shares * residuals
            slopes /= np.vdot(slopes, residuals) + 1e-9
        slopes /= diagonal
        half = inverse * ((slopes * residuals).sum(axis=1) / 2) @ inverse
        half -= inverse @ (slopes / 2) @ coefficients.T
        return half + half.T, float(by_sharpness)

    def _batches(self) -> Callable[[], Array]:
        """Of many classes, a batch has a few that lie close together, with several rows each."""
        n_rows, rng = self.effort.n_rows, self.rng
        _, starts, sizes = np.unique(self.classes, return_index=True, return_counts=True)
        centres = np.add.reduceat(self.X, starts, dtype=np.float64) / sizes[:, None]
        norms, members = squared_norms(centres), np.split(np.arange(len(self.X)), starts[1:])

        def draw() -> Array:
            near = np.argsort(norms - 2 * centres @ centres[rng.integers(len(centres))])
            enough = 1 + np.searchsorted(np.cumsum(sizes[near]), n_rows)
            chosen = near[: max(enough, n_rows // _ROWS_PER_CLASS)]
            return rng.permutation(np.concatenate([members[at] for at in chosen]))[:n_rows]

        return draw


def _ridge(logarithm: float) -> float:
    return _LEAST_RIDGE + _FIRST_RIDGE * float(np.exp(logarithm))
