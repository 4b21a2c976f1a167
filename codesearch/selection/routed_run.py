"""A whole run that builds a routed code: design, search, and the comparison with blind blocks."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codesearch.block_search.block_candidate import BlockCandidate
from codesearch.block_search.block_design import BlockDesign
from codesearch.block_search.block_job import JobRunner
from codesearch.block_search.block_loop import BlockProduct, BlockSearch
from codesearch.core import progress
from codesearch.core.names import RIDGE
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas
from codesearch.decisions.lookups import Lookups
from codesearch.model.classifier import classifier_of
from codesearch.model.deciding import experience_of
from codesearch.model.routed_fitting import design_blocks, routed_model
from codesearch.model.routed_model import RoutedModel
from codesearch.model.samples import Samples
from codesearch.scoring.built_in import PRODUCT_WEIGHTS
from codesearch.scoring.metrics import Metric
from codesearch.scoring.objectives import Guarded, ObjectiveError
from codesearch.selection.executors import Executors
from codesearch.selection.forecast import forecast
from codesearch.selection.result import Choice, Rated, SearchResult
from codesearch.selection.routed_importances import routed_rises
from codesearch.selection.routed_plan import RoutedPlan
from codesearch.selection.routed_scores import RoutedScores

_SEARCHED_BY = 0.75  # of the time limit
_HURRIED = "The time ran out, so some blocks got few rivals. Give the run more time."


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
