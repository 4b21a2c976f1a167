"""Write a table in the format that its file's name says, safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice, repeat
from pathlib import Path
from typing import IO, Any, NamedTuple

from xopen import xopen

from codesearch.core.errors import InputError
from codesearch.files.atomic import atomic_write
from codesearch.files.formats.cells import spreadsheet_text
from codesearch.files.formats.files import import_extra

Rows = Iterable[Iterable[Any]]

SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
_LARGEST_SHEET_INTEGER = 10**15 - 1  # A spreadsheet keeps 15 digits.
# What XML cannot hold is written as _x000D_, so text that looks like that is escaped too.
_NOT_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_GROUP_CELLS = 2**20
_PACKINGS = {".gz": "gz", ".bz2": "bz2", ".xz": "xz", ".zst": "zst"}
_WORKBOOK, _PARQUET, _TABBED = (".xlsx",), (".parquet", ".pq", ".parq"), (".tsv", ".tab")
_OTHER_FORMATS = re.compile(
    r"\.(xls[bm]?|xlt[mx]?|f?od[st]|numbers|docx?|rtf|pdf|html?|xml|md|tex|ya?ml|(nd)?jsonl?|arff"
    r"|libsvm|svm|psv|np[yz]|mat|h5|hdf5?|nc|feather|arrow|ipc|orc|avro|pkl|pickle|joblib|rd(s|ata)"
    r"|dta|sav|sas7bdat|db|duckdb|sql(ite3?)?|zip|tar|tgz|7z|rar|lz4|lzma|br|png|svg|jpe?g|onnx)"
)


class ColumnStyle(NamedTuple):
    """How a workbook shows a column. A person types into an input, and its zeros must stay."""

    width: int  # characters
    is_input: bool = False


def write_table(
    path: str | Path, header: Sequence[str], rows: Rows, styles: Sequence[ColumnStyle] = ()
) -> None:
    """A name that says no format gets CSV. The file appears only once it is complete."""
    name = Path(Path(path).name.lower())
    packing = _PACKINGS.get(name.suffix)
    suffix = Path(name.stem).suffix if packing else name.suffix
    is_text = suffix not in (*_WORKBOOK, *_PARQUET)
    if _OTHER_FORMATS.fullmatch(suffix) or (packing and not is_text):
        raise InputError(
            f"Cannot write a table in the format of {path}. End its name in .csv, .tsv, .csv.gz, "
            ".xlsx or .parquet."
        )
    separator = "\t" if suffix in _TABBED else ","
    if is_text and not packing:
        with atomic_write(path) as stream:
            stream_csv(stream, header, rows, separator)
        return
    with atomic_write(path, "wb") as stream:
        if packing:
            packed = xopen(stream, "wb", format=packing, threads=0)
            with io.TextIOWrapper(packed, "utf-8", newline="") as text:
                stream_csv(text, header, rows, separator)
        elif suffix in _WORKBOOK:
            _stream_workbook(stream, header, rows, styles)
        else:
            _stream_parquet(stream, header, rows)


def stream_csv(stream: IO[str], header: Sequence[str], rows: Rows, separator: str = ",") -> None:
    """Write rows to an open stream. A fault in making the first one leaves it untouched."""
    rows = iter(rows)
    first = list(islice(rows, 1))
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerows(map(spreadsheet_text, row) for row in chain([header], first, rows))


def _stream_workbook(
    stream: IO[bytes], header: Sequence[str], rows: Rows, styles: Sequence[ColumnStyle]
) -> None:
    openpyxl = import_extra("openpyxl", "excel")
    _check_fits(len(header), SHEET_COLUMNS, "columns")
    book = openpyxl.Workbook(write_only=True)

    def cell_for(value: Any) -> Any:
        if isinstance(value, int) and abs(value) > _LARGEST_SHEET_INTEGER:
            value = str(value)
        if not isinstance(value, str) or not value:
            return None if value == "" else value
        text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
        _check_fits(len(text), CELL_LENGTH, "characters in a cell")
        cell = openpyxl.cell.WriteOnlyCell(sheet, text)
        cell.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
        return cell

    looks = openpyxl.styles
    wrapped, bold = looks.Alignment("left", "top", wrap_text=True), looks.Font(bold=True)
    marked = looks.PatternFill("solid", fgColor="FFF6CC")

    def styled(cell: Any, style: ColumnStyle, is_header: bool) -> Any:
        cell = cell if hasattr(cell, "value") else openpyxl.cell.WriteOnlyCell(sheet, cell)
        cell.alignment = wrapped
        if is_header:
            cell.font = bold
        if style.is_input:
            cell.number_format, cell.fill = "@", marked
        return cell

    with closing(book.create_sheet()) as sheet:
        sheet.freeze_panes = "A2"
        for at, style in enumerate(styles, 1):
            sheet.column_dimensions[openpyxl.utils.get_column_letter(at)].width = style.width
        for number, row in enumerate(chain([header], rows), 1):
            _check_fits(number, SHEET_ROWS, "rows")
            cells = list(map(cell_for, row))
            sheet.append(list(map(styled, cells, styles, repeat(number == 1))) or cells)
    book.save(stream)


def _check_fits(count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise InputError(
            f"A sheet holds at most {limit:,} {noun}, and this table has more. Write it as .csv "
            "or .parquet."
        )


def _stream_parquet(stream: IO[bytes], header: Sequence[str], rows: Rows) -> None:
    arrow, parquet = (import_extra(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))

    def groups(rows: Iterator[Iterable[Any]]) -> Iterator[Any]:
        while group := list(islice(rows, max(_GROUP_CELLS // len(header), 1))):
            yield arrow.table(list(map(list, zip(*group, strict=True))), list(header))

    later = groups(iter(rows))
    first = next(later, arrow.table([[] for _ in header], list(header)))
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], later):
            writer.write_table(table)
