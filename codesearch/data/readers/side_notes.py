"""Find a legend or other notes that stand beside a table, past an empty column."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import groupby, islice
from typing import Any

from codesearch.data.formats.cells import Cell, cell_text, name_key

Row = Sequence[Cell]


def has_short_block(rows: Sequence[Row]) -> bool:
    """Tell whether empty, unnamed columns part the rows into blocks, of which one ends early."""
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
