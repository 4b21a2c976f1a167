"""The decoders that learn nothing, and a user's own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.decoders.decoding import Decoder, HeldOut
from codesearch.codes.decoders.losses import checked_losses, loss_values, summed_squareplus
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array
from codesearch.core.own_parts import OwnPart

PLAIN_DECODER, PLAIN_LOSS = "loss-weighted", "squareplus"

# From a codeword's summed loss, its non-zero entries and the code's length. Each rule names its
# loss, or takes the user's.
_Rule = tuple[str | None, Callable[[Array, Array, float], Array]]
RULES: dict[str, _Rule] = {
    "loss-weighted": (None, lambda summed, used, length: summed / used),
    "loss-based": (None, lambda summed, used, length: (summed + (length - used) / 2) / length),
    "voting": ("hamming", lambda summed, used, length: summed - used),
    "hamming": ("hamming", lambda summed, used, length: summed + (length - used) / 2),
    "laplacian": ("hamming", lambda summed, used, length: (summed + 1) / (used + 2)),
    "attenuated-euclidean": ("quadratic", lambda summed, used, length: 2 * summed),
}


@dataclass(frozen=True, eq=False)
class FixedDecoder:
    """A codeword's loss follows from its entries' losses by one of the `RULES`."""

    code: CodingMatrix
    name: str = PLAIN_DECODER
    loss: Any = PLAIN_LOSS

    @property
    def cost(self) -> float:
        return float(np.count_nonzero(self.code.entries))

    def fit(self, rows: HeldOut) -> tuple[Decoder, Array]:
        return self, self.losses(rows.margins)

    def stacks(self, rows: HeldOut) -> bool:
        return False

    def training_rows(self) -> int | None:
        return None

    def state(self) -> dict[str, Any]:
        return {}

    def losses(self, margins: Array) -> Array:
        own_loss, rule = RULES[self.name]
        loss, n_columns = own_loss or self.loss, len(margins)
        losses = rule(self._summed(loss, margins), self._used, self._length)
        if nudge := nudge_size(loss, n_columns):
            soft = self._summed("squareplus", margins) / self._used
            losses += soft / (1 + soft) * nudge
        return losses

    def _summed(self, loss: Any, margins: Array) -> Array:
        """Each codeword's loss, summed over its non-zero entries."""
        if loss == "squareplus":
            rows, n_codewords = np.ascontiguousarray(margins), len(self.code.entries)
            return summed_squareplus(rows, self._by_column, n_codewords).astype(np.float64)
        positive, negative = self._sides
        sums = positive @ loss_values(loss, margins) + negative @ loss_values(loss, -margins)
        return sums.astype(np.float64, copy=False)

    @cached_property
    def _by_column(self) -> tuple[Array, Array, Array, Array]:
        signs, weights = sparse.csr_array(self.code.signs), self.code.weights.astype(np.float32)
        return signs.indptr.astype(np.int64), signs.indices.astype(np.int64), signs.data, weights

    @cached_property
    def _length(self) -> float:
        return self.code.weights.sum()

    @cached_property
    def _used(self) -> Array:
        return (self.code.entries != 0) @ self.code.weights[:, None]

    @cached_property
    def _sides(self) -> tuple[Any, Any]:
        entries = self.code.entries
        is_sparse = entries.size > 20_000 and np.count_nonzero(entries) < 0.1 * entries.size
        form = sparse.csr_array if is_sparse else np.ascontiguousarray
        weights = self.code.weights.astype(np.float32)
        return form((entries > 0) * weights), form((entries < 0) * weights)


@dataclass(frozen=True, eq=False)
class EuclideanDecoder(FixedDecoder):
    """The squared distance between the margins and the codeword."""

    def losses(self, margins: Array) -> Array:
        positive, negative = self._sides
        products = (positive @ margins - negative @ margins).astype(np.float64)
        return self.code.weights @ margins.astype(np.float64) ** 2 - 2 * products + self._used


def nudge_size(loss: str, n_columns: int) -> float:
    """For the losses that tie. It is smaller than any difference that counting can make."""
    return min(1e-6, 0.1 / (n_columns + 2) ** 2) if loss in ("hamming", "hinge") else 0.0


@dataclass(frozen=True, eq=False)
class OwnDecoder(FixedDecoder):
    """`function(matrix, margins)` turns samples × columns into samples × codewords of losses."""

    function: Callable[[Array, Array], Any] = field(kw_only=True)

    def losses(self, margins: Array) -> Array:
        part, entries = OwnPart("decoder", self.function), self.code.entries
        # Copies, so that it may work in place; and wide enough that its sums cannot wrap round.
        losses = part(entries.astype(np.int64), margins.T.astype(np.float64))
        return checked_losses(part, losses, (margins.shape[1], len(entries))).T
