"""The search loop: start, then one generation after another until a rule stops it."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from codesearch.core import progress
from codesearch.core.stopping import OutOfTime
from codesearch.search.genes import Genes
from codesearch.search.methods import SearchMethod
from codesearch.search.population import Individual, has_front
from codesearch.search.search import BudgetSpent, Search
from codesearch.search.state import SearchState


@dataclass(frozen=True)
class Generation:
    """What a callback sees after each generation. A true result stops the search."""

    number: int
    evaluations: int
    best_score: float
    seconds: float
    _best: Individual = field(repr=False)

    @property
    def best_matrix(self) -> Any:
        """The best code so far, as codewords × columns."""
        return self._best.matrix


Callback = Callable[[Generation], Any]


def run_generations(
    search: Search,
    starts: Iterable[Genes],
    method: SearchMethod,
    *,
    is_patient: bool = False,
    callbacks: Sequence[Callback] = (),
    keep: Callable[[SearchState], None] = lambda _: None,
) -> str:
    """Search, and say why it stopped. The population holds the best, even after an error.

    A patient search goes on to its budget without gains. `keep` gets each point to resume from.
    """
    state, budget = search.state, search.limits.max_evaluations
    started = time.monotonic() - (state.history[-1]["seconds"] if state.history else 0)
    with progress.step("Searching", budget if budget < math.inf else None) as step:
        step.advance(shown := state.evaluations)
        try:
            while not (reason := _reason_to_stop(search, is_patient)):
                if state.history:
                    method(search)
                else:
                    for columns in chain(state.starts, starts):
                        search.score(columns)
                        state.pool.update(dict.fromkeys(columns))
                generation = _record(search, started)
                keep(state)
                step.advance(state.evaluations - shown, f"best {generation.best_score:.5g}")
                shown = state.evaluations
                if any([callback(generation) for callback in callbacks]):  # noqa: C419
                    return "callback"
            return reason
        except BudgetSpent:
            return "evaluations"
        except OutOfTime:
            return "time"
        finally:
            if state.evaluations > (state.history[-1]["evaluations"] if state.history else 0):
                _record(search, started)


def _reason_to_stop(search: Search, is_patient: bool) -> str | None:
    history, params, population = search.state.history, search.params, search.population
    counts = [line["evaluations"] for line in history[-1 - params.exhausted_after :]]
    if len(counts) > params.exhausted_after and counts[0] == counts[-1]:
        return "exhausted"
    if is_patient or len(history) <= params.patience:
        return None
    if has_front(population) or population[0].violation:
        return None
    then, now = history[-1 - params.patience]["best_score"], history[-1]["best_score"]
    return "converged" if now == then or 0 < then - now <= params.notable_gain * abs(then) else None


def _record(search: Search, started: float) -> Generation:
    search.select()
    state, best, seconds = search.state, search.population[0], time.monotonic() - started
    number, score = len(state.history), best.objectives[0]
    state.history.append(
        {
            "generation": number,
            "evaluations": state.evaluations,
            "best_score": score,
            "n_columns": search.problem.n_columns(best.columns),
            "seconds": round(seconds, 3),
        }
    )
    return Generation(number, state.evaluations, score, seconds, best)
