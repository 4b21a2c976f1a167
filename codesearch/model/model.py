"""A fitted model: labels, preprocessing and a scorer. It needs no scikit-learn."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from codesearch.codes.decoders.catalog import with_own_parts
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.threads import serial_blas, thread_map
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.own_view import OwnView
from codesearch.learners.views.view import BaseView, StandardView
from codesearch.model.answers import Answers, DecodedAnswers
from codesearch.model.decisions.landmarks import ViewOf, remoteness
from codesearch.model.decisions.lookups import Findings
from codesearch.model.decisions.profile import Experience, doubts
from codesearch.model.dense.columns import Block, Support, margins_of
from codesearch.model.device.bank import IntegerBank
from codesearch.training.importances import shares_of

Result = TypeVar("Result")

_FEW_ROWS = 64  # Limiting BLAS would take longer than predicting them.
_CHUNK_ENTRIES = 2**20  # samples × columns in one chunk of a prediction


class BaseModel(ABC):
    """A subclass is a frozen dataclass with these fields."""

    labels: Array
    preprocessor: Preprocessor
    rises: Array | None
    experience: Experience | None

    @property
    @abstractmethod
    def gradient_shares(self) -> Array | None:
        """Each input feature's share of the squared gradients; None if unknown."""

    @property
    def importances(self) -> Array | None:
        """Each input feature's share of the `rises`, or else of the gradients."""
        shares = shares_of(self.rises)
        return self.gradient_shares if shares is None else shares

    @property
    @abstractmethod
    def chunk_rows(self) -> int:
        """How many rows it answers at once."""

    @abstractmethod
    def answers_of(self, rows: Rows, top: int = 0) -> Answers:
        """The columns' own, for prepared rows. They name at least the `top` likeliest."""

    @abstractmethod
    def answers_and_oddities(self, rows: Rows, top: int = 0) -> tuple[Answers, Array]:
        """The same, and the oddities × samples that `decisions.familiarity` takes."""

    def predict(self, X: Any, n_threads: int = 1) -> Array:
        """The label of each row."""
        return self.labels[self.table(X, lambda answers: answers.predicted, n_threads)]

    def table(self, X: Any, result: Callable[[Answers], Array], n_threads: int = 1) -> Array:
        """`result` of the answers, with the samples first."""
        parts = self.each_chunk(X, lambda *both: result(self.answered(*both)), n_threads)
        return np.concatenate(list(parts))

    def answers(self, X: Any, n_threads: int = 1, top: int = 0) -> Iterator[tuple[slice, Answers]]:
        """Each chunk of rows, with its answers."""
        size = self.chunk_rows
        parts = self.each_chunk(X, partial(self.answered, top=top), n_threads)
        return ((slice(at * size, (at + 1) * size), part) for at, part in enumerate(parts))

    def answered(self, X: Any, rows: Rows, top: int = 0) -> Answers:
        """The columns' answers, with what is looked up. `rows` is the matched X, prepared."""
        answers, found = self.answers_of(rows, top), self.findings(X, rows)
        return found.mixed_into(answers) if found else answers

    def findings(self, X: Any, rows: Rows) -> Findings | None:
        """None for a model that looks nothing up."""
        lookups = self.experience and self.experience.lookups
        return Findings.of(lookups, self.preprocessor, X, rows) if lookups else None

    def each_chunk(
        self, X: Any, result: Callable[[Any, Rows], Result], n_threads: int = 1
    ) -> Iterator[Result]:
        """`result` of the matched rows and the prepared ones, a bounded number at a time."""
        X, size = self.matched(X), self.chunk_rows

        def chunk(start: int) -> Result:
            rows = X.iloc[start : start + size] if is_frame(X) else X[start : start + size]
            return result(rows, self.preprocessor.transform(rows))

        if X.shape[0] < _FEW_ROWS:
            yield chunk(0)
            return
        with serial_blas():
            yield from thread_map(chunk, range(0, X.shape[0], size), n_threads)

    def matched(self, X: Any, asker: str = "the model") -> Any:
        """X with the training data's features in their order, or an error that names the asker."""
        X = self.preprocessor.matched(X, asker)
        if X.shape[0] == 0:
            raise InputError("X has 0 samples. Give at least one row to predict.")
        return X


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
