"""Read the cells of one sheet of an Excel workbook."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.data.formats.cells import Cell, cell_kind, n_filled, name_key
from codesearch.data.formats.files import check_shape, import_extra
from codesearch.data.preprocessing.inputs import listed

SNIFFED_ROWS = 50


def sheet_rows(path: Path, wanted: str | None, remedy: str, notes: list[str]) -> list[list[Cell]]:
    """Return the rows that are not empty. `remedy` says how to choose among several tables."""
    openpyxl = import_extra("openpyxl", "excel")
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which hold no data
        sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
        sheet = _only_table(path, sheets, remedy) if wanted is None else _named(sheets, wanted)
        if wanted is None and len(sheets) > 1:
            notes.append(f"Read the sheet {sheet.title!r}; --sheet chooses another.")
        rows: list[list[Cell]] = []
        width = 0
        for row in _rows(sheet):
            width = max(width, len(row))
            check_shape(path, (len(rows) + 1, width), 64)
            rows.append(row)
    for row in rows:
        row += [""] * (width - len(row))
    return rows


def _rows(sheet: Any) -> Iterator[list[Cell]]:
    sheet.reset_dimensions()  # some programs record a wrong size
    for values in sheet.iter_rows(values_only=True):
        row = [_cell(value) for value in values]
        while row and row[-1] == "":
            row.pop()
        if n_filled(row):
            yield row


def _cell(value: Any) -> Cell:
    if isinstance(value, float):
        return value
    return "" if value is None else str(value)


def _named(sheets: list[Any], wanted: str) -> Any:
    for sheet in sheets:
        if name_key(sheet.title) == name_key(wanted):
            return sheet
    if wanted.isdecimal() and 1 <= int(wanted) <= len(sheets):
        return sheets[int(wanted) - 1]
    titles = listed([sheet.title for sheet in sheets])
    raise InputError(f"There is no sheet {wanted!r}. Give --sheet one of {titles}.")


def _only_table(path: Path, sheets: list[Any], remedy: str) -> Any:
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    ranks = [_table_rank(sheet) for sheet in visible]
    best = [sheet for sheet, rank in zip(visible, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1 and max(ranks):
        titles = listed([sheet.title for sheet in best])
        raise InputError(f"{path} has tables on the sheets {titles}. {remedy}")
    return best[0]


def _table_rank(sheet: Any) -> int:
    """Return 0 for loose notes, and more for rows of several cells and of several numbers."""
    rows = [row for row in islice(_rows(sheet), SNIFFED_ROWS) if n_filled(row) > 1]
    if len(rows) < 2:
        return 0
    numeric = [row for row in rows if sum(cell_kind(cell) == "number" for cell in row) > 1]
    return 1 + (n_filled(rows[-1]) > 2 or len(numeric) > 1)
