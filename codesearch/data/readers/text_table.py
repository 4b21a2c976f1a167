"""Stream a table of delimited text."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.data.formats import files
from codesearch.data.formats.cells import MISSING_TEXT, decimal_mark, n_filled
from codesearch.data.formats.delimited import SPACES, split_rows, take_separator
from codesearch.data.readers.dataset import ReadOptions
from codesearch.data.readers.header import Expectation, find_heading
from codesearch.data.readers.table import Table, frames_of

BLOCK_CHARACTERS = 2**22
MAX_LINES_IN_CELL = 1_000
SAMPLE_ROWS = 300
SAMPLE_CELLS = 30_000


def sample_size(width: int) -> int:
    return min(SAMPLE_ROWS, max(SAMPLE_CELLS // max(width, 1), 10))


def text_table(
    path: Path, lines: list[str], options: ReadOptions, expected: Expectation, notes: list[str]
) -> Table:
    """Lay out the table whose opening is `lines`."""
    separator = take_separator(lines)
    filled = (pair for pair in split_rows(lines, separator) if n_filled(pair[1]))
    numbered = list(islice(filled, SAMPLE_ROWS))
    numbered = numbered[: sample_size(len(numbered[-1][1]) if numbered else 0)]
    rows = [row for _, row in numbered]
    heading = find_heading(rows, expected, notes)
    start, width = heading.first_data_row, len(heading.names)
    decimal = options.decimal or decimal_mark(chain.from_iterable(rows[start:]))
    skipped = numbered[start - 1][0] if start else numbered[0][0] - 1 - "".join(rows[0]).count("\n")
    body = _Body(path, options.encoding, separator, decimal, width, skipped, notes)
    check_size = partial(files.check_text_size, path, width)
    return Table(
        heading.names, heading.has_header, rows[start:], body.chunks, decimal, check_size=check_size
    )


@dataclass
class _Body:
    path: Path
    encoding: str | None
    separator: str
    decimal: str | None
    width: int
    skipped_lines: int
    notes: list[str]

    def chunks(self, as_typed: Collection[int]) -> Iterator[Any]:
        n_lines = self.skipped_lines
        # pandas has a cost for each column of each block, so wide tables get larger blocks.
        size = BLOCK_CHARACTERS * min(1 + self.width // 500, 16)
        with files.open_text(self.path, self.encoding) as stream:
            for _ in range(n_lines):
                stream.readline()
            while lines := files.read_lines(stream, size):
                if "".join(lines).count('"') % 2:
                    lines += self._rest_of_quoted_cell(stream)
                if self._is_regular(lines):
                    yield self._parsed_quickly(lines, as_typed)
                else:
                    yield from frames_of(self._checked_rows(lines, n_lines), self.width)
                n_lines += len(lines)

    def _rest_of_quoted_cell(self, stream: TextIO) -> list[str]:
        """Read on until the quotation mark closes, or a full row shows that it was a stray."""
        lines: list[str] = []
        while len(lines) < MAX_LINES_IN_CELL and (line := files.read_lines(stream, 0)):
            lines += line
            if line[0].count('"') % 2 or self._is_regular(line):
                break
        return lines

    def _is_regular(self, lines: list[str]) -> bool:
        """Tell whether each line is one full row. pandas would pad a short one silently."""
        blank = self.separator + ' \t\n"\xa0'
        if not all(line.strip(blank) for line in lines) or lines[-1].startswith("`"):
            return False
        if any('"' in line for line in lines):
            widths = [len(row) for _, row in split_rows(lines, self.separator)]
            closed = "".join(lines).count('"') % 2 == 0
            return closed and self.separator != SPACES and widths == [self.width] * len(lines)
        if self.separator == SPACES:
            return all(len(line.split()) == self.width and line.isascii() for line in lines)
        return {line.count(self.separator) for line in lines} == {self.width - 1}

    def _parsed_quickly(self, lines: list[str], as_typed: Collection[int]) -> Any:
        missing = list(MISSING_TEXT)
        return pd.read_csv(
            io.BytesIO("".join(lines).encode()),
            sep=r"\s+" if self.separator == SPACES else self.separator,
            header=None,
            dtype=dict.fromkeys(as_typed, object),
            keep_default_na=False,
            na_values={at: missing for at in range(self.width) if at not in as_typed},
            decimal=self.decimal or ".",
            skipinitialspace=True,
            low_memory=False,
        )

    def _checked_rows(self, lines: list[str], n_before: int) -> Iterator[list[str]]:
        previous = n_empty = 0
        try:
            for line, row in split_rows(lines, self.separator):
                unclosed = any(
                    cell.count(self.separator) >= self.width > 1 for cell in row if "\n" in cell
                )
                if unclosed:
                    raise csv.Error
                previous = line
                if not "".join(row).strip():
                    n_empty += 1
                elif len(row) == self.width or (
                    len(row) > self.width and not n_filled(row[self.width :])
                ):
                    yield row[: self.width]
                elif not row[0].startswith("#"):
                    raise InputError(
                        f"Line {n_before + line} of {self.path} has {len(row)} cells, but the "
                        f"table has {self.width} columns: {lines[line - 1].strip()[:60]!r}. "
                        "Complete or remove the line, and put quotes round text that holds the "
                        "separator."
                    )
        except csv.Error:
            raise InputError(
                f"A quotation mark near line {n_before + previous + 1} of {self.path} is never "
                "closed. Close or remove it."
            ) from None
        if n_empty:
            self.notes.append(f"Skipped {n_empty:,} row(s) with nothing in them.")
