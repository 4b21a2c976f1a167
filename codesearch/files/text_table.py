"""Stream a table of delimited text: check each row here, and let pandas convert the cells."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, repeat
from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.files.formats.cells import MISSING_TEXT, cell_kind, n_filled, original_text
from codesearch.files.formats.delimited import SPACES, split_row
from codesearch.files.formats.text import TextFile
from codesearch.files.header import Expectation, cleared, is_comment

# While the decimal mark is unproved, pandas is given one that no number has.
NO_DECIMAL = "\b"
_GUARDED = re.compile(r"'\s*[-=+@\t\r]")


@dataclass
class TextRows:
    text: TextFile
    separator: str
    decimal: str | None
    width: int
    n_read: int  # lines, counting those above the data
    expected: Expectation
    notes: list[str]
    aside: Collection[int] = ()  # columns to read as empty
    n_skipped: int = 0

    def chunks(self, as_typed: Collection[int]) -> Iterator[Any]:
        lines, missing = islice(self.text.lines(), self.n_read, None), list(MISSING_TEXT)
        # pandas has a cost for each column of each block, so a wide table gets larger blocks.
        size = 4 * len(self.text.opening) * min(1 + self.width // 500, 16)
        while block := list(islice(lines, size)):
            if not self.aside and self._is_regular(block):
                self.n_read += len(block)
            elif not (block := list(self._checked(iter(block), lines))):
                continue
            frame = pd.read_csv(
                io.BytesIO((text := "".join(block)).encode()),
                sep=r"\s+" if self.separator == SPACES else self.separator,
                header=None,
                dtype=dict.fromkeys(as_typed, object),
                keep_default_na=False,
                na_values={at: missing for at in range(self.width) if at not in as_typed},
                decimal=self.decimal or NO_DECIMAL,
                skipinitialspace=True,
                low_memory=False,
            )
            for at in frame.select_dtypes(exclude="number") if _GUARDED.search(text) else ():
                frame[at] = frame[at].map(lambda c: original_text(c) if isinstance(c, str) else c)
            yield frame
        if self.n_skipped:
            self.notes.append(f"Skipped {self.n_skipped:,} row(s) that are empty or a # comment.")

    def _is_regular(self, lines: list[str]) -> bool:
        """Tell whether each line is one full row. pandas would pad a short one silently."""
        text = "".join(lines)
        if not all(map(str.strip, lines, repeat(self.separator + ' \t\n"\xa0'))):
            return False
        if self.separator == SPACES:
            plain = text.isascii() and not any(mark in text for mark in '"\v\f\x1c\x1d\x1e\x1f')
            return plain and set(map(len, map(str.split, lines))) == {self.width}
        if '"' not in text:
            return set(map(str.count, lines, repeat(self.separator))) == {self.width - 1}
        rows = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            return list(map(len, rows)) == [self.width] * len(lines)
        return False

    def _checked(self, block: Iterator[str], later: Iterator[str]) -> Iterator[str]:
        """Yield each row, written plainly. A quoted cell may run on into the `later` lines."""
        width = self.width
        for line in block:
            number = self.n_read + 1
            row = self._split(number, chain([line], block, later))
            self.n_read = number + "".join(row).count("\n")
            if self.aside and n_filled(row) and not n_filled(row := cleared(row, self.aside)):
                continue
            text = "".join(row)
            is_row = len(row) > 1 or width == 1
            if not text.strip() and not (is_row and self.expected.answered == "all"):
                self.n_skipped += is_row
            elif not text.strip() or (len(row) >= width and not n_filled(row[width:])):
                cells = [cell.replace('"', '""') for cell in (row + [""] * width)[:width]]
                yield '"' + f'"{self.separator}"'.join(cells) + '"\n'
            elif self._is_remark(row):
                self.n_skipped += 1
            else:
                raise InputError(
                    f"Line {number} of {self.text.path} has {len(row)} cells, but the table has "
                    f"{width} columns: {line.strip()[:60]!r}. Complete or remove the line, and "
                    "put quotes round text that holds the separator."
                )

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
