"""A code that competes for the model, with how it did on the held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field

from codesearch.core.arrays import Array
from codesearch.decoders.decoder import Decoder
from codesearch.model.answers import DecodedAnswers
from codesearch.model.held_out import HeldOutAnswers
from codesearch.model.model import Model
from codesearch.model.training import TrainedCode
from codesearch.scoring.cross_validation import CrossValidation
from codesearch.selection.rivals import NamedCode
from codesearch.selection.run_data import RunData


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

    def answers(self, data: RunData) -> HeldOutAnswers:
        """On all held-out rows."""
        answers = DecodedAnswers(self.result.decoding, self.result.class_losses)
        return HeldOutAnswers.of(data.samples, data.origins[data.is_held_out], answers.__getitem__)

    def selection_loss(self, rows: Array) -> float:
        """What choices go by, on these of the held-out rows."""
        weights = self.trained.held_out.weights * rows
        return float(weights @ self.result.selection_losses / (weights.sum() or 1.0))
