"""What an integer model takes on its board, without a compiler.

The tables are counted. The code of each part was measured, with gcc -Os: `device_footprints.py`
in the benchmarks fits these figures, and holds them to linked and emulated programs.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import DEVICES, WITH_FLOATS
from codesearch.devices.integer_bank import IntegerBank
from codesearch.devices.layers import Hyperplanes, Layer

# For each of `DEVICES` in turn: the bytes of each part's code. Constants change them a little, so
# the frame has room for the worst that was seen, and some more.
_CODE = {
    "frame": (385, 639, 1173),
    "knots": (118, 116, 322),
    "pieces": (48, 53, 77),
    "positions": (9, 11, 51),
    "marks": (87, 72, 122),
    "hyperplanes": (86, 100, 216),
    "L1": (108, 115, 201),
    "L2": (96, 101, 222),
}
# The instructions for each round of a loop; on AVR, the cycles.
_WORK = {
    "frame": (46, 57, 768),
    "classes": (115, 101, 700),
    "numbers": (100, 116, 345),
    "pieces": (4.3, 3.8, 14.6),
    "marks": (21, 23, 53),
    "hyperplanes": (19, 16, 87),
    "prototypes": (35, 28, 316),
    "hyperplanes weights": (9, 5, 62.4),
    "L1 weights": (12.3, 8.5, 33.8),
    "L2 weights": (9.9, 5.8, 73.2),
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
        at = DEVICES.index(bank.device)
        code = sum(_CODE[name][at] * count for name, count in code_parts(bank).items())
        work = sum(_WORK[name][at] * count for name, count in steps_of(bank).items())
        ram = 2 * (bank.curves.width + sum(layer.width for layer in bank.layers) + len(labels))
        ram += (2 * bank.n_features + len(labels)) * (bank.device == WITH_FLOATS) + _FRAMES[at]
        return cls(bank.device, code + data_bytes(bank, labels), ram, round(work))


def code_parts(bank: IntegerBank) -> Counter[str]:
    """The functions that a header has, beside those of every header."""
    curves, tables = bank.curves, tables_of(bank)
    return Counter(
        [
            "frame",
            *map(_kind_of, bank.layers[:-1]),
            *tables.keys() & {"knots", "marks", "positions"},
        ]
    ) + Counter(pieces=bool(len(curves.knots) and curves.n_pieces > 1))


def steps_of(bank: IntegerBank) -> Counter[str]:
    """How often each loop runs for one row."""
    curves, n_numbers = bank.curves, len(bank.curves.knots)
    steps = Counter(frame=1, classes=bank.layers[-1].width, numbers=n_numbers)
    steps.update(pieces=n_numbers * (curves.n_pieces - 1), marks=len(curves.sources))
    for layer in bank.layers:
        steps.update({layer.kind: layer.width, f"{_kind_of(layer)} weights": layer.weights.size})
    return steps


def data_bytes(bank: IntegerBank, labels: Array) -> int:
    """Of the tables and the labels."""
    return sum(table.nbytes for table in tables_of(bank).values()) + len(labels) * label_width(
        labels
    )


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


def _kind_of(layer: Layer) -> str:
    return layer.kind if isinstance(layer, Hyperplanes) else f"L{layer.power}"


def _terms(layer: Layer) -> Array:
    return layer.biases if isinstance(layer, Hyperplanes) else layer.gains
