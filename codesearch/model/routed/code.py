"""The trained blocks with their router: from prepared rows to a shortlist and its margins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import dense
from codesearch.learners.views.ranked import RankedView
from codesearch.model.routed.decoder import ShortlistDecoder
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.router import Planes, Router, Shortlist
from codesearch.model.routed.similarity import Similarity

MOST_MEMBERSHIPS = 2  # the most blocks that one subclass sits in
_ROWS_AT_ONCE = 1024  # that one block answers


@dataclass(frozen=True, eq=False)
class RidgeBlock:
    """Columns that share their training rows. A margin is near 1 for its class, and else near 0."""

    subclasses: Array  # that it answers for
    classes: Array  # theirs, sorted: one for each column
    rows: Array  # into the code's vectors: those of its subclasses, and then their hardest rivals
    coefficients: Array  # views × rows × columns


@dataclass(frozen=True, eq=False)
class RoutedCode:
    """The router works in `projection`'s view. Each block has columns in every similarity's."""

    projection: Similarity
    router: Router
    n_named: int
    reach: float  # No block is asked about a class with a wider gap.
    similarities: tuple[Similarity, ...]
    vectors: tuple[Rows, ...]  # the training rows, in each view
    vector_subclasses: Array
    vector_weights: Array
    blocks: tuple[RidgeBlock, ...]
    decoder: ShortlistDecoder
    blocks_asked: float  # for a typical row
    planes: Planes | None = None
    ranks: RankedView | None = None  # which rows pass before all else

    @cached_property
    def vector_classes(self) -> Array:
        """Of the training rows."""
        return self.router.classes[self.vector_subclasses]

    @cached_property
    def matrix(self) -> BlockMatrix:
        """The coding matrix."""
        return BlockMatrix.of(
            [block.classes for block in self.blocks],
            [self.vector_classes[block.rows] for block in self.blocks],
            len(self.decoder.priors),
        )

    @cached_property
    def memberships(self) -> Array:
        """Subclasses × `MOST_MEMBERSHIPS`: the blocks of each, or −1."""
        memberships = np.full((len(self.router.classes), MOST_MEMBERSHIPS), -1)
        for number, block in enumerate(self.blocks):
            memberships[block.subclasses, (memberships[block.subclasses] >= 0).sum(axis=1)] = number
        return memberships

    @property
    def cost(self) -> float:
        """Multiply-adds for a typical row."""
        width = sum(one.size / one.shape[0] for one in self.vectors)
        each = np.mean([len(one.rows) * width + one.coefficients.size for one in self.blocks])
        views = {one.view: one.cost for one in (self.projection, *self.similarities)}
        # Tables over all features are only read where a sparse row has an entry.
        filled = max(one.size / np.prod(one.shape) for one in self.vectors)
        tables = filled * (
            sum(views.values()) + (0 if self.planes is None else self.planes.weights.size)
        )
        tables += 0 if self.ranks is None else self.ranks.cost
        return float(tables + self.router.centres.size + self.blocks_asked * each)

    @property
    def whole_view(self) -> int | None:
        """One from which the training rows can be had back."""
        scales = ((at, one.scales) for at, one in enumerate(self.similarities) if one.axes is None)
        return next((at for at, own in scales if own is None or own.all()), None)

    def whole_vectors(self) -> Rows:
        """The training rows, past any ranks."""
        view = self.whole_view
        assert view is not None
        similarity = self.similarities[view]
        scales = None if similarity.scales is None else 1 / similarity.scales
        return replace(similarity, scales=scales)(self.vectors[view])

    def projected_vectors(self) -> Array:
        """The training rows, in the router's view."""
        views = zip(self.similarities, self.vectors, strict=True)
        known = next((rows for one, rows in views if one.axes is not None), None)
        return self.projection(self.whole_vectors()) if known is None else known

    def ranked(self, rows: Rows) -> Rows:
        """Prepared rows, as the views take them."""
        return rows if self.ranks is None else self.ranks(dense(rows))

    def margins(
        self, rows: Rows, n_named: int = 0, allowed: Array | None = None
    ) -> tuple[Shortlist, Array]:
        """The shortlist, of at least so many, and views × samples × its first `n_named` places.

        Any linear scores come as a last view.
        """
        rows, planes = self.ranked(rows), self.planes
        projected = self.projection(rows)
        shortfalls = None if planes is None else lambda some: planes.shortfalls(rows[some])
        shortlist = self.router.shortlist(
            projected, max(n_named, self.n_named), shortfalls, allowed
        )
        own = shortlist[:, : self.n_named]
        points = [projected if one.axes is not None else one(rows) for one in self.similarities]
        margins = np.zeros((len(points), *own.classes.shape), np.float32)
        for number, samples, places, shares in self.queries(own):
            block, (asking, spread) = self.blocks[number], np.unique(samples, return_inverse=True)
            columns = np.searchsorted(block.classes, own.classes[samples, places])
            for view, viewed in enumerate(points):
                outputs = self.kernel(view, block, viewed[asking]) @ block.coefficients[view]
                margins[view, samples, places] += shares * outputs[spread, columns]
        return shortlist, own.with_linear(margins)

    def queries(self, shortlist: Shortlist) -> Iterator[tuple[int, Array, Array, Array]]:
        """Each block with the samples and places that it is asked about, and its share in them."""
        memberships = self.memberships[shortlist.subclasses]
        is_asked = (memberships >= 0) & within_reach(shortlist, self.reach)[:, :, None]
        (samples, places, _), numbers = np.nonzero(is_asked), memberships[is_asked]
        shares = 1 / is_asked.sum(axis=2, dtype=np.float32)[samples, places]
        order = np.argsort(numbers, kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
            for start in range(0, len(own), _ROWS_AT_ONCE):
                part = own[start : start + _ROWS_AT_ONCE]
                yield int(numbers[part[0]]), samples[part], places[part], shares[part]

    def kernel(self, view: int, block: RidgeBlock, points: Rows) -> Array:
        """Between these points, in that view, and the block's rows."""
        similarity, vectors = self.similarities[view], self.vectors[view]
        if sparse.issparse(vectors):
            return similarity.kernel(similarity.distances(points, vectors[block.rows]))
        return similarity.kernel(similarity.distances_to(points, vectors, block.rows))


def within_reach(shortlist: Shortlist, reach: float) -> Array:
    """The places that blocks are asked about."""
    return (shortlist.classes >= 0) & (shortlist.gaps <= reach)
