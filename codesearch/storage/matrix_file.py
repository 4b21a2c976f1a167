"""Writes and reads coding matrices, also for MATLAB, and reads tables of confusion costs."""

import json
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.codes.matrix import Code, CodingMatrix, ternary_entries, usable_columns, user_matrix
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.files.atomic import atomic_write
from codesearch.files.formats.arrays import mat_arrays
from codesearch.files.formats.cells import (
    Cell,
    cell_kind,
    cell_number,
    cell_text,
    counts_up,
    n_filled,
    original_text,
)
from codesearch.files.formats.files import file_format, reading
from codesearch.files.formats.grid import Grid, grid_numbers, is_word, read_grid
from codesearch.files.writing import write_table
from codesearch.model.routed.matrix import BLOCK_HEADER
from codesearch.model.sparse.code import GROUP_HEADER

ENTRIES = (-1, 0, 1)
_MOST_ENTRIES = 50_000_000  # that a sparse matrix is spelt out to


def write_coding(path: Path, entries: Array, classes: Any) -> None:
    """Refuse what MATLAB would. A repeated column, as views make, is written once."""
    from scipy.io import savemat
    from scipy.sparse.csgraph import connected_components

    names = np.arange(1, len(entries) + 1) if classes is None else np.array(list(classes))
    if len(set(names.tolist())) < len(names):
        raise InputError("MATLAB takes one codeword for each class. Write this matrix as CSV.")
    user_matrix(entries, names)
    coding = usable_columns(entries.T).T.astype(np.float64)
    opposed = np.maximum(coding, 0) @ np.maximum(-coding, 0).T
    if connected_components(opposed, directed=False)[0] > 1:
        raise InputError(
            "MATLAB needs all classes to be linked by columns that oppose them, and these fall "
            "into separate sets. Add a column that opposes the sets."
        )
    if n_repeated := entries.shape[1] - coding.shape[1]:
        warnings.warn(
            f"MATLAB takes no column twice, so {n_repeated:,} that repeat another's signs are "
            f"left out of {path}.",
            DataWarning,
            stacklevel=3,
        )
    names = names.astype(float) if names.dtype.kind in "iuf" else names.astype(str).astype(object)
    named = {} if classes is None else {"ClassNames": names[:, None]}
    with atomic_write(path, "wb") as stream:
        savemat(stream, {"Coding": coding} | named)


def read_coding(path: Path) -> tuple[Array, list[str]] | None:
    """The entries and class names, if this is a MAT file with both."""
    with reading(path):
        arrays = mat_arrays(path) if file_format(path) == "mat" else {}
        if not {"Coding", "ClassNames"} <= arrays.keys():
            return None
        entries, names = arrays["Coding"].load(), np.ravel(arrays["ClassNames"].load()).tolist()
    if len(names) != len(entries):
        raise InputError(f"{path} has {len(names)} ClassNames for {len(entries)} rows. Match them.")
    return entries, [n if isinstance(n, str) else str(n).removesuffix(".0") for n in names]


def save_matrix(
    matrix: Any, path: str | Path, classes: Any = None, *, overwrite: bool = False
) -> None:
    """Write a coding matrix as .npy, as .mat for MATLAB's `fitcecoc`, or as a table such as .csv.

    `classes` names its rows. A .npy file cannot hold them, so it serves for sorted classes.
    """
    if sparse.issparse(matrix):
        if np.prod(matrix.shape) > _MOST_ENTRIES:
            raise InputError(
                f"A matrix of {matrix.shape[0]:,} × {matrix.shape[1]:,} is too large to write with "
                "its zeros. The model's matrix.csv has it by blocks."
            )
        matrix = matrix.toarray()
    entries, suffix = ternary_entries(matrix), Path(path).suffix.lower()
    if classes is None and type(getattr(matrix, "index", None)).__name__.endswith("Index"):
        classes = matrix.index
    if classes is not None and len(classes) != len(entries):
        raise InputError(f"There are {len(classes)} names for {len(entries)} rows. Give one each.")
    if Path(path).is_file() and not overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    if suffix == ".mat":
        write_coding(Path(path), entries, classes)
    elif suffix == ".npy":
        with atomic_write(path, "wb") as stream:
            np.save(stream, entries)
    elif classes is None:
        write_table(path, CodingMatrix.of(entries).table([])[0][1:], entries.tolist())
    else:
        write_code(path, CodingMatrix.of(entries), classes)


def write_code(path: str | Path, code: Code, row_names: Iterable[Any]) -> None:
    """Write a coding matrix as a table, with the name of each codeword's class."""
    write_table(path, *code.table([_name_cell(str(name)) for name in row_names]))


