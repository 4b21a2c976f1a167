"""Losses of u = entry × margin. Each is ½ at u = 0."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing
from codesearch.core.own_parts import OwnPart

BEND = 0.1  # Squareplus is nearly 0 above this margin, and nearly linear below minus it.

LOSSES: dict[str, Callable[[Array], Array]] = {
    "squareplus": lambda u: (np.sqrt(u * u + BEND**2) - u) / (2 * BEND),
    "hinge": lambda u: np.maximum(1 - u, 0) / 2,
    "linear": lambda u: (1 - u) / 2,
    "exponential": lambda u: np.exp(np.minimum(-u, 60)) / 2,
    "logistic": lambda u: np.logaddexp(0, -u) / (2 * math.log(2)),
    "quadratic": lambda u: (1 - u) ** 2 / 2,
    "hamming": lambda u: (1 - np.sign(u)) / 2,
}


def loss_values(loss: Any, u: Array) -> Array:
    """By a loss's name, or by a user's own function."""
    if isinstance(loss, str):
        return LOSSES[loss](u)
    part = OwnPart("loss", loss)
    return checked_losses(part, part(u.astype(np.float64)), u.shape)


def checked_losses(part: OwnPart, result: Any, shape: tuple[int, ...]) -> Array:
    """What a user's function returned, if it is finite numbers of this shape."""
    losses = np.asarray(result)
    if losses.shape != shape or losses.dtype.kind not in "biuf":
        found = f"{losses.dtype} of shape {losses.shape}" if losses.ndim else repr(result)
        raise part.fault(f"returned {found}. It must return numbers of shape {shape}.")
    if not np.isfinite(losses).all():
        raise part.fault("returned NaN or infinity. It must return finite numbers.")
    return losses.astype(np.float64)


def summed_squareplus(margins: Array, code: tuple[Array, ...], n_codewords: int) -> Array:
    """Each codeword's loss in one pass. The code is its signs as CSR, and its columns' weights."""
    sums = np.zeros((n_codewords, margins.shape[1]), margins.dtype)
    losses = np.empty((2, margins.shape[1]), margins.dtype)
    _add_squareplus(margins, code, losses, sums)
    return sums


@borrowing
def _add_squareplus(margins: Array, code: tuple[Array, ...], losses: Array, sums: Array) -> None:
    (pointers, codewords, signs, weights), floor = code, np.float32(BEND**2)
    for column in range(len(margins)):
        slope = np.float32(1 / (2 * BEND)) * weights[column]
        for i in range(margins.shape[1]):
            f = margins[column, i]
            root = np.sqrt(f * f + floor)
            losses[0, i], losses[1, i] = (root - f) * slope, (root + f) * slope
        if margins.shape[1] == 1:  # Starting a loop over the samples would take longest.
            for p in range(pointers[column], pointers[column + 1]):
                sums[codewords[p], 0] += losses[np.int64(signs[p] < 0), 0]
            continue
        for p in range(pointers[column], pointers[column + 1]):
            r, side = codewords[p], np.int64(signs[p] < 0)
            for i in range(margins.shape[1]):
                sums[r, i] += losses[side, i]
