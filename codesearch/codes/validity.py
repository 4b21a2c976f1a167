"""The quick test of a matrix, for loops that make thousands a second."""

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.compiled import borrowing


def valid_keys(entries: Array) -> list[bytes] | None:
    """The `column_keys` of int8 classes × columns, in which a column may come twice.

    None unless each column has both signs, and each two classes are opposed in some column.
    """
    signs = np.empty(entries.shape[::-1], np.int8)
    is_valid = _orient_and_check(np.ascontiguousarray(entries), signs)
    return signs.view(f"V{len(entries)}").ravel().tolist() if is_valid else None


@borrowing
def _orient_and_check(entries: Array, signs: Array) -> bool:
    n_classes, n_columns = entries.shape
    for column in range(n_columns):
        first, has_other = 0, False
        for row in range(n_classes):
            first = first if first != 0 else entries[row, column]
            signs[column, row] = first * entries[row, column]
            has_other |= signs[column, row] < 0
        if not has_other:
            return False
    for row in range(n_classes):
        for other in range(row):
            column = 0
            while column < n_columns and entries[row, column] * entries[other, column] >= 0:
                column += 1
            if column == n_columns:
                return False
    return True
