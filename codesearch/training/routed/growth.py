"""Takes new rows and classes into a trained code. Only blocks whose rows change are trained."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows, stacked
from codesearch.core.threads import thread_map
from codesearch.model.routed.code import RidgeBlock, RoutedCode, within_reach
from codesearch.model.routed.decoder import ShortlistDecoder
from codesearch.model.routed.router import Router, Shortlist
from codesearch.training.routed.blocks import ridge_system
from codesearch.training.routed.plan import ONE_BLOCK, RIVAL_ROWS
from codesearch.training.routed.subclasses import LARGEST, halves, means_of, runs_of, subclasses_of

_RIVAL_PLACES = 4  # A new row is a rival in the blocks of so many classes that it looks like.
_NEIGHBOURS = 12  # subclasses, whose rows are rivals to a new one
_MOST_RIVALS = 3 * RIVAL_ROWS // 2


@dataclass(frozen=True)
class Vectors:
    """The vectors that a code will have: its own that are kept, and then new ones."""

    is_kept: Array
    rows: Rows  # the new ones, past any ranks
    classes: Array  # of all, among the new classes
    weights: Array  # of all
    class_places: Array  # of each old class, among the new ones


def grown(code: RoutedCode, added: Vectors, n_threads: int) -> tuple[RoutedCode, int]:
    """With the same views, kernels and decoder weights. Also the number of blocks trained."""
    kept, classes = np.flatnonzero(added.is_kept), added.classes
    points = np.vstack([code.projected_vectors()[kept], code.projection(added.rows)])
    router = replace(code.router, classes=added.class_places[code.router.classes], penalty=0.0)
    shortlist = router.shortlist(points[len(kept) :], code.n_named)
    homes = np.r_[code.vector_subclasses[kept], _homes(shortlist, classes[len(kept) :], code.reach)]
    subclasses = _subclasses(points, homes, classes)
    firsts = np.unique(subclasses, return_index=True)[1]
    centres, parents = means_of(points, subclasses), homes[firsts]
    strays = np.flatnonzero(parents < 0)
    parents[strays] = router.shortlist(centres[strays], 1).subclasses[:, 0]
    pairs = zip(code.similarities, code.vectors, strict=True)
    usual = ShortlistDecoder.usual(1, classes, added.weights / added.weights.mean())
    if (offsets := code.decoder.offsets) is not None:
        offsets = np.bincount(added.class_places, offsets, len(usual.priors))
    larger = replace(
        code,
        router=replace(code.router, centres=centres, classes=classes[firsts].astype(np.int32)),
        vectors=tuple(stacked([old[kept], one(added.rows)]) for one, old in pairs),
        vector_subclasses=subclasses,
        vector_weights=added.weights,
        decoder=replace(code.decoder, priors=usual.priors, offsets=offsets),
    )
    assignment = _Assignment(
        larger, points, runs_of(subclasses), _neighbours(larger.router, strays)
    )
    is_named = within_reach(shortlist, code.reach)[:, :_RIVAL_PLACES]
    named = np.where(is_named, shortlist.subclasses[:, :_RIVAL_PLACES], -1)
    places, blocks = np.where(added.is_kept, np.cumsum(added.is_kept) - 1, -1), []
    for block in code.blocks:
        members, old = np.flatnonzero(np.isin(parents, block.subclasses)), places[block.rows]
        drawn = len(kept) + np.flatnonzero(np.isin(named, block.subclasses).any(axis=1))
        for one in assignment.blocks(members, np.r_[old[old >= 0], drawn]):
            is_same = np.array_equal(np.sort(one.rows), np.sort(old)) and len(one.classes) == len(
                block.classes
            )
            blocks.append(
                replace(one, rows=old, coefficients=block.coefficients) if is_same else one
            )
    waiting = [at for at, block in enumerate(blocks) if not block.coefficients.size]
    with progress.step("Training the blocks", len(waiting)) as step:
        trained = thread_map(lambda at: _trained(larger, blocks[at]), waiting, n_threads)
        for at, block in zip(waiting, trained, strict=True):
            blocks[at] = block
            step.advance(1)
    return replace(larger, blocks=tuple(blocks)), len(waiting)


def _homes(shortlist: Shortlist, classes: Array, reach: float) -> Array:
    """Each new row's subclass, or −1 if the router would hardly ask about its class."""
    is_own = (shortlist.classes == classes[:, None]) & within_reach(shortlist, reach)
    return np.where(is_own, shortlist.subclasses, -1)[:, : max(2, is_own.shape[1] // 2)].max(axis=1)


def _subclasses(points: Array, homes: Array, classes: Array) -> Array:
    """In the order of the classes. Rows without a home, and homes grown large, are cut."""
    lots = np.unique(classes * (homes.max() + 2) + homes + 1, return_inverse=True)[1]
    rows = np.flatnonzero((homes < 0) | (np.bincount(lots)[lots] > 2 * LARGEST))
    parts = np.zeros_like(lots)
    if len(rows):
        parts[rows] = subclasses_of(points[rows], lots[rows])
    return np.unique(lots * (parts.max() + 1) + parts, return_inverse=True)[1].astype(np.int32)


def _neighbours(router: Router, strays: Array) -> dict[int, Array]:
    """Of each new subclass, the nearest others; and of each of those, the new ones near it."""
    wanted = [(np.arange(len(router.classes)), min(_NEIGHBOURS, len(router.classes)))]
    nearest = replace(router, penalty=0.0).nearest(router.centres[strays], wanted)[0].subclasses
    pairs = np.column_stack([np.repeat(strays, nearest.shape[1]), nearest.ravel()])
    pairs = np.vstack([pairs, pairs[:, ::-1]])
    return {int(pairs[own[0], 0]): pairs[own, 1] for own in runs_of(pairs[:, 0]) if len(own)}


@dataclass(frozen=True)
class _Assignment:
    code: RoutedCode
    points: Array  # its vectors, in the router's view
    rows: list[Array]  # of each subclass
    neighbours: dict[int, Array]

    def blocks(self, members: Array, rivals: Array) -> Iterator[RidgeBlock]:
        """Untrained ones for these subclasses: several, if they have too many rows for one."""
        if not len(members):
            return
        router, own = self.code.router, np.concatenate([self.rows[one] for one in members])
        if len(own) > ONE_BLOCK + RIVAL_ROWS and len(members) > 1:
            is_first = halves(router.centres[members])
            for half in (members[is_first], members[~is_first]):
                yield from self.blocks(half, np.r_[rivals, own])
            return
        near = [self.rows[at] for one in members.tolist() for at in self.neighbours.get(one, ())]
        rivals = np.setdiff1d(np.concatenate([rivals, *near]), own)
        if len(rivals) > _MOST_RIVALS:
            theirs = Router(router.centres[members], np.zeros(len(members), np.int32))
            nearest = members[theirs.shortlist(self.points[rivals], 1).subclasses[:, 0]]
            squares = np.square(self.points[rivals] - router.centres[nearest]).sum(axis=1)
            rivals = np.sort(rivals[np.argsort(squares, kind="stable")[:_MOST_RIVALS]])
        rows = np.r_[own, rivals].astype(np.int32)
        yield RidgeBlock(members, np.unique(router.classes[members]), rows, np.empty(0))


def _trained(code: RoutedCode, block: RidgeBlock) -> RidgeBlock:
    targets = code.vector_classes[block.rows, None] == block.classes
    weights = code.vector_weights[block.rows] / code.vector_weights.mean()
    views = zip(code.similarities, code.vectors, strict=True)
    coefficients = [
        ridge_system(one, own[block.rows], weights).solve(targets) for one, own in views
    ]
    return replace(block, coefficients=np.array(coefficients, np.float32))
