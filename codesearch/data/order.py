"""The order of classes that have one."""

from typing import Any

import numpy as np

from codesearch.core.arrays import Array


def declared_positions(y: Any, labels: Array) -> Array | None:
    """Each label's place among the categories of an ordered Categorical or a Polars Enum."""
    dtype: Any = getattr(y, "dtype", None)
    if not getattr(dtype, "ordered", type(dtype).__name__ == "Enum"):
        return None
    places = {category: place for place, category in enumerate(dtype.categories)}
    return np.array([places[label] for label in labels.tolist()], dtype=np.float64)


def class_positions(labels: Array, declared: Array | None) -> Array | None:
    """Each class's place on a line: as declared, or its label as a number. None if neither."""
    if declared is not None:
        return declared
    try:
        numbers = labels.astype(np.float64)
    except (TypeError, ValueError):
        return None
    return numbers if np.isfinite(numbers).all() and len(set(numbers)) == len(numbers) else None
