"""Carries a matrix over to other classes, and gives a new class a codeword."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import (
    CodingMatrix,
    column_keys,
    label_key,
    ternary_entries,
    user_matrix,
)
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


def with_codeword(code: CodingMatrix, place: int, rivals: Sequence[int]) -> CodingMatrix:
    """The new codeword is put before `place`. It follows the first of its `rivals`, its twin.

    Where the twin is alone on its side, the new class gets such a column too. Each config that is
    not one-vs-all also opposes it to each rival. So the two classical codes stay what they are.
    """
    twin = rivals[0]
    signs, own = code.signs, code.signs[:, twin]
    is_alone = (own != 0) & (np.count_nonzero(signs == own[:, None], axis=1) == 1)
    is_against_all = is_alone & signs.all(axis=1)
    beside = np.where(is_alone, -own * is_against_all, own)
    sources = np.flatnonzero(is_alone).tolist()
    added = np.insert(signs[sources], place, own[sources], axis=1)
    added[:, twin + (twin >= place)] = beside[sources]
    is_one_against_all = abs(signs.sum(axis=1, dtype=int)) == signs.shape[1] - 2
    for places in code.places.values():
        if (is_one_against_all & signs.all(axis=1))[places].all():
            continue
        known = set(column_keys(added[np.isin(sources, places)]))
        # A pair takes the weight of the twin's sparsest column.
        order = np.lexsort((np.count_nonzero(signs[places], axis=1), own[places] == 0))
        for rival in rivals:
            pair = np.insert(-np.eye(signs.shape[1], dtype=np.int8)[[rival]], place, 1, axis=1)
            if column_keys(pair)[0] not in known:
                sources.append(places[order[0]])
                added = np.vstack([added, pair])
    entries = np.vstack([np.insert(signs, place, beside, axis=1), added]).T
    every, offsets = [*range(code.n_columns), *sources], code.class_offsets
    return replace(
        CodingMatrix.of(np.ascontiguousarray(entries)).configured(
            [code.column_configs[at] for at in every]
        ),
        column_weights=None if code.column_weights is None else code.column_weights[every],
        class_offsets=None if offsets is None else np.insert(offsets, place, 0),
    )
