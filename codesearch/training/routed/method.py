"""The method for many classes or rows: it designs a code of blocks, and searches it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from codesearch.codes.transfer import transferred
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.names import ORDERED_METRICS, RIDGE
from codesearch.model.answers import ShortlistAnswers
from codesearch.model.model import Model
from codesearch.model.routed.decoder import leaned
from codesearch.objectives.own_metric import MOST_TUNING_ROWS
from codesearch.search.genes import Genes
from codesearch.search.params import Limits, SearchParams
from codesearch.search.population import has_front
from codesearch.search.state import SearchState
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.judge import BaselineRows
from codesearch.training.method import (
    COMMON,
    STEERING,
    Clock,
    Contest,
    Finalist,
    Journal,
    Method,
    Run,
    metric_of,
)
from codesearch.training.routed.candidate import BlockCandidate
from codesearch.training.routed.design import BlockDesign
from codesearch.training.routed.fitting import (
    design_blocks,
    held_out_answers,
    routed_model,
    routed_rises,
)
from codesearch.training.routed.plan import BlockPlan, RoutedPlan
from codesearch.training.routed.problem import BlockProblem
from codesearch.training.routed.roles import CHECK, TUNING, FoldRoles
from codesearch.training.routed.update import RoutedUpdater
from codesearch.training.samples import Samples
from codesearch.training.searching import best_codes, new_search, search_until, steered
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

# From so many classes on, blocks make fewer errors than SVM columns. From so many rows on, those
# no longer finish in a coffee break.
_CLASSES, _ROWS = 101, 40_000
_CLASSES_OF_SEVERAL_BLOCKS = 50
_MOST_FEATURES = 300_000  # The router's view has 64 weights for each.
_SEARCHED_BY = 0.75  # of the time limit
_HURRIED = "The time ran out, so some blocks got few rivals. Give the run more time."
# A block costs as much as a thousand dense columns, so a generation tries few.
_PARAMS = SearchParams(patience=1, notable_gain=0.005, new_columns=8, children=4, brood=16)


class RoutedMethod(Method):
    """Blocks learn from all rows, since their held-out margins are exact."""

    kind, title, updater = "routed", "a code of blocks", RoutedUpdater
    code_name = "searched"
    follows = COMMON | STEERING | {"learner", "decoder", "costs", "encoder", "scale", "refit"}

    def suits(self, settings: Settings, shape: DataShape) -> bool:
        has_several = BlockPlan.of(shape.n_rows, shape.n_classes).block_rows < shape.n_rows
        fewest = _CLASSES_OF_SEVERAL_BLOCKS if has_several else _CLASSES
        is_large = shape.n_classes >= fewest or shape.n_rows >= _ROWS or shape.is_wide_and_sparse
        has_room = shape.n_features <= _MOST_FEATURES or shape.n_classes > MAX_DENSE_CLASSES
        return settings.learner == RIDGE or shape.has_text or (is_large and has_room)

    def obstacles(self, settings: Settings, shape: DataShape | None = None) -> list[str]:
        # Each of these takes a table of classes × classes.
        is_many = shape is not None and shape.n_classes > MAX_DENSE_CLASSES
        is_unfollowed = {
            "learner": settings.learner not in (None, RIDGE),
            "decoder": isinstance(settings.decoder, str) or (is_many and settings.decoder),
            "metric": is_many and settings.metric in ORDERED_METRICS,
            "start_from": is_many and settings.start_from is not None,
        }
        return super().obstacles(settings) + [
            name for name, is_so in is_unfollowed.items() if is_so
        ]

    def prepare(self, settings: Settings, samples: Samples, X: Any, notes: list[str]) -> Run:
        shape = DataShape.of(samples)
        blocks = BlockPlan.of(shape.n_rows, shape.n_classes)
        if settings.max_evaluations:
            blocks = replace(blocks, max_moves=settings.max_evaluations - 1)
        plan = RoutedPlan(settings, shape, tuple(notes), blocks, steered(_PARAMS, settings))
        return Run(plan, samples.for_router(), metric_of(settings, samples))

    def final_design(self, searched: BlockDesign, seed: int) -> BlockDesign:
        """The design that becomes the model."""
        return searched

    def contest(self, run: Run, journal: Journal, clock: Clock) -> Contest:
        plan, samples, settings = cast(RoutedPlan, run.plan), run.samples, run.plan.settings
        seed, n_threads = settings.random_state, settings.resources().n_threads
        more = {"runner": run.workers.runner, "decoder": settings.decoder, "metric": run.metric}
        first = design_blocks(samples, plan.blocks, seed, n_threads, seconds=clock.seconds, **more)
        problem = BlockProblem(first.candidate, first.training, plan.blocks, bool(settings.moves))
        limits = Limits(max_evaluations=1 + plan.blocks.max_moves)
        state = SearchState(np.random.default_rng([seed, 3]))
        search = new_search(problem, settings, limits, state, plan.search)
        starts, deadline = _starts(problem, settings), clock.at(_SEARCHED_BY)
        stopped, failure = search_until(deadline, search, problem.start, starts, settings)
        designs = {}
        for one in best_codes(search):
            candidate = BlockCandidate(first.training, problem.blocks(one.columns), samples.labels)
            designs[one] = self.final_design(replace(first, candidate=candidate), seed)
        design = next(iter(designs.values()))
        if run.metric.own is not None and failure is None:
            offsets = _own_offsets(run, design)
            for own in designs.values():
                own.candidate.decoder = replace(own.candidate.decoder, offsets=offsets)
        points = [
            _finalist(run, own, self.code_name, one.objectives) for one, own in designs.items()
        ]
        winner, roles = points[0], design.training.roles
        rises = partial(routed_rises, design, cast(Model, winner.model), samples)
        formula = None if settings.objective_decides else search.objective.formula(design.candidate)
        kernels = design.training.similarities
        tuned = {k.view: {"power": k.power, "gamma": k.gamma, "ridge": k.ridge} for k in kernels}
        return Contest(
            winner,
            (len(samples.data), int(roles.is_searched.sum())),
            front=points if has_front(search.population) else [],
            baseline_rows=_baseline_rows(run, roles, winner),
            rises=lambda: rises(np.random.default_rng([seed, 22]), n_threads),
            stopped=stopped,
            failure=failure,
            history=[{"learner": RIDGE, **line} for line in state.history],
            work={"evaluations": state.evaluations},
            facts={"blocks": _facts(design, problem, formula), "tuned": tuned},
            notes=[_HURRIED] if design.was_hurried else [],
        )


def _starts(problem: BlockProblem, settings: Settings) -> Iterator[Genes]:
    """The first code, and then that code with each column of a user's matrix as a new block."""
    yield problem.start
    if settings.start_from is not None:
        for signs in transferred(settings.start_from, problem.rows.labels, problem.distances).T:
            if change := problem.change_for(signs, problem.views[0], None):
                yield change.applied(problem.start)


