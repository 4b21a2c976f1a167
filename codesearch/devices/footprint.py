"""What an integer model takes on its board, without a compiler.

The tables are counted. The code of each part was measured, with gcc -Os: `benchmarks/devices.py`
holds these figures to linked and emulated programs.
"""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import DEVICES, WITH_FLOATS
from codesearch.devices.integer_bank import IntegerBank
from codesearch.devices.layers import Hyperplanes, Layer

# For each of `DEVICES` in turn: the bytes of each part's code.
_CODE = {
    "frame": (260, 420, 760),
    "numbers": (160, 130, 300),
    "categories": (70, 70, 130),
    "hyperplanes": (90, 90, 200),
    "prototypes": (110, 100, 260),
}
# The instructions for one of each.
_WORK = {
    "class": (130, 100, 400),
    "number": (110, 110, 250),
    "knot": (4, 4, 8),
    "category": (20, 20, 40),
    "hyperplanes": (20, 16, 60),
    "prototypes": (40, 30, 150),
    "weight of hyperplanes": (8, 6, 30),
    "weight of prototypes": (10, 8, 30),
}
_FRAMES = 120, 120, 70  # bytes of stack for saved registers


@dataclass(frozen=True)
class Footprint:
    """Bytes of flash and of stack, and the instructions for one row with its probabilities."""

    device: str
    flash: int
    ram: int
    instructions: int

    @classmethod
    def of(cls, bank: IntegerBank, labels: Array) -> "Footprint":
        """The flash covers tables, labels, code, and what that needs of the compiler's library."""
        at, curves, n_numbers = DEVICES.index(bank.device), bank.curves, len(bank.spreads)
        parts = ["frame", *["numbers"] * bool(n_numbers), *["categories"] * bool(len(curves.marks))]
        code = sum(_CODE[name][at] for name in parts + [layer.kind for layer in bank.layers])
        data = sum(table.nbytes for table in tables_of(bank).values())
        counts = [("class", len(labels)), ("number", n_numbers), ("category", len(curves.sources))]
        counts += [("knot", n_numbers * (curves.n_pieces - 1))]
        for layer in bank.layers:
            counts += [(layer.kind, layer.width), (f"weight of {layer.kind}", layer.weights.size)]
        widths = curves.width + sum(layer.width for layer in bank.layers) + len(labels)
        ram = 2 * (widths + bank.n_features * (bank.device == WITH_FLOATS)) + _FRAMES[at]
        flash = code + data + len(labels) * label_width(labels)
        return cls(bank.device, flash, ram, sum(_WORK[name][at] * count for name, count in counts))


def label_width(labels: Array) -> int:
    """The bytes of the longest, with its closing zero."""
    return 1 + max(len(str(label).encode(errors="replace")) for label in labels.tolist())


def tables_of(bank: IntegerBank) -> dict[str, Array]:
    """All that the header stores, but the labels."""
    curves, tables = bank.curves, dict[str, Array]()
    if len(curves.knots):
        tables |= {"knots": curves.knots, "levels": curves.levels}
    if (curves.positions != np.arange(len(curves.positions))).any():
        tables["positions"] = curves.positions.astype(np.min_scalar_type(bank.n_features))
    if len(curves.marks):
        tables["sources"] = curves.sources.astype(np.min_scalar_type(bank.n_features))
        tables |= {"counts": curves.counts.astype(np.uint8), "marks": curves.marks}
    if bank.device == WITH_FLOATS:
        tables["units"] = np.column_stack(bank.scaling).astype(np.float32)
    for number, layer in enumerate(bank.layers, 1):
        tables |= {f"weights{number}": layer.weights, f"terms{number}": _terms(layer)}
    return tables


def _terms(layer: Layer) -> Array:
    return layer.biases if isinstance(layer, Hyperplanes) else layer.gains
