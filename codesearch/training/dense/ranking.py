"""The order of the validated codes, and how much choosing among them flatters the winner."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from codesearch.core.arrays import Array
from codesearch.objectives.metrics import CLEAR_GAP, gap_errors
from codesearch.search.population import no_worse
from codesearch.training.dense.budget import overrun
from codesearch.training.dense.plan import DensePlan
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import ValidatedCode

_THRIFT = 0.007  # A model that costs twice as much must score 0.5% better.
_RESAMPLES = 200


@dataclass(frozen=True)
class Evidence:
    """Some finalists on the same held-out rows. An observation is a group, or else a row."""

    finalists: list[ValidatedCode]
    rows: Array
    shares: Array  # each row's part of the weight
    observations: Array  # the one that each row belongs to
    step: float  # what one more wrong row would add

    @classmethod
    def of(cls, data: RunData, finalists: list[ValidatedCode], rows: Array) -> "Evidence":
        """`rows` marks some of the held-out rows."""
        held_out, groups = finalists[0].trained.held_out, data.groups_of(rows)
        weights = held_out.weights[rows]
        step = data.metric.resolution(held_out.classes[rows], weights).step
        observations = np.arange(len(weights)) if groups is None else groups
        return cls(finalists, rows, weights / weights.sum(), observations, step)

    def totals(self, values: Iterable[Array]) -> Array:
        """Each observation's part of the mean, for several arrays over the held-out rows."""
        return np.array(
            [np.bincount(self.observations, self.shares * v[self.rows]) for v in values]
        )

    @cached_property
    def losses(self) -> Array:
        """Finalists × observations. A finalist's sum is its metric."""
        return self.totals(one.result.losses for one in self.finalists)

    def gaps(self, counts: Array | float = 1.0) -> tuple[Array, Array]:
        """How far each finalist is behind each other one, and the standard error of that."""
        means = (self.losses * counts).sum(axis=1)
        return means[:, None] - means, gap_errors(self.losses, self.step, counts)

    def is_beaten(self, counts: Array | float = 1.0) -> Array:
        """For each finalist, whether another is clearly better. `counts` gives a resample."""
        gaps, errors = self.gaps(counts)
        return (gaps - CLEAR_GAP * errors).max(axis=1) > 0


def fits_limits(finalist: ValidatedCode, data: RunData) -> bool:
    """Whether the user may be given this one."""
    n_columns, settings = finalist.named.code.n_columns, data.plan.settings
    return (
        n_columns == (settings.n_columns or n_columns)
        and n_columns <= (settings.max_columns or n_columns)
        and not overrun(
            data.model_of(finalist.trained.column_sets, finalist.result.decoding), settings
        )
    )


def rank_finalists(data: RunData, finalists: list[ValidatedCode]) -> list[ValidatedCode]:
    """Those that fit the limits, the winner first. None that another clearly beats can win."""
    allowed = [one for one in finalists if fits_limits(one, data)]
    if data.plan.chooser == "objective":
        searched = by_score(one for one in allowed if one.named.is_searched)
        return sorted(searched, key=lambda one: one.named.terms or ())
    if data.plan.chooser == "fallback":
        return sorted(
            allowed, key=lambda one: (-one.named.fallback_rank, bool(one.decoder.state()))
        )
    leaders, others = _leaders_and_others(allowed)
    order = by_score(leaders) + others
    if not order or not order[0].is_check.any():
        return order
    is_beaten = Evidence.of(data, order, order[0].is_check).is_beaten()
    return [order[at] for at in np.argsort(is_beaten, kind="stable")]


def by_score(finalists: Iterable[ValidatedCode]) -> list[ValidatedCode]:
    """In the order of their scores on the check rows."""
    return sorted(finalists, key=lambda one: _score(one, one.is_check))


def optimism(data: RunData, order: list[ValidatedCode]) -> float:
    """What the winner's figure gains from its being the best of several on those very rows.

    The choice is made again on resamples of the rows, and judged on the rows that each leaves
    out (bootstrap bias correction; Tsamardinos, Greasidou and Borboudakis, 2018).
    """
    rows = order[0].is_check
    if data.plan.chooser != "check rows" or rows.sum() < 2:
        return 0.0
    evidence, others = Evidence.of(data, order, rows), _leaders_and_others(order)[1]
    turns = np.array([others.index(one) if one in others else -1 for one in order])
    scores = evidence.totals(one.result.selection_losses * _price(one) for one in order)
    losses, (sizes,) = evidence.losses, evidence.totals([np.ones(len(rows))])
    rng, lost, seen = np.random.default_rng([data.plan.settings.random_state, 7]), 0.0, 0.0
    for _ in range(_RESAMPLES):
        counts = np.bincount(rng.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        winner = np.lexsort((scores @ counts, turns, evidence.is_beaten(counts)))[0]
        lost += (losses[winner] - losses[0]) @ (counts == 0)
        seen += sizes @ (counts == 0)
    return max(0.0, lost / seen)


def front_of(order: list[ValidatedCode], plan: DensePlan) -> list[ValidatedCode]:
    """Those that no other beats in every term. Built-in terms are the cost and the metric."""
    if plan.chooser == "objective":
        best = list({id(one.named): one for one in reversed(order)}.values())
        points = [one.named.terms or () for one in best]
    else:
        best, points = order, [(one.cost, _metric(one)) for one in order]
    kept: list[int] = []
    for place in sorted(range(len(best)), key=points.__getitem__):
        if not any(no_worse(points[other], points[place]) for other in kept):
            kept.append(place)
    return [best[place] for place in kept]


def _leaders_and_others(
    finalists: list[ValidatedCode],
) -> tuple[list[ValidatedCode], list[ValidatedCode]]:
    """The searched codes with the best classical one; and the other classical ones, in order.

    That one is picked on the search's rows, as the searched ones were, so that neither side was
    chosen on the check rows where they meet. A pooled code has weighed the classical ones on all
    rows already, so it leads alone.
    """
    if pooled := [one for one in finalists if one.named.code.column_weights is not None]:
        return pooled, by_score(one for one in finalists if one not in pooled)
    classical = [one for one in finalists if not one.named.is_searched]
    if all(one.is_check.all() for one in classical):  # Then all meet on equal terms.
        return finalists, []
    classical.sort(key=lambda one: _score(one, ~one.is_check))
    return classical[:1] + [one for one in finalists if one.named.is_searched], classical[1:]


def _metric(one: ValidatedCode) -> float:
    weights = one.trained.held_out.weights * one.is_check
    return round(float(weights @ one.result.losses / (weights.sum() or 1.0)), 12)


def _price(one: ValidatedCode) -> float:
    return (one.named.code.n_columns if math.isnan(one.cost) else one.cost) ** _THRIFT


def _score(one: ValidatedCode, rows: Array) -> tuple[float, int]:
    return one.selection_loss(rows) * _price(one), one.named.code.n_columns
