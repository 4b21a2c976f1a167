"""The method for many classes or rows: it designs a code of blocks, and searches it."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.api.classifier import classifier_of
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import RIDGE, SHORTLIST
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.decisions.deciding import experience_of
from codesearch.model.decisions.lookups import Lookups
from codesearch.model.routed.decoder import leaned
from codesearch.model.routed.scorer import RoutedModel
from codesearch.objectives.built_in import PRODUCT_WEIGHTS
from codesearch.objectives.metrics import Metric
from codesearch.objectives.own_metric import MOST_TUNING_ROWS
from codesearch.objectives.terms import Guarded, ObjectiveError
from codesearch.training.forecast import forecast
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.judge import Judge
from codesearch.training.method import Executors
from codesearch.training.result import Choice, Rated, SearchResult, Validation
from codesearch.training.routed.blocks import JobRunner
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.design import BlockDesign
from codesearch.training.routed.fitting import (
    design_blocks,
    held_out_answers,
    routed_model,
    routed_rises,
)
from codesearch.training.routed.loop import BlockProduct, BlockSearch
from codesearch.training.routed.plan import RoutedPlan
from codesearch.training.routed.roles import CHECK, TUNING
from codesearch.training.samples import Samples

_SEARCHED_BY = 0.75  # of the time limit
_HURRIED = "The time ran out, so some blocks got few rivals. Give the run more time."


@dataclass(frozen=True)
class RoutedScores:
    """With too few groups to choose on, the tuning rows count as check rows too."""

    design: BlockDesign
    samples: Samples
    metric: Metric
    can_choose: bool
    _judges: dict[BlockCandidate, Judge] = field(default_factory=dict)

    def line(self, name: str, candidate: BlockCandidate, lookups: Lookups) -> dict[str, Any]:
        """All that the comparison shows of one code."""
        is_chosen, winner = (
            candidate is self.design.candidate,
            self._judge(self.design.candidate, lookups),
        )
        judge = self._judge(candidate, lookups)
        return {
            **judge.score(),
            **judge.gap(winner),
            "code": name,
            "learner": RIDGE,
            "decoder": SHORTLIST,
            "n_columns": candidate.n_columns,
            "views": dict.fromkeys(candidate.views, candidate.n_columns),
            "min_distance": candidate.min_distance,
            "confusion_distance": candidate.distance,
            "cost": round(candidate.cost),
            "n_support_vectors": candidate.n_support_vectors,
            "delta": candidate.delta,
            "delta_kind": "leave-one-out",
            "chosen": is_chosen,
            "fits_limits": True,
            "passed_over": False,
            "terms": None,
            "size": None,
        }

    def validation(self, lookups: Lookups) -> Validation | None:
        """More about the chosen code."""
        candidate, is_drawn = self.design.candidate, np.ones(len(self.samples.data), bool)
        every = replace(self._answers(candidate, is_drawn), lookups=lookups)
        return self._judge(candidate, lookups).validation(every, self.can_choose, "Brier score")

    def own_offsets(self) -> Array:
        """Those that the user's own metric likes best, on rows that give no figure."""
        roles, others = (
            self.design.training.roles,
            self._answers(self.design.candidate, ~self._is_check),
        )
        entries = np.flatnonzero(~roles.is_lone[others.rows])
        answers = others.of_columns(entries := entries[:: 1 + len(entries) // MOST_TUNING_ROWS])
        assert isinstance(answers, ShortlistAnswers)

        def leaning(offsets: Array, some: Array) -> ShortlistAnswers:
            named = answers.named[some]
            return replace(answers, named=named, odds=leaned(answers.odds[some], named, offsets))

        with progress.step(f"Judging by {self.metric.own.name}"):
            rows = others.rows[entries]
            return self.metric.own.best_offsets(roles.classes[rows], leaning, roles.weights[rows])

    def baselines(self, lookups: Lookups, seed: int) -> dict[str, Any] | None:
        """The nearest row is held out as the blocks' rows are, and regression as the router's."""
        roles, judge = self.design.training.roles, self._judge(self.design.candidate, lookups)
        data, rows = replace(self.samples.data, weights=self.samples.copies), judge.checked.rows
        units = np.arange(len(data)) if roles.groups is None else roles.groups
        folds = roles.folds, np.where(self._is_check[rows], roles.folds[rows], CHECK)
        return judge.baselines(
            data, rows, folds, (np.where(roles.is_repeated, -1, units), units[rows]), seed
        )

    @property
    def _is_check(self) -> Array:
        roles = self.design.training.roles
        return roles.is_check | ((roles.folds == TUNING) & (not self.can_choose))

    def _judge(self, candidate: BlockCandidate, lookups: Lookups) -> Judge:
        if candidate not in self._judges:
            checked = replace(self._answers(candidate, self._is_check), lookups=lookups)
            self._judges[candidate] = Judge(checked, self.metric)
        return self._judges[candidate]

    def _answers(self, candidate: BlockCandidate, is_drawn: Array) -> HeldOutAnswers:
        return held_out_answers(self.samples, self.design, candidate, self.metric.costs, is_drawn)


@dataclass(frozen=True)
class RoutedRun:
    """A plan with its rows."""

    plan: RoutedPlan
    samples: Samples
    metric: Metric
    warnings: tuple[str, ...] = ()  # about the data
    runner: JobRunner | None = None

    def on(self, workers: Executors) -> "RoutedRun":
        """With its blocks trained there."""
        return replace(self, runner=workers.runner)


def run_routed(run: RoutedRun, seconds_spent: float = 0.0) -> SearchResult:
    """Once the first blocks are trained, Ctrl-C or a failing objective leaves the best so far."""
    plan, samples, settings, started = run.plan, run.samples, run.plan.settings, time.monotonic()
    seconds, seed = (settings.max_time or math.inf) - seconds_spent, settings.random_state
    progress.say(forecast(plan) or "")
    n_threads, failure, blind = settings.resources().n_threads, None, None
    with serial_blas():
        design = design_blocks(samples, plan.blocks, seed, n_threads, run.runner, seconds)
        product = BlockProduct(PRODUCT_WEIGHTS | dict(settings.weights or {}))
        objective: Any = settings.objective if settings.objective_decides else product
        guarded: Any = Guarded((objective,))
        search = BlockSearch(
            design.candidate, design.training, plan.blocks, lambda c: guarded(c)[0]
        )
        try:
            stopped = search.run(started + _SEARCHED_BY * seconds)
            with suppress(OutOfTime), until(started + seconds):
                if len(design.candidate.blocks) > 1:
                    blind = design.blind(
                        np.random.default_rng([seed, 21]), plan.blocks.most_blind_work
                    )
        except (KeyboardInterrupt, ObjectiveError) as error:
            if not search.history:
                raise
            failure = error
            stopped = "interrupted" if isinstance(error, KeyboardInterrupt) else "objective failed"
        scores = RoutedScores(design, samples, run.metric, plan.can_choose)
        if run.metric.own is not None and failure is None:
            offsets = scores.own_offsets()
            for one in filter(None, (design.candidate, blind)):
                one.decoder = replace(one.decoder, offsets=offsets)
        model = routed_model(samples, design, run.metric.costs)
        with suppress(OutOfTime), until(0 if failure else started + seconds):
            rng = np.random.default_rng([seed, 22])
            model = replace(model, rises=routed_rises(design, model, samples, rng, n_threads))
        lookups = experience_of(model).lookups
        assert lookups is not None
        choice = _choice(run, scores, model, lookups, blind, search.score)
        with suppress(OutOfTime), until(0 if failure else started + seconds):
            choice = replace(choice, baselines=scores.baselines(lookups, seed))
    facts = choice.validation
    return SearchResult(
        plan=plan,
        choice=choice,
        searched_matrix=choice.classifier.code_matrix_,
        stopped=stopped,
        objective=None,
        history=[{"learner": RIDGE, **line} for line in search.history],
        work={"evaluations": 1 + search.tried.total(), "seconds": time.monotonic() - started},
        rows={
            "given": len(samples.distinct.position),
            "distinct": len(samples.data),
            "sample": len(samples.data),
            "search": int(design.training.roles.is_searched.sum()),
            "check": facts.n_rows if facts else 0,
        },
        metric=run.metric.title,
        peak_cost=math.nan,
        notes=[*run.plan.notes, *[_HURRIED] * design.was_hurried],
        warnings=list(run.warnings),
        grouping=samples.grouping,
        failure=failure,
        blocks=_facts(design, search, None if settings.objective_decides else product.formula),
    )


def _choice(
    run: RoutedRun,
    scores: RoutedScores,
    model: RoutedModel,
    lookups: Lookups,
    blind: BlockCandidate | None,
    score: float,
) -> Choice:
    settings = run.plan.settings
    same = {name: getattr(settings, name) for name in ("scale", "memory", "n_jobs", "random_state")}
    classifier = classifier_of(model, None, class_weight=settings.class_weights, **same)
    lines = [
        Rated(
            classifier,
            scores.line("searched", scores.design.candidate, lookups) | {"terms": [score]},
        )
    ]
    lines += [] if blind is None else [Rated(None, scores.line("blind", blind, lookups))]
    return Choice(
        classifier, "searched", RIDGE, True, [], None, lines, [], scores.validation(lookups)
    )


def _facts(design: BlockDesign, search: BlockSearch, formula: str | None) -> dict[str, Any]:
    roles, routing, candidate = design.training.roles, design.training.routing, design.candidate
    is_named = (routing.shortlist.classes == roles.classes[:, None])[
        roles.is_check | roles.is_repeated
    ]
    return {
        "n_blocks": len(candidate.blocks),
        "has_linear": routing.linear is not None,
        "is_ranked": design.training.ranks is not None,
        "block_rows": round(np.mean([len(one.block.rows) for one in candidate.blocks])),
        "n_subclasses": len(routing.sizes),
        "n_named": is_named.shape[1],
        "blocks_asked": candidate.blocks_asked,
        "router_error": float(1 - is_named[:, 0].mean()) if len(is_named) else None,
        "router_misses": float(1 - is_named.any(axis=1).mean()) if len(is_named) else None,
        "moves_tried": dict(search.tried),
        "moves_kept": dict(search.kept),
        "objective": formula,
    }
