"""A code with one decoder, and how it did on each held-out row."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from codesearch.codes.decoders.decoding import Decoder, Decoding, HeldOut, calibrated
from codesearch.core.arrays import Array
from codesearch.model.answers import DecodedAnswers
from codesearch.model.model import Model
from codesearch.objectives.metrics import Metric
from codesearch.training.dense.columns import TrainedCode
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.held_out import HeldOutAnswers


@dataclass(frozen=True)
class CrossValidation:
    """A fitted decoding, and how it did on each held-out row."""

    decoding: Decoding
    class_losses: Array
    predicted: Array
    losses: Array  # their weighted mean is the metric
    # A blend of the metric's loss and the Brier score. Choices go by this, because on a few
    # hundred rows the count of errors alone mostly measures luck.
    selection_losses: Array

    @classmethod
    def of(
        cls, decoding: Decoding, class_losses: Array, rows: HeldOut, metric: Metric
    ) -> "CrossValidation":
        """Score a fitted decoding by its losses on the held-out rows."""
        if len(rows.classes) == 0:
            return cls(decoding, class_losses, rows.classes, np.empty(0), np.empty(0))
        predicted = decoding.predicted(class_losses)
        probabilities = decoding.probabilities(class_losses)
        own = probabilities[rows.classes, np.arange(len(predicted))]
        losses = metric.row_losses(rows.classes, predicted, own, rows.weights, len(probabilities))
        own = probabilities[rows.classes, np.arange(len(predicted))]
        brier = (probabilities**2).sum(axis=0) - 2 * own + 1
        brier *= metric.brier_share * metric.stakes(rows.classes, rows.weights)
        return cls(
            decoding, class_losses, predicted, losses, (1 - metric.brier_share) * losses + brier
        )


def cross_validated(decoder: Decoder, rows: HeldOut, metric: Metric) -> CrossValidation:
    """Fit the decoder on the held-out margins, and score it on them."""
    return CrossValidation.of(*calibrated(decoder, rows, metric.costs), rows, metric)


@dataclass(frozen=True, eq=False)
class ValidatedCode:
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
        return sum(column_set.cost for column_set in self.trained.column_sets) + self.decoder.cost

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
