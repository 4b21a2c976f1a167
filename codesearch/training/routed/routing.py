"""The router, and whom it takes each training row for when it has not seen that row."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.threads import thread_map
from codesearch.model.routed.code import within_reach
from codesearch.model.routed.router import Router, Shortlist
from codesearch.training.routed.linear_scores import LinearScores, Shortfalls
from codesearch.training.routed.roles import TUNING, FoldRoles
from codesearch.training.routed.subclasses import FINENESSES, means_of, runs_of, subclasses_of

_NEIGHBOURS = 12  # subclasses, of any class
_CHUNK = 4096
_NOTABLE = 0.02  # the share of the rows that a finer router must save
_PENALTIES = 0, 0.3, 1, 3, 10, 30, 100  # in squared distances between neighbouring centres
_SPARSE_PENALTIES = *_PENALTIES, 1e3, 1e4  # A projection of rare values may tell nothing.
_LINEAR_GAIN = 0.15  # of the router's loss, for which dense rows pay a product with every class
_REACHED = 0.998  # of the rows whose class is on their shortlist
_SHORTEST_REACH = 0.3
_LEAST_AFFINITY = 0.003


@dataclass(frozen=True)
class HeldOutRouting:
    """A query is a place in a row's shortlist, numbered as in `shortlist.classes.flat`."""

    router: Router
    subclasses: Array  # of each row
    shortlist: Shortlist  # of each row, by centres without its fold
    reach: float
    affinities: sparse.csr_array  # subclasses × rows: how much the row looks like the subclass
    linear: LinearScores | None  # if they are kept

    @classmethod
    def of(
        cls, points: Array, offered: LinearScores, roles: FoldRoles, n_named: int, n_threads: int
    ) -> "HeldOutRouting":
        """From the rows in the router's view."""
        subclasses = _subclasses(points, roles, n_named)
        router = _router(points, subclasses, roles.classes)

        def without(fold: int, penalty: float = 0.0) -> Router:
            centres = means_of(points, subclasses, roles.is_kept_without(fold))
            return replace(router, centres=centres, penalty=penalty)

        penalty = _penalty(without(TUNING), points, offered.held_out(TUNING), roles, n_named)
        linear = offered if penalty or sparse.issparse(roles.X) else None
        shortlist = Shortlist.empty((len(points), n_named), linear is not None)
        affinities = []
        order = []
        with progress.step("Routing the rows", len(points)) as step:
            for rows in runs_of(roles.folds):
                fold = int(roles.folds[rows[0]])
                shortfalls = None if linear is None else linear.held_out(fold)
                route = partial(_routed, without(fold, penalty), points, shortfalls, n_named)
                chunks = [rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK)]
                for chunk, named, affinity in thread_map(route, chunks, n_threads):
                    shortlist[chunk] = named
                    affinities.append(affinity)
                    order.append(chunk)
                    step.advance(len(chunk))
        by_subclass = sparse.vstack(affinities, format="csr").T.tocsr()
        by_subclass.indices = np.concatenate(order).astype(np.int32)[by_subclass.indices]
        by_subclass.has_sorted_indices = False
        reach = _reach(shortlist, roles)
        return cls(
            replace(router, penalty=penalty), subclasses, shortlist, reach, by_subclass, linear
        )

    @cached_property
    def rows(self) -> list[Array]:
        """Those of each subclass."""
        return runs_of(self.subclasses)

    @cached_property
    def sizes(self) -> Array:
        """The rows in each subclass."""
        return np.bincount(self.subclasses)

    @cached_property
    def queries(self) -> list[Array]:
        """Those that each subclass's blocks are asked."""
        asked = np.flatnonzero(within_reach(self.shortlist, self.reach))
        named = self.shortlist.subclasses.flat[asked]
        ends = np.cumsum(np.bincount(named, minlength=len(self.sizes)))
        return np.split(asked[np.argsort(named, kind="stable")], ends[:-1])

    @cached_property
    def confusion(self) -> sparse.csr_array:
        """Subclasses × subclasses, symmetric: how much the rows of one look like the other."""
        n_rows = len(self.subclasses)
        cells = np.ones(n_rows, np.float32), (np.arange(n_rows), self.subclasses)
        one_way = self.affinities @ sparse.csr_array(cells)
        return sparse.csr_array(one_way + one_way.T)