def _is_check(run: Run, roles: FoldRoles) -> Array:
    """With too few groups to choose on, the tuning rows count as check rows too."""
    return roles.is_check | ((roles.folds == TUNING) & (not run.plan.can_choose))


def _finalist(run: Run, design: BlockDesign, name: str, terms: tuple[float, ...]) -> Finalist:
    """A code with its objective's values and its model."""
    roles, costs, candidate = design.training.roles, run.metric.costs, design.candidate
    answers = held_out_answers(run.samples, design, candidate, costs, np.ones_like(roles.is_check))
    figures = {
        "code": name,
        "learner": RIDGE,
        "decoder": candidate.decoder.name,
        "n_columns": candidate.n_columns,
        "views": dict.fromkeys(candidate.views, candidate.n_columns),
        "min_distance": candidate.min_distance,
        "confusion_distance": candidate.distance,
        "cost": round(candidate.cost),
        "n_support_vectors": len(roles.classes),
        "delta": candidate.delta,
        "delta_kind": "leave-one-out",
        "terms": list(terms),
    }
    model = routed_model(run.samples, design, costs)
    is_judged = _is_check(run, roles) | roles.is_lone | roles.is_repeated
    return Finalist(figures, model, None, answers, is_judged[answers.rows])


def _own_offsets(run: Run, design: BlockDesign) -> Array:
    """The offsets that the user's own metric likes best, on rows that give no figure."""
    roles, metric = design.training.roles, run.metric
    others = held_out_answers(
        run.samples, design, design.candidate, metric.costs, ~_is_check(run, roles)
    )
    entries = np.flatnonzero(~roles.is_lone[others.rows])
    answers = others.of_columns(entries := entries[:: 1 + len(entries) // MOST_TUNING_ROWS])
    assert isinstance(answers, ShortlistAnswers)

    def leaning(offsets: Array, some: Array) -> ShortlistAnswers:
        named = answers.named[some]
        return replace(answers, named=named, odds=leaned(answers.odds[some], named, offsets))

    with progress.step(f"Judging by {metric.own.name}"):
        rows = others.rows[entries]
        return metric.own.best_offsets(roles.classes[rows], leaning, roles.weights[rows])


def _baseline_rows(run: Run, roles: FoldRoles, winner: Finalist) -> BaselineRows:
    """The nearest row is held out as the blocks' rows are, and regression as the router's."""
    data = replace(run.samples.data, weights=run.samples.copies)
    rows = cast(HeldOutAnswers, winner.answers).rows[winner.is_judged]
    units = np.arange(len(data)) if roles.groups is None else roles.groups
    folds = roles.folds, np.where(_is_check(run, roles)[rows], roles.folds[rows], CHECK)
    return BaselineRows(data, rows, folds, (np.where(roles.is_repeated, -1, units), units[rows]))


def _facts(design: BlockDesign, problem: BlockProblem, formula: str | None) -> dict[str, Any]:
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
        "moves_tried": dict(problem.tried),
        "moves_kept": dict(problem.kept),
        "objective": formula,
    }
