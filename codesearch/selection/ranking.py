"""The final choice among the finalists, and the table and front that show it."""

import math
from collections.abc import Iterable
from typing import Any

from codesearch.scoring.metrics import mean_and_error
from codesearch.selection.finalists import Finalist
from codesearch.selection.settings import Settings

_CAUTION = 2.0  # standard errors
_THRIFT = 0.015  # A model that costs twice as much must score 1% better.


def fits_limits(finalist: Finalist, settings: Settings) -> bool:
    """Whether the user may be given this one."""
    return (
        finalist.n_columns == (settings.n_columns or finalist.n_columns)
        and finalist.n_columns <= (settings.max_columns or finalist.n_columns)
        and not (settings.max_cost and finalist.cost > settings.max_cost)
    )


def ranked(finalists: list[Finalist], settings: Settings) -> list[Finalist]:
    """Those that fit the limits, the winner first.

    The classical codes are ranked among themselves on all rows, since nothing was optimised for
    them. Their best then meets the searched codes on the check rows. Where one code is known to
    be the best bet, the others must beat it clearly: among many near equals, the lowest score
    mostly marks the luckiest.
    """
    allowed = [one for one in finalists if fits_limits(one, settings)]
    searched = _by_score([one for one in allowed if one.entry.terms is not None], True)
    if settings.objective_decides:
        return sorted(searched, key=lambda one: one.entry.terms or ())
    favourite = next((one for one in allowed if one.is_favourite), None)
    if favourite is not None and settings.learner == "rbf":
        return sorted(allowed, key=lambda one: _cautious_lag(one, favourite))
    classical = _by_score([one for one in allowed if one.entry.terms is None], False)
    if classical and searched and _score(searched[0], True) < _score(classical[0], True):
        return searched + classical
    return classical + searched


def one_for_each_code(finalists: list[Finalist], order: list[Finalist]) -> list[Finalist]:
    """Each code with its best decoder, the winner first. Of a front, only the best is kept."""
    best: dict[tuple[str, str], Finalist] = {}
    for one in order + _by_score(finalists, True):
        best.setdefault((one.entry.name, one.entry.learner.name), one)
    winner, *others = best.values()
    return [winner, *sorted(others, key=lambda one: check_figure(one)[0] or 0)]


def front_of(order: list[Finalist], settings: Settings) -> list[Finalist]:
    """Those that no other beats in every term. Built-in terms are the check figure and cost."""
    if settings.objective_decides:
        best = list({id(one.entry): one for one in reversed(order)}.values())
        points = [one.entry.terms or () for one in best]
    else:
        best, points = order, [(one.cost, check_figure(one)[0] or 0.0) for one in order]
    kept: list[int] = []
    for place in sorted(range(len(best)), key=points.__getitem__):
        if not any(_no_worse(points[other], points[place]) for other in kept):
            kept.append(place)
    return [best[place] for place in kept]


def check_figure(one: Finalist, minus: Finalist | None = None) -> tuple[float | None, float | None]:
    """The metric on the check rows, or its paired difference from another's, and its error."""
    if not one.is_check.any():
        return None, None
    losses = one.trial.losses if minus is None else one.trial.losses - minus.trial.losses
    return mean_and_error(losses[one.is_check], one.trained.held_out.weights[one.is_check])


def table_row(one: Finalist, winner: Finalist, settings: Settings) -> dict[str, Any]:
    """One line of the comparison."""
    (score, error), (behind, behind_error) = check_figure(one), check_figure(one, winner)
    return one.description() | {
        "chosen": one is winner,
        "fits_limits": fits_limits(one, settings),
        "check_score": score,
        "check_score_se": error,
        "difference": behind,
        "difference_se": behind_error,
        "terms": None if one.entry.terms is None else list(one.entry.terms),
    }


def _cautious_lag(one: Finalist, favourite: Finalist) -> tuple[float, bool]:
    weights = one.trained.held_out.weights * (one.is_check | (one.entry.terms is None))
    if not weights.any():
        return 0.0, one is not favourite
    lag, error = mean_and_error(one.trial.steady_losses - favourite.trial.steady_losses, weights)
    return lag + _CAUTION * error, one is not favourite


def _score(one: Finalist, check_rows_only: bool) -> float:
    size = one.n_columns if math.isnan(one.cost) else one.cost
    return one.steady_score(check_rows_only) * size**_THRIFT


def _by_score(finalists: Iterable[Finalist], check_rows_only: bool) -> list[Finalist]:
    return sorted(finalists, key=lambda one: (_score(one, check_rows_only), one.n_columns))


def _no_worse(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
    return all(a <= b for a, b in zip(first, second, strict=True))
