"""Cross-validates a code with a decoder, row by row."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.decoders.calibration import HeldOut, calibrated
from codesearch.decoders.decoder import Decoder, choice_losses
from codesearch.scoring.metrics import Metric


@dataclass(frozen=True)
class Trial:
    """A fitted decoder, and how it did on each held-out row."""

    decoder: Decoder
    class_losses: Array
    answers: Array
    losses: Array  # their weighted mean is the metric
    # The mean of the metric's loss and the Brier score's half. Choices go by this, because on a
    # few hundred rows the count of errors alone mostly measures luck.
    steady_losses: Array


def try_decoder(decoder: Decoder, rows: HeldOut, metric: Metric) -> Trial:
    """Fit the decoder on the held-out margins, and score it on them."""
    return scored_trial(*calibrated(decoder, rows), rows, metric)


def scored_trial(decoder: Decoder, class_losses: Array, rows: HeldOut, metric: Metric) -> Trial:
    """Score a fitted decoder by its losses on the held-out rows."""
    if len(rows.classes) == 0:
        return Trial(decoder, class_losses, rows.classes, np.empty(0), np.empty(0))
    answers = np.argmin(choice_losses(decoder, class_losses, metric.costs), axis=0)
    chances = decoder.probabilities(class_losses)
    losses = metric.row_losses(rows.classes, answers, chances, rows.weights)
    own = chances[rows.classes, np.arange(len(answers))]
    brier = (chances**2).sum(axis=0) - 2 * own + 1
    return Trial(decoder, class_losses, answers, losses, (losses + metric.scale * brier) / 2)
