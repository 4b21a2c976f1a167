"""Split lines of text into cells, finding the separator."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from codesearch.core.errors import InputError
from codesearch.files.formats.cells import cell_kind, name_key
from codesearch.files.formats.text import MAX_LINE_LENGTH

SPACES = " "
ONE_COLUMN = "\t"  # the separator that a cell is least likely to hold
SEPARATORS = ("\t", ";", "|", ",", SPACES)
_NAMED = {"tab": "\t", "\\t": "\t", "space": SPACES}
SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
SPACED_CELL = re.compile(r'"([^"]*)"|(\S+)')
SNIFFED_LINES = 200
SNIFFED_CELLS = 2_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_LENGTH))


def split_rows(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not a blank line, with the count of lines read up to its end."""
    rows: Iterator[tuple[int, list[str]]]
    if separator == SPACES:
        rows = enumerate(map(_split_at_spaces, lines), 1)
    else:
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = ((reader.line_num, row) for row in reader)
    for line, row in rows:
        if len(row) > 1 or "".join(row).strip():
            yield line, row


def split_row(lines: Iterator[str], separator: str) -> list[str]:
    """Read the next row. Raises csv.Error if a quoted cell runs on and does not end properly."""
    first = next(lines)
    if separator == SPACES:
        return _split_at_spaces(first)
    row = next(csv.reader([first.rstrip("\n") + "\n"], delimiter=separator, skipinitialspace=True))
    if row and row[-1].endswith("\n"):
        lines = chain([first], lines)
        return next(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))
    return row


def _split_at_spaces(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return [quoted or bare for quoted, bare in SPACED_CELL.findall(line)]


def take_separator(lines: list[str], names: Collection[str] = (), given: str | None = None) -> str:
    """Return the separator. A first line that only declares it is blanked.

    `names` are the keys of the columns that the table is known to have.
    """
    if lines and (declared := SEPARATOR_LINE.fullmatch(lines[0])):
        lines[0] = "\n"
        given = given or declared[1]
    if given is not None:
        if len(given := _NAMED.get(given.lower(), given)) != 1 or given in '"\r\n':
            raise InputError(f"The separator is {given!r}. Give one character, tab or space.")
        return given
    if lines and {name_key(lines[0].strip().strip('"'))} == set(names):
        return ONE_COLUMN
    rows = {separator: _sniffed_rows(lines, separator) for separator in SEPARATORS}
    widths = {separator: set(map(len, own)) for separator, own in rows.items()}
    if len(widths["\t"]) == 1 < min(widths["\t"]) and len(widths[SPACES]) > 1:
        del rows[SPACES]  # They are inside the cells that the tabs cut evenly.
    if any(len(widths[mark]) == 1 < min(widths[mark]) for mark in SEPARATORS[:-1]):
        # One mark cuts the first line as it does all others. Any that it lacks is inside the cells.
        rows = {mark: own for mark, own in rows.items() if own and len(own[0]) > 1}
    scores = {separator: _fitness(own, separator) for separator, own in rows.items()}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else ONE_COLUMN


def _sniffed_rows(lines: list[str], separator: str) -> list[list[str]]:
    try:
        rows = split_rows(lines[:SNIFFED_LINES], separator)
        return [row for _, row in rows if not row[0].startswith("#")]
    except csv.Error:
        return []


def _fitness(rows: list[list[str]], separator: str) -> float:
    """Reward rows of one width, and cells that come out as numbers."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() < len(rows) or not widths:
        return 0
    cells = [cell for row in rows[-20:] for cell in row if cell][-SNIFFED_CELLS:]
    n_numbers = sum(cell_kind(cell) == "number" and cell[0] != "," for cell in cells)
    fitness = max(widths.values()) / len(rows) + n_numbers / max(len(cells), 1)
    if separator != SPACES:
        return fitness
    if 2 * max(widths.values()) < len(rows) and 2 * n_numbers < len(cells):
        return 0  # sentences
    # Spaces occur inside cells too, so they lose a tie, and lose if they leave cells uncut.
    uncut = any(set(cell) & set(",;|") and cell_kind(cell) == "word" for cell in cells)
    return fitness * (0.25 if uncut else 0.999)
