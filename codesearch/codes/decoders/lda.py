"""The lda decoder: linear discriminant analysis of the columns' margins.

Each class is a Gaussian round its own mean margins, with one covariance for all. It has a closed
form, so it serves where the learned decoder is too dear or has too few rows for each class.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.decoders.decoding import Chunk
from codesearch.codes.decoders.regression import Correction, calibrated_log_loss
from codesearch.core import stopping
from codesearch.core.arrays import Array

_RIDGES = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)  # as shares of each column's variance
_SCOUT_ROWS = 1000  # held-out rows that the ridge is chosen on


def fit_lda(
    margins_of: Callable[[int], Array],
    classes: Array,
    weights: Array,
    folds: Array,
    n_classes: int,
    all_rows: Iterable[Chunk] | None,
) -> Correction | None:
    """None means that there are too few folds to choose the ridge on.

    `margins_of(fold)` gives columns × rows, for the fit without that fold; −1 is the final fit.
    The final decoder is fitted on `all_rows` where they are given, and on these rows otherwise.
    """
    fold_numbers = np.unique(folds).tolist()
    if len(fold_numbers) < 2:
        return None

    def split(fold: int) -> tuple[_Gaussians, Array]:
        stopping.check()
        margins, kept = margins_of(fold), folds != fold
        fit = _Gaussians([(margins[:, kept], classes[kept], weights[kept])], n_classes)
        return fit, margins[:, ~kept]

    n_scouts = -(-_SCOUT_ROWS * len(fold_numbers) // len(folds))
    scouts = {fold: split(fold) for fold in fold_numbers[:n_scouts]}
    stride = -(-int(np.isin(folds, list(scouts)).sum()) // _SCOUT_ROWS)
    rows = np.concatenate([np.flatnonzero(folds == fold)[::stride] for fold in scouts])

    def held_out_loss(ridge: float) -> float:
        stopping.check()
        parts = [fit.logits(margins[:, ::stride], ridge) for fit, margins in scouts.values()]
        return calibrated_log_loss(np.hstack(parts), classes[rows], weights[rows])

    ridge, logits = min(_RIDGES, key=held_out_loss), np.empty((n_classes, len(folds)), np.float32)
    for fold in fold_numbers:
        fit, margins = scouts.pop(fold) if fold in scouts else split(fold)
        logits[:, folds == fold] = fit.logits(margins, ridge)
    whole = split(-1)[0] if all_rows is None else _Gaussians(all_rows, n_classes)
    return Correction(0.0, *whole.solution(ridge), logits)


def _moments(chunks: Iterable[Chunk], n_classes: int) -> tuple[Array, Array, Array, Array]:
    """The classes' shares, the mean, their means about it, and the covariance within them."""
    totals: Any = 1e-30
    sums: Any = 0.0
    products: Any = 0.0
    for margins, classes, weights in chunks:
        stopping.check()
        places = (classes, np.arange(len(classes)))
        totals = totals + np.bincount(classes, weights, n_classes)
        sums = sums + sparse.csr_array((weights, places), (n_classes, len(classes))) @ margins.T
        weighted = margins * np.sqrt(weights)
        products = products + weighted @ weighted.T
    total, means = totals.sum(), sums / totals[:, None]
    centre = sums.sum(axis=0) / total
    return totals / total, centre, means - centre, (products - sums.T @ means) / total


class _Gaussians:
    """The class means, along the axes of the standardised covariance within classes."""

    def __init__(self, chunks: Iterable[Chunk], n_classes: int) -> None:
        self._priors, self._centre, means, covariance = _moments(chunks, n_classes)
        # The spread between classes sets a floor, for a column that is constant within them.
        spreads = np.sqrt(
            np.abs(np.diagonal(covariance)) + 1e-3 * (self._priors @ means**2) + 1e-10
        )
        variances, axes = np.linalg.eigh(covariance / spreads / spreads[:, None])
        self._variances, self._axes = np.maximum(variances, 0), axes / spreads[:, None]
        self._means = means @ self._axes

    def solution(self, ridge: float) -> tuple[Array, Array]:
        """The weights, as classes × columns, and the biases."""
        scaled = self._means / (self._variances + ridge)
        weights = scaled @ self._axes.T
        biases = np.log(self._priors) - (scaled * self._means).sum(axis=1) / 2
        return weights, biases - weights @ self._centre

    def logits(self, margins: Array, ridge: float) -> Array:
        weights, biases = self.solution(ridge)
        return weights @ margins + biases[:, None]
