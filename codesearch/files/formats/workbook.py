"""Read the cells of one sheet of a workbook: .xlsx, .xls, .xlsb or .ods."""

import re
import warnings
import zipfile
from datetime import date
from itertools import chain
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import listed
from codesearch.files.formats.cells import Cell, cell_kind, n_filled, name_key
from codesearch.files.formats.files import check_shape, import_extra

SNIFFED_ROWS = 50
# Stands for a formula that was never calculated. Spelled as a spreadsheet's errors are.
UNCALCULATED = "#UNCALCULATED!"
PADDED = re.compile(r"00+(\.0+)?")
FORMULA = re.compile(rb'<c r="([A-Z]+)(\d+)"([^>]*)><f\b[^<]*(?:</f>)?(?:<v>([^<]*))?')


def sheet_rows(path: Path, wanted: str | None, remedy: str, notes: list[str]) -> list[list[Cell]]:
    """Return rows of one length. `remedy` says how to choose among several tables."""
    calamine = import_extra("python_calamine", "excel")
    members = []
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = archive.namelist()
    is_ods = "content.xml" in members  # The library cannot read its merged cells.
    try:
        with path.open("rb") as stream, calamine.load_workbook(stream) as book:
            sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
            names = [sheet.name for sheet in sheets]
            shown = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
            name = _named(names, wanted) if wanted else _only_table(book, shown or names, remedy)
            sheet = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
    except calamine.CalamineError as error:
        raise InputError(
            f"Cannot read {path} as a workbook ({error}). Save the table alone and without a "
            "password, as .xlsx or CSV."
        ) from error
    if not wanted and len(names) > 1:
        notes.append(f"Read the sheet {name!r}; --sheet chooses another.")
    check_shape(path, sheet.end or (), 64)
    rows = [list(map(_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    if members:
        with zipfile.ZipFile(path) as archive:
            if "xl/workbook.xml" in members:
                _mark_uncalculated(archive, name, rows)
                if "xl/styles.xml" in members and b'Code="00' in archive.read("xl/styles.xml"):
                    _spell_codes(path, name, rows)
            elif is_ods and b'-spanned="' in archive.read("content.xml"):
                notes.append("In .ods a merged value fills only its first cell; .xlsx fills all.")
    for (top, left), (bottom, right) in () if is_ods else sheet.merged_cell_ranges:
        # A merged cell that is alone in its row is a title.
        if top < len(rows) and left < len(rows[top]) and n_filled(rows[top]) > 1:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])
    return rows


def _cell(value: Any) -> Cell:
    if type(value) is date:
        return f"{value} 00:00:00"  # as the other cells of a column of times are spelled
    return value if isinstance(value, float) else str(value)


def _spell_codes(path: Path, name: str, rows: list[list[Cell]]) -> None:
    """A format that puts zeros in front, such as 00.00, shows a number as the code 01.10."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):
        book = import_extra("openpyxl", "excel").load_workbook(stream, True, data_only=True)
        book[name].reset_dimensions()
        for cell in chain.from_iterable(book[name].rows):
            if type(cell.value) in (int, float) and PADDED.fullmatch(form := cell.number_format):
                text = f"{cell.value:0{len(form)}.{len(form.partition('.')[2])}f}"
                if float(text) == cell.value:
                    rows[cell.row - 1][cell.column - 1] = text


def _mark_uncalculated(archive: zipfile.ZipFile, name: str, rows: list[list[Cell]]) -> None:
    """Programs write a formula with no value, or with 0, and leave the sum to a spreadsheet."""
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(node for node in book.findall(".//{*}sheet") if node.get("name") == name)
    key = next(value for attribute, value in sheet.items() if attribute.endswith("}id"))
    member = next(link.attrib["Target"] for link in links if link.get("Id") == key)
    formulas = FORMULA.findall(archive.read(member[1:] if member[0] == "/" else f"xl/{member}"))
    stale = book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None
    stale = stale and all(value == b"0" for *_, value in formulas)
    places = []
    for letters, number, attributes, value in formulas:
        if stale or not (value or b't="str"' in attributes):
            at = sum((letter - 64) * 26**power for power, letter in enumerate(letters[::-1])) - 1
            places.append((int(number) - 1, at))
    height = max(len(rows), *(row + 1 for row, _ in places), 0)
    width = max(len(rows[0]) if rows else 0, *(at + 1 for _, at in places), 0)
    check_shape(name, (height, width), 64)
    rows += [[] for _ in range(height - len(rows))]
    for cells in rows:
        cells += [""] * (width - len(cells))
    for row, at in places:
        rows[row][at] = UNCALCULATED


def _named(names: list[str], wanted: str) -> str:
    for name in names:
        if name_key(name) == name_key(wanted):
            return name
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise InputError(f"There is no sheet {wanted!r}. Give --sheet one of {listed(names)}.")


def _only_table(book: Any, names: list[str], remedy: str) -> str:
    if len(names) == 1:
        return names[0]
    ranks = [_table_rank(book.get_sheet_by_name(name, load_merged_cells=False)) for name in names]
    best = [name for name, rank in zip(names, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1 and max(ranks):
        raise InputError(f"The workbook has tables on the sheets {listed(best)}. {remedy}")
    return best[0]


def _table_rank(sheet: Any) -> int:
    """Return 0 for loose notes, and more for rows of several cells and of several numbers."""
    rows = [row for row in sheet.to_python(nrows=SNIFFED_ROWS) if n_filled(row) > 1]
    if len(rows) < 2:
        return 0
    numeric = [row for row in rows if sum(cell_kind(_cell(cell)) == "number" for cell in row) > 1]
    return 1 + (n_filled(rows[-1]) > 2 or len(numeric) > 1)
