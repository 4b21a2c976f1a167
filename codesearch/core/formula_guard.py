"""Keeps a spreadsheet from running the text of a CSV file as a formula."""

import re
from typing import Any

# Apostrophes already in front are matched too, so that `original_text` can undo the escape.
FORMULA = re.compile(r"'*(\s*[-=+@]|[\t\r])")
SIGNED_NUMBER = re.compile(r"[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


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
