"""What both formats are written from: steps that read one buffer and constant tables."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.model.rounding import row_bytes

FEATURES, ROWS, MARGINS, LOSSES = "features", "rows", "margins", "losses"  # buffers
LARGEST = 1e15  # Rows and margins are held below it, so that their squares are finite.


class NotExportable(InputError):
    """Some part of the model exists only as Python code."""


@dataclass(frozen=True, eq=False)
class Step:
    """Writes `width` numbers to the buffer `target`, from `offset` on.

    A table has the type that it is stored in. A sparse one is stored with its zeros.
    """

    kind: str
    source: str
    target: str
    width: int
    tables: dict[str, Rows] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    offset: int = 0

    @property
    def size(self) -> int:
        """The bytes of its tables."""
        return bytes_of(self.tables)


def bytes_of(tables: dict[str, Rows]) -> int:
    """As they are stored."""
    return sum(math.prod(one.shape) * one.dtype.itemsize for one in tables.values())


def floats(**tables: Any) -> dict[str, Rows]:
    """Those that are given, in single precision."""
    return {name: one.astype(np.float32) for name, one in tables.items() if one is not None}


def indices(**tables: Array) -> dict[str, Rows]:
    """Each in the narrowest type that holds it."""
    return {
        name: one.astype(np.min_scalar_type(one.max(initial=0))) for name, one in tables.items()
    }


def plane_tables(weights: Array, biases: Array | None, is_int8: bool) -> dict[str, Rows]:
    """One hyperplane in each row."""
    if not is_int8:
        return floats(weights=weights, biases=biases)
    steps, scales = row_bytes(weights)
    return {"weights": steps} | floats(scales=scales, biases=biases)


def affine(
    source: str, target: str, weights: Array, biases: Array | None = None, is_int8: bool = False
) -> Step:
    """weights @ source + biases. It is stored input by input, so that its loop has no chain."""
    tables = plane_tables(weights, biases, is_int8)
    return Step("affine", source, target, len(weights), tables | {"weights": tables["weights"].T})
