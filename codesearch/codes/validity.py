"""The quick test of a matrix, for loops that make thousands a second."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import compiled


def valid_keys(entries: Array) -> list[bytes] | None:
    """The `column_keys` of int8 classes × columns, in which a column may come twice.

    None unless each column has both signs, and each two classes are opposed in some column.
    """
    signs, is_valid = _oriented_and_checked(np.ascontiguousarray(entries))
    return signs.view(f"V{len(entries)}").ravel().tolist() if is_valid else None


@compiled
def _oriented_and_checked(entries: Array) -> tuple[Array, bool]:
    n_classes, n_columns = entries.shape
    signs = np.empty((n_columns, n_classes), np.int8)
    for column in range(n_columns):
        first, has_other = 0, False
        for row in range(n_classes):
            first = first if first != 0 else int(entries[row, column])
            signs[column, row] = first * entries[row, column]
            has_other |= signs[column, row] < 0
        if not has_other:
            return signs, False
    for row in range(n_classes):
        for other in range(row):
            column = 0
            while column < n_columns and entries[row, column] * entries[other, column] >= 0:
                column += 1
            if column == n_columns:
                return signs, False
    return signs, True
