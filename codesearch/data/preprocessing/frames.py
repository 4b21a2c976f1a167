"""Tell a DataFrame's numbers from its text, and read the numbers."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def is_text(column: Any, parse_strings: bool) -> bool:
    """Tell whether a column holds categories. With `parse_strings`, "1.5" counts as a number."""
    if column.dtype.kind in "biuf":
        return False
    if column.dtype.kind in "mM":
        raise InputError(
            f"Feature {column.name!r} holds dates or durations that this model cannot use: a "
            "plain one takes none, and dates must go round a year, two weeks or two days. Convert "
            "it to a number, or drop it."
        )
    if column.dtype.name == "category":
        return True
    if not parse_strings and any(isinstance(value, str) for value in column.array):
        return True
    try:
        column_numbers(column)
    except InputError:
        return True
    return False


def column_numbers(column: Any) -> Array:
    """Return a column as float64, with NaN for what is missing."""
    if column.dtype.kind in "biuf":
        return column.to_numpy(dtype=np.float64, na_value=np.nan)
    values = column.astype(object).to_numpy(na_value=np.nan, copy=True)
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError):
        return np.array([_number(value, column.name) for value in values])


def _number(value: Any, feature: Any) -> float:
    try:
        return float(TRUTH_VALUES.get(str(value).strip().lower(), value))
    except (TypeError, ValueError):
        raise InputError(
            f"Feature {feature!r} held numbers in training, but now holds {value!r}. "
            "Correct the value, or leave it empty to have it filled in."
        ) from None


def frame_numbers(frame: Any) -> Array:
    """Return a DataFrame's values as a new float64 array."""
    if all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
        return frame.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
    return np.column_stack([column_numbers(column) for _, column in frame.items()])
