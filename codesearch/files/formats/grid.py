"""Read a small table of numbers, with or without names round it, from any format."""

import math
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path

from scipy import sparse

from codesearch.core import limits
from codesearch.core.errors import InputError
from codesearch.files.formats import files
from codesearch.files.formats.arrays import ARRAY_FORMATS, describe
from codesearch.files.formats.cells import (
    Cell,
    cell_kind,
    cell_number,
    cell_text,
    decimal_mark,
    n_filled,
)
from codesearch.files.formats.delimited import split_rows, take_separator
from codesearch.files.formats.text import TextFile
from codesearch.files.formats.workbook import sheet_rows

Grid = list[list[Cell]]
BRACKETED = re.compile(r"\s*(?:[\w.]+\s*=\s*)?(?:[\w.]+\()?\[(.*)\][^\]\n]*\s*", re.DOTALL)


def read_grid(path: Path) -> Grid:
    """Return rows of one length, without titles above them or empty rows and margins."""
    with files.reading(path):
        kind = files.file_format(path)
        if kind in ARRAY_FORMATS:
            return _array_grid(path, kind)
        if kind == "excel":
            rows = sheet_rows(path, None, "Save the one you mean in a file of its own.", [])
        elif kind == "text":
            rows = _text_rows(path)
        else:
            raise InputError(f"Save {path} as CSV, .xlsx, .mat or .npy.")
    rows = [row for row in rows if n_filled(row)]
    if not rows:
        raise InputError(f"{path} holds no table. Check that it was saved in full.")
    return _trimmed(path, rows)


def _check_size(path: Path, n_rows: int, n_columns: int) -> None:
    # Either way round, so that a transposed matrix gets its own message later.
    small, large = sorted((n_rows, n_columns))
    if small > limits.MAX_DENSE_CLASSES or large > limits.MAX_COLUMNS:
        raise InputError(
            f"{path} is past the limit of {limits.MAX_DENSE_CLASSES:,} classes by "
            f"{limits.MAX_COLUMNS:,} columns. Check that it is the right file."
        )


def _array_grid(path: Path, kind: str) -> Grid:
    arrays = ARRAY_FORMATS[kind](path)
    tables = [a for a in arrays.values() if len(a.shape) == 2 and min(a.shape) > 1]
    tables = tables or [a for a in arrays.values() if len(a.shape) == 2 and a.shape[0] > 1]
    if len(tables) != 1:
        raise InputError(f"{describe(path, arrays)}. Save one 2-D array in a file of its own.")
    _check_size(path, *tables[0].shape)
    values = tables[0].load()
    return (values.toarray() if sparse.issparse(values) else values).astype(float).tolist()


def _text_rows(path: Path) -> Grid:
    text = TextFile(path, None, [])
    text.check_size()
    lines = list(islice(text.lines(), 4 * limits.MAX_COLUMNS))
    _check_size(path, len(lines) // 2, 1)
    code = "".join(line for line in lines if not line.startswith(("%", "# ")))
    if literal := BRACKETED.fullmatch(code):
        body = re.sub(r"\.\.\. *\n|%.*", " ", literal[1])
        # NumPy brackets each row and may wrap it; MATLAB ends a row with ; or a new line.
        parts = re.split(r"\]" if "[" in body else r"[;\n]", body)
        rows = [re.findall(r"[^\s,;\[]+", part) for part in parts]
    else:
        separator = take_separator(lines)
        rows = [row for _, row in split_rows(lines, separator)]
    return [list(row) for row in rows]


def _trimmed(path: Path, rows: Grid) -> Grid:
    margin = min(next(at for at, cell in enumerate(row) if cell_text(cell)) for row in rows)
    rows = [row[margin:] for row in rows]
    for row in rows:
        while not cell_text(row[-1]):
            row.pop()
    width = sorted(map(len, rows))[len(rows) // 2]
    while len(rows) > 1 and _is_title(rows[0], rows[1], width):
        rows.pop(0)
    if len(rows[0]) == width - 1 and all(map(is_word, rows[0])):
        rows[0].insert(0, "")  # R writes no name above its row names
    width = max(map(len, rows))
    _check_size(path, len(rows) - 1, width - 1)
    return [row + [""] * (width - len(row)) for row in rows]


def _is_title(row: list[Cell], below: list[Cell], width: int) -> bool:
    if not any(map(is_word, row)):
        return False
    header_follows = all(map(is_word, below[1:])) and n_filled(below) > n_filled(row)
    is_code = str(row[0]).startswith(("# ", "% ")) or str(row[-1]).endswith("=")
    return header_follows or is_code or n_filled(row) < width - 1


def is_word(cell: Cell) -> bool:
    return cell_kind(cell) == "word"


def grid_numbers(
    path: Path, rows: Sequence[Sequence[Cell]], allowed: Sequence[int] | None = None
) -> list[list[float]]:
    """Return the cells as finite numbers, or name the first that is not one of `allowed`."""
    cells = set(chain.from_iterable(rows))
    decimal = decimal_mark(cells)
    numbers = {cell: cell_number(cell, decimal) for cell in cells}
    good = {
        cell: number
        for cell, number in numbers.items()
        if number is not None and math.isfinite(number) and (not allowed or number in allowed)
    }
    for row, values in enumerate(rows if len(good) < len(cells) else (), 1):
        for column, cell in enumerate(values, 1):
            if cell not in good:
                found = f"holds {cell_text(cell)[:40]!r}" if cell_text(cell) else "is empty"
                wanted = f"one of {', '.join(map(str, allowed))}" if allowed else "a plain number"
                raise InputError(
                    f"In {path}, row {row}, column {column} (not counting names) {found}. "
                    f"Make it {wanted}."
                )
    return [[good[cell] for cell in row] for row in rows]
