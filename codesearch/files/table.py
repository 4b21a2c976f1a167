"""A table of any format, before its columns have roles and types."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import pandas as pd

from codesearch.core.errors import InputError
from codesearch.data.preprocessing.inputs import listed
from codesearch.files.formats.cells import Cell, cell_number, cell_text, name_key

MAX_TABLE_WIDTH = 100_000
CHUNK_CELLS = 2**20


@dataclass
class Table:
    """Column names, a sample of rows, and a way to read all rows.

    `chunks(as_typed)` yields DataFrames whose columns are numbered from 0. The columns in
    `as_typed` keep their spelling; the others may come as numbers already. `left_out` says why
    a column is no feature. In ARFF only None is missing, and each row ends with its weight.
    """

    names: list[str]
    has_header: bool
    sample: Sequence[Sequence[Cell]]
    chunks: Callable[[Collection[int]], Iterator[Any]]
    decimal: str | None = None
    declared_text: set[int] = field(default_factory=set)
    left_out: dict[int, str] = field(default_factory=dict)
    is_arff: bool = False
    check_size: Callable[[], None] = lambda: None

    def lookup(self, name: str) -> int | None:
        """Return the position of a name, in another letter case if that is unambiguous."""
        if name in self.names:
            return self.names.index(name)
        alike = [at for at, own in enumerate(self.names) if name_key(own) == name_key(name)]
        return alike[0] if len(alike) == 1 else None

    def has_fractions(self, at: int) -> bool:
        return any((cell_number(row[at]) or 0) % 1 > 0 for row in self.sample if at < len(row))

    def position(self, column: str, flag: str) -> int:
        """Return the position of the column that a flag gives by name or by number."""
        found = self.lookup(str(column))
        if found is not None:
            return found
        if str(column).isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        raise InputError(
            f"There is no column {column!r}. Give {flag} a number from 1 to {len(self.names)}, "
            f"or one of {listed(self.names, 30)}."
        )

    def positions(self, columns: Iterable[str], flag: str) -> set[int]:
        """Return the positions of several columns, each of which may be a list with commas."""
        found: set[int] = set()
        for column in map(str, columns):
            for part in column.split(",") if self.lookup(column) is None else [column]:
                vector = {at for at, name in enumerate(self.names) if name.startswith(f"{part}[")}
                is_vector = f"{part}[0]" in self.names and self.lookup(part) is None
                found |= vector if is_vector else {self.position(part.strip(), flag)}
        return found


def unnamed(position: int) -> str:
    return f"column {position + 1}"


def check_width(width: int) -> None:
    if width > MAX_TABLE_WIDTH:
        raise InputError(
            f"The table has {width:,} columns, and the limit is {MAX_TABLE_WIDTH:,}. "
            "Save it as NPZ or LIBSVM."
        )


def distinct_names(header: Sequence[Cell | None]) -> list[str]:
    """Name the blank cells of a header by position, and number the repeats of a name."""
    check_width(len(header))
    given = [cell_text(cell) or unnamed(position) for position, cell in enumerate(header)]
    names, seen, taken = [], Counter[str](), set(given)
    for name in given:
        seen[name] += 1
        while seen[name] > 1 and f"{name} ({seen[name]})" in taken:
            seen[name] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def frames_of(rows: Iterable[Sequence[Cell]], width: int) -> Iterator[Any]:
    rows = iter(rows)
    while batch := list(islice(rows, max(CHUNK_CELLS // width, 1))):
        yield pd.DataFrame(batch, dtype=object)
