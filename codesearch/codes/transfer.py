"""Carries a matrix over to data whose classes may have changed."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import label_key, ternary_entries, user_matrix
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError


def transferred(matrix: Any, labels: Array, distances: Array) -> Array:
    """One row for each label; a new class starts with the row of its nearest old one.

    `matrix` is a fitted classifier, a DataFrame indexed by class, or an array in class order.
    The result may need repair.
    """
    if hasattr(matrix, "code_matrix_"):
        names, entries = matrix.row_classes_.tolist(), matrix.code_matrix_
        if sparse.issparse(entries):
            raise InputError("A code of blocks cannot start another search. Start without it.")
    elif hasattr(matrix, "columns") and type(matrix.index).__name__ != "RangeIndex":
        names, entries = list(matrix.index), ternary_entries(matrix)
    else:
        classes, places = np.unique(labels, return_inverse=True)
        return user_matrix(matrix, classes).entries[places]
    rows = {label_key(name, labels): place for place, name in enumerate(names)}
    sources = np.array([rows.get(label_key(name, labels), -1) for name in labels.tolist()])
    old = np.flatnonzero(sources >= 0)
    if len(old) == 0:
        raise InputError(
            f"The starting matrix has none of the data's classes. It has {names[:10]}, and the "
            f"data has {labels[:10].tolist()}. Rename its rows, or start without it."
        )
    nearest = sources[old[np.argmin(distances[:, old], axis=1)]]
    return entries[np.where(sources >= 0, sources, nearest)]
