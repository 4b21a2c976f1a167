"""A code that competes for the model, with how it did on the held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from codesearch.core.arrays import Array
from codesearch.decoders.decoder import Decoder
from codesearch.model.model import Model
from codesearch.model.training import TrainedCode
from codesearch.scoring.cross_validation import CrossValidation
from codesearch.selection.rivals import NamedCode


@dataclass(frozen=True, eq=False)
class Finalist:
    """A code with one decoder, trained on the sample."""

    named: NamedCode
    trained: TrainedCode
    result: CrossValidation
    is_check: Array = field(repr=False)  # of the held-out rows
    learned_from_search_rows: bool = False  # as a decoder may have
    fit_on_all_rows: Callable[[], Model] | None = None  # unless the code and decoder say how

    @property
    def decoder(self) -> Decoder:
        """The fitted one."""
        return self.result.decoding.decoder

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        return sum(block.cost for block in self.trained.blocks) + self.decoder.cost

    @property
    def is_unseen(self) -> Array:
        """The held-out rows that it may be judged on."""
        is_shaped = (
            self.named.is_searched or self.named.is_from_rows or self.learned_from_search_rows
        )
        return self.is_check | (not is_shaped)

    def selection_loss(self, rows: Array) -> float:
        """What choices go by, on these of the held-out rows."""
        weights = self.trained.held_out.weights * rows
        return float(weights @ self.result.selection_losses / (weights.sum() or 1.0))
