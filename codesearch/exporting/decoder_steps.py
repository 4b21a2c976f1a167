"""The steps from margins to an answer. Losses are exported up to a shift that all classes share."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.decoders import losses
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.fitted import LdaDecoder, LearnedDecoder
from codesearch.decoders.fixed import RULES, EuclideanDecoder, FixedDecoder, nudge_size
from codesearch.exporting.steps import LOSSES, MARGINS, NotExportable, Step, affine, floats, indices

_SIDES = "sides"  # a loss of each margin, then of each margin negated


def decoding_steps(decoding: Decoding, order: Array, is_int8: bool) -> Iterator[Step]:
    """`order` gives each exported margin's column of the coding matrix."""
    decoder: Any = decoding.decoder
    kinds = FixedDecoder, EuclideanDecoder, LearnedDecoder, LdaDecoder
    if type(decoder) not in kinds or callable(decoder.loss):
        raise NotExportable(
            "This model's decoder or loss is your own Python code, which cannot be exported. "
            "Train it with a built-in decoder and loss."
        )
    if isinstance(decoder, FixedDecoder):
        yield _codeword_step(decoder, order)
    elif decoder.weights is None or decoder.biases is None:
        yield _codeword_step(decoder.prior, order)
    elif isinstance(decoder, LdaDecoder):
        yield affine(MARGINS, LOSSES, -decoder.weights[:, order], -decoder.biases, is_int8)
    else:
        yield Step("hinges", MARGINS, _SIDES, 2 * len(order))
        weights = decoder.weights[:, np.r_[order, order + len(order)]]
        yield affine(_SIDES, LOSSES, -weights, -decoder.biases, is_int8)
        if decoder.blend:
            yield _codeword_step(decoder.prior, order, decoder.blend)
    beta, offsets = decoding.inverse_temperature, decoder.code.class_offsets
    tables = floats(offsets=None if offsets is None else offsets / beta, costs=decoding.costs)
    n_classes = int((classes := decoder.code.row_classes)[-1]) + 1
    tables |= indices(classes=classes) if n_classes < len(classes) else {}
    yield Step("answer", LOSSES, LOSSES, n_classes, tables, {"inverse_temperature": beta})


def _codeword_step(decoder: FixedDecoder, order: Array, blend: float | None = None) -> Step:
    """A codeword's loss is (its summed loss + addend) / divisor. With `blend`, it is added."""
    signs = sparse.csr_array(decoder.code.entries)
    sides = np.argsort(order)[signs.indices] + len(order) * (signs.data < 0)
    weights = decoder.code.weights
    used = abs(signs) @ weights
    if isinstance(decoder, EuclideanDecoder):  # The margins' squares are the same for all.
        loss, at_zero, at_one = "linear", -used, 4 - used
    else:
        own_loss, rule = RULES[decoder.name]
        loss = own_loss or decoder.loss
        at_zero, at_one = (rule(np.full_like(used, at), used, weights.sum()) for at in (0, 1))
    divisors = 1 / (at_one - at_zero)
    tables = indices(starts=signs.indptr, entries=sides)
    tables |= floats(addends=at_zero * divisors if at_zero.any() else None, divisors=divisors)
    settings = {"loss": loss, "nudge": nudge_size(loss, len(order)), "blend": blend}
    if decoder.code.column_weights is not None:
        tables |= floats(weights=weights[order], used=used if settings["nudge"] else None)
    settings |= {"n_columns": len(order), "bend": losses.BEND}
    return Step("codewords", MARGINS, LOSSES, len(used), tables, settings)
