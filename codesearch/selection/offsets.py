"""A user's objective has the last word on the decoder too, and on how it leans between classes.

Columns alone can do little for a rare or costly class, since any good decoder undoes their bias.
So the objective also sets an offset for each class, on the search's rows and out of fold.
"""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.scoring.candidate import Candidate
from codesearch.scoring.cross_validation import CrossValidation
from codesearch.scoring.scored import ScoredMatrix, Standing, leads_of, squashed
from codesearch.search.population import has_front
from codesearch.search.search import Search
from codesearch.selection.finalist import Finalist
from codesearch.selection.run_data import RunData
from codesearch.selection.searching import SearchOutcome

_STEPS = (1.0, 1.0, 1.0, 0.5, 0.5, 0.25)  # of log-odds, one for each pass over the classes
_MOST_TRIES = 2000
_NOTABLE_GAIN = 0.002


def fit_offsets(data: RunData, outcome: SearchOutcome, finalists: list[Finalist]) -> list[Finalist]:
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
        leads, rivals = leads_of(self.class_losses(is_holdout), self.problem.classes)
        return Standing(leads, rivals, squashed(leads))


def _with_offsets(finalist: Finalist, search: Search, places: Array) -> Finalist:
    """`places` gives each of the search's rows among the held-out ones, or −1."""
    result, decoder = finalist.result, finalist.decoder
    plain = search.problem.scored(search.population[0].columns)
    losses = result.decoding.inverse_temperature * result.class_losses[:, places]
    losses[:, places < 0] = 0  # A class's only row has no held-out prediction: call it a tie.

    def value_of(offsets: Array) -> tuple[float, bool]:
        stopping.check()
        decoded = _Decoded(plain, losses - offsets[:, None], decoder.cost)
        return search.objective(Candidate(decoded))[0], decoded.was_asked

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
        result=CrossValidation.of(decoding, shifted, rows, search.problem.metric),
    )
