"""A user's objective has the last word on the decoder too, and on how it leans between classes.

Columns alone can do little for a rare or costly class, since any good decoder undoes their bias.
So the objective also sets an offset for each class, on the search's rows and out of fold.
"""

from dataclasses import replace

import numpy as np

from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.scoring.cache import keys_of
from codesearch.scoring.candidate import Candidate, Problem
from codesearch.scoring.objectives import Guarded
from codesearch.selection.finalists import Finalist
from codesearch.selection.validation import scored_trial

_STEPS = (1.0, 1.0, 1.0, 0.5, 0.5, 0.25)  # of log-odds, one for each pass over the classes
_MOST_TRIES = 2000
_NOTABLE_GAIN = 0.002


class _Decoded(Candidate):
    """A candidate whose answers come from given class losses, measured in log-odds."""

    def __init__(self, plain: Candidate, losses: Array, extra_cost: float) -> None:
        self.__dict__.update(plain.__dict__)
        self._losses, self._extra_cost, self._leads = losses, extra_cost, {}
        self.was_asked = False

    def _decoder_cost(self) -> float:
        return super()._decoder_cost() + self._extra_cost

    def _class_losses(self, is_holdout: bool) -> Array:
        self.was_asked = True
        return self._losses

    def _standing(self, is_holdout: bool) -> tuple[Array, Array, Array]:
        own = (self._problem.classes, np.arange(len(self._problem.classes)))
        others = self._class_losses(is_holdout).copy()
        others[own] = np.inf
        leads = others.min(axis=0) - self._losses[own]
        return leads, others.argmin(axis=0), 0.5 - 0.5 * leads / np.sqrt(1 + leads**2)


def decided(finalist: Finalist, problem: Problem, objective: Guarded, places: Array) -> Finalist:
    """The finalist with the objective's offsets, and its value as the entry's terms.

    `places` gives each of the search's rows among the held-out ones, or −1.
    """
    decoder, rows = finalist.trial.decoder, finalist.trained.held_out
    plain = problem.candidate(keys_of(finalist.entry.code.signs))
    losses = decoder.sharpness * finalist.trial.class_losses[:, places]
    losses[:, places < 0] = 0  # A class's only row has no held-out answer: call it a tie.
    extra_cost = decoder.cost - int(np.count_nonzero(decoder.code.entries))

    def trial(offsets: Array) -> _Decoded:
        stopping.check()
        return _Decoded(plain, losses - offsets[:, None], extra_cost)

    offsets = np.zeros(len(losses))
    best = objective(first := trial(offsets))[0]
    moves = [(c, sign * step) for step in _STEPS for c in range(len(losses)) for sign in (1, -1)]
    for c, change in moves[: _MOST_TRIES * first.was_asked]:
        moved = offsets + change * (np.arange(len(losses)) == c)
        if (value := objective(trial(moved))[0]) < best - _NOTABLE_GAIN * abs(best):
            offsets, best = moved, value
    code = replace(finalist.entry.code, class_offsets=offsets if offsets.any() else None)
    class_losses = finalist.trial.class_losses - offsets[:, None] / decoder.sharpness
    return replace(
        finalist,
        entry=replace(finalist.entry, code=code, terms=(best,)),
        trial=scored_trial(replace(decoder, code=code), class_losses, rows, problem.metric),
    )
