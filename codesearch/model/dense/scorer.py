"""The scorer of a dense code, in which every column answers every row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np

from codesearch.codes.decoders.catalog import parameters_of, with_own_parts
from codesearch.codes.decoders.decoding import Decoding
from codesearch.codes.decoders.fixed import PLAIN_DECODER, PLAIN_LOSS
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.learners.kernel.bank import KernelBank
from codesearch.learners.kernel.kernels import Points, dense
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.own_view import OwnView
from codesearch.learners.views.view import BaseView, StandardView
from codesearch.model.answers import DecodedAnswers
from codesearch.model.decisions.landmarks import ViewOf, remoteness
from codesearch.model.decisions.profile import Profile, doubts
from codesearch.model.dense.columns import ColumnSet, Support, margins_of
from codesearch.model.dense.shortcuts import Shortcuts
from codesearch.model.model import Model
from codesearch.model.scorer import Scorer, Sources, column_line

_CHUNK_ENTRIES = 2**20  # samples × columns in one chunk of a prediction


@dataclass(frozen=True, eq=False)
class DenseScorer(Scorer):
    """Rows pass each column set's view and columns, and then the decoding."""

    column_sets: tuple[ColumnSet, ...]
    decoding: Decoding
    support: Support | None = None
    kernel_columns: Array | None = None
    is_int8: bool = False
    is_distilled: bool = False  # whether a teacher trained its columns together with the decoder
    shortcuts: Shortcuts | None = None

    kind = "dense"

    @property
    def code(self) -> CodingMatrix:
        return self.decoding.decoder.code

    @property
    def column_views(self) -> list[str]:
        return [config.view for config in self.code.column_configs]

    @property
    def views(self) -> dict[str, BaseView]:
        """The fitted views by name, that with the most columns first."""
        names, sets = self.column_views, sorted(self.column_sets, key=lambda one: -len(one.places))
        return {names[one.places[0]]: one.view for one in sets}

    @property
    def own_views(self) -> list[Any]:
        """The user's unfitted views, which a refit needs."""
        views = (one.view for one in self.column_sets if isinstance(one.view, OwnView))
        return list({v.given.name: v.given for v in views if v.given is not None}.values())

    @property
    def costs(self) -> Array | None:
        return self.decoding.costs

    @property
    def cost(self) -> float:
        return sum(one.cost for one in self.column_sets) + self.decoding.decoder.cost

    @property
    def holds_rows(self) -> bool:
        banks = (one.bank for one in self.column_sets if not self.is_distilled)
        return any(isinstance(bank, KernelBank) and bank.exports_rows for bank in banks)

    @cached_property
    def chunk_rows(self) -> int:
        return int(np.clip(_CHUNK_ENTRIES // max(self.code.entries.shape), 256, 4096))

    @property
    def parameters(self) -> dict[str, Any]:
        known = {"code": self.code.as_parameter, "views": self.own_views or None}
        return known | parameters_of(self.decoding.decoder)

    def margins(self, rows: Rows) -> Array:
        """Each column's output, as columns × samples."""
        return margins_of(self.column_sets, self._needed(rows))

    def answers(self, rows: Rows, top: int = 0) -> DecodedAnswers:
        return DecodedAnswers(self.decoding, self.decoding.losses(self.margins(rows)))

    def predicted(self, rows: Rows) -> Array:
        if self.shortcuts is None:
            return super().predicted(rows)
        return self.shortcuts.predicted(self.column_sets, self.decoding, rows)

    def with_shortcuts(self, rows: Rows) -> Self:
        decoder = self.decoding.decoder
        is_plain = decoder.name == PLAIN_DECODER and decoder.loss == PLAIN_LOSS
        is_plain &= self.costs is None
        is_pooled = self.code.column_weights is not None and len(self.column_sets) > 1
        if not (is_plain and is_pooled and isinstance(rows, np.ndarray) and self.cost > 0):
            return self
        return replace(self, shortcuts=Shortcuts.of(self.column_sets, self.decoding, rows))

    def answers_and_novelty(
        self, rows: Rows, profile: Profile | None, top: int = 0
    ) -> tuple[DecodedAnswers, Array]:
        answers, distances = self.answers(rows), np.zeros(rows.shape[0])
        if profile and profile.landmarks is not None:
            distances = remoteness(rows, profile.landmarks, self.spaces(profile.n_view_rows))
        return answers, novelty_of(answers, distances)

    def spaces(self, n_rows: int) -> list[ViewOf]:
        """The views in which a row's distance from others is measured, the main one first.

        A view with many weights for its rows draws just those together, so that every new row
        would look remote. For whitening, that begins where the rows are fewer than features ** 1.5.
        """
        return [one for one in self.views.values() if one.cost**0.75 <= n_rows] or [StandardView()]

    def squared_gradients(self) -> Array | None:
        total: Any = 0.0
        for one in self.column_sets:
            gradients = one.spec.gradients(one.bank)
            if gradients is None or (gradients := one.view.pulled_back(gradients)) is None:
                return None
            slopes = np.square(gradients).sum(axis=0)
            total += (slopes * len(one.places) / (slopes.sum() or 1.0)).astype(np.float64)
        return total

    def sources(self, row: Rows, pair: list[int], labels: Array) -> Sources:
        """Training rows are compared in the view that has the most columns."""
        entries, classes, views = self.code.entries, self.code.row_classes, self.column_views
        margins, columns = self.margins(row)[:, 0].tolist(), []
        own, other = (entries[classes == one] for one in pair)
        for at in np.flatnonzero((own[:, None] * other < 0).any(axis=(0, 1))).tolist():
            sides = (labels[classes[entries[:, at] == sign]] for sign in (1, -1))
            columns.append(column_line(at, views[at], margins[at], *sides))
        sets = [one for one in self.column_sets if one.origins is not None]
        sets.sort(key=lambda one: -views.count(views[one.places[0]]))
        distances: dict[tuple[int, int], float] = {}
        for one in (one for one in sets if views[one.places[0]] == views[sets[0].places[0]]):
            bank: Any = one.bank
            kept, point = Points.of(bank.vectors), Points.of(one.view(self._needed(row)))
            squares = kept.norms - 2 * dense(kept.values @ point.values.T)[:, 0]  # less a constant
            origins = map(tuple, np.asarray(one.origins).tolist())
            distances.update(zip(origins, squares, strict=True))
        return columns, sorted(distances, key=distances.__getitem__)

    def facts(self, labels: Array) -> dict[str, Any]:
        support = self.support
        return {
            "decoder": self.decoding.decoder.name,
            "column_views": self.column_views,
            "delta_kind": support and support.kind,
            "delta_shares": support and support.column_caps / (support.column_caps.sum() or 1),
        }

    def with_own_parts(self, decoder: Any = None, loss: Any = None, views: Any = None) -> Self:
        given = {k: part for k, part in (("decoder", decoder), ("loss", loss)) if part is not None}
        decoding = replace(self.decoding, decoder=with_own_parts(self.decoding.decoder, given))
        sets = self.column_sets if views is None else self._in_views(available_views(views))
        return replace(self, column_sets=tuple(sets), decoding=decoding)

    def peak_cost(self, rows: Rows) -> float:
        peaks = (s.view.cost + s.spec.peak_cost(s.bank, s.view(rows)) for s in self.column_sets)
        return sum(peaks) + self.decoding.decoder.cost

    @property
    def gamma_factors(self) -> Array:
        return np.array([config.gamma_factor for config in self.code.column_configs])

    @property
    def support_rows(self) -> Array:
        has_vectors = all(one.spec.has_gram or one.learner is None for one in self.column_sets)
        if self.support is None or not has_vectors:
            return super().support_rows
        return np.flatnonzero(self.support.row_counts)

    def hyperplanes(self, n_features: int) -> tuple[Array, Array]:
        weights, biases = np.empty((self.code.n_columns, n_features)), np.empty(self.code.n_columns)
        for one in self.column_sets:
            if not isinstance(one.bank, LinearBank) or not one.view.is_linear:
                return super().hyperplanes(n_features)
            weights[one.places] = one.view.pulled_back(one.bank.weights)
            biases[one.places] = one.bank.biases
        return weights, biases

    def as_dense(self, wish: str) -> "DenseScorer":
        return self

    def _needed(self, rows: Rows) -> Rows:
        return rows if self.kernel_columns is None else rows[:, self.kernel_columns]

    def _in_views(self, views: dict[str, Any]) -> Iterator[ColumnSet]:
        for one in self.column_sets:
            if isinstance(one.view, OwnView):
                name = self.code.column_configs[one.places[0]].view
                if not isinstance(views.get(name), OwnView):
                    raise InputError(f"The model needs your view {name!r}. Add it to the views.")
                one = replace(one, view=one.view.with_code(views[name].given))
            yield one


def novelty_of(answers: DecodedAnswers, distances: Array) -> Array:
    """The novelty scores × samples, from the answers and the distances to the landmarks."""
    # A learned decoder's losses have no level that carries over from one fit to another.
    best = answers.class_losses.min(axis=0) * (not answers.decoding.decoder.state())
    return np.array([doubts(answers.probabilities.max(axis=1)), best, distances])


def dense_scorer(model: Model) -> DenseScorer:
    """The scorer of a model that a dense code's own training has made."""
    return cast(DenseScorer, model.scorer)
