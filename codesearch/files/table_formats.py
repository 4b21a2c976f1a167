"""Open a table of any format."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from pathlib import Path

from codesearch.core.read_options import ReadOptions
from codesearch.files.arff import arff_table, is_arff
from codesearch.files.formats.cells import (
    decimal_mark,
    n_filled,
    name_key,
    original_text,
    point_is_doubtful,
)
from codesearch.files.formats.delimited import split_rows, take_separator
from codesearch.files.formats.text import TextFile
from codesearch.files.formats.workbook import sheet_rows
from codesearch.files.header import (
    Expectation,
    Row,
    cleared,
    find_heading,
    has_short_block,
    side_columns,
)
from codesearch.files.parquet import parquet_table
from codesearch.files.table import Table, frames_of
from codesearch.files.text_table import TextRows

SAMPLE_ROWS = 300
SAMPLE_CELLS = 30_000


def open_table(
    path: Path, kind: str | TextFile, options: ReadOptions, expected: Expectation, notes: list[str]
) -> Table:
    if kind == "parquet":
        return parquet_table(path)
    if not isinstance(kind, TextFile):
        cells = sheet_rows(path, options.sheet, "Choose one with --sheet.", notes)
        numbered: Iterable[tuple[int, Row]] = enumerate(cells, 1)
        all_rows: Callable[[], Iterable[Row]] = partial(iter, cells)
    elif is_arff(kind.opening):
        return arff_table(kind)
    else:
        separator = take_separator(kind.opening, expected.names, options.separator)
        lines = split_rows(kind.opening, separator)
        numbered = ((line, list(map(original_text, row))) for line, row in lines)
        all_rows = partial(_text_rows, kind, separator)
    opening = list(islice((pair for pair in numbered if n_filled(pair[1])), SAMPLE_ROWS))
    opening = opening[: max(SAMPLE_CELLS // len(opening[-1][1]), 10)] if opening else []
    aside = _columns_aside([row for _, row in opening], all_rows, options, expected)
    if aside:
        notes.append(
            f"Left out column(s) {', '.join(str(at + 1) for at in aside)}: a few cells beside the "
            "table, such as a legend. If they are data, delete the empty column next to them."
        )
        opening = [(line, cleared(row, aside)) for line, row in opening]
        opening = [pair for pair in opening if n_filled(pair[1])]
    rows = [row for _, row in opening]
    names, has_header, start = find_heading(rows, expected, notes)
    sample, width = rows[start:], len(names)
    decimal = options.decimal or decimal_mark(chain.from_iterable(sample))
    if decimal is None and expected.decimal:
        decimal = expected.decimal
        if any(mark in str(cell) for mark in {".", ","} - {decimal} for cell in chain(*sample)):
            notes.append(f"The decimal mark is {decimal!r} as in training; see --decimal.")
    skipped = opening[start - 1][0] if start else opening[0][0] - 1
    if not isinstance(kind, TextFile):
        body = cells[skipped:]
        if aside:
            body = [own for row in body if n_filled(own := cleared(row, aside)) or own == row]
        body = [row for row in body if expected.answered == "all" or n_filled(row)]
        return Table(names, has_header, sample, lambda _: frames_of(body, width), decimal)
    if not start:  # The first row may span several lines.
        skipped = max(skipped - "".join(map(str, rows[0])).count("\n"), 0)
    # Between commas, a point that every number of its column has is a decimal point.
    points = separator == "," and any("." in str(cell) for cell in chain(*sample))
    sure = points and not any(map(point_is_doubtful, zip(*sample, strict=False)))
    chunks = TextRows(
        kind, separator, decimal or ("." if sure else None), width, skipped, expected, notes, aside
    ).chunks
    check_size = partial(kind.check_size, width)
    return Table(names, has_header, sample, chunks, decimal, check_size=check_size)


def _text_rows(text: TextFile, separator: str) -> Iterable[Row]:
    return (row for _, row in split_rows(text.lines(), separator))


def _columns_aside(
    opening: list[Row],
    all_rows: Callable[[], Iterable[Row]],
    options: ReadOptions,
    expected: Expectation,
) -> list[int]:
    """Return the columns of any legend. If the opening suggests one, the whole file decides."""
    if not has_short_block(opening):
        return []
    flagged = [options.target, options.groups, options.row_weights]
    flagged += [*options.keep, *options.text, *options.category, *options.use, *options.drop]
    named = {name_key(part) for one in flagged if one for part in (one, *one.split(","))}
    aside = side_columns(all_rows, expected.names | named)
    if aside and (expected.names or expected.answered):
        # Without a header, a gap in a model's few rows may be a feature that they all lack.
        rows = [own for row in opening if n_filled(own := cleared(row, aside))]
        return aside if find_heading(rows, expected, [])[1] else []
    return aside
