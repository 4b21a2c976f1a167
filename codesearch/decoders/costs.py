"""A table of what each confusion costs."""

from typing import Any

import numpy as np

from codesearch.codes.matrix import rows_by_name
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError


def cost_table(costs: Any, labels: Array) -> Array | None:
    """True classes × answers, in the order of `labels`. A DataFrame is matched by its names."""
    if costs is None:
        return None
    try:
        table = np.asarray(costs, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("The costs must be a square table of numbers.") from None
    if hasattr(costs, "columns") and type(costs.index).__name__ != "RangeIndex":
        rows = rows_by_name(list(costs.index), labels, "cost table")
        table = table[np.ix_(rows, rows_by_name(list(costs.columns), labels, "cost table"))]
    if table.shape != (len(labels), len(labels)):
        raise InputError(
            f"The cost table has shape {table.shape}, and there are {len(labels)} classes. "
            "Give a row for each true class and a column for each answer."
        )
    if not np.isfinite(table).all() or (table < 0).any() or not table.any():
        raise InputError("Costs must be finite, not negative, and not all zero.")
    return table
