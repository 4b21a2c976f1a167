"""Offsets to the classes' log-odds, which a user's own objective or metric sets.

Columns alone can do little for a rare or costly class, since any good decoder undoes their bias.
So the objective also sets an offset for each class, on the search's rows and out of fold.
"""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.core import progress, stopping
from codesearch.core.arrays import Array
from codesearch.model.answers import DecodedAnswers
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import with_scorer
from codesearch.objectives.leads import Standing, leads_of, squashed
from codesearch.objectives.own_metric import MOST_TUNING_ROWS, OwnMetric
from codesearch.search.population import has_front
from codesearch.search.search import Search
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.problem import tables_of
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.scored import ScoredMatrix
from codesearch.training.dense.searching import SearchOutcome
from codesearch.training.dense.validation import CrossValidation, ValidatedCode

_STEPS = (1.0, 1.0, 1.0, 0.5, 0.5, 0.25)  # of log-odds, one for each pass over the classes
_MOST_TRIES = 2000
_NOTABLE_GAIN = 0.002


def fit_offsets(
    data: RunData, outcome: SearchOutcome, finalists: list[ValidatedCode]
) -> list[ValidatedCode]:
    """The finalists, once a user's own objective has had its say on this search's."""
    if (search := outcome.search) is None:
        return finalists
    own = [one for one in finalists if one.named in outcome.codes and one.named.is_searched]
    others = [one for one in finalists if one not in own]
    if has_front(search.population) or not data.is_held_out.any():
        # A front's terms hold for the decoder that they were scored with, which comes first.
        return list({id(one.named): one for one in reversed(own)}.values())[::-1] + others
    places = np.where(data.is_held_out, np.cumsum(data.is_held_out) - 1, -1)[data.searched]
    return [_with_offsets(one, search, places) for one in own] + others


class _Decoded(ScoredMatrix):
    """A matrix whose predictions come from given class losses, measured in log-odds."""

    def __init__(self, plain: ScoredMatrix, losses: Array, decoder_cost: float) -> None:
        vars(self).update(vars(plain))
        self._losses, self._decoder_cost, self.was_asked = losses, decoder_cost, False

    @property
    def decoder_cost(self) -> float:
        return self._decoder_cost

    def class_losses(self, is_holdout: bool) -> Array:
        self.was_asked = True
        return self._losses

    def standing(self, is_holdout: bool) -> Standing:
        leads, rivals = leads_of(self.class_losses(is_holdout), self.tables.rows.classes)
        return Standing(leads, rivals, squashed(leads))


def _with_offsets(finalist: ValidatedCode, search: Search, places: Array) -> ValidatedCode:
    """`places` gives each of the search's rows among the held-out ones, or −1."""
    result, decoder = finalist.result, finalist.decoder
    plain = tables_of(search).scored(search.population[0].columns)
    losses = result.decoding.inverse_temperature * result.class_losses[:, places]
    losses[:, places < 0] = 0  # A class's only row has no held-out prediction: call it a tie.

    def value_of(offsets: Array) -> tuple[float, bool]:
        stopping.check()
        decoded = _Decoded(plain, losses - offsets[:, None], decoder.cost)
        return search.objective(DenseCandidate(decoded))[0], decoded.was_asked

    offsets = np.zeros(len(losses))
    best, reads_predictions = value_of(offsets)
    moves = [(c, sign * step) for step in _STEPS for c in range(len(losses)) for sign in (1, -1)]
    for c, change in moves[: _MOST_TRIES * reads_predictions]:
        moved = offsets + change * (np.arange(len(losses)) == c)
        if (value := value_of(moved)[0]) < best - _NOTABLE_GAIN * abs(best):
            offsets, best = moved, value
    code = replace(finalist.named.code, class_offsets=offsets if offsets.any() else None)
    decoding = replace(result.decoding, decoder=replace(cast(Any, decoder), code=code))
    shifted, rows = decoding.shifted(result.class_losses), finalist.trained.held_out
    return replace(
        finalist,
        named=replace(finalist.named, code=code, terms=(best,)),
        result=CrossValidation.of(decoding, shifted, rows, search.problem.rows.metric),
    )


def by_own_metric(data: RunData, finalists: list[ValidatedCode]) -> list[ValidatedCode]:
    """The offsets are fitted once, on the search's rows, and every finalist gets them."""
    if (metric := data.metric.own) is None or not (finalists and data.is_held_out.any()):
        return finalists
    with progress.step(f"Judging by {metric.name}"):
        # A student has seen the search's rows.
        fair = [one for one in finalists if one.fit_on_all_rows is None]
        offsets = np.zeros(len(metric.labels))
        if fair:
            offsets = _offsets(
                data, metric, min(fair, key=lambda one: one.selection_loss(~one.is_check))
            )
        return [_judged(data, metric, _leaning(data, one, offsets)) for one in finalists]


def _offsets(data: RunData, metric: OwnMetric, one: ValidatedCode) -> Array:
    rows, decoding = np.flatnonzero(~one.is_check), one.result.decoding
    rows = rows[:: 1 + len(rows) // MOST_TUNING_ROWS]
    losses, weights = one.result.class_losses[:, rows], _weights(data)[rows]

    def leaning(offsets: Array, some: Array) -> DecodedAnswers:
        return DecodedAnswers(
            decoding, losses[:, some] - offsets[:, None] / decoding.inverse_temperature
        )

    return metric.best_offsets(one.trained.held_out.classes[rows], leaning, weights)


def _leaning(data: RunData, one: ValidatedCode, offsets: Array) -> ValidatedCode:
    if not offsets.any():
        return one

    def shifted(decoding: Decoding) -> Decoding:
        code = decoding.decoder.code
        total = offsets[code.row_classes] + (
            0 if code.class_offsets is None else code.class_offsets
        )
        return replace(
            decoding,
            decoder=replace(cast(Any, decoding.decoder), code=replace(code, class_offsets=total)),
        )

    decoding, fit = shifted(one.result.decoding), one.fit_on_all_rows
    losses = one.result.class_losses - offsets[:, None] / decoding.inverse_temperature
    return replace(
        one,
        named=replace(one.named, code=decoding.decoder.code),
        result=CrossValidation.of(decoding, losses, one.trained.held_out, data.metric),
        fit_on_all_rows=None
        if fit is None
        else lambda: with_scorer(model := fit(), decoding=shifted(dense_scorer(model).decoding)),
    )


def _judged(data: RunData, metric: OwnMetric, one: ValidatedCode) -> ValidatedCode:
    """Apart on the check rows and on the others, so that each mean is the metric there."""
    result, classes, losses = one.result, one.trained.held_out.classes, np.zeros(len(one.is_check))
    for is_used in filter(np.any, (one.is_check, ~one.is_check)):
        answers_of = partial(_answers, result.decoding, result.class_losses[:, is_used])
        weights, groups = _weights(data)[is_used], data.groups_of(is_used)
        losses[is_used] = metric.row_losses(classes[is_used], answers_of, weights, groups)
    return replace(one, result=replace(result, losses=losses, selection_losses=losses))


def _answers(decoding: Decoding, losses: Array, rows: Array) -> DecodedAnswers:
    return DecodedAnswers(decoding, losses[:, rows])


def _weights(data: RunData) -> Array:
    return data.sample.weights[data.is_held_out]
