"""A whole run, step by step."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import cast

from codesearch.core import progress
from codesearch.core.errors import DataWarning
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas
from codesearch.learners.trainer import warn_unconverged
from codesearch.model.model import Model
from codesearch.objectives.terms import ObjectiveError
from codesearch.training.dense.choice import choose_model, fit_unchecked
from codesearch.training.dense.contest import validate_codes
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.offsets import by_own_metric, fit_offsets
from codesearch.training.dense.relabelling import Relabelling
from codesearch.training.dense.rivals import NamedCode, rival_codes, unsearched_code
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.searching import SearchOutcome, search_codes
from codesearch.training.dense.tuning import Tuning
from codesearch.training.dense.validation import Finalist
from codesearch.training.forecast import forecast
from codesearch.training.method import Journal
from codesearch.training.result import Choice, SearchResult

_PEAK_COST_ROWS = 20_000

MoreFinalists = Callable[[RunData, list[SearchOutcome]], Iterable[Finalist]]


def run_pipeline(
    data: RunData,
    journal: Journal | None = None,
    more_finalists: MoreFinalists = lambda *_: (),
    seconds_spent: float = 0.0,
) -> SearchResult:
    """Tune and search each learner, validate its codes beside the classical ones, choose, fit.

    Ctrl-C or a failing objective ends it early, with the best matrix so far as the model.
    `seconds_spent` is the part of the time limit that the caller needs, before and after.
    """
    plan, started, notes = data.plan, time.monotonic(), list(data.plan.notes)
    seconds = (plan.settings.max_time or math.inf) - seconds_spent
    outcomes: list[SearchOutcome] = []
    finalists: list[Finalist] = []
    failure = None
    for sentence in filter(None, [*notes, forecast(plan)]):
        progress.say(sentence)
    with serial_blas():
        edge = Relabelling.of(data)
        try:
            for number, learner in enumerate(edge.inner.plan.learners, 1):
                deadline = started + seconds * plan.time.searched_by * number / len(plan.learners)
                outcomes.append(
                    _tune_and_search(edge.inner, learner, journal or Journal(), deadline)
                )
                if outcomes[-1].failure is not None:
                    raise outcomes[-1].failure
            try:
                with until(started + seconds * plan.time.validated_by):
                    contests = ((one.learner, _contest(edge.inner, one)) for one in outcomes)
                    finalists.extend(validate_codes(edge.inner, contests))
                    finalists.extend(more_finalists(edge.inner, outcomes))
            except OutOfTime:
                notes.append("The time ran out before every code and decoder was compared.")
                progress.say(notes[-1])
            for outcome in outcomes:
                finalists = fit_offsets(edge.inner, outcome, finalists)
            best = [edge.merged_code(one.codes[0]) for one in outcomes]
            finalists = by_own_metric(edge.outer, list(map(edge.merged, finalists)))
            choice = choose_model(edge.outer, finalists, started + seconds)
            choice = choice or fit_unchecked(edge.outer, best, started + seconds)
        except (KeyboardInterrupt, ObjectiveError) as error:
            if not (outcomes and (outcomes[0].history or isinstance(error, KeyboardInterrupt))):
                raise
            progress.say("Stopping. Training the best matrix so far; Ctrl-C again skips that.")
            best = [edge.merged_code(one.codes[0]) for one in outcomes]
            choice, failure = fit_unchecked(edge.outer, best, deadline=0), error
    return _result(data, outcomes, choice, notes, time.monotonic() - started, failure)


def _tune_and_search(
    data: RunData, learner: LearnerPlan, journal: Journal, deadline: float
) -> SearchOutcome:
    """Tuning and search each go on from the journal's last point."""
    started, tuned, failure = time.monotonic(), journal.recall(learner.name)[0], None
    if tuned is None:
        tuning = Tuning.of(data, learner)
        try:
            with until(started + data.plan.time.tuning * (deadline - started)):
                if data.plan.learns_ahead:
                    data.learn_views(learner)
                tuning.run()
            journal.keep(learner.name, tuning.best(), None)
        except KeyboardInterrupt as error:
            failure = error
        tuned = tuning.best()
    learner, seconds = learner.with_settings(tuned), time.monotonic() - started
    if failure or data.plan.settings.code is not None:
        outcome = SearchOutcome(learner, [unsearched_code(data, learner)], failure=failure)
    else:
        with until(deadline):
            outcome = search_codes(data, learner, tuned, journal)
    outcome.work = {"evaluations": 0, "tuning_seconds": seconds} | outcome.work
    return outcome


def _contest(data: RunData, outcome: SearchOutcome) -> Iterator[NamedCode]:
    """One-vs-one comes first, in case the time runs out: it is by far the quickest to train."""
    rivals = rival_codes(data, outcome.learner, outcome.best_configs)
    if data.plan.rows.n_judges:
        return rivals
    n_first = int(outcome.learner.rivals[:1] == ("ovo",))
    return chain(islice(rivals, n_first), outcome.codes, rivals)


def _result(
    data: RunData,
    outcomes: list[SearchOutcome],
    choice: Choice,
    notes: list[str],
    seconds: float,
    failure: BaseException | None,
) -> SearchResult:
    winning = next((one for one in outcomes if one.learner.name == choice.learner), outcomes[0])
    work = Counter[str]()
    for one in outcomes:
        work.update(one.work)
    stopped = "interrupted" if isinstance(failure, KeyboardInterrupt) else "objective failed"
    searched = (
        cast(Model, choice.searched.model_).code if choice.searched else winning.codes[0].code
    )
    return replace(
        result_of(data, choice, notes, {**work, "seconds": seconds}),
        searched_matrix=searched.entries,
        stopped=winning.stopped if failure is None else stopped,
        objective=winning.objective,
        history=[{"learner": one.learner.name, **line} for one in outcomes for line in one.history],
        failure=failure,
    )


def result_of(
    data: RunData, choice: Choice, notes: list[str], work: dict[str, float]
) -> SearchResult:
    """As if nothing had been searched. It gives the choice's warnings."""
    if not choice.converged:
        warn_unconverged()
    for message in choice.warnings:
        warnings.warn(message, DataWarning, stacklevel=5)
    model, X = cast(Model, choice.classifier.model_), data.samples.data.X
    return SearchResult(
        plan=data.plan,
        choice=choice,
        searched_matrix=model.code.entries,
        stopped="skipped",
        objective=None,
        history=[],
        work=work,
        rows={
            "given": len(data.samples.distinct.position),
            "distinct": X.shape[0],
            "sample": len(data.sample),
            "search": len(data.searched),
            "check": choice.validation.n_rows if choice.validation else 0,
        },
        metric=data.metric.title,
        peak_cost=model.peak_cost(X[:: -(-X.shape[0] // _PEAK_COST_ROWS)]),
        notes=notes,
        warnings=[*data.warnings, *choice.warnings],
        grouping=data.samples.grouping,
    )
