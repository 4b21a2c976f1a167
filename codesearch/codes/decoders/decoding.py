"""The decoder protocol, and the way from its losses to probabilities and predicted classes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array

Chunk = tuple[Array, Array, Array]  # some rows' margins, classes and weights
_LARGEST_MARGIN = 1e15  # Its square is finite in single precision.


@dataclass(frozen=True)
class OwnMargins:
    """Training margins of linear columns. A decoder that learns from these sees the very
    columns that it will decode."""

    of_fit: Callable[[int], Array]  # of the held-out rows, by the fit without a fold; −1 is full
    overfit: bool  # Then only a decoder that is linear in the margins may use them.
    all_rows: Callable[[], Iterator[Chunk]]  # every training row, by the full fit


@dataclass(frozen=True)
class HeldOut:
    """Margins (columns × samples) of rows that the columns were not trained on."""

    margins: Array
    classes: Array
    weights: Array
    folds: Array
    own: OwnMargins | None = None


class Decoder(Protocol):
    """Margins come as columns × samples, and losses go as codewords × samples."""

    @property
    def code(self) -> CodingMatrix:
        """The matrix that it decodes."""

    @property
    def name(self) -> str:
        """Its name among the decoders, or "own" for a user's function."""

    @property
    def loss(self) -> Any:
        """The name of its loss, or a user's function."""

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""

    def losses(self, margins: Array) -> Array:
        """Each codeword's loss. The smallest wins."""

    def fit(self, rows: HeldOut) -> tuple["Decoder", Array]:
        """The fitted decoder, and its losses on the rows: out of fold, if it learned from them."""

    def stacks(self, rows: HeldOut) -> bool:
        """Whether `fit` learns from held-out margins, whose fits have seen the other folds."""

    def training_rows(self) -> int | None:
        """The most rows that it is fitted on; None if it learns nothing."""

    def state(self) -> dict[str, Any]:
        """What it has learned, as the numbers and arrays that its constructor takes."""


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


@dataclass(frozen=True, eq=False)
class Decoding:
    """Probabilities are softmax(−inverse_temperature × losses), as classes × samples."""

    decoder: Decoder
    inverse_temperature: float = 1.0
    costs: Array | None = None  # true classes × predicted ones

    def losses(self, margins: Array) -> Array:
        """Each class's loss. The smallest is the likeliest."""
        if not np.vdot(margins, margins) < _LARGEST_MARGIN**2:
            margins = np.clip(margins, -_LARGEST_MARGIN, _LARGEST_MARGIN)
        return self.by_class(self.shifted(self.decoder.losses(margins)))

    def by_class(self, losses: Array) -> Array:
        """From codewords × samples: a class with several codewords has the loss of its best."""
        classes = self.decoder.code.row_classes
        if classes[-1] + 1 == len(classes):
            return losses
        return np.minimum.reduceat(losses, np.flatnonzero(np.diff(classes, prepend=-1)), axis=0)

    def shifted(self, losses: Array) -> Array:
        """The decoder's own losses, with the class offsets. A fit would undo those."""
        offsets = self.decoder.code.class_offsets
        return losses if offsets is None else losses - offsets[:, None] / self.inverse_temperature

    def probabilities(self, losses: Array) -> Array:
        """The largest is that of the smallest loss, also after rounding."""
        shares = np.exp(self.inverse_temperature * (losses.min(axis=0) - losses))
        shares[np.argmin(losses, axis=0), np.arange(losses.shape[1])] *= 1 + 1e-12
        return shares / shares.sum(axis=0)

    def risks(self, losses: Array) -> Array:
        """What a prediction minimises: the loss or, with costs, the expected cost."""
        return losses if self.costs is None else self.costs.T @ self.probabilities(losses)

    def predicted(self, losses: Array) -> Array:
        """Each sample's class."""
        return np.argmin(self.risks(losses), axis=0)


def calibrated(decoder: Decoder, rows: HeldOut, costs: Array | None) -> tuple[Decoding, Array]:
    """Fit the decoder and its temperature. Also gives its losses on the rows."""
    if len(rows.classes) == 0:
        return Decoding(decoder, 1.0, costs), decoder.losses(rows.margins)
    decoder, losses = decoder.fit(rows)
    beta = best_inverse_temperature(losses, rows.classes, rows.weights)
    decoding = Decoding(decoder, beta, costs)
    return decoding, decoding.shifted(losses)
