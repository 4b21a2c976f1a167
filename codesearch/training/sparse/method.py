"""The method for text: it searches a code of sparse linear columns, under any limit on size."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from codesearch.codes.transfer import transferred
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_DENSE_CLASSES
from codesearch.core.names import ORDERED_METRICS, SOFTMAX, SPARSE, STANDARD
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import meanwhile
from codesearch.learners.sparse.fit import SparseFit
from codesearch.learners.sparse.sizes import hash_bits, table_bytes
from codesearch.search.genes import Genes
from codesearch.search.params import Limits, SearchParams
from codesearch.search.state import SearchState
from codesearch.training.dense.learner_plans import is_small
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
from codesearch.training.samples import Samples
from codesearch.training.searching import best_codes, new_search, search_until, steered
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape
from codesearch.training.sparse.candidate import SparseCandidate
from codesearch.training.sparse.design import SparseDesign, SparseRoles
from codesearch.training.sparse.fitting import FinalFit, can_keep_rows, room_for
from codesearch.training.sparse.groups import blind_groups, genes_of
from codesearch.training.sparse.plan import FRONT_BYTES, SparsePlan
from codesearch.training.sparse.problem import SparseProblem
from codesearch.training.sparse.update import SparseUpdater

# Below these, kernel blocks on top of the sparse columns make fewer errors, in little more time.
_CLASSES, _ROWS = 101, 40_000
_TUNED_BY, _SEARCHED_BY = 0.2, 0.4  # of the time limit
# The choice of the start gains most, and single moves little. So the default search is short.
_MOVES, _MOVES_UNDER_A_LIMIT = 8, 60
_PARAMS = SearchParams(patience=2, notable_gain=0.002, new_columns=8, children=2, brood=16)
_CLEAR_GAIN = 3  # standard errors
_LEAST_ROOM, _FRONT_STEP, _FRONT_SIZE = 1000, 3, 5


class SparseMethod(Method):
    """Its time and memory grow with the rows' entries."""

    kind, title, updater = "sparse", "a sparse code", SparseUpdater
    follows = COMMON | STEERING | {"learner", "costs", "encoder", "scale", "refit"}
    follows |= {"max_size", "pareto", "int8"}

    def is_demanded(self, settings: Settings) -> bool:
        return bool(settings.learner == SPARSE)

    def suits(self, settings: Settings, shape: DataShape) -> bool:
        if self.is_demanded(settings) or (shape.has_terms and is_small(settings)):
            return True
        is_large = shape.n_classes >= _CLASSES or shape.n_rows >= _ROWS
        is_free = settings.learner is None and not is_small(settings)
        return is_free and is_large and shape.has_terms and not shape.has_measures

    def obstacles(self, settings: Settings, shape: DataShape | None = None) -> list[str]:
        is_many = shape is not None and shape.n_classes > MAX_DENSE_CLASSES
        is_unfollowed = {
            "learner": settings.learner not in (None, SPARSE),
            "metric": settings.has_own_metric or (is_many and settings.metric in ORDERED_METRICS),
            "costs": settings.costs is not None and is_small(settings),
            "int8": settings.int8 and not _max_bytes(settings),
        }
        return super().obstacles(settings) + [
            name for name, is_so in is_unfollowed.items() if is_so
        ]

    def hash_bits(self, settings: Settings) -> int | None:
        """Those of the terms of a small model; None if no such model is to read text."""
        limit = _max_bytes(settings)
        return hash_bits(limit) if limit and not self.obstacles(settings) else None

    def prepare(self, settings: Settings, samples: Samples, X: Any, notes: list[str]) -> Run:
        limit = _max_bytes(settings)
        if limit and (room := room_for(samples.preprocessor, samples.labels, limit)) < _LEAST_ROOM:
            raise InputError(
                f"The names of the {len(samples.labels):,} classes and the model's tables alone "
                f"take {limit - room:,.0f} bytes. Give a size limit of "
                f"{limit - room + _LEAST_ROOM:,.0f} bytes or more."
            )
        keeps_rows = not limit and settings.learner is None and can_keep_rows(samples.data.X)
        moves = settings.max_evaluations or (_MOVES_UNDER_A_LIMIT if limit else _MOVES)
        own = limit, keeps_rows, moves, steered(_PARAMS, settings)
        plan = SparsePlan(settings, DataShape.of(samples), tuple(notes), *own)
        return Run(plan, samples, metric_of(settings, samples))

    def contest(self, run: Run, journal: Journal, clock: Clock) -> Contest:
        plan, samples, settings = cast(SparsePlan, run.plan), run.samples, run.plan.settings
        seed, n_threads = settings.random_state, settings.resources().n_threads
        rng = np.random.default_rng([seed, 40])
        room = room_for(samples.preprocessor, samples.labels, plan.max_bytes)
        roles = SparseRoles.dealt(samples, rng)
        shared = roles.trial_rows(run.metric, rng)
        design = SparseDesign.of(
            shared, samples.profile.scheme, room, seed, n_threads, clock.at(_TUNED_BY)
        )
        problem = SparseProblem(
            design.starts, design.points, design.settings, room, bool(settings.moves)
        )
        state = SearchState(np.random.default_rng([seed, 3]))
        limits, alone = Limits(max_evaluations=plan.max_moves), replace(settings, pareto=False)
        search = new_search(problem, alone, limits, state, plan.search)
        stopped, failure, start = "skipped", None, design.starts[0]
        if (can_search := bool(len(shared.held_out))) and not settings.objective_decides:
            start = min(design.starts, key=search.objective)
        own = plan.max_bytes, plan.keeps_rows, run.metric.costs, seed, n_threads
        final = FinalFit(roles, start, design.settings, *own)
        with meanwhile(final.fits, n_threads) as abort:  # That start usually stays the best.
            if can_search:
                starts, deadline = _starts(problem, settings), clock.at(_SEARCHED_BY)
                stopped, failure = search_until(
                    deadline, search, problem.starts[0], starts, settings
                )
            found = [(problem.focus(one.columns), one.objectives) for one in best_codes(search)]
            best, terms = (found := found or [(design.starts[0], ())])[0]
            if can_search and not settings.objective_decides:
                best = _beyond_chance(best, start)
                terms = search.objective(best)
        if best is not start:
            abort.set()
            final = replace(final, candidate=best)
        front, rivals = [_finalist(final, "searched", terms)], []
        with suppress(OutOfTime), until(0 if failure else clock.at(1)):
            for one, values in found[1:]:
                front.append(_finalist(replace(final, candidate=one), "searched", values))
            for size in _smaller_sizes(samples, plan, best):
                front.append(_finalist(replace(final, max_bytes=size), "searched", terms))
            for name, rival in _rivals(final, design, rng) if plan.max_bytes else ():
                rivals.append(
                    _finalist(replace(final, candidate=rival, gives_model=False), name, None)
                )
        formula = None if settings.objective_decides else search.objective.formula(best)
        kept = {} if best in design.starts else dict(problem.kept)
        facts = {"moves_tried": dict(problem.tried), "moves_kept": kept}
        return Contest(
            front[0],
            (len(samples.data), len(shared.held_out)),
            rivals=rivals,
            front=front if len(front) > 1 or settings.pareto else [],
            baseline_rows=_baseline_rows(roles, final.answers.rows),
            rises=final.rises,
            stopped=stopped,
            failure=failure,
            history=[{"learner": SPARSE, **line} for line in state.history],
            work={"evaluations": state.evaluations},
            facts={
                "sparse": facts | {"objective": formula},
                "tuned": {STANDARD: asdict(design.settings)},
            },
        )


