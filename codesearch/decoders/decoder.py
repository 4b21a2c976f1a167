"""From the columns' margins to a loss for each class, and on to probabilities."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.decoders.losses import LOSSES, summed_squareplus

_LARGEST_MARGIN = 1e15  # Its square is finite in single precision.


@dataclass
class Decoder:
    """Margins come as columns × samples, and results go as classes × samples.

    The learned decoder's loss is `blend` × the loss-weighted one, minus a linear function of
    each column's two hinges. The lda decoder's is minus a linear function of the margins.
    """

    code: CodingMatrix
    name: str
    loss: str
    sharpness: float = 1.0  # probabilities are softmax(−sharpness × losses)
    blend: float = 1.0
    weights: Array | None = None  # classes × hinges, or classes × columns
    biases: Array | None = None

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        learned = 0 if self.weights is None else self.weights.size
        is_alone = self.name == "lda" and learned
        return float(learned if is_alone else np.count_nonzero(self.code.entries) + learned)

    def losses(self, margins: Array) -> Array:
        """Each class's loss: that of its best codeword. The smallest wins."""
        if not np.vdot(margins, margins) < _LARGEST_MARGIN**2:
            margins = np.clip(margins, -_LARGEST_MARGIN, _LARGEST_MARGIN)
        if self.weights is None or self.biases is None:
            losses = self._plain_losses(margins)
        elif self.name == "lda":
            losses = -(self.weights @ margins + self.biases[:, None])
        else:
            plain = self.blend * self._plain_losses(margins)
            losses = plain - self.weights @ hinges(margins) - self.biases[:, None]
        offsets = self.code.class_offsets
        return losses if offsets is None else losses - offsets[:, None] / self.sharpness

    def probabilities(self, losses: Array) -> Array:
        """The largest is that of the smallest loss, also after rounding."""
        shares = np.exp(self.sharpness * (losses.min(axis=0) - losses))
        shares[np.argmin(losses, axis=0), np.arange(losses.shape[1])] *= 1 + 1e-12
        return shares / shares.sum(axis=0)

    def _plain_losses(self, margins: Array) -> Array:
        return by_class(self._codeword_losses(margins), self.code.row_classes)

    def _codeword_losses(self, margins: Array) -> Array:
        n_columns, used = len(margins), self._used
        if self.name == "attenuated-euclidean":
            return 2 * self._summed("quadratic", margins)
        if self.name == "euclidean":
            positive, negative = self._sides
            products = (positive @ margins - negative @ margins).astype(np.float64)
            return (margins.astype(np.float64) ** 2).sum(axis=0) - 2 * products + used
        counts_signs = self.name in ("voting", "hamming", "laplacian") or self.loss == "hamming"
        summed = self._summed("hamming" if counts_signs else self.loss, margins)
        if self.name == "voting":
            losses = summed - used
        elif self.name == "hamming":
            losses = summed + (n_columns - used) / 2
        elif self.name == "laplacian":
            losses = (summed + 1) / (used + 2)
        elif self.name == "loss-based":
            losses = (summed + (n_columns - used) / 2) / n_columns
        else:
            losses = summed / used
        if counts_signs or self.loss == "hinge":
            # These tie. The nudge is smaller than any difference that counting can make.
            soft = self._summed("squareplus", margins) / used
            losses += soft / (1 + soft) * min(1e-6, 0.1 / (n_columns + 2) ** 2)
        return losses

    def _summed(self, loss: str, margins: Array) -> Array:
        """Each codeword's loss, summed over its non-zero entries."""
        if loss == "squareplus":
            rows, n_codewords = np.ascontiguousarray(margins), len(self.code.entries)
            return summed_squareplus(rows, *self._by_column, n_codewords).astype(np.float64)
        positive, negative = self._sides
        sums = positive @ LOSSES[loss](margins) + negative @ LOSSES[loss](-margins)
        return sums.astype(np.float64, copy=False)

    @cached_property
    def _by_column(self) -> tuple[Array, Array, Array]:
        signs = sparse.csr_array(self.code.signs)
        return signs.indptr.astype(np.int64), signs.indices.astype(np.int64), signs.data

    @cached_property
    def _used(self) -> Array:
        return np.count_nonzero(self.code.entries, axis=1)[:, None].astype(np.float64)

    @cached_property
    def _sides(self) -> tuple[Any, Any]:
        entries = self.code.entries
        is_sparse = entries.size > 20_000 and self._used.sum() < 0.1 * entries.size
        form = sparse.csr_array if is_sparse else np.ascontiguousarray
        return form(entries > 0, dtype=np.float32), form(entries < 0, dtype=np.float32)


def hinges(margins: Array) -> Array:
    """The learned decoder's features: max(0, 1 − f) of each column, then max(0, 1 + f)."""
    both = np.vstack([-margins, margins])
    both += 1
    return np.maximum(both, 0, out=both)


def by_class(losses: Array, row_classes: Array) -> Array:
    """From codewords × samples to classes × samples. Codewords are sorted by class."""
    if row_classes[-1] + 1 == len(row_classes):
        return losses
    return np.minimum.reduceat(losses, np.flatnonzero(np.diff(row_classes, prepend=-1)), axis=0)


def choice_losses(decoder: Decoder, losses: Array, costs: Array | None) -> Array:
    """What a prediction minimises: the decoder's loss or, with costs, the expected cost."""
    return losses if costs is None else costs.T @ decoder.probabilities(losses)
