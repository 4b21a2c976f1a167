"""Trains and cross-validates the codes that compete, each with the decoders worth trying."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from codesearch.codes.decoders.catalog import decoder_for
from codesearch.codes.decoders.decoding import Decoder, Decoding, best_inverse_temperature
from codesearch.core import progress
from codesearch.core.threads import thread_map
from codesearch.model.dense.rounding import rounded_decoder
from codesearch.training.dense.columns import KnownParts, TrainedCode, train_code
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.pooling import pooled_finalist
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import CrossValidation, ValidatedCode, cross_validated

_LDA_COLUMNS = 1000  # Its cost grows with their square.
_STACKED_RIVALS = 1  # Each needs its columns trained again, so only the leaders get one.


def validate_codes(
    data: RunData, contests: Iterable[tuple[LearnerPlan, Iterable[NamedCode]]]
) -> Iterator[ValidatedCode]:
    """Each learner's codes with the first decoder, and then with the fitted ones."""
    settings, plain = data.plan.settings, []
    for learner, codes in contests:
        trainers, known = data.sample_trainers(learner), KnownParts()
        for named in codes:
            if named.is_searched and learner.pooled and data.is_held_out.any():
                yield pooled_finalist(data, named, trainers, known)
                continue
            title = f"Checking {named.name} ({learner.name})"
            trained = train_code(trainers, named.code, title, known, named.cuts)
            plain.append(finalist_of(data, named, trained, settings.first_decoder))
            yield plain[-1]
            if named.name == "ovo" and settings.decoder is None and settings.loss is None:
                yield finalist_of(data, named, trained, "voting")
    yield from _with_fitted_decoders(data, plain)


def finalist_of(data: RunData, named: NamedCode, trained: TrainedCode, name: Any) -> ValidatedCode:
    """With the decoder of this name, fitted so that no check row helps to predict itself."""
    settings = data.plan.settings
    one = _fitted(data, named, trained, decoder_for(named.code, name, settings.usual_loss))
    return _in_bytes(data, one) if settings.int8 else one


def _fitted(
    data: RunData, named: NamedCode, trained: TrainedCode, decoder: Decoder
) -> ValidatedCode:
    held_out, is_check = trained.held_out, data.is_check[data.is_held_out]
    if not (decoder.stacks(held_out) and is_check.any()):
        return ValidatedCode(
            named, trained, cross_validated(decoder, held_out, data.metric), is_check
        )
    # Every held-out margin here comes from a fit that saw check rows. So it learns from
    # fits on the search's rows alone, and validation shows if it carries over to other fits.
    inner = data.search_trainers(named.learner)
    inner_held_out = train_code(inner, named.code).held_out
    inner_rows, inner_losses = data.searched[inner.folds >= 0], None
    if len(inner_rows):
        decoder, inner_losses = decoder.fit(replace(inner_held_out, own=None))
    losses = decoder.losses(held_out.margins)
    if inner_losses is not None:
        is_shared, places = data.is_held_out[inner_rows], np.cumsum(data.is_held_out) - 1
        losses[:, places[inner_rows[is_shared]]] = inner_losses[:, is_shared]
    beta = best_inverse_temperature(losses, held_out.classes, held_out.weights)
    decoding = Decoding(decoder, beta, data.metric.costs)
    result = CrossValidation.of(decoding, decoding.shifted(losses), held_out, data.metric)
    return ValidatedCode(named, trained, result, is_check, learned_from_search_rows=True)


def _in_bytes(data: RunData, one: ValidatedCode) -> ValidatedCode:
    """Its columns are rounded already. Its losses move as the decoder's do when that is."""
    if (decoder := rounded_decoder(one.decoder)) is one.decoder:
        return one
    rows, decoding = one.trained.held_out, replace(one.result.decoding, decoder=decoder)
    change = decoder.losses(rows.margins) - one.decoder.losses(rows.margins)
    losses = one.result.class_losses + change
    return replace(one, result=CrossValidation.of(decoding, losses, rows, data.metric))


def _with_fitted_decoders(data: RunData, plain: list[ValidatedCode]) -> Iterator[ValidatedCode]:
    """Each code again with each decoder that is affordable and learns something."""
    rivals = [one for one in plain if not one.named.is_searched]
    rivals.sort(key=lambda one: one.selection_loss(~one.is_check))
    tasks = [
        (one.named, one.trained, decoder.name)
        for one in plain
        for choices in one.named.learner.decoders
        for decoder in islice(_affordable(data, one, choices), 1)
        if one not in rivals[_STACKED_RIVALS:] or not decoder.stacks(one.trained.held_out)
    ]
    n_threads = data.plan.settings.resources().n_threads
    with progress.step("Learning decoders" if tasks else None, len(tasks)) as step:
        for one in thread_map(lambda task: finalist_of(data, *task), tasks, n_threads):
            step.advance(1)
            if one.decoder.state():
                yield one


def _affordable(data: RunData, one: ValidatedCode, names: tuple[str, ...]) -> Iterator[Decoder]:
    code, settings = one.named.code, data.plan.settings
    for name in names:
        if name != "lda" or (code.n_columns <= _LDA_COLUMNS and settings.loss is None):
            decoder = decoder_for(code, name, settings.usual_loss)
            yield from [decoder] * (len(one.is_check) <= (decoder.training_rows() or 0))
