"""Read one column of a table as numbers or as text."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.data.formats.cells import (
    MISSING_TEXT,
    THOUSANDS_POINT,
    cell_kind,
    cell_number,
    cell_text,
    decimal_mark,
    point_is_doubtful,
)

# More distinct numbers than this are measurements, not codes such as 2, 4 and "more".
MAX_NUMBER_CODES = 10


def _distinct(column: Any) -> tuple[Array, list[Any]]:
    """Return each row's place in a list of the distinct cells, which ends with the empty one."""
    codes, cells = pd.factorize(column.to_numpy(dtype=object))
    return codes, [*cells, ""]


def _plain_numbers(column: Any, decimal: str | None) -> Array | None:
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64)
    if decimal == ",":
        return None
    try:
        return pd.to_numeric(column).to_numpy(dtype=np.float64)
    except (ValueError, TypeError, OverflowError):
        return None


def holds_numbers(column: Any) -> bool:
    """Tell whether a column is meant as numbers, even if a few of its cells are mistyped."""
    if _plain_numbers(column, None) is not None:
        return True
    codes, cells = _distinct(column)
    kinds = np.array(list(map(cell_kind, cells)))
    n_words, n_numbers = (int(np.sum((kinds == kind)[codes])) for kind in ("word", "number"))
    if n_words == 0 or n_numbers <= n_words:
        return n_words == 0 and (n_numbers > 0 or not column_texts(column).notna().any())
    numbers = [cell_number(cells[at]) or 0.0 for at in np.flatnonzero(kinds == "number")]
    return n_words == 1 or len(numbers) > MAX_NUMBER_CODES or any(value % 1 for value in numbers)


def column_numbers(column: Any, name: str, decimal: str | None, remedy: str = "") -> Array:
    """Return a column as float64. Its index gives the row numbers for messages."""
    if decimal is None and column.dtype.kind == "O":
        codes, cells = _distinct(column)
        if point_is_doubtful(cells) and not (decimal := decimal_mark(cells)):
            place = next(at for at, c in enumerate(cells) if THOUSANDS_POINT.fullmatch(str(c)))
            raise InputError(
                f"{_describe(column, name, int(np.argmax(codes == place)))}, among whole numbers. "
                "Give --decimal , if the point marks thousands, and --decimal . if it does not."
            )
    numbers = _plain_numbers(column, decimal)
    if numbers is None:
        codes, cells = _distinct(column)
        values = [cell_number(cell, decimal) for cell in cells]
        if None in values:
            place = values.index(None)
            where = _describe(column, name, int(np.argmax(codes == place)))
            if cell_kind(cells[place]) == "number":
                raise InputError(
                    f"{where}, and the decimal mark is unclear. Give --decimal . or --decimal , "
                    "and write all numbers that way."
                )
            raise InputError(f"{where}, which is not a number. Correct or empty the cell{remedy}.")
        numbers = np.array(values, dtype=np.float64)[codes]
    if np.isinf(numbers).any():
        where = _describe(column, name, int(np.argmax(np.isinf(numbers))))
        raise InputError(f"{where}, which is infinity. Give a finite number, or empty the cell.")
    return numbers


def _describe(column: Any, name: str, at: int) -> str:
    cell = cell_text(column.iloc[at])[:60]
    return f"Data row {column.index[at] + 1:,} of column {name!r} holds {cell!r}"


def column_texts(column: Any, categories: Collection[str] = (), literal: bool = False) -> Any:
    """Return cleaned text, spelled as in `categories`. If `literal`, NA and its like are text."""
    codes, cells = _distinct(column)
    spelled: dict[str, str | None] = dict.fromkeys([""] if literal else MISSING_TEXT)
    spelled |= {cell_text(category): category for category in categories}
    texts = [spelled.get(text, text) for text in map(cell_text, cells)]
    return pd.Series(np.array(texts, dtype=object)[codes], index=column.index, dtype=object)
