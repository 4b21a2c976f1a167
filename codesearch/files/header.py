"""Finds the header and the first data row of a table, and any notes that stand beside it."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from typing import Any

from codesearch.core.errors import InputError
from codesearch.files.formats.cells import (
    LABEL_NAMES,
    MISSING_TEXT,
    Cell,
    cell_kind,
    cell_number,
    cell_text,
    counts_up,
    n_filled,
    name_key,
)
from codesearch.files.table import check_width, distinct_names

Row = Sequence[Cell]
MAX_TITLE_ROWS = 60


def has_short_block(rows: Sequence[Row]) -> bool:
    """Tell whether empty, unnamed columns part the rows into blocks, of which one ends early."""
    if rows and n_filled(rows[-1]) == max(map(len, rows)):
        return False
    blocks = _blocks({at for row in rows for at in _filled(row)})
    return any(not _filled(rows[-1][block.start : block.stop]) for block in blocks)


def side_columns(rows: Callable[[], Iterable[Row]], wanted: Collection[str]) -> list[int]:
    """Return the columns of each block that is much shorter than the table and repeats no row.

    A rarely filled part of the table runs its whole length, or repeats its values. A block stays
    too if it alone has one of the `wanted` names.
    """
    first: dict[int, int] = {}
    last: dict[int, int] = {}
    counts, names = defaultdict[int, int](int), defaultdict[int, set[str]](set)
    for number, row in enumerate(rows()):
        for at in _filled(row):
            first.setdefault(at, number)
            last[at], counts[at] = number, counts[at] + 1
            if wanted and isinstance(cell := row[at], str) and name_key(cell) in wanted:
                names[at].add(name_key(cell))
    spans = {
        block: range(min(first[at] for at in block), max(last[at] for at in block) + 1)
        for block in _blocks(first)
    }
    table = max(spans, key=lambda block: max(counts[at] for at in block))
    in_table = {name for at in table for name in names[at]}
    return [
        at
        for block, span in spans.items()
        if 2 * len(span) <= max(counts[at] for at in table)
        and all(names[at] <= in_table for at in block)
        and not _repeats_a_row(islice(rows(), span.start, span.stop), block)
        for at in block
    ]


def cleared(row: Row, columns: Collection[int]) -> list[Any]:
    """Empty the cells and do not remove them, so that each column keeps its number."""
    return ["" if at in columns else cell for at, cell in enumerate(row)]


def _filled(row: Row) -> list[int]:
    return [at for at, cell in enumerate(row) if cell_text(cell)]


def _blocks(columns: Iterable[int]) -> list[range]:
    """Return the runs of neighbouring columns."""
    runs = groupby(enumerate(sorted(columns)), key=lambda pair: pair[1] - pair[0])
    members = ([at for _, at in run] for _, run in runs)
    return [range(run[0], run[-1] + 1) for run in members]


def _repeats_a_row(rows: Iterable[Row], block: range) -> bool:
    parts = (tuple(map(cell_text, row[block.start : block.stop])) for row in rows)
    filled = [part for part in parts if any(part)]
    return len(set(filled)) < len(filled)


@dataclass(frozen=True)
class Expectation:
    """What the user or a fitted model says about the table."""

    header: str | None = None
    names: frozenset[str] = frozenset()
    categories: frozenset[str] = frozenset()
    decimal: str | None = None
    answered: str | None = None  # the rows that get a prediction: "filled" or "all"


def find_heading(
    rows: Sequence[Row], expected: Expectation, notes: list[str]
) -> tuple[list[str], bool, int]:
    """Return the names, whether a header gave them, and the first data row. No row is empty."""
    if not rows:
        raise InputError("The table is empty. Check that it was saved in full.")
    widths = Counter(len(row) for row in reversed(rows) if not is_comment(row)) or Counter([1])
    width = widths.most_common(1)[0][0]
    check_width(width)
    opening = _Opening(rows, width)
    at = None if expected.header == "no" else opening.header_row(expected, notes)
    header: Row
    if at is None:
        header, start = [""] * width, opening.first
    else:
        start = at + 1
        while start < len(rows) - 1 and opening.continues_header(start):
            start += 1
        header = _aligned(rows[at], rows[start:], width)
    if skipped := [row for place, row in enumerate(rows[:start]) if place != at]:
        example = " ".join(map(cell_text, skipped[-1])).strip()[:50]
        notes.append(f"Skipped {len(skipped)} row(s) above the data, such as {example!r}.")
    return distinct_names(header), at is not None, start


def _aligned(header: Row, body: Sequence[Row], width: int) -> list[Cell]:
    cells = list(header)
    if is_comment(cells):
        first = str(cells[0]).lstrip("#% ")
        cells = [first, *cells[1:]] if first or len(cells) <= width else cells[1:]
    if len(cells) == width - 1 and any(cell_text(row[-1]) for row in body):
        cells.insert(0, "")  # R writes no name above its row names
    while len(cells) > width and not cell_text(cells[-1]):
        cells.pop()
    return cells + [""] * (width - len(cells))


def is_comment(row: Row) -> bool:
    return str(row[0]).startswith(("# ", "% ")) or row[0] == "#"


class _Opening:
    def __init__(self, rows: Sequence[Row], width: int) -> None:
        self.rows, self.width = rows, width
        self.kinds = [list(map(cell_kind, row)) for row in rows]
        body = [kinds for kinds in self.kinds if len(kinds) == width]
        self.numeric = [
            at
            for at, column in enumerate(zip(*body, strict=True))
            if column.count("number") >= max(column[1:].count("word"), 1)
        ]
        fills = list(map(n_filled, rows))
        self.usual_fill = sorted(fills)[len(fills) // 2]
        # A row with a number where numbers belong is data, however little else it has.
        self.first = next(
            (
                at
                for at, row in enumerate(rows)
                if len(row) >= width - 1
                and not is_comment(row)
                and (2 * fills[at] > self.usual_fill or self._holds_only_numbers(at))
            ),
            0,
        )

    def _counts(self, at: int) -> Counter[str]:
        kinds = self.kinds[at]
        return Counter(kinds[place] for place in self.numeric if place < len(kinds))

    def _holds_only_numbers(self, at: int) -> bool:
        counts = self._counts(at)
        return counts["number"] > 0 and not counts["word"]

    def is_all_names(self, at: int) -> bool:
        counts = self._counts(at)
        return counts["word"] > 0 and not counts["number"]

    def continues_header(self, at: int) -> bool:
        """Tell whether a row holds units or more names, and is not a mistyped row of data."""
        texts = list(map(cell_text, self.rows[at]))
        if set(texts) <= {"", "-"}:
            return True
        return self.is_all_names(at) and not self._recurs(at)

    def _recurs(self, at: int) -> bool:
        """Tell whether any cell of a row comes again further down its column."""
        texts = list(map(cell_text, self.rows[at]))
        return any(
            text not in MISSING_TEXT and text == cell_text(cell)
            for row in self.rows[at + 1 :]
            for text, cell in zip(texts, row, strict=False)
        )

    def header_row(self, expected: Expectation, notes: list[str]) -> int | None:
        top = range(min(len(self.rows), MAX_TITLE_ROWS))
        if expected.names:
            known = next((at for at in top if expected.names <= _name_keys(self.rows[at])), None)
            if known is not None and (known <= self.first or not self._holds_only_numbers(known)):
                return known
        # The header names more columns than any title above it, and than a row of units.
        variety = [len(set(map(cell_text, self.rows[at])) - {""}) for at in top]
        fitting = [at for at in top if self.width - 1 <= len(self.rows[at]) <= self.width + 1]
        for at in sorted(filter(self.is_all_names, fitting), key=lambda at: -variety[at])[:1]:
            above = [row for row in range(at) if row in fitting and not self.is_all_names(row)]
            wide = 2 * variety[at] > self.usual_fill
            if wide and all(n_filled(self.rows[row]) < variety[at] for row in above):
                return at
        if expected.header == "yes":
            return self.first
        if self._first_row_is_names(expected):
            notes.append("Took the first row for the header; --header no keeps it as data.")
            return self.first
        return None

    def _first_row_is_names(self, expected: Expectation) -> bool:
        first = list(map(cell_text, self.rows[self.first]))
        below = [row for row in self.rows[self.first + 1 :] if len(row) == len(first)]
        repeats = self._recurs(self.first)
        if not self.numeric:
            return not repeats and not expected.categories.intersection(first)
        if self._numbers_its_columns(first, below):
            return True
        names_labels = any(name_key(text) in LABEL_NAMES - {"y", "target"} for text in first)
        counts = self._counts(self.first)
        if len(set(first)) < len(first):
            return not repeats and (names_labels or counts["word"] > max(counts["number"], 1))
        numbered = [first[at] for at in self.numeric if at < len(first) and first[at]]
        # One word among measurements is a mistyped row, not a header.
        return (
            counts["word"] >= max(counts["number"], 1)
            or (counts["word"] > 0 and _rises(numbered, 2) and not any(_rises(r, 2) for r in below))
            or names_labels
            or (len(numbered) > 2 and counts_up(numbered) and bool(below))
            or (_rises(numbered) and bool(below) and not any(map(_rises, below)) and not repeats)
        )

    @staticmethod
    def _numbers_its_columns(first: list[str], below: list[Row]) -> bool:
        """pandas numbers unnamed columns from 0, and again in each table that was joined on."""
        names = [unicodedata.normalize("NFKC", name) for name in first if name]
        runs = all(b == "0" or (a.isdecimal() and b == str(int(a) + 1)) for a, b in pairwise(names))
        if not (runs and names[:1] == ["0"] and "1" in names and below):
            return False
        strange = [
            all(cell_text(row[at]) != name for row in below) for at, name in enumerate(first)
        ]
        return sum(strange) > 1 or "4" in names


def _name_keys(row: Row) -> set[str]:
    """Return the names that a row would give as the header, with its repeats numbered."""
    return set(map(name_key, distinct_names([cell for cell in row if cell_text(cell)])))


def _rises(row: Row, least: int = 10) -> bool:
    """Tell whether a row has `least` numbers that keep rising, as wavelengths or years do."""
    numbers = [number for cell in row if (number := cell_number(cell)) is not None]
    return len(numbers) >= least and all(low < high for low, high in pairwise(numbers))
