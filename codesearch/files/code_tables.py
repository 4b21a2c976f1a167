"""Reads the small tables about codes: a scheme, a recoding, and a list of allowed codes."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing.inputs import as_pandas, is_frame, listed
from codesearch.data.scheme import Scheme, Successors, rows_with
from codesearch.files.formats.cells import cell_text, name_key
from codesearch.files.formats.files import file_format, reading
from codesearch.files.formats.text import TextFile
from codesearch.files.header import Expectation

Columns = dict[str, list[str]]


def read_scheme(source: Any) -> Scheme | None:
    """From a path or a data frame."""
    if source is None or isinstance(source, Scheme):
        return source
    rows, columns = _filled_rows(source, "The scheme", ["code"], ["parent", "title"])
    codes = columns["code"]
    if blank := [row for row, code in zip(rows, codes, strict=True) if not code]:
        raise InputError(f"Data row {blank[0]:,} of the scheme has no code. Give it one.")
    parents = columns["parent"] if any(columns.get("parent", ())) else None
    return Scheme.of(codes, parents, columns.get("title", [""] * len(codes)), rows)


def read_recoding(source: Any) -> Successors:
    """From a path, a data frame or a mapping. An old code has a row for each of its successors."""
    if isinstance(source, Mapping):
        lists = ((old, new if _is_several(new) else [new]) for old, new in source.items())
        pairs = [(cell_text(old), cell_text(one)) for old, new in lists for one in [*new] or [""]]
    else:
        rows, columns = _filled_rows(source, "The recoding", ["old", "new"], [])
        pairs = list(zip(columns["old"], columns["new"], strict=True))
        heirs = {old for old, new in pairs if new}
        if odd := [at for at, (old, new) in enumerate(pairs) if not new and old in heirs]:
            where = rows_with([pairs[at][0] for at in odd], [rows[at] for at in odd])
            raise InputError(
                f"The recoding retires a code that also has a successor: {where}. Keep one of the "
                "two."
            )
    successors: dict[str, list[str]] = {}
    for old, new in dict.fromkeys(pairs):
        if old:  # A code that is wholly new comes with the scheme.
            successors.setdefault(old, []).extend(filter(None, [new]))
    return successors


def read_allowed(path: str) -> tuple[str, ...]:
    """A column named code, or else the first. A file of codes alone needs no header."""
    columns = _columns(path, "no", ["code"])
    keys = ((cells, list(map(name_key, cells))) for cells in columns.values())
    named = [cells[own.index("code") + 1 :] for cells, own in keys if "code" in own]
    return tuple(filter(None, (named or list(columns.values()))[0]))


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _filled_rows(
    source: Any, title: str, needed: Sequence[str], optional: Sequence[str]
) -> tuple[list[int], Columns]:
    """The numbers of the rows that have any of these cells, and those cells."""
    given = _columns(source, "yes", [*needed, *optional])
    columns = {name_key(name): cells for name, cells in given.items()}
    if not columns.keys() >= {*needed} or (
        optional and len(columns) > 1 == len(columns.keys() & {*needed, *optional})
    ):
        rest = f", and {' or '.join(optional)} or both" * bool(optional)
        raise InputError(
            f"{title} has the columns {listed(list(given))}. Name its columns "
            f"{' and '.join(needed)}{rest}."
        )
    columns = {name: columns[name] for name in (*needed, *optional) if name in columns}
    rows = [at for at, cells in enumerate(zip(*columns.values(), strict=True)) if any(cells)]
    if not rows:
        raise InputError(f"{title} has no rows. Check that it is complete.")
    return [at + 1 for at in rows], {n: [own[at] for at in rows] for n, own in columns.items()}


def _columns(source: Any, header: str, names: Sequence[str]) -> Columns:
    """Each cell as it is spelled."""
    import pandas as pd

    from codesearch.files.table_formats import open_table

    if isinstance(source, str | PathLike):
        with reading(path := Path(source)):
            kind, expected = file_format(path), Expectation(header, frozenset(names))
            file = TextFile(path, None, []) if kind == "text" else kind
            table = open_table(path, file, ReadOptions(header=header), expected, [])
            table.check_size()
            chunks = list(table.chunks(range(len(table.names))))
        if not chunks:
            raise InputError(f"{path} has a header but no rows. Check that it is complete.")
        source = pd.concat(chunks).iloc[:, : len(table.names)].set_axis(table.names, axis=1)
    if not is_frame(source := as_pandas(source)):
        raise InputError(
            f"Cannot read codes from {type(source).__name__}. Give a path or a data frame."
        )
    cells = source.astype(object).where(source.notna(), None)
    return {str(name): list(map(cell_text, own)) for name, own in cells.items()}
