"""Trained columns that share a view and a learner."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.devices.integer_bank import INTEGER
from codesearch.learners.known_learners import SPECS
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Bank
from codesearch.views.view import BaseView

STORED_SPECS = ChainMap[str, LearnerSpec](SPECS, {INTEGER.name: INTEGER})


@dataclass(frozen=True, eq=False)
class Block:
    """`places` are its columns' in the coding matrix. `learner` is None for a foreign one."""

    view: BaseView
    bank: Bank
    places: Array
    learner: str | None
    origins: Array | None = None  # each support vector's row among the user's, and its class

    @property
    def spec(self) -> LearnerSpec:
        """What is known of its learner."""
        return LearnerSpec("foreign") if self.learner is None else STORED_SPECS[self.learner]

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        return self.view.cost + self.bank.cost

    def margins(self, rows: Rows) -> Array:
        """Its columns × samples, from preprocessed rows."""
        return self.bank.margins(self.view(rows))


def margins_of(blocks: Sequence[Block], rows: Rows) -> Array:
    """All columns × samples, in the order of the coding matrix."""
    if len(blocks) == 1:
        return blocks[0].margins(rows)
    parts = [block.margins(rows) for block in blocks]
    margins = np.empty((sum(map(len, parts)), rows.shape[0]), np.result_type(*parts))
    for block, part in zip(blocks, parts, strict=True):
        margins[block.places] = part
    return margins
