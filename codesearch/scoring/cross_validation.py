"""How a decoder does on held-out margins, row by row."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decoders.decoder import Decoder, HeldOut
from codesearch.decoders.decoding import Decoding, calibrated
from codesearch.scoring.metrics import Metric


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
        predicted, probabilities = (
            decoding.predicted(class_losses),
            decoding.probabilities(class_losses),
        )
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
