"""Write CSV files that are safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from codesearch.storage.atomic import atomic_write

# Apostrophes already in front are matched too, so that `original_text` can undo the escape.
FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")
SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def spreadsheet_text(value: Any) -> str:
    """Return a cell's text, behind an apostrophe if a spreadsheet would run it as a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    return f"'{value}" if _needs_escape(value) else str(value)


def original_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _needs_escape(text: str) -> bool:
    return bool(FORMULA.match(text)) and not SIGNED_NUMBER.fullmatch(text)


def write_csv(path: str | Path, header: Sequence[Any], rows: Iterable[Iterable[Any]]) -> None:
    """Write rows as they come. The file appears only once it is complete."""
    with atomic_write(path) as stream:
        stream_csv(stream, header, rows)


def stream_csv(
    stream: IO[str], header: Sequence[Any], rows: Iterable[Iterable[Any]], separator: str = ","
) -> None:
    """Write rows to an open stream. A fault in making the first one leaves it untouched."""
    rows = iter(rows)
    first = list(islice(rows, 1))
    writer = csv.writer(stream, delimiter=separator, lineterminator="\n")
    writer.writerows(map(spreadsheet_text, row) for row in chain([header], first, rows))