def read_matrix(path: str | Path) -> tuple[Array, list[str] | None]:
    """Return a coding matrix's entries, and its class names if it has any."""
    if coding := read_coding(Path(path)):
        return ternary_entries(coding[0]), coding[1]
    rows = read_grid(Path(path))
    if list(map(cell_text, rows[0])) == BLOCK_HEADER:
        raise InputError(
            f"{path} is a code of blocks, which only serves with the rows that it was made for. "
            "Give a matrix with one row for each class, or leave it out."
        )
    if list(map(cell_text, rows[0])) == GROUP_HEADER:
        return _from_entries(Path(path), rows[1:])
    header = rows.pop(0) if _is_matrix_header(rows[0]) else None
    if not rows:
        raise InputError(f"{path} has a header but no rows. Give it one row for each class.")
    if len(rows) > 1 and _is_total(rows):
        rows.pop()
    first = [row[0] for row in rows]
    names = None
    if _are_class_names(first, header):
        rows = [row[1:] for row in rows]
        row_numbers = header is not None and not cell_text(header[0]) and counts_up(first)
        names = None if row_numbers else _names(first)
    return np.array(grid_numbers(Path(path), rows, ENTRIES), dtype=np.int8), names


def _from_entries(path: Path, lines: Grid) -> tuple[Array, list[str]]:
    """A sparse code's matrix, from a line for each entry that is not 0."""
    entries = np.ravel(grid_numbers(path, [line[2:] for line in lines], ENTRIES))
    names, rows = np.unique([_name(line[0]) for line in lines], return_inverse=True)
    columns = np.unique(grid_numbers(path, [line[1:2] for line in lines]), return_inverse=True)[1]
    if not 0 < len(names) * (columns.max(initial=0) + 1) <= _MOST_ENTRIES:
        raise InputError(f"{path} has no entries, or too many to read. Leave it out.")
    matrix = np.zeros((len(names), columns.max() + 1), np.int8)
    matrix[rows, columns.ravel()] = entries
    return matrix, names.tolist()


def read_costs(path: str | Path) -> tuple[Array, list[str] | None, list[str] | None]:
    """Return a square table of costs, and the names of its rows and columns if it has any."""
    rows = read_grid(Path(path))
    has_header, has_names = _margins_of_square(rows)
    top, left = int(has_header), int(has_names)
    if len(rows) - top != len(rows[0]) - left or len(rows) == top:
        raise InputError(
            f"{path} has {len(rows) - top} rows and {len(rows[0]) - left} columns of costs. "
            "Make it square, with one row and one column for each class."
        )
    costs = np.array(grid_numbers(Path(path), [row[left:] for row in rows[top:]]))
    row_names = _names([row[0] for row in rows[top:]]) if has_names else None
    return costs, row_names, _names(rows[0][left:]) if has_header else None


def _name_cell(name: str) -> str:
    """Spell as a JSON string a name that reading would tidy, such as one that ends in a space."""
    plain = name and name.isprintable() and cell_text(name) == name and name[0] not in '"`'
    return name if plain else json.dumps(name)


def _name(cell: Cell) -> str:
    text = original_text(cell_text(cell))
    if text.startswith('"'):
        with suppress(ValueError):
            return str(json.loads(text))
    return text


def _names(cells: list[Cell]) -> list[str] | None:
    return list(map(_name, cells)) if n_filled(cells) else None


def _mostly_words(cells: Sequence[Cell]) -> bool:
    return 2 * sum(map(is_word, cells)) > len(cells)


def _is_total(rows: Grid) -> bool:
    sums = (
        sum(cell_number(cell) or 0 for cell in column) for column in zip(*rows[:-1], strict=True)
    )
    is_named = cell_text(rows[-1][0]).lower() in ("total", "sum")
    return is_named and list(sums)[1:] == list(map(cell_number, rows[-1][1:]))


def _is_entry(cell: Cell) -> bool:
    return cell_number(cell) in ENTRIES


def _is_matrix_header(row: list[Cell]) -> bool:
    if _mostly_words(row[1:] or row):
        return True
    # Numbered columns can be told from entries once they reach 2, or by an empty corner.
    if not cell_text(row[0]):
        return counts_up(row[1:])
    return not _is_entry(row[-1]) and (counts_up(row) or counts_up(row[1:]))


def _are_class_names(cells: list[Cell], header: list[Cell] | None) -> bool:
    texts = sorted(map(cell_text, cells))
    distinct = len(set(texts)) == len(texts)
    corner = None if header is None else cell_text(header[0]).lower()
    if corner in ("class", "label", "name") or (corner == "" and (distinct or not any(texts))):
        return True
    others = [cell for cell in cells if not _is_entry(cell)]
    if 2 * len(others) > len(cells):
        return True
    # Classes such as 0, 1, 2 are partly entries; a lone wrong entry is not a name.
    return bool(others) and (counts_up(texts) or (distinct and len(texts) > 4))


def _margins_of_square(rows: Grid) -> tuple[bool, bool]:
    """Tell whether a table has a header, and whether it has a column of names."""
    if len(rows) == len(rows[0]) and cell_kind(rows[0][0]) != "number":
        return True, True
    return _mostly_words(rows[0][1:]), _mostly_words([row[0] for row in rows[1:]])
