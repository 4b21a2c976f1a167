"""Puts the parts of a table's rows side by side, as one sparse matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.core.compressed import assembled
from codesearch.core.errors import InputError
from codesearch.data.preprocessing.column_kinds import Derived, cells_for
from codesearch.data.preprocessing.lexicon import Lexicon, term_loops, texts_of

Part = tuple[Any, Array]  # CSR rows, and the one that each row of the table takes


def part_of(rows: Rows) -> Part:
    """With one row for each of the table's."""
    if isinstance(rows, np.ndarray):
        places, features = np.nonzero(rows)
        starts = np.searchsorted(places, np.arange(len(rows) + 1)).astype(np.int32)
        rows = assembled(
            rows[places, features].astype(np.float32),
            features.astype(np.int32),
            starts,
            rows.shape[1],
        )
    return rows, np.arange(rows.shape[0])


def derived_parts(derived: Sequence[Derived], X: Any) -> list[Part]:
    """Each different text is read once."""
    parts, texts = [], dict[tuple[int, ...], tuple[Array, list[str]]]()
    for one in derived:
        if not isinstance(one, Lexicon):
            parts.append(part_of(one(cells_for(one, X))))
            continue
        if (key := (one.position, *one.further)) not in texts:
            texts[key] = texts_of(cells_for(one, X))
        parts.append((one.rows(texts[key][1]), texts[key][0]))
    return parts


def side_by_side(parts: Sequence[Part]) -> sparse.csr_matrix:
    """In single precision. The features of a row are not sorted."""
    loops, starts, width = term_loops(), np.zeros(len(parts[0][1]) + 1, np.int64), 0
    for rows, picks in parts:
        loops.add_lengths(rows.indptr, picks, starts)
    if (size := int(starts[-1])) >= 2**31:
        raise InputError(f"The rows have {size:,} terms, and the limit is 2 billion. Use fewer.")
    values, features, ends = np.empty(size, np.float32), np.empty(size, np.int32), starts.copy()
    for rows, picks in parts:
        loops.append_rows(
            rows.data, rows.indices, rows.indptr, picks, width, values, features, ends
        )
        width += rows.shape[1]
    return assembled(values, features, starts.astype(np.int32), width)
