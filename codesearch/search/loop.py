"""The search loop: start, then one generation after another until a rule stops it."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.stopping import OutOfTime
from codesearch.scoring.cache import keys_of, signs_of
from codesearch.search.arena import Arena, BudgetSpent
from codesearch.search.methods import GENERATIONS, select
from codesearch.search.state import SearchState

_EXHAUSTED_AFTER = 3  # generations that found no new matrix
_PATIENCE = 10  # generations
_NOTABLE_GAIN = 0.003  # as a share of the score


@dataclass(frozen=True)
class Generation:
    """What a callback sees after each generation. A true result stops the search."""

    number: int
    evaluations: int
    best_score: float
    best_matrix: Array
    seconds: float


Callback = Callable[[Generation], Any]


@dataclass(frozen=True)
class Loop:
    """`keep` gets the state after each whole generation: the points to resume from."""

    method: str
    distances: Array
    is_patient: bool  # go on to the budget, even without gains
    callbacks: Sequence[Callback]
    keep: Callable[[SearchState], None]

    def run(self, arena: Arena, starts: Iterable[Array]) -> str:
        """Search, and say why it stopped. The population holds the best, even after an error."""
        state, budget = arena.state, arena.limits.max_evaluations
        started = time.monotonic() - (state.history[-1]["seconds"] if state.history else 0)
        with progress.step("Searching", budget if budget < math.inf else None) as step:
            step.advance(shown := state.evaluations)
            try:
                while not (reason := self._reason_to_stop(state)):
                    if state.history:
                        GENERATIONS[self.method](arena, self.distances)
                    else:
                        _score_starts(arena, starts)
                    generation = _record(arena, started)
                    self.keep(state)
                    step.advance(state.evaluations - shown, f"best {generation.best_score:.5g}")
                    shown = state.evaluations
                    if any([callback(generation) for callback in self.callbacks]):  # noqa: C419
                        return "callback"
                return reason
            except BudgetSpent:
                return "evaluations"
            except OutOfTime:
                return "time"
            finally:
                if state.evaluations > (state.history[-1]["evaluations"] if state.history else 0):
                    _record(arena, started)

    def _reason_to_stop(self, state: SearchState) -> str | None:
        history = state.history
        counts = [line["evaluations"] for line in history[-1 - _EXHAUSTED_AFTER :]]
        if len(counts) > _EXHAUSTED_AFTER and counts[0] == counts[-1]:
            return "exhausted"
        is_front = bool(history) and len(state.population[0].values) > 2
        if (
            self.is_patient
            or is_front
            or len(history) <= _PATIENCE
            or state.population[0].values[0]
        ):
            return None
        then, now = history[-1 - _PATIENCE]["best_score"], history[-1]["best_score"]
        return "converged" if 0 <= then - now <= _NOTABLE_GAIN * abs(then) else None


def _score_starts(arena: Arena, starts: Iterable[Array]) -> None:
    for entries in starts:
        keys = keys_of(entries.T)
        arena.score(keys)
        arena.state.pool.update(dict.fromkeys(keys))


def _record(arena: Arena, started: float) -> Generation:
    select(arena)
    state, seconds = arena.state, time.monotonic() - started
    best = state.population[0]
    state.history.append(
        {
            "generation": len(state.history),
            "evaluations": state.evaluations,
            "best_score": best.values[1],
            "n_columns": len(best.keys),
            "seconds": round(seconds, 3),
        }
    )
    matrix = signs_of(best.keys).T
    return Generation(len(state.history) - 1, state.evaluations, best.values[1], matrix, seconds)
