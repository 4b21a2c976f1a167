"""A model's matrix for a page or a terminal. Of a large one, there is room for a corner."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.model.routed.matrix import BlockMatrix
from codesearch.model.routed.scorer import AnyModel
from codesearch.report.terminal import matrix_text

_MOST_COLUMNS = 60


def corner_of(code: BlockMatrix) -> tuple[Array, Array]:
    """The first columns, with the codewords of their own classes; and those classes."""
    owners = code.members.indices[:_MOST_COLUMNS]
    classes = owners[np.sort(np.unique(owners, return_index=True)[1])]
    return code.columns(slice(_MOST_COLUMNS)).tocsr()[classes].toarray(), classes


def shown_matrix(model: AnyModel) -> tuple[dict[str, Any], str]:
    """A model's matrix as JSON values, and as text."""
    names = model.row_labels.tolist()
    shown: dict[str, Any] = {"row_classes": names, "column_views": model.column_views}
    if not isinstance(code := model.code, BlockMatrix):
        entries = code.entries.tolist()
        return {"matrix": entries} | shown, matrix_text(entries, names, model.column_views)
    blocks = [{"members": list[Any](), "rivals": []} for _ in range(code.n_blocks)]
    for block, own, column, _ in code.lines():
        blocks[block]["rivals" if column is None else "members"].append(names[own])
    corner, classes = corner_of(code)
    text = matrix_text(corner.tolist(), model.row_labels[classes].tolist())
    if corner.shape != (len(names), code.n_columns):
        text += (
            f"\n\nThat is a corner of {len(names):,} classes × {code.n_columns:,} columns. "
            "matrix.csv has all, by blocks."
        )
    return {"matrix_blocks": blocks} | shown, text
