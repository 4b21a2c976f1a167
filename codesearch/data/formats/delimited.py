"""Split lines of text into cells, finding the separator."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain

from codesearch.data.formats.cells import cell_kind
from codesearch.data.formats.text import MAX_LINE_LENGTH

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)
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


def take_separator(lines: list[str]) -> str:
    """Return the separator. A first line that only declares it is blanked."""
    if lines and (declared := SEPARATOR_LINE.fullmatch(lines[0])):
        lines[0] = "\n"
        return declared[1]
    scores = {separator: _fitness(lines[:SNIFFED_LINES], separator) for separator in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best] else "\t"


def _fitness(lines: list[str], separator: str) -> float:
    """Reward rows of one width, and cells that come out as numbers."""
    try:
        rows = [row for _, row in split_rows(lines, separator) if not row[0].startswith("#")]
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if 2 * widths.total() < len(rows) or not widths:
        return 0
    cells = [cell for row in rows[-20:] for cell in row if cell][-SNIFFED_CELLS:]
    n_numbers = sum(cell_kind(cell) == "number" and cell[0] != "," for cell in cells)
    fitness = max(widths.values()) / len(rows) + n_numbers / max(len(cells), 1)
    if separator != SPACES:
        return fitness
    # Spaces occur inside cells too, so they lose a tie, and lose if they leave cells uncut.
    uncut = any(set(cell) & set(",;|") and cell_kind(cell) == "word" for cell in cells)
    return fitness * (0.25 if uncut else 0.999)
