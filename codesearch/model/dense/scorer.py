"""The scorer of a dense code, in which every column answers every row."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.learners.kernel.kernels import Points, dense
from codesearch.learners.linear.trainer import LinearBank
from codesearch.model.dense.columns import margins_of
from codesearch.model.explanation.explanation import Line
from codesearch.model.model import Model
from codesearch.model.routed.scorer import AnyModel, RoutedModel

_NOT_LINEAR = "Only columns of LinearSVM, in a linear view, have coefficients."
# The columns that tell two classes apart; and kept rows with their classes, the most similar first.
Sources = tuple[list[Line], list[tuple[int, int]]]


def linear_form(model: AnyModel) -> tuple[Array, Array]:
    """Columns × features and each column's intercept, for rows without gaps or far values.

    AttributeError if the model is not linear.
    """
    if isinstance(model, RoutedModel):
        raise AttributeError(_NOT_LINEAR)
    preprocessor, n_columns = model.preprocessor, model.code.n_columns
    weights, biases = np.empty((n_columns, preprocessor.n_features_out)), np.empty(n_columns)
    for block in model.blocks:
        if not isinstance(block.bank, LinearBank) or not block.view.is_linear:
            raise AttributeError(_NOT_LINEAR)
        weights[block.places] = block.view.pulled_back(block.bank.weights)
        biases[block.places] = block.bank.biases
    numeric = weights[:, : len(preprocessor.means)]
    if preprocessor.scale:
        numeric /= preprocessor.spreads
        biases -= 0 if preprocessor.is_sparse else numeric @ preprocessor.means
    if preprocessor.categories:
        return weights[:, : weights.shape[1] - len(preprocessor.flagged)], biases
    whole = np.zeros((n_columns, preprocessor.n_features_in))
    whole[:, preprocessor.numeric] = numeric
    return whole, biases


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
