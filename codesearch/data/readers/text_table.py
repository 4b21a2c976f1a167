"""Stream a table of delimited text: check each row here, and let pandas convert the cells."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.data.formats.cells import MISSING_TEXT, cell_kind, n_filled
from codesearch.data.formats.delimited import SPACES, split_row
from codesearch.data.formats.text import TextFile
from codesearch.data.readers.header import Expectation, is_comment
from codesearch.data.readers.table import CHUNK_CELLS

# While the decimal mark is unproved, pandas is given one that no number has.
NO_DECIMAL = "\b"


@dataclass
class TextRows:
    text: TextFile
    separator: str
    decimal: str | None
    width: int
    skipped_lines: int
    expected: Expectation
    notes: list[str]

    def chunks(self, as_typed: Collection[int]) -> Iterator[Any]:
        rows, missing = self._checked(), list(MISSING_TEXT)
        # pandas has a cost for each column of each chunk, so a wide table gets larger ones.
        size = max(CHUNK_CELLS * min(1 + self.width // 500, 16) // self.width // 2, 1)
        while block := "".join(islice(rows, size)):
            yield pd.read_csv(
                io.BytesIO(block.encode()),
                sep=self.separator,
                header=None,
                dtype=dict.fromkeys(as_typed, object),
                keep_default_na=False,
                na_values={at: missing for at in range(self.width) if at not in as_typed},
                decimal=self.decimal or NO_DECIMAL,
                skipinitialspace=True,
                low_memory=False,
            )

    def _checked(self) -> Iterator[str]:
        """Yield the text of each full row. pandas would pad a short one silently."""
        separator, width, n_skipped = self.separator, self.width, 0
        blank = separator + ' \t\n"\xa0'
        lines = islice(enumerate(self.text.lines(), 1), self.skipped_lines, None)
        following = (line for _, line in lines)
        for number, line in lines:
            is_plain = '"' not in line and separator != SPACES and line.strip(blank)
            if is_plain and line.count(separator) == width - 1:
                yield line
                continue
            row = self._split(number, chain([line], following))
            is_empty = not "".join(row).strip()
            if is_empty and not (self.expected.answered == "all" and (len(row) > 1 or width == 1)):
                n_skipped += len(row) > 1
            elif is_empty or (len(row) >= width and not n_filled(row[width:])):
                yield self._joined((row + [""] * width)[:width] if len(row) != width else row)
            elif self._is_remark(row):
                n_skipped += 1
            else:
                raise InputError(
                    f"Line {number} of {self.text.path} has {len(row)} cells, but the table has "
                    f"{width} columns: {line.strip()[:60]!r}. Complete or remove the line, and "
                    "put quotes round text that holds the separator."
                )
        if n_skipped:
            self.notes.append(f"Skipped {n_skipped:,} row(s) that hold nothing or a # comment.")

    def _joined(self, row: list[str]) -> str:
        cells = [cell.replace('"', '""') for cell in row] if '"' in "".join(row) else row
        return '"' + f'"{self.separator}"'.join(cells) + '"\n'

    def _split(self, number: int, lines: Iterator[str]) -> list[str]:
        """Read one row, over several lines if a quoted cell runs on."""
        try:
            return split_row(lines, self.separator)
        except csv.Error:
            raise InputError(
                f"A quotation mark in line {number} of {self.text.path} is never closed, or not "
                "at the end of a cell. Close or remove it."
            ) from None

    def _is_remark(self, row: list[str]) -> bool:
        if self.expected.answered:  # A row lost here would shift every later label.
            return is_comment(row) and "number" not in map(cell_kind, row[1:])
        return row[0].startswith("#")
