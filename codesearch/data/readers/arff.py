"""Read Weka's ARFF text, which is laxer in practice than SciPy's reader allows."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from codesearch.core.errors import InputError
from codesearch.data.formats import files
from codesearch.data.readers.table import Table, distinct_names, frames_of

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
ATTRIBUTE = re.compile(rf"@attribute\s+({QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
COMMA_CELL = re.compile(rf"(?:^|,)\s*({QUOTED}|[^,]*)\s*")
SPACED_CELL = re.compile(rf"{QUOTED}|[^\s,]+")
UNTIL_COMMENT = re.compile(rf"(?:{QUOTED}|[^%]|(?<=\S)%)*")


def is_arff(lines: list[str]) -> bool:
    return any(line.lstrip()[:10].lower() == "@attribute" for line in lines)


def arff_table(path: Path, encoding: str | None) -> Table:
    names, kinds = [], []
    for number, line in _lines(path, encoding):
        if line.lower().startswith("@data"):
            break
        if attribute := ATTRIBUTE.match(line):
            names.append(_unquoted(attribute[1]))
            kinds.append(attribute[2])
            if attribute[2].lower().startswith("relational"):
                raise InputError(f"Line {number} of {path} nests a table. Flatten it first.")
    else:
        raise InputError(f"{path} has no @data line. Check that it was saved in full.")
    # What a sparse row leaves out is zero, or the first value of a nominal attribute.
    defaults = [_cells(kind.strip("{}"), 0)[0] if kind[0] == "{" else "0" for kind in kinds]
    rows = partial(_rows, path, encoding, number, defaults)
    return Table(
        distinct_names(names),
        True,
        list(islice(rows(), 20)),
        lambda _: frames_of(rows(), len(names)),
        declared_text={at for at, kind in enumerate(kinds) if kind[0] == "{"},
        label_is_last=True,
        check_size=partial(files.check_text_size, path, len(names)),
    )


def _lines(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    number = 0
    with files.open_text(path, encoding) as stream:
        while lines := files.read_lines(stream, 2**18):
            for line in lines:
                number += 1
                if "%" in line and (content := UNTIL_COMMENT.match(line)):
                    line = content[0]
                if line.strip() and not line.startswith("```"):
                    yield number, line.strip()


def _rows(path: Path, encoding: str | None, start: int, defaults: list[str]) -> Iterator[list[str]]:
    width = len(defaults)
    for number, line in _lines(path, encoding):
        if number > start:
            row = _sparse_cells(line, defaults) if line[0] == "{" else _cells(line, width)
            if len(row) != width:
                raise InputError(
                    f"Line {number} of {path} does not give one value for each of the {width} "
                    f"attributes: {line[:60]!r}. Correct or remove it."
                )
            yield row


def _cells(line: str, width: int) -> list[str]:
    cells = COMMA_CELL.findall(line) if "'" in line or '"' in line else line.split(",")
    if len(cells) == width + 1 and not cells[-1].strip():
        cells.pop()
    elif len(cells) < width:
        cells = SPACED_CELL.findall(line) if len(cells) == 1 else cells
    return list(map(_unquoted, cells))


def _sparse_cells(line: str, defaults: list[str]) -> list[str]:
    row, words = list(defaults), SPACED_CELL.findall(line.strip("{}"))
    if len(words) % 2:
        return []
    for index, value in zip(words[::2], words[1::2], strict=True):
        if not index.isdecimal() or int(index) >= len(row):
            return []
        row[int(index)] = _unquoted(value)
    return row


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1])
    return cell
