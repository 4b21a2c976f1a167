"""Fits a decoder on held-out margins: its sharpness and, if it is learned, its weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from codesearch.core.arrays import Array
from codesearch.core.names import FITTED_DECODERS
from codesearch.decoders.decoder import Decoder, hinges
from codesearch.decoders.lda import Chunk, fit_lda
from codesearch.decoders.learned import learn_correction
from codesearch.decoders.temperature import best_sharpness


@dataclass(frozen=True)
class HeldOut:
    """Margins (columns × samples) of rows that the columns were not trained on."""

    margins: Array
    classes: Array
    weights: Array
    folds: Array
    # Where given, the rows' margins from the fit without a fold, or from the full fit for −1.
    # A fitted decoder then trains on those, and so on the very columns that it will decode.
    margins_of_fit: Callable[[int], Array] | None = None
    overfits: bool = True  # Then only the lda decoder, being linear in the margins, does so.
    # Where given, every training row with the full fit's margins, a chunk at a time.
    all_rows: Callable[[], Iterator[Chunk]] | None = None


def calibrated(decoder: Decoder, rows: HeldOut) -> tuple[Decoder, Array]:
    """The fitted decoder, and its losses on the rows: out of fold, where it learned from them."""
    if (offsets := decoder.code.class_offsets) is not None:  # A fit would undo them.
        level = replace(decoder, code=replace(decoder.code, class_offsets=None))
        level, losses = calibrated(level, rows)
        return replace(level, code=decoder.code), losses - offsets[:, None] / level.sharpness
    losses = decoder.losses(rows.margins)
    if len(rows.classes) == 0:
        return decoder, losses
    sharpness = best_sharpness(losses, rows.classes, rows.weights)
    if decoder.name not in FITTED_DECODERS:
        return replace(decoder, sharpness=sharpness), losses

    def margins_of(fold: int) -> Array:
        return rows.margins if rows.margins_of_fit is None else rows.margins_of_fit(fold)

    def inputs_of(fold: int) -> tuple[Array, Array]:
        margins = rows.margins if rows.overfits else margins_of(fold)
        own = losses if margins is rows.margins else decoder.losses(margins)
        return hinges(margins), sharpness * (own.min(axis=0) - own)

    if decoder.name == "lda":
        all_rows = None if rows.all_rows is None else rows.all_rows()
        fit = fit_lda(margins_of, rows.classes, rows.weights, rows.folds, len(losses), all_rows)
    else:
        fit = learn_correction(inputs_of, rows.classes, rows.weights, rows.folds)
    if fit is None:
        return replace(decoder, sharpness=sharpness), losses
    held_out = -fit.held_out_logits
    learned = replace(
        decoder,
        sharpness=best_sharpness(held_out, rows.classes, rows.weights),
        blend=sharpness * fit.prior_weight,
        weights=fit.weights,
        biases=fit.biases,
    )
    return learned, held_out
