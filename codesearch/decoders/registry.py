"""The decoders by name."""

from collections.abc import Callable
from typing import Any

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.checks import check_choice
from codesearch.decoders.decoder import Decoder
from codesearch.decoders.fitted import LdaDecoder, LearnedDecoder
from codesearch.decoders.fixed import RULES, EuclideanDecoder, FixedDecoder
from codesearch.decoders.losses import LOSSES

DECODERS: dict[str, Callable[..., Decoder]] = {
    **dict.fromkeys(RULES, FixedDecoder),
    "euclidean": EuclideanDecoder,
    "learned": LearnedDecoder,
    "lda": LdaDecoder,
}


def check_decoder(decoder: Any, loss: Any) -> None:
    """Refuse what `decoder_for` could not use."""
    check_choice("decoder", decoder, DECODERS)
    check_choice("loss", loss, LOSSES)


def decoder_for(code: CodingMatrix, decoder: Any, loss: Any, **state: Any) -> Decoder:
    """A decoder of this code, unfitted unless its `state` is given."""
    check_decoder(decoder, loss)
    return DECODERS[decoder](code, decoder, loss, **state)
