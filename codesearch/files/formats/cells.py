"""What one cell of a table means, and how its text is kept from running as a formula."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

from codesearch.data.preprocessing.inputs import TRUTH_VALUES

# Apostrophes already in front are matched too, so that `original_text` can undo the escape.
FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")
SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Workbooks hold true numbers; text files hold only text.
Cell: TypeAlias = str | float

MISSING_TEXT = frozenset({"", "?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})
MISSING_NUMBER = re.compile(
    r"|[?.-]|--|n/?a|n\.a\.|<na>|-?nan|null|none|missing|#n/a|#[a-z/0]+[!?]", re.IGNORECASE
)
LABEL_NAMES = frozenset({"class", "classes", "label", "labels", "target", "y"})
INVISIBLE = str.maketrans("\xa0\u202f", "  ", "\ufeff\u200b\u200e\u200f")
SIGNS = str.maketrans("−–—‐’", "----'")
UNITS = str.maketrans("", "", "$€£¥%")
NUMBER_STYLES = {
    decimal: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{marks}]\d{{3}})+|\d+|(?=[{decimal}]\d))"
        rf"([{decimal}]\d*)?([eE][-+]?\d+)?"
    )
    for decimal, marks in {".": ", '", ",": ". '"}.items()
}
# The commonest numbers, less those such as 1.234 whose point might mark thousands.
PLAIN_DECIMAL = re.compile(r"-?[0-9]+(\.([0-9]{1,2}|[0-9]{4,}))?")
THOUSANDS_POINT = re.compile(r"\s*[-+−]?[1-9]\d{0,2}\.\d{3}\s*")
INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
ACCOUNTANTS_MINUS = re.compile(r"\(([\d.,' ]+)\)|([\d.,' ]+)-")


def spreadsheet_text(value: Any) -> str:
    """Return a cell's text, behind an apostrophe if a spreadsheet would run it as a formula."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    return f"'{value}" if _needs_escape(value) else str(value)


def original_text(cell: str) -> str:
    """Undo `spreadsheet_text`."""
    return cell[1:] if cell.startswith("'") and _needs_escape(cell[1:]) else cell


def _needs_escape(text: str) -> bool:
    return bool(FORMULA.match(text)) and not SIGNED_NUMBER.fullmatch(text)


def cell_text(cell: Any) -> str:
    """Return a cell as typed, without stray spaces and with accents in one form."""
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    text = "" if cell is None else str(cell)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(INVISIBLE))
    return text.strip()


def name_key(name: str) -> str:
    """Return the form in which column names are compared."""
    return " ".join(cell_text(name).casefold().split())


def readings(cell: Any) -> dict[str, float]:
    """Return the cell's value under each decimal mark that makes it a number. NaN is missing."""
    if not isinstance(cell, str):
        return dict.fromkeys(NUMBER_STYLES, math.nan if cell is None else float(cell))
    if PLAIN_DECIMAL.fullmatch(cell):
        return {".": float(cell)} if "." in cell else dict.fromkeys(NUMBER_STYLES, float(cell))
    text = unicodedata.normalize("NFKC", cell_text(cell)).translate(SIGNS)
    if MISSING_NUMBER.fullmatch(text):
        return dict.fromkeys(NUMBER_STYLES, math.nan)
    text = text.translate(UNITS).strip()
    if INFINITY.fullmatch(text):
        return dict.fromkeys(NUMBER_STYLES, float(text))
    if negative := ACCOUNTANTS_MINUS.fullmatch(text):
        text = "-" + (negative[1] or negative[2])
    return {
        decimal: float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))
        for decimal, style in NUMBER_STYLES.items()
        if style.fullmatch(text)
    }


def cell_number(cell: Any, decimal: str | None = None) -> float | None:
    """Return a cell's number, NaN if it is missing, or None if it is no clear number."""
    values = readings(cell)
    if not values:
        return TRUTH_VALUES.get(cell_text(cell).lower())
    if decimal is not None:
        return values.get(decimal)
    if len(values) == 2 and "," in str(cell) and values["."] != values[","]:
        return None  # 1,234
    return next(iter(values.values()))


def cell_kind(cell: Cell) -> str:
    """Return "number", "word" or "missing"."""
    values = list(readings(cell).values())
    if not values:
        return "number" if cell_text(cell).lower() in TRUTH_VALUES else "word"
    return "missing" if math.isnan(values[0]) else "number"


def decimal_mark(cells: Iterable[Cell]) -> str | None:
    """Return the decimal mark that the cells prove, or None if they prove neither or both."""
    marked = {cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell)}
    proved = {next(iter(values)) for values in map(readings, marked) if len(values) == 1}
    return proved.pop() if len(proved) == 1 else None


def point_is_doubtful(cells: Collection[Any]) -> bool:
    """Tell whether a column has a number such as 2.683 beside one such as 980."""
    pointed = any(isinstance(cell, str) and THOUSANDS_POINT.fullmatch(cell) for cell in cells)
    return pointed and any(cell_text(cell).lstrip("-").isdecimal() for cell in cells)


def n_filled(row: Iterable[Cell]) -> int:
    return sum(bool(cell_text(cell)) for cell in row)


def counts_up(cells: Iterable[Cell]) -> bool:
    """Tell whether the cells are 0, 1, 2, ... or 1, 2, 3, ..."""
    texts = list(map(cell_text, cells))
    return any(texts == [str(at + first) for at in range(len(texts))] for first in (0, 1))
