"""The columns and the training rows behind one row's answer."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Rows
from codesearch.learners.kernel.kernels import Points, dense
from codesearch.model.blocks import margins_of
from codesearch.model.explanation import Line
from codesearch.model.model import Model
from codesearch.model.routed_model import RoutedModel

# The columns that tell two classes apart; and kept rows with their classes, the most similar first.
Sources = tuple[list[Line], list[tuple[int, int]]]


def dense_sources(model: Model, row: Rows, pair: list[int]) -> Sources:
    """For a prepared row. Rows are compared in the view that has the most columns."""
    row = row if model.kernel_columns is None else row[:, model.kernel_columns]
    entries, views = model.code.entries, model.column_views
    margins, columns = margins_of(model.blocks, row)[:, 0].tolist(), []
    own, other = (entries[model.code.row_classes == one] for one in pair)
    for at in np.flatnonzero((own[:, None] * other < 0).any(axis=(0, 1))).tolist():
        sides = (model.row_labels[entries[:, at] == sign] for sign in (1, -1))
        columns.append(_column(at, views[at], margins[at], *sides))
    blocks = [block for block in model.blocks if block.origins is not None]
    blocks.sort(key=lambda block: -views.count(views[block.places[0]]))
    distances: dict[tuple[int, int], float] = {}
    for block in (one for one in blocks if views[one.places[0]] == views[blocks[0].places[0]]):
        bank: Any = block.bank
        kept, point = Points.of(bank.vectors), Points.of(block.view(row))
        squares = kept.norms - 2 * dense(kept.values @ point.values.T)[:, 0]  # less a constant
        distances.update(zip(map(tuple, np.asarray(block.origins).tolist()), squares, strict=True))
    return columns, sorted(distances, key=distances.__getitem__)


def routed_sources(model: RoutedModel, row: Rows, pair: list[int]) -> Sources:
    """For a prepared row, from the blocks that the router asks about the two classes."""
    code, columns, likeness = model.routed, [], dict[int, float]()
    shortlist, points = code.margins(row)[0], [one(code.ranked(row)) for one in code.similarities]
    for number, _, places, _ in code.questions(shortlist):
        block = code.blocks[number]
        kernels = [code.kernel(view, block, point)[0] for view, point in enumerate(points)]
        likeness.update(zip(block.rows.tolist(), np.sum(kernels, axis=0), strict=True))
        for named in np.intersect1d(shortlist.classes[0, places], pair):
            place = int(np.searchsorted(block.classes, named))
            at = int(code.matrix.members.indptr[number]) + place
            others = np.setdiff1d(code.vector_classes[block.rows], named)
            for view, similarity in enumerate(code.similarities):
                margin = 2 * float(kernels[view] @ block.coefficients[view, :, place]) - 1
                sides = model.labels[[named]], model.labels[others]
                columns.append(_column(at, similarity.view, margin, *sides))
    nearest = sorted(likeness, key=lambda at: -likeness[at])
    return columns, [(int(model.origins[at]), int(code.vector_classes[at])) for at in nearest]


def _column(at: int, view: str, margin: float, positive: Any, negative: Any) -> Line:
    sides = [list(dict.fromkeys(side.tolist())) for side in (positive, negative)]
    answer = {"for": sides[margin < 0], "against": sides[margin >= 0]}
    return {"column": at, "view": view, "margin": margin} | answer
