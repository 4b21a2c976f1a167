"""Open a table of any format."""

from itertools import chain
from pathlib import Path

from codesearch.data.formats.cells import decimal_mark, name_key
from codesearch.data.formats.files import opening_lines
from codesearch.data.formats.workbook import sheet_rows
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.readers.arff import arff_table, is_arff
from codesearch.data.readers.dataset import ReadOptions
from codesearch.data.readers.header import Expectation, find_heading
from codesearch.data.readers.parquet import parquet_table
from codesearch.data.readers.table import Table, frames_of
from codesearch.data.readers.text_table import sample_size, text_table


def open_table(
    path: Path, kind: str, options: ReadOptions, model: Preprocessor | None, notes: list[str]
) -> Table:
    if kind == "parquet":
        return parquet_table(path)
    expected = Expectation(options.header)
    if model is not None:
        names = frozenset(map(name_key, model.feature_names or ()))
        expected = Expectation(options.header, names, frozenset(chain(*model.categories.values())))
    if kind == "excel":
        return _workbook_table(path, options, expected, notes)
    lines = opening_lines(path, options.encoding, notes)
    if is_arff(lines):
        return arff_table(path, options.encoding)
    return text_table(path, lines, options, expected, notes)


def _workbook_table(
    path: Path, options: ReadOptions, expected: Expectation, notes: list[str]
) -> Table:
    rows = sheet_rows(path, options.sheet, "Choose one with --sheet.", notes)
    opening = rows[: sample_size(len(rows[0]) if rows else 0)]
    heading = find_heading(opening, expected, notes)
    start = heading.first_data_row
    return Table(
        heading.names,
        heading.has_header,
        opening[start:],
        lambda _: frames_of(rows[start:], len(heading.names)),
        options.decimal or decimal_mark(chain.from_iterable(opening[start:])),
    )
