"""The form of the coders' work list, which `review` writes and `update` reads."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from codesearch.data.dataset import Layout
from codesearch.files.formats.cells import name_key
from codesearch.files.writing import ColumnStyle, write_table

N_SUGGESTIONS = 5
_MARKS = "suggestion 1", "percent 1"  # the columns by which a work list is known


def is_work_list(names: Collection[str]) -> bool:
    """From a table's header."""
    return set(_MARKS) <= set(map(name_key, names))


def coders_column(features: Sequence[str], layout: Layout) -> str:
    """The name of the training file's labels, if it had one."""
    return _free(layout.get("target") if layout.get("header") else None, features)


def write_work_list(
    path: str,
    features: Sequence[str],
    layout: Layout,
    lines: Iterable[tuple[Sequence[Any], int, Sequence[tuple[Any, str, float]]]],
    n_suggestions: int,
    has_titles: bool,
) -> str:
    """A line has the features, their count and the suggestions. Gives the coders' column."""
    lines, coders = list(lines), coders_column(features, layout)
    lengths = [
        max((len(str(row[at] or "")) for row, _, _ in lines), default=0)
        for at in range(len(features))
    ]
    columns = {
        name: ColumnStyle(min(max(length, len(name)) + 3, 40))
        for name, length in zip(features, lengths, strict=True)
    }
    columns[_free("count", [*columns, coders])] = ColumnStyle(8)
    columns[coders] = ColumnStyle(14, is_input=True)
    for rank in range(1, n_suggestions + 1):
        parts = {"suggestion": 14, **({"title": 34} if has_titles else {}), "percent": 11}
        columns |= {
            _free(f"{part} {rank}", columns): ColumnStyle(width) for part, width in parts.items()
        }

    def cells(code: Any, title: str, probability: float) -> list[Any]:
        if code is None:
            return [None] * (2 + has_titles)
        return [str(code), *[title] * has_titles, round(100 * probability, 1)]

    rows = (
        [*row, count, None, *(cell for one in own for cell in cells(*one))]
        for row, count, own in lines
    )
    write_table(path, list(columns), rows, list(columns.values()))
    return coders


def _free(name: str | None, taken: Collection[str]) -> str:
    name = name or "code"
    while name_key(name) in map(name_key, taken):
        name += "_"
    return name
