"""The skeleton of a run: the method finds its finalists, and one judge makes their figures."""

import math
import time
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas
from codesearch.exporting.kinds import size_of
from codesearch.model.decisions.deciding import profile_of
from codesearch.model.model import Model
from codesearch.training.judge import Judge, Validation
from codesearch.training.method import Clock, Contest, Finalist, Journal, Run

_PEAK_COST_ROWS = 20_000


@dataclass(frozen=True)
class SearchResult:
    """A run, with its contest as it was judged."""

    run: Run
    contest: Contest
    validation: Validation | None
    baselines: dict[str, Any] | None  # their `errors` and the model's, on `n_rows`

    @property
    def model(self) -> Model:
        """The winner's, fitted on all rows."""
        return cast(Model, self.contest.winner.model)

    @property
    def rows(self) -> dict[str, int]:
        """How many rows each step had."""
        samples, check = self.run.samples, self.validation.n_rows if self.validation else 0
        n_hints, (n_sample, n_search) = int(samples.is_hint.sum()), self.contest.n_rows
        counts = (
            samples.profile.n_rows,
            len(samples.data) - n_hints,
            n_sample - n_hints,
            n_search,
            check,
        )
        return dict(zip(("given", "distinct", "sample", "search", "check"), counts, strict=True))

    @property
    def peak_cost(self) -> float:
        """A bound on the multiply-adds of the dearest training row."""
        X = self.run.samples.data.X
        return self.model.scorer.peak_cost(X[:: -(-X.shape[0] // _PEAK_COST_ROWS)])


def run_planned(
    run: Run, journal: Journal | None = None, seconds_spent: float = 0.0
) -> SearchResult:
    """Search, fit and judge. `seconds_spent` is the caller's own part of the time limit.

    Ctrl-C or a failing objective ends the search early, with the best code so far as the model.
    """
    plan, validation, baselines = run.plan, None, None
    clock = Clock(time.monotonic(), (plan.settings.max_time or math.inf) - seconds_spent)
    for sentence in filter(None, [*plan.notes, plan.forecast()]):
        progress.say(sentence)
    with serial_blas():
        contest: Contest = run.method.contest(run, journal or Journal(), clock)
        if contest.winner.answers is not None:
            validation, judge = _judged(run, contest)
            try:
                with suppress(OutOfTime), until(0 if contest.failure else clock.at(1)):
                    rows, n_threads = contest.baseline_rows, plan.settings.resources().n_threads
                    baselines = rows and judge.baselines(
                        rows, plan.settings.random_state, n_threads
                    )
                    winner = contest.winner
                    winner.model = replace(cast(Model, winner.model), rises=contest.rises())
            except KeyboardInterrupt as interrupt:
                contest.failure = interrupt
        contest.winner.model = cast(Model, contest.winner.model).with_shortcuts(run.samples.data.X)
    if contest.failure is not None:
        is_interrupt = isinstance(contest.failure, KeyboardInterrupt)
        contest.stopped = "interrupted" if is_interrupt else "objective failed"
    for message in contest.warnings:
        warnings.warn(message, DataWarning, stacklevel=3)
    contest.work["seconds"] = time.monotonic() - clock.started
    return SearchResult(run, contest, validation, baselines)


def _judged(run: Run, contest: Contest) -> tuple[Validation | None, Judge]:
    """Add each finalist's figures. All are judged with the winner's lookups."""
    winner, judges = contest.winner, dict[tuple[Finalist, bytes], Judge]()
    lookups = profile_of(cast(Model, winner.model)).lookups

    def judge(one: Finalist, rows: Array) -> Judge:
        if (key := (one, rows.tobytes())) not in judges:
            assert one.answers is not None and lookups is not None
            checked = replace(one.answers, lookups=lookups)[rows]
            judges[key] = Judge(checked, run.metric, contest.optimism)
        return judges[key]

    for one in (winner, *contest.rivals, *contest.front):
        shared = one.is_judged & winner.is_judged
        one.figures = (
            {"chosen": one is winner, "fits_limits": True, "passed_over": False, "terms": None}
            | {"size": one.model and size_of(one.model)}
            | one.figures
            | judge(one, one.is_judged).score()
        )
        one.figures |= judge(one, shared).gap(
            judge(winner if not one.figures["chosen"] else one, shared)
        )
    contest.rivals.sort(key=lambda one: one.figures["check_score"] or 0)
    every = judge(winner, np.ones_like(winner.is_judged)).checked
    own = judge(winner, winner.is_judged)
    return own.validation(every, run.plan.can_choose, contest.measure, contest.column_errors), own
