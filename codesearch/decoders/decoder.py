"""What every decoder offers, and what it may learn from."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array

Chunk = tuple[Array, Array, Array]  # some rows' margins, classes and weights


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
