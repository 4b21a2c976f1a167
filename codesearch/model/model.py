"""A fitted model, as one value. It needs no scikit-learn."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.data.preprocessing import Preprocessor
from codesearch.decisions.experience import Experience
from codesearch.decisions.familiarity import doubts
from codesearch.decisions.landmarks import ViewOf, remoteness
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.known_decoders import with_own_parts
from codesearch.devices.integer_bank import IntegerBank
from codesearch.learners.kernel.bank import KernelBank
from codesearch.model.answers import DecodedAnswers
from codesearch.model.base_model import BaseModel
from codesearch.model.blocks import Block, margins_of
from codesearch.model.support import Support
from codesearch.views.catalog import available_views
from codesearch.views.own_view import OwnView
from codesearch.views.standard import StandardView
from codesearch.views.view import BaseView

_CHUNK_ENTRIES = 2**20  # samples × columns in one chunk of a prediction


@dataclass(frozen=True, eq=False)
class Model(BaseModel):
    """Rows pass the preprocessor, each block's view and columns, and the decoding."""

    labels: Array
    preprocessor: Preprocessor
    blocks: tuple[Block, ...]
    decoding: Decoding
    support: Support | None = None
    layout: dict[str, Any] | None = None  # of the file that it was trained from
    kernel_columns: Array | None = None  # which values of a precomputed kernel it needs
    is_int8: bool = False  # whether its weights are rounded, so that bytes hold them
    rises: Array | None = None  # in held-out error, when each input feature is shuffled
    experience: Experience | None = None  # Releases 0.1 and 0.2 kept none.

    @property
    def code(self) -> CodingMatrix:
        """The coding matrix, with each column's config."""
        return self.decoding.decoder.code

    @property
    def row_labels(self) -> Array:
        """The label of each codeword."""
        return self.labels[self.code.row_classes]

    @property
    def column_views(self) -> list[str]:
        """The name of each column's view."""
        return [config.view for config in self.code.column_configs]

    @property
    def views(self) -> dict[str, BaseView]:
        """The fitted views by name, that with the most columns first."""
        names, blocks = self.column_views, sorted(self.blocks, key=lambda one: -len(one.places))
        return {names[block.places[0]]: block.view for block in blocks}

    def spaces(self, n_rows: int) -> list[ViewOf]:
        """Those in which it measures how far a row is from others, the main one first.

        A view with many weights for its rows draws just those together, so that every new row
        would look remote. For whitening, that begins where the rows are fewer than features ** 1.5.
        """
        if self.integers:
            return [self.integers.standardised]
        return [one for one in self.views.values() if one.cost**0.75 <= n_rows] or [StandardView()]

    @property
    def integers(self) -> IntegerBank | None:
        """All that a model for a device computes."""
        bank = self.blocks[0].bank
        return bank if isinstance(bank, IntegerBank) else None

    @property
    def own_views(self) -> list[Any]:
        """The user's unfitted views, which a refit needs."""
        views = (block.view for block in self.blocks if isinstance(block.view, OwnView))
        return list({v.given.name: v.given for v in views if v.given is not None}.values())

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction; NaN if unknown."""
        decoding = 0 if self.integers else self.decoding.decoder.cost  # It is in the last layer.
        return sum(block.cost for block in self.blocks) + decoding

    @property
    def exports_rows(self) -> bool:
        """Whether an export would hold training rows."""
        # Prototypes that release 0.2 stored are known only by the kind of their δ.
        is_refitted = self.support is not None and self.support.kind == "before-refit"
        banks = (block.bank for block in self.blocks)
        return not is_refitted and any(isinstance(b, KernelBank) and b.exports_rows for b in banks)

    def peak_cost(self, rows: Rows) -> float:
        """A bound on the cost of the dearest of these preprocessed rows."""
        peaks = (b.view.cost + b.spec.peak_cost(b.bank, b.view(rows)) for b in self.blocks)
        return sum(peaks) + self.decoding.decoder.cost

    @cached_property
    def gradient_shares(self) -> Array | None:
        """Each input feature's share of the margins' squared gradients; None if unknown."""
        preprocessor = self.preprocessor
        total = np.zeros(preprocessor.n_features_out)
        for block in self.blocks:
            gradients = block.spec.gradients(block.bank)
            if gradients is None or (gradients := block.view.pulled_back(gradients)) is None:
                return None
            slopes = np.square(gradients).sum(axis=0)
            total += slopes * len(block.places) / (slopes.sum() or 1.0)
        shares = np.bincount(preprocessor.feature_of_output, total, preprocessor.n_features_in)
        return shares / (shares.sum() or 1.0)

    def with_own_parts(self, decoder: Any = None, loss: Any = None, views: Any = None) -> "Model":
        """A loaded model, with the user's code that saving left out."""
        given = {k: part for k, part in (("decoder", decoder), ("loss", loss)) if part is not None}
        whole = with_own_parts(self.decoding.decoder, given)
        blocks = self.blocks if views is None else tuple(self._blocks_with(available_views(views)))
        return replace(self, blocks=blocks, decoding=replace(self.decoding, decoder=whole))

    def _blocks_with(self, views: dict[str, Any]) -> Iterator[Block]:
        for block in self.blocks:
            if isinstance(block.view, OwnView):
                name = self.code.column_configs[block.places[0]].view
                if not isinstance(views.get(name), OwnView):
                    raise InputError(f"The model needs your view {name!r}. Add it to the views.")
                block = replace(block, view=block.view.with_code(views[name].given))
            yield block

    @property
    def costs(self) -> Array | None:
        """True classes × predicted ones."""
        return self.decoding.costs

    @property
    def chunk_rows(self) -> int:
        return int(np.clip(_CHUNK_ENTRIES // max(self.code.entries.shape), 256, 4096))

    def answers_of(self, rows: Rows, top: int = 0) -> DecodedAnswers:
        return DecodedAnswers(self.decoding, self.decoding.losses(self._margins_of(rows)))

    def answers_and_oddities(self, rows: Rows, top: int = 0) -> tuple[DecodedAnswers, Array]:
        answers, distances = self.answers_of(rows), np.zeros(rows.shape[0])
        if self.experience and (landmarks := self.experience.landmarks) is not None:
            distances = remoteness(rows, landmarks, self.spaces(self.experience.n_view_rows))
        return answers, self.oddities(answers, distances)

    def oddities(self, answers: DecodedAnswers, distances: Array) -> Array:
        """A learned decoder's losses have no level that carries over from one fit to another."""
        best = answers.class_losses.min(axis=0) * (not answers.decoding.decoder.state())
        return np.array([doubts(answers.probabilities.max(axis=1)), best, distances])

    def margins(self, X: Any, n_threads: int = 1) -> Array:
        """Each column's output, as samples × columns."""
        parts = self.each_chunk(X, lambda _, rows: self._margins_of(rows).T, n_threads)
        return np.concatenate(list(parts))

    def _margins_of(self, rows: Rows) -> Array:
        kept = rows if self.kernel_columns is None else rows[:, self.kernel_columns]
        return margins_of(self.blocks, kept)
