"""A whole run, step by step. The command line and `ECOCSearch.fit` both call `run_pipeline`."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain

from codesearch.core import progress
from codesearch.core.stopping import until
from codesearch.core.threads import serial_blas
from codesearch.learners.trainer import warn_unconverged
from codesearch.scoring.objectives import ObjectiveError
from codesearch.selection.baselines import baselines, given_entry, stopgap_entry
from codesearch.selection.entry import Entry
from codesearch.selection.final import chosen, unchecked
from codesearch.selection.forecast import forecast
from codesearch.selection.job import Job
from codesearch.selection.learners import Learner
from codesearch.selection.offsets import decided
from codesearch.selection.refit import contenders, refitted
from codesearch.selection.result import Choice, SearchResult
from codesearch.selection.searching import Found, searched
from codesearch.selection.tuning import Tuning
from codesearch.selection.validation import validated

# Shares of the time limit. The second of each is for data with far more rows than the search's.
_SEARCHED_BY, _VALIDATED_BY = (0.65, 0.4), (0.9, 0.75)
_TUNING_SHARE = 0.35  # of one learner's time
_PEAK_COST_ROWS = 20_000
_NO_WORK = {"evaluations": 0, "tuning_seconds": 0.0}


def run_pipeline(job: Job) -> SearchResult:
    """Tune and search each learner, validate its codes beside the classical ones, choose, fit.

    Ctrl-C or a failing objective ends it early, with the best matrix so far as the model.
    """
    searches: list[Found] = []
    is_large = job.rows.is_search_capped
    with serial_blas():
        try:
            if sentence := forecast(job, learners := contenders(job)):
                progress.say(sentence)
            for number, learner in enumerate(learners, 1):
                deadline = job.deadline(_SEARCHED_BY[is_large] * number / len(learners))
                searches.append(found := _tuned_and_searched(job, learner, deadline))
                if found.failure is not None:
                    raise found.failure
            with until(job.deadline(_VALIDATED_BY[is_large])):
                finalists = validated(job, ((one.learner, _contest(job, one)) for one in searches))
                finalists += refitted(job, searches)
            for found in searches:
                finalists = decided(job, found, finalists)
            choice = chosen(job, finalists)
            choice = choice or unchecked(job, [found.entries[0] for found in searches])
            return _result(job, searches, choice)
        except (KeyboardInterrupt, ObjectiveError) as failure:
            best = [found.entries[0] for found in searches if found.history]
            if not best and searches and isinstance(failure, KeyboardInterrupt):
                best = [stopgap_entry(job, searches[0].learner)]
            if not best:
                raise
            progress.say("Stopping. Training the best matrix so far; Ctrl-C again skips that.")
            return _result(job, searches, unchecked(job, best, is_hurried=True), failure)


def _tuned_and_searched(job: Job, learner: Learner, deadline: float) -> Found:
    """Both go on from the journal's last point."""
    started, (tuned, state) = time.monotonic(), job.journal.recall(learner.name)
    if tuned is None:
        tuning = Tuning(job, learner)
        try:
            with until(started + _TUNING_SHARE * (deadline - started)):
                tuning.run()
        except KeyboardInterrupt as failure:
            learner = learner.with_settings(tuning.best())
            return Found(learner, [stopgap_entry(job, learner)], work=_NO_WORK, failure=failure)
        job.journal.keep(learner.name, tuned := tuning.best(), None)
    learner, tuning_seconds = learner.with_settings(tuned), time.monotonic() - started
    if job.settings.code is not None:
        found = Found(learner, [given_entry(job, learner)])
    else:
        found = searched(job, learner, tuned, state, deadline)
    found.work = _NO_WORK | {"tuning_seconds": tuning_seconds} | found.work
    return found


def _contest(job: Job, found: Found) -> Iterator[Entry]:
    """Against the clock, one-vs-one comes first: it is by far the quickest to train."""
    settings, entries = job.settings, iter(found.entries)
    if settings.code is not None:
        return entries
    rivals = baselines(job, found.learner, found.heats)
    if not settings.max_time or settings.objective_decides or settings.wants_short_code:
        return chain(entries, rivals)
    first = next(rivals)
    return (
        chain([first], entries, rivals) if first.name == "ovo" else chain(entries, [first], rivals)
    )


def _result(
    job: Job, searches: list[Found], choice: Choice, failure: BaseException | None = None
) -> SearchResult:
    if not choice.converged:
        warn_unconverged()
    found, data = (
        next((one for one in searches if one.learner.name == choice.learner), searches[0]),
        job.samples.data,
    )
    work = Counter[str]()
    for one in searches:
        work.update(one.work)
    rows = {
        "given": len(job.samples.distinct.position),
        "distinct": len(data),
        "sample": len(job.rows.sample),
        "search": len(job.rows.searched),
        "check": choice.validation.n_rows if choice.validation else 0,
    }
    stopped = "interrupted" if isinstance(failure, KeyboardInterrupt) else "objective failed"
    return SearchResult(
        choice,
        found.entries[0].code.entries,
        found.stopped if failure is None else stopped,
        found.objective,
        [{"learner": one.learner.name, **line} for one in searches for line in one.history],
        {**work, "seconds": time.monotonic() - job.started},
        rows,
        job.metric.title,
        choice.classifier.model_.peak_cost(data.X[:: -(-len(data) // _PEAK_COST_ROWS)]),
        job.remarks.notes,
        job.remarks.warnings,
        job.samples.grouping,
        failure,
    )
