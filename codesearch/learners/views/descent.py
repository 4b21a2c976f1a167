"""Learns a view by gradient descent on kernel ridge's leave-one-out loss, on batches of rows.

With H = (K + λI)⁻¹, A = HY and h = diag H, the rows' left-out residuals are R = A / h. A loss with
the slopes S along R has the gradient ∂L/∂K = H diag(Σ S·R / h) H − H (S / h) Aᵀ.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.learners.adam import Parameters, adam
from codesearch.learners.kernel.kernels import LARGEST_EXPONENT, squared_norms
from codesearch.learners.ridge.system import RidgeSystem
from codesearch.learners.views.view import Effort

RATE = 0.2  # of the logarithms
_LEAST_RIDGE, _FIRST_RIDGE = 0.003, 0.1
_SHARPEST = 8.0  # log-odds for a whole margin; more would chase single rows
_ROWS_PER_CLASS = 8  # in a batch
_MOST_EVIDENCE = 10  # classes that a row is counted as telling apart

Backward = Callable[[Array], Parameters]


class Map(Protocol):
    """A view's free parameters, and the kernel exp(−exponents) that they give."""

    start: Parameters
    rates: list[float]
    penalties: list[float]  # to the start, each worth so many rows

    def exponents(self, values: Parameters, rows: Array) -> tuple[Array, Backward]:
        """Between these rows, with the way from a loss's slopes along them to the parameters'."""


@dataclass(frozen=True)
class Descent:
    """`draw` gives the rows of a batch. Curves need the cross-entropy (`by_odds`) as their loss."""

    classes: Array
    weights: Array
    draw: Callable[[], Array]
    n_steps: int
    by_odds: bool = False  # Otherwise the loss is the squared error.
    momentum: float = 0.6
    n_batches: int = 1  # in one step; the result does not depend on the threads that take them
    n_threads: int = 1
    deadline: float = math.inf

    @classmethod
    def on(
        cls,
        X: Array,
        classes: Array,
        weights: Array,
        effort: Effort,
        rng: np.random.Generator,
        by_odds: bool = False,
    ) -> "Descent":
        """A descent on batches of a few classes that lie close together, with several rows each."""
        _, starts, sizes = np.unique(classes, return_index=True, return_counts=True)
        centres = np.add.reduceat(X, starts, dtype=np.float64) / sizes[:, None]
        norms, members = squared_norms(centres), np.split(np.arange(len(X)), starts[1:])

        def draw() -> Array:
            near = np.argsort(norms - 2 * centres @ centres[rng.integers(len(centres))])
            enough = 1 + np.searchsorted(np.cumsum(sizes[near]), effort.n_rows)
            chosen = near[: max(enough, effort.n_rows // _ROWS_PER_CLASS)]
            return rng.permutation(np.concatenate([members[at] for at in chosen]))[: effort.n_rows]

        return cls(classes, weights, draw, effort.n_steps, by_odds)

    def run(self, view: Map) -> tuple[Parameters, float]:
        """The view's parameters, and the ridge that suits them."""
        evidence = len(self.classes) * np.clip(len(np.unique(self.classes)) - 1, 1, _MOST_EVIDENCE)

        def of_batch(values: Parameters, rows: Array) -> Parameters:
            *own, (ridge, sharpness) = values
            exponents, backward = view.exponents(own, rows)
            gram = np.exp(-np.minimum(exponents, LARGEST_EXPONENT))
            by_gram, by_sharpness = self.slopes(gram, rows, _ridge(ridge), sharpness)
            by_ridge = by_gram.trace() * (_ridge(ridge) - _LEAST_RIDGE)
            by_gram *= gram
            slopes = zip(backward(-by_gram), own, view.start, view.penalties, strict=True)
            penalised = [
                one + penalty / evidence * (value - start) for one, value, start, penalty in slopes
            ]
            return [*penalised, np.array([by_ridge, by_sharpness])]

        def gradient(values: Parameters) -> Parameters:
            stopping.check()
            batches = [self.draw() for _ in range(self.n_batches)]
            slopes = thread_map(partial(of_batch, values), batches, self.n_threads)
            return [np.add.reduce(own) for own in zip(*slopes, strict=True)]

        start, rates = [*view.start, np.zeros(2)], [*view.rates, RATE]
        *own, (ridge, _) = adam(start, rates, gradient, self.n_steps, self.momentum, self.deadline)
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


def _ridge(logarithm: float) -> float:
    return _LEAST_RIDGE + _FIRST_RIDGE * float(np.exp(logarithm))
