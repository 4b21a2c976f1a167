"""The method that searches a code in which every column answers every row."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from itertools import chain, islice
from typing import Any, cast

from codesearch.core import progress
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.stopping import OutOfTime, until
from codesearch.learners.catalog import SPECS
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model
from codesearch.objectives.terms import ObjectiveError
from codesearch.training.dense.choice import choose_model, fit_unchecked
from codesearch.training.dense.contest import validate_codes
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.offsets import by_own_metric, fit_offsets
from codesearch.training.dense.plan import make_plan
from codesearch.training.dense.relabelling import Relabelling
from codesearch.training.dense.rivals import NamedCode, rival_codes, unsearched_code
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.searching import SearchOutcome, search_codes
from codesearch.training.dense.tuning import Tuning
from codesearch.training.dense.update import DenseUpdater
from codesearch.training.dense.validation import ValidatedCode
from codesearch.training.distillation.students import StudentSearch
from codesearch.training.method import Clock, Contest, Finalist, Journal, Method
from codesearch.training.samples import Samples
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape


class DenseMethod(Method):
    """It tunes and searches each learner, and validates its codes beside the classical ones."""

    kind, title, keeps_journal = "dense", "a code in which every column answers every row", True
    follows = frozenset(one.name for one in fields(Settings)) - {"device"}
    updater = DenseUpdater

    def suits(self, settings: Settings, shape: DataShape) -> bool:
        return shape.n_classes <= MAX_DENSE_CLASSES

    def prepare(self, settings: Settings, samples: Samples, X: Any, notes: list[str]) -> RunData:
        return RunData.split(make_plan(settings, DataShape.of(samples), notes), samples)

    def contest(self, run: RunData, journal: Journal, clock: Clock) -> Contest:
        plan, edge, outcomes = run.plan, Relabelling.of(run), list[SearchOutcome]()
        try:
            for number, learner in enumerate(edge.inner.plan.learners, 1):
                deadline = clock.at(plan.time.searched_by * number / len(plan.learners))
                outcomes.append(_tune_and_search(edge.inner, learner, journal, deadline))
                if outcomes[-1].failure is not None:
                    raise outcomes[-1].failure
            contest = _chosen(edge, outcomes, clock)
        except (KeyboardInterrupt, ObjectiveError) as error:
            if not (outcomes and (outcomes[0].history or isinstance(error, KeyboardInterrupt))):
                raise
            progress.say("Stopping. Training the best matrix so far; Ctrl-C again skips that.")
            best = [edge.merged_code(one.codes[0]) for one in outcomes]
            contest = replace(fit_unchecked(edge.outer, best, deadline=0), failure=error)
        name, work = contest.winner.figures["learner"], Counter[str]()
        winning = next((one for one in outcomes if one.learner.name == name), outcomes[0])
        for one in outcomes:
            work.update(one.work)
        return replace(
            contest,
            stopped=winning.stopped,
            search_best=winning.codes[0].code.entries,
            history=[{"learner": one.learner.name, **at} for one in outcomes for at in one.history],
            work=dict(work),
            facts={"objective": winning.objective, "tuned": _tuned(contest.winner)},
        )


def _chosen(edge: Relabelling, outcomes: list[SearchOutcome], clock: Clock) -> Contest:
    """Validate the searched codes, their rivals and any students, and fit the best."""
    data, codes, notes = edge.inner, list[ValidatedCode](), []
    try:
        with until(clock.at(edge.outer.plan.time.validated_by)):
            codes.extend(
                validate_codes(data, ((o.learner, _competitors(data, o)) for o in outcomes))
            )
            if (data.is_check & data.is_held_out).sum() >= 2:
                codes.extend(StudentSearch(data, outcomes[0]).finalists())
    except OutOfTime:
        notes.append("The time ran out before every code and decoder was compared.")
        progress.say(notes[-1])
    for outcome in outcomes:
        codes = fit_offsets(data, outcome, codes)
    codes = by_own_metric(edge.outer, list(map(edge.merged, codes)))
    if (contest := choose_model(edge.outer, codes, clock.at(1))) is None:
        best = [edge.merged_code(one.codes[0]) for one in outcomes]
        contest = fit_unchecked(edge.outer, best, clock.at(1))
    return replace(contest, notes=notes)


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


def _competitors(data: RunData, outcome: SearchOutcome) -> Iterator[NamedCode]:
    """One-vs-one comes first, in case the time runs out: it is by far the quickest to train."""
    rivals = rival_codes(data, outcome.learner, outcome.best_configs)
    if data.plan.rows.n_judges:
        return rivals
    n_first = int(outcome.learner.rivals[:1] == ("ovo",))
    return chain(islice(rivals, n_first), outcome.codes, rivals)


def _tuned(winner: Finalist) -> dict[str, dict[str, Any]]:
    """The tuned settings of each view in the model, the one with the most columns first."""
    scorer, learner = dense_scorer(cast(Model, winner.model)), winner.figures["learner"]
    own, names = winner.estimator.get_params(), SPECS[learner].grid if learner in SPECS else ()
    configs = {config.view: dict(config.settings) for config in scorer.code.places}
    return {
        view: {name: (own | configs[view])[name] for name in names}
        | {name: value for name, value in configs[view].items() if name == "power"}
        for view, _ in Counter(scorer.column_views).most_common()
    }
