"""Read the columns of a DataFrame as numbers or as categories."""

from collections import defaultdict
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

MAX_CATEGORIES = 100
TRUTH_VALUES = {"true": 1.0, "false": 0.0}


def is_text(column: Any, parse_strings: bool) -> bool:
    """Tell whether a column holds categories. With `parse_strings`, "1.5" counts as a number."""
    if column.dtype.kind in "biuf":
        return False
    if column.dtype.kind in "mM":
        raise InputError(
            f"Feature {column.name!r} holds dates or durations. Convert it to a number, "
            "such as days since a start, or drop it."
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
        return float(TRUTH_VALUES.get(str(value).lower(), value))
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


def category_name(value: Any) -> str:
    """Spell a value so that 1, 1.0 and "1" are one category."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def factorize(column: Any) -> tuple[Array, list[str]]:
    """Return each cell's code, which is −1 if it is missing, and the name of each code."""
    try:
        codes, values = column.factorize()
    except TypeError:  # unhashable cells, such as lists
        codes, values = column.map(str).factorize()
    return codes, [category_name(value) for value in values]


def frequent_categories(column: Any, weights: Array) -> list[str]:
    """Return, in sorted order, the categories that carry the most weight."""
    codes, names = factorize(column)
    sums = np.bincount(codes + 1, weights, minlength=len(names) + 1)[1:]
    totals: dict[str, float] = defaultdict(float)
    for name, weight in zip(names, sums, strict=True):
        if weight > 0:
            totals[name] += weight
    return sorted(sorted(totals, key=lambda name: (-totals[name], name))[:MAX_CATEGORIES])


def one_hot(column: Any, categories: list[str]) -> Array:
    """Mark each row's category. A missing or unseen one is all zeros.

    The marks are not scaled: two different categories lie √2 apart, which is the
    root-mean-square distance between two values of a standardised feature.
    """
    codes, names = factorize(column)
    place = {name: index for index, name in enumerate(categories)}
    places = np.array([*(place.get(name, -1) for name in names), -1])
    return places[codes][:, None] == np.arange(len(categories))
