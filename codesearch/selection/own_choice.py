"""A user's own metric sets how the finalists lean between the classes, and judges them."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.decoders.decoding import Decoding
from codesearch.model.answers import DecodedAnswers
from codesearch.scoring.cross_validation import CrossValidation
from codesearch.scoring.own_metric import MOST_TUNING_ROWS, OwnMetric
from codesearch.selection.finalist import Finalist
from codesearch.selection.run_data import RunData


def by_own_metric(data: RunData, finalists: list[Finalist]) -> list[Finalist]:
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


def _offsets(data: RunData, metric: OwnMetric, one: Finalist) -> Array:
    rows, decoding = np.flatnonzero(~one.is_check), one.result.decoding
    rows = rows[:: 1 + len(rows) // MOST_TUNING_ROWS]
    losses, weights = one.result.class_losses[:, rows], _weights(data)[rows]

    def leaning(offsets: Array, some: Array) -> DecodedAnswers:
        return DecodedAnswers(
            decoding, losses[:, some] - offsets[:, None] / decoding.inverse_temperature
        )

    return metric.best_offsets(one.trained.held_out.classes[rows], leaning, weights)


def _leaning(data: RunData, one: Finalist, offsets: Array) -> Finalist:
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
        else lambda: replace(model := fit(), decoding=shifted(model.decoding)),
    )


def _judged(data: RunData, metric: OwnMetric, one: Finalist) -> Finalist:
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