def _max_bytes(settings: Settings) -> int | None:
    return settings.max_bytes or (FRONT_BYTES if settings.pareto else None)


def _starts(problem: SparseProblem, settings: Settings) -> Iterator[Genes]:
    """The first codes, and then the groups of a user's matrix."""
    yield from problem.starts
    if settings.start_from is not None:
        signs = transferred(settings.start_from, problem.rows.labels, problem.distances)
        yield genes_of(sparse.csc_array(signs))


def _beyond_chance(best: SparseCandidate, start: SparseCandidate) -> SparseCandidate:
    """The search's best code if it clearly beats the better start, and else that start.

    Of many small moves, some suit the held-out rows by chance, and they cost bytes.
    """
    gains = best.rows.shares * (start.holdout.row_scores - best.holdout.row_scores)
    return best if gains.sum() > _CLEAR_GAIN * np.linalg.norm(gains) else start


def _smaller_sizes(samples: Samples, plan: SparsePlan, best: SparseCandidate) -> list[int]:
    """The other points of a front."""
    if not (plan.settings.pareto and plan.max_bytes):
        return []
    fixed = (
        plan.max_bytes
        - room_for(samples.preprocessor, samples.labels, plan.max_bytes)
        + table_bytes(0, 0, best.fit.groups)
    )
    room = min(plan.max_bytes - fixed, best.fit.n_bytes)
    rooms = (room / _FRONT_STEP**step for step in range(1, _FRONT_SIZE))
    return [int(fixed + one) for one in rooms if one >= _LEAST_ROOM]


def _rivals(
    final: FinalFit, design: SparseDesign, rng: np.random.Generator
) -> Iterator[tuple[str, SparseCandidate]]:
    """One-vs-all, and blind groups of the sizes that the search started from."""
    plain, *grouped = design.starts
    if final.candidate is not plain:
        yield "ova", plain
    for start in grouped[:1]:
        data = plain.shared.training
        room = room_for(
            final.roles.samples.preprocessor, final.roles.samples.labels, final.max_bytes
        )
        blind = SparseFit.of(
            data, blind_groups(start.fit.groups, rng), final.settings, final.seed, room
        )
        yield "blind-groups", SparseCandidate(plain.shared, blind)


def _finalist(final: FinalFit, name: str, terms: tuple[float, ...] | None) -> Finalist:
    """A searched code with its objective's values and its model, or else a rival."""
    candidate = final.candidate
    answers = final.answers
    model = None if terms is None else final.model
    figures = {
        "code": name,
        "learner": SPARSE,
        "decoder": SOFTMAX if model is None else model.scorer.facts(model.labels)["decoder"],
        "n_columns": candidate.n_columns,
        "views": {STANDARD: candidate.n_columns},
        "min_distance": candidate.min_distance,
        "confusion_distance": candidate.distance,
        "cost": round(candidate.cost if model is None else model.scorer.cost),
        "n_support_vectors": None,
        "delta": candidate.delta,
        "delta_kind": "estimate",
        "terms": None if terms is None else list(terms),
    }
    return Finalist(figures, model, None, answers, np.ones(len(answers.rows), bool))


def _baseline_rows(roles: SparseRoles, rows: Array) -> BaselineRows:
    """Both baselines hold out the check folds as the model does."""
    folds = roles.folds, roles.checked_in[rows]
    return BaselineRows(
        replace(roles.samples.data, weights=roles.samples.copies), rows, folds, folds
    )
