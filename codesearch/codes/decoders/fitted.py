"""The decoders that learn. Until they have, they decode as the loss-weighted one does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from codesearch.codes.decoders.decoding import Decoder, HeldOut
from codesearch.codes.decoders.fixed import PLAIN_DECODER, FixedDecoder
from codesearch.codes.decoders.lda import fit_lda
from codesearch.codes.decoders.regression import Correction, learn_correction
from codesearch.codes.matrix import CodingMatrix
from codesearch.core import memo
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_LDA_COLUMNS

_MOST_ROWS = 50_000
_REGRESSION_WORK = 3e8  # rows × columns × classes
_REGRESSION_SIDE = 3000  # The shorter side of the regression's table is factorised.
_LDA_ENTRIES = 20_000_000  # rows × the larger of columns and classes


@dataclass(frozen=True, eq=False)
class _Fitted:
    code: CodingMatrix
    name: str
    loss: Any
    blend: float = 1.0
    weights: Array | None = None
    biases: Array | None = None

    @cached_property
    def prior(self) -> FixedDecoder:
        return FixedDecoder(self.code, PLAIN_DECODER, self.loss)

    def state(self) -> dict[str, Any]:
        learned = {"blend": self.blend, "weights": self.weights, "biases": self.biases}
        return {} if self.weights is None else learned

    @property
    def _n_classes(self) -> int:
        return len(self.code.entries)

    def _with(self, learn: Callable[[], Correction | None], rows: HeldOut) -> tuple[Any, Array]:
        def inputs() -> tuple[Any, ...]:
            arrays = rows.margins, rows.classes, rows.weights, rows.folds, self.code.entries
            return self.name, self.loss, rows.own is None, *map(memo.checksum, arrays)

        if (fit := memo.remembered(memo.key_of(inputs), learn)) is None:
            return self, self.prior.losses(rows.margins)
        fitted = replace(self, blend=fit.prior_weight, weights=fit.weights, biases=fit.biases)
        return fitted, -fit.held_out_logits


@dataclass(frozen=True, eq=False)
class LearnedDecoder(_Fitted):
    """`blend` × the loss-weighted loss, minus a linear function of each column's two hinges."""

    @property
    def cost(self) -> float:
        if self.weights is None:
            return self.prior.cost
        return self.prior.cost * bool(self.blend) + self.weights.size

    def losses(self, margins: Array) -> Array:
        if self.weights is None or self.biases is None:
            return self.prior.losses(margins)
        plain = self.blend * self.prior.losses(margins) if self.blend else np.zeros(1)
        return plain - self.weights @ hinges(margins) - self.biases[:, None]

    def fit(self, rows: HeldOut) -> tuple[Decoder, Array]:
        held_out = self.prior.losses(rows.margins)

        def inputs_of(fold: int) -> tuple[Array, Array]:
            margins, losses = rows.margins, held_out
            if rows.own is not None and not self.stacks(rows):
                losses = self.prior.losses(margins := rows.own.of_fit(fold))
            return hinges(margins), losses

        learn = partial(learn_correction, inputs_of, rows.classes, rows.weights, rows.folds)
        return self._with(learn, rows)

    def stacks(self, rows: HeldOut) -> bool:
        return rows.own is None or rows.own.overfit

    def training_rows(self) -> int:
        n_columns, n_classes = self.code.n_columns, self._n_classes
        rows = min(max(_REGRESSION_WORK / (n_columns * n_classes), 5 * n_classes), _MOST_ROWS)
        return int(rows if 2 * n_columns <= _REGRESSION_SIDE else min(rows, _REGRESSION_SIDE))


@dataclass(frozen=True, eq=False)
class LdaDecoder(_Fitted):
    """Minus a linear function of the margins."""

    def __post_init__(self) -> None:
        if self.code.n_columns > MAX_LDA_COLUMNS:
            raise InputError(
                f"The lda decoder takes at most {MAX_LDA_COLUMNS:,} columns, and this code has "
                f"{self.code.n_columns:,}. Use a shorter code or another decoder."
            )

    @property
    def cost(self) -> float:
        return self.prior.cost if self.weights is None else float(self.weights.size)

    def losses(self, margins: Array) -> Array:
        if self.weights is None or self.biases is None:
            return self.prior.losses(margins)
        return -(self.weights @ margins + self.biases[:, None])

    def fit(self, rows: HeldOut) -> tuple[Decoder, Array]:
        own = rows.own
        margins_of, all_rows = (
            (own.of_fit, own.all_rows()) if own else (lambda _: rows.margins, None)
        )
        labelled = rows.classes, rows.weights, rows.folds, self._n_classes
        learn = partial(fit_lda, margins_of, *labelled, all_rows)
        return self._with(learn, rows)

    def stacks(self, rows: HeldOut) -> bool:
        return rows.own is None

    def training_rows(self) -> int:
        return min(_LDA_ENTRIES // max(self.code.n_columns, self._n_classes), _MOST_ROWS)


def hinges(margins: Array) -> Array:
    """The learned decoder's features: max(0, 1 − f) of each column, then max(0, 1 + f)."""
    both = np.vstack([-margins, margins])
    both += 1
    return np.maximum(both, 0, out=both)
