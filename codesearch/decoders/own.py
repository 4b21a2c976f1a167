"""A user's own decoder or loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.own_parts import OwnPart
from codesearch.decoders.fixed import FixedDecoder
from codesearch.decoders.losses import checked_losses


@dataclass(frozen=True, eq=False)
class OwnDecoder(FixedDecoder):
    """`function(matrix, margins)` turns samples × columns into samples × codewords of losses."""

    function: Callable[[Array, Array], Any] = field(kw_only=True)

    def losses(self, margins: Array) -> Array:
        part, entries = OwnPart("decoder", self.function), self.code.entries
        # Copies, so that it may work in place; and wide enough that its sums cannot wrap round.
        losses = part(entries.astype(np.int64), margins.T.astype(np.float64))
        return checked_losses(part, losses, (margins.shape[1], len(entries))).T
