"""Trains and cross-validates the codes that compete, each with the decoders worth trying."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.core.threads import thread_map
from codesearch.decoders.decoder import Decoder
from codesearch.decoders.decoding import Decoding
from codesearch.decoders.fixed import PLAIN_DECODER
from codesearch.decoders.registry import decoder_for
from codesearch.decoders.temperature import best_inverse_temperature
from codesearch.model.model import Model
from codesearch.model.rounding import rounded_decoder
from codesearch.model.training import KnownParts, TrainedCode, train_code
from codesearch.selection.cross_validation import CrossValidation, cross_validated
from codesearch.selection.entry import Entry
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner

_LDA_COLUMNS = 1000  # Its cost grows with their square.
_STACKED_RIVALS = 1  # Each needs its columns trained again, so only the leaders get one.


@dataclass(frozen=True, eq=False)
class Finalist:
    """An entry with one decoder, trained on the sample."""

    entry: Entry
    trained: TrainedCode
    result: CrossValidation
    is_validation: Array = field(repr=False)  # of the held-out rows
    learned_from_search_rows: bool = False  # as a decoder may have
    fit_on_all_rows: Callable[[], Model] | None = None  # unless the code and decoder say how

    @property
    def decoder(self) -> Decoder:
        """The fitted one."""
        return self.result.decoding.decoder

    @property
    def cost(self) -> float:
        """Multiply-adds for one prediction."""
        return sum(block.cost for block in self.trained.blocks) + self.decoder.cost

    @property
    def is_unseen(self) -> Array:
        """The held-out rows that it may be judged on."""
        is_shaped = (
            self.entry.is_searched or self.entry.is_from_rows or self.learned_from_search_rows
        )
        return self.is_validation | (not is_shaped)

    def selection_loss(self, rows: Array) -> float:
        """What choices go by, on these of the held-out rows."""
        weights = self.trained.held_out.weights * rows
        return float(weights @ self.result.selection_losses / (weights.sum() or 1.0))


def validated(job: Job, contests: Iterable[tuple[Learner, Iterable[Entry]]]) -> list[Finalist]:
    """Each learner's entries with each decoder; as many as the time allows."""
    finalists: list[Finalist] = []
    try:
        for learner, entries in contests:
            trainers, known = job.sample_trainers(learner), KnownParts()
            for entry in entries:
                title = f"Checking {entry.name} ({learner.name})"
                trained = train_code(trainers, entry.code, title, known, entry.cuts)
                finalists += _with_first_decoders(job, entry, trained)
        if job.settings.decoder is None:
            finalists.extend(_with_fitted_decoders(job, list(finalists)))
    except OutOfTime:
        job.remarks.note("The time ran out before every code and decoder was compared.")
    return [_in_bytes(job, one) for one in finalists] if job.settings.int8 else finalists


def finalist_of(job: Job, entry: Entry, trained: TrainedCode, decoder: Decoder) -> Finalist:
    """Fit the decoder so that no validation row helps to predict itself, and score it."""
    rows, held_out = job.rows, trained.held_out
    is_validation = rows.is_validation[rows.is_held_out]
    if not (decoder.stacks(held_out) and is_validation.any()):
        return Finalist(
            entry, trained, cross_validated(decoder, held_out, job.metric), is_validation
        )
    # Every held-out margin here comes from a fit that saw validation rows. So it learns from
    # fits on the search's rows alone, and validation shows if it carries over to other fits.
    inner = job.search_trainers(entry.learner, screening=False)
    inner_held_out = train_code(inner, entry.code).held_out
    inner_rows, inner_losses = rows.searched[inner.folds >= 0], None
    if len(inner_rows):
        decoder, inner_losses = decoder.fit(replace(inner_held_out, own=None))
    losses = decoder.losses(held_out.margins)
    if inner_losses is not None:
        is_shared = rows.is_held_out[inner_rows]
        losses[:, np.cumsum(rows.is_held_out)[inner_rows[is_shared]] - 1] = inner_losses[
            :, is_shared
        ]
    beta = best_inverse_temperature(losses, held_out.classes, held_out.weights)
    decoding = Decoding(decoder, beta, job.metric.costs)
    result = CrossValidation.of(decoding, decoding.shifted(losses), held_out, job.metric)
    return Finalist(entry, trained, result, is_validation, learned_from_search_rows=True)


def _in_bytes(job: Job, one: Finalist) -> Finalist:
    """Its columns are rounded already. Its losses move as the decoder's do when that is."""
    if (decoder := rounded_decoder(one.decoder)) is one.decoder:
        return one
    rows, decoding = one.trained.held_out, replace(one.result.decoding, decoder=decoder)
    change = decoder.losses(rows.margins) - one.decoder.losses(rows.margins)
    losses = one.result.class_losses + change
    return replace(one, result=CrossValidation.of(decoding, losses, rows, job.metric))


def _with_first_decoders(job: Job, entry: Entry, trained: TrainedCode) -> Iterator[Finalist]:
    settings = job.settings
    has_votes = entry.name == "ovo" and settings.decoder is None and settings.loss is None
    for name in [settings.first_decoder, *["voting"] * has_votes]:
        yield finalist_of(job, entry, trained, decoder_for(entry.code, name, settings.usual_loss))


def _with_fitted_decoders(job: Job, finalists: list[Finalist]) -> Iterator[Finalist]:
    """Each code again with each decoder that is affordable and learns something."""
    plain = [one for one in finalists if one.decoder.name == PLAIN_DECODER]
    plain = [one for one in plain if not one.entry.learner.is_brief]
    rivals = [one for one in plain if not one.entry.is_searched]
    rivals.sort(key=lambda one: one.selection_loss(~one.is_validation))
    leaders = [one for one in plain if one.entry.is_searched] + rivals[:_STACKED_RIVALS]
    # Columns that were chosen for their held-out margins leave a decoder nothing to correct.
    leaders = [one for one in leaders if not one.entry.learner.spec.out_of_fold]
    tasks = [
        (one, decoder)
        for one in plain
        for decoder in _fitted_decoders(job, one)
        if one in leaders or not decoder.stacks(one.trained.held_out)
    ]
    n_threads = job.settings.resources().n_threads
    with progress.step("Learning decoders", len(tasks)) as step:
        for one in thread_map(
            lambda t: finalist_of(job, t[0].entry, t[0].trained, t[1]), tasks, n_threads
        ):
            step.advance(1)
            if one.decoder.state():
                yield one


def _fitted_decoders(job: Job, one: Finalist) -> list[Decoder]:
    code, loss = one.entry.code, job.settings.usual_loss

    def affordable(name: str) -> list[Decoder]:
        decoder = decoder_for(code, name, loss)
        return [decoder] * (len(one.is_validation) <= (decoder.training_rows() or 0))

    learned = affordable("learned")
    wants_lda = code.n_columns <= _LDA_COLUMNS and (
        one.entry.learner.spec.trusts_own_margins or not learned
    )
    return learned + (affordable("lda") if wants_lda and job.settings.loss is None else [])
