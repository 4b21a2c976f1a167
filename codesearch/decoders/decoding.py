"""From a decoder's losses to probabilities and predicted classes."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decoders.decoder import Decoder, HeldOut
from codesearch.decoders.temperature import best_inverse_temperature

_LARGEST_MARGIN = 1e15  # Its square is finite in single precision.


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
