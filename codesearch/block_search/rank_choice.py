"""Decides whether a routed code sees its features by their ranks, as skewed ones need."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from codesearch.block_search.discriminants import PROBES, Discriminants, usual_starts
from codesearch.block_search.fold_roles import FoldRoles
from codesearch.block_search.view_learning import WIDEST, rows_for_views
from codesearch.core.arrays import Array
from codesearch.views.ranked import RankedView, plain_ranks
from codesearch.views.view import single

_MOST_ROWS, _RANKED_ROWS, _KNOTS = 10_000, 3000, 129
_GAIN = 0.2  # of the nearest row's errors


def chosen_ranks(
    roles: FoldRoles, units: Array, rng: np.random.Generator, n_threads: int
) -> RankedView | None:
    """Each feature mapped to a normal one, if the nearest row then errs clearly less."""
    if sparse.issparse(roles.X) or roles.X.shape[1] > WIDEST:
        return None
    rows = rows_for_views(roles, rng, _MOST_ROWS)
    x, classes, seed = single(roles.X[rows]), roles.classes[rows], rng.integers(2**63)
    groups = None if roles.groups is None else roles.groups[rows]

    def error(x: Array, units: Array) -> float:
        same_probes = np.random.default_rng(seed)
        lda = Discriminants(x - x.mean(axis=0), classes, groups, same_probes, n_threads)
        return lda.best(classes, usual_starts(units)).error

    some = x[:: 1 + len(x) // _RANKED_ROWS]
    ranks = plain_ranks(some, np.ones(len(some)), _KNOTS)
    shares = np.clip(ranks.levels / 12**0.5 + 0.5, 0.5 / _KNOTS, 1 - 0.5 / _KNOTS)
    ranks = replace(ranks, levels=single(special.ndtri(shares)))
    plain, ranked = error(x, units), error(ranks(x), np.ones(len(units)))
    chance = 2 * np.sqrt((plain + ranked) / min(len(x), PROBES))
    return ranks if plain - ranked > max(_GAIN * plain, chance) else None
