"""Turns the columns of a table into a DataFrame of numbers and text."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.id_names import has_id_name
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import CATEGORY, TEXT
from codesearch.files.formats.cells import (
    MISSING_TEXT,
    THOUSANDS_POINT,
    cell_kind,
    cell_number,
    cell_text,
    decimal_mark,
    point_is_doubtful,
)
from codesearch.files.notes import left_out_note
from codesearch.files.table import Table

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


def training_features(
    table: Table, frame: Any, positions: list[int], options: ReadOptions, notes: list[str]
) -> tuple[Any, dict[int, str]]:
    """Give each column its type. Also return what the user said of those that are left."""
    kept = options.said(table.positions)
    as_text = {at for at in kept if kept[at] in (TEXT, CATEGORY)} | table.declared_text
    features = {}
    for at in positions:
        name, reason = table.names[at], None if at in kept else table.left_out.get(at)
        if reason is None:
            literal = table.is_arff and at in table.declared_text
            values = (
                column_texts(frame[at], (), literal)
                if at in as_text
                else _typed(frame[at], name, table, bool(options.use) and at not in kept)
            )
            reason = "it is empty" if at not in kept and values.isna().all() else None
        if reason:
            notes.append(left_out_note(f"{name!r}: {reason}"))
        else:
            features[at] = values
    X = pd.DataFrame({table.names[at]: values for at, values in features.items()})
    return X.reset_index(drop=True), {i: kept[at] for i, at in enumerate(features) if at in kept}


def _typed(column: Any, name: str, table: Table, is_unused: bool) -> Any:
    if holds_numbers(column):
        remedy = ", or give the column to --drop, --category or --text"
        try:
            return pd.Series(column_numbers(column, name, table.decimal, remedy), column.index)
        except InputError:
            if not (is_unused or has_id_name(name)):  # IDs such as 17b are no typing errors
                raise
    return column_texts(column)


def model_features(
    table: Table, frame: Any, model: Preprocessor, positions: list[int], subject: dict[str, int]
) -> Any:
    """Return a fitted model's features, each with the name and type it had in training."""
    as_text = {*model.worded, *model.ignored}
    columns = {
        model.feature_names[place] if model.feature_names else place: (
            column_texts(frame[at], model.categories.get(place, ()))
            if place in as_text
            else column_numbers(frame[at], table.names[at], table.decimal)
        )
        for place, at in enumerate(positions)
    }
    columns |= {name: None if at < 0 else column_texts(frame[at]) for name, at in subject.items()}
    return pd.DataFrame(columns, index=frame.index)
