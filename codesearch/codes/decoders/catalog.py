"""The decoders by name, and the way in for a user's own."""

from collections.abc import Callable
from typing import Any

from codesearch.codes.decoders.decoding import Decoder
from codesearch.codes.decoders.fitted import LdaDecoder, LearnedDecoder
from codesearch.codes.decoders.fixed import RULES, EuclideanDecoder, FixedDecoder, OwnDecoder
from codesearch.codes.decoders.losses import LOSSES
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.checks import check_choice
from codesearch.core.errors import InputError
from codesearch.core.own_parts import OWN, MissingPart, check_own_part

DECODERS: dict[str, Callable[..., Decoder]] = {
    **dict.fromkeys(RULES, FixedDecoder),
    "euclidean": EuclideanDecoder,
    "learned": LearnedDecoder,
    "lda": LdaDecoder,
}
_WITH_A_LOSS = ("loss-weighted", "loss-based", "learned")


def check_decoder(decoder: Any, loss: Any) -> None:
    """Refuse what `decoder_for` could not use."""
    if not callable(decoder):
        check_choice("decoder", decoder, DECODERS)
    if not callable(loss):
        check_choice("loss", loss, LOSSES)


def decoder_for(code: CodingMatrix, decoder: Any, loss: Any, **state: Any) -> Decoder:
    """A decoder of this code, unfitted unless its `state` is given."""
    check_decoder(decoder, loss)
    if callable(decoder):
        return OwnDecoder(code, OWN, loss, function=decoder)
    return DECODERS[decoder](code, decoder, loss, **state)


def check_loss_applies(decoder: Any, loss: Any) -> None:
    """Refuse a user's own loss that the decoder would never call."""
    if callable(loss) and decoder not in (None, *_WITH_A_LOSS):
        raise InputError(
            f"This decoder takes no loss. Leave the loss out, or use {', '.join(_WITH_A_LOSS)}."
        )


def parameters_of(decoder: Decoder) -> dict[str, Any]:
    """The `decoder` and `loss` that it was made from."""
    return {"decoder": getattr(decoder, "function", decoder.name), "loss": decoder.loss}


def stored_parameters(decoder: Decoder) -> dict[str, str]:
    """The same as names. Of a user's function, only the fact is kept."""
    return {kind: OWN if callable(part) else part for kind, part in parameters_of(decoder).items()}


def restored_decoder(code: CodingMatrix, stored: dict[str, Any]) -> Decoder:
    """From stored parameters and state. It cannot decode until a user's functions are back."""
    missing = {kind: MissingPart(kind) for kind in ("decoder", "loss") if stored[kind] == OWN}
    return decoder_for(code, **stored | missing)


def with_own_parts(decoder: Decoder, given: dict[str, Any]) -> Decoder:
    """A restored decoder, with the user's functions back in their places."""
    known = parameters_of(decoder)
    for kind, part in given.items():
        check_own_part(kind, known[kind], part)
    return decoder_for(decoder.code, **known | given, **decoder.state())