def closeness_of(shortlist: Shortlist) -> Array:
    """1 for a row's nearest, and less by rank and by distance."""
    ranks = np.arange(1, shortlist.gaps.shape[1] + 1, dtype=np.float32)
    return np.exp(-shortlist.gaps) / ranks * (shortlist.classes >= 0)


def _fine_enough(points: Array, roles: FoldRoles, n_named: int) -> Array:
    """The learning rows' subclasses: finer while the router then names clearly more classes right.

    The centre of a subclass that spans two far modes of its class is near neither.
    """
    learning, probes = np.flatnonzero(roles.is_learning), roles.probes
    known = points[learning]
    best, fewest = np.empty(0), np.inf
    for fineness in FINENESSES:
        subclasses = subclasses_of(known, roles.classes[learning], fineness)
        router = _router(known, subclasses, roles.classes[learning])
        named = router.shortlist(points[probes], n_named // 2).classes
        n_missed = (named != roles.classes[probes, None]).all(axis=1).sum()
        if n_missed > fewest - _NOTABLE * len(probes):
            break
        best, fewest = subclasses, n_missed
        if fewest <= _NOTABLE * len(probes) or n_named == roles.n_classes:
            break
    return best


def _penalty(
    router: Router, points: Array, shortfalls: Shortfalls, roles: FoldRoles, n_named: int
) -> float:
    """The linear scores' say in the router: that which names the right classes earliest."""
    behind, own = shortfalls(roles.probes), roles.classes[roles.probes, None]

    def loss(penalty: float) -> float:
        trial = replace(router, penalty=penalty)
        named = trial.shortlist(points[roles.probes], n_named, behind.__getitem__).classes
        places = np.c_[named == own, np.ones(len(own), bool)].argmax(axis=1)
        return float(np.log1p(places).sum())

    tried, gain = (_SPARSE_PENALTIES, 0) if sparse.issparse(roles.X) else (_PENALTIES, _LINEAR_GAIN)
    losses = {one: loss(one) for one in 10 * router.floor * np.array(tried)}
    best = min(losses, key=losses.__getitem__)
    return float(best) if losses[best] + 1 < (1 - gain) * losses[0] else 0.0


def _router(points: Array, subclasses: Array, classes: Array) -> Router:
    own = np.zeros(subclasses.max() + 1, np.int32)
    own[subclasses] = classes
    return Router(means_of(points, subclasses), own).with_floor()


def _subclasses(points: Array, roles: FoldRoles, n_named: int) -> Array:
    """A row that is held out joins the nearest of its class, so that none was shaped to suit it."""
    subclasses, learning = np.empty(len(points), np.int32), np.flatnonzero(roles.is_learning)
    subclasses[learning] = _fine_enough(points, roles, n_named)
    centres = means_of(points[learning], subclasses[learning]).astype(np.float64)
    for own in runs_of(roles.classes):
        known = np.unique(subclasses[own[roles.is_learning[own]]])
        others, near = own[~roles.is_learning[own]], centres[known]
        for start in range(0, len(others), _CHUNK):
            rows = others[start : start + _CHUNK]
            scores = points[rows] @ near.T - np.square(near).sum(axis=1) / 2
            subclasses[rows] = known[scores.argmax(axis=1)]
    return subclasses


def _routed(
    router: Router, points: Array, shortfalls: Shortfalls | None, n_named: int, rows: Array
) -> tuple[Array, Shortlist, sparse.csr_array]:
    wanted = (router.classes, n_named), (np.arange(len(router.classes)), _NEIGHBOURS)
    behind = None if shortfalls is None else lambda some: shortfalls(rows[some])
    lists = router.nearest(points[rows], wanted, behind)
    affinities = np.hstack([closeness_of(one) for one in lists])
    is_kept = affinities > _LEAST_AFFINITY
    named = np.hstack([one.subclasses for one in lists])[is_kept]
    cells = affinities[is_kept], (np.nonzero(is_kept)[0].astype(np.int32), named)
    return rows, lists[0], sparse.csr_array(cells, shape=(len(rows), len(router.classes)))


def _reach(shortlist: Shortlist, roles: FoldRoles) -> float:
    """The gap within which a named class nearly always lies if it is the right one."""
    gaps = shortlist.gaps[
        (shortlist.classes == roles.classes[:, None]) & roles.is_searched[:, None]
    ]
    # Few rows cannot show how far the rare ones lie.
    widening = 1 + 1 / (1 - _REACHED) / max(1, len(gaps))
    return widening * max(_SHORTEST_REACH, float(np.quantile(gaps, _REACHED)) if len(gaps) else 0)
