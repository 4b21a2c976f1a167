"""Read Weka's ARFF text. The libraries for it refuse many published files."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any

from codesearch.core.errors import InputError
from codesearch.files.formats.text import TextFile
from codesearch.files.table import Table, distinct_names, frames_of

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({QUOTED}|[^\s{{]+)\s*(\{{.*(?:,|\}}.*)|\w.*|)")
COMMA_CELL = re.compile(rf"(?:^|,)\s*({QUOTED}|[^,]*)\s*")
SPACED_CELL = re.compile(rf"{QUOTED}|[^\s,]+")
UNTIL_COMMENT = re.compile(rf"(?:(?<!\w)(?:{QUOTED})|[^%])*")
WEIGHT = re.compile(r"(?<=[\s,}])\{\s*([^\s{}]+)\s*\}$")
ESCAPES = {"t": "\t", "n": "\n", "r": "\r"}
_OWN_DATE_FORMAT = re.compile(r"""(?i:date)\s+(?!["']?yyyy-MM-dd|\s|$)""")
_OTHER_DATES = "it holds dates in a format other than yyyy-MM-dd"


def is_arff(lines: list[str]) -> bool:
    return any(line.lstrip()[:10].lower() == "@attribute" for line in lines)


def arff_table(text: TextFile) -> Table:
    names, kinds = [], []
    for number, line in _lines(text):
        if line.lower().startswith("@data"):
            break
        if is_arff([line]):
            attribute = ATTRIBUTE.fullmatch(line)
            if not attribute or attribute[2].lower().startswith("relational"):
                raise InputError(
                    f"Line {number} of {text.path} is no numeric, nominal, string or date "
                    f"attribute: {line[:60]!r}. Flatten a relational one, and quote any % sign."
                )
            names.append(_value(attribute[1]))
            kinds.append(attribute[2])
    else:
        raise InputError(f"{text.path} has no @data line. Check that it was saved in full.")
    # What a sparse row leaves out is zero, or the first value of a nominal attribute.
    defaults = [_cells(kind.strip("{}"), 2)[0] if kind[:1] == "{" else "0" for kind in kinds]
    rows = partial(_rows, text, number, defaults)
    return Table(
        distinct_names(names),
        True,
        [row[:-1] for row in islice(rows(), 20)],
        lambda _: frames_of(rows(), len(names)),
        decimal=".",
        declared_text={at for at, kind in enumerate(kinds) if re.match(r"(?i)\{|string", kind)},
        left_out={
            at: _OTHER_DATES for at, kind in enumerate(kinds) if _OWN_DATE_FORMAT.match(kind)
        },
        is_arff=True,
        check_size=partial(text.check_size, len(names)),
    )


def _lines(text: TextFile) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(text.lines(), 1):
        if "%" in line and (content := UNTIL_COMMENT.match(line)):
            line = content[0]
        if line.strip():
            yield number, line.strip()


def _rows(text: TextFile, start: int, defaults: list[Any]) -> Iterator[list[Any]]:
    """Yield each row's values, with None for a missing one, and then its weight or None."""
    width = len(defaults)
    for number, line in _lines(text):
        if number > start:
            weight = WEIGHT.search(line) if line[-1] == "}" else None
            values = line[: weight.start()].rstrip(", \t") if weight else line
            row = _sparse_cells(values, defaults) if line[0] == "{" else _cells(values, width)
            if len(row) != width:
                raise InputError(
                    f"Line {number} of {text.path} does not give one value for each of the "
                    f"{width} attributes: {line[:60]!r}. Correct or remove it."
                )
            yield [*row, weight[1] if weight else None]


def _cells(line: str, width: int) -> list[str | None]:
    cells = COMMA_CELL.findall(line) if "'" in line or '"' in line else line.split(",")
    if len(cells) == width + 1 and not cells[-1].strip():
        cells.pop()
    elif len(cells) < width:
        cells = SPACED_CELL.findall(line) or cells
    return list(map(_value, cells))


def _sparse_cells(line: str, defaults: list[Any]) -> list[Any]:
    row, words = list(defaults), SPACED_CELL.findall(line.strip("{}"))
    if len(words) % 2 or not all(at.isdecimal() and float(at) < len(row) for at in words[::2]):
        return []
    for index, value in zip(words[::2], words[1::2], strict=True):
        row[int(index)] = _value(value)
    return row


def _value(cell: str) -> str | None:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", lambda escape: ESCAPES.get(escape[1], escape[1]), cell[1:-1])
    return None if cell == "?" else cell
