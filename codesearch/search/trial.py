"""Cross-validates a code with a decoder, row by row."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.ecoc.calibration import HeldOut, calibrated
from codesearch.ecoc.decoders import Decoder, choice_losses
from codesearch.scoring.metrics import Metric


@dataclass(frozen=True)
class Trial:
    """A fitted decoder, and how it did on each held-out row."""

    decoder: Decoder
    answers: Array
    losses: Array  # their weighted mean is the metric
    # The mean of the metric's loss and the Brier score's half. Choices go by this, because on a
    # few hundred rows the count of errors alone mostly measures luck.
    steady_losses: Array


def try_decoder(decoder: Decoder, rows: HeldOut, metric: Metric) -> Trial:
    """Fit the decoder on the held-out margins, and score it on them."""
    decoder, class_losses = calibrated(decoder, rows)
    if len(rows.classes) == 0:
        return Trial(decoder, rows.classes, np.empty(0), np.empty(0))
    answers = np.argmin(choice_losses(decoder, class_losses, metric.costs), axis=0)
    chances = decoder.probabilities(class_losses)
    losses = metric.row_losses(rows.classes, answers, chances, rows.weights)
    own = chances[rows.classes, np.arange(len(answers))]
    brier = (chances**2).sum(axis=0) - 2 * own + 1
    return Trial(decoder, answers, losses, (losses + metric.scale * brier) / 2)
