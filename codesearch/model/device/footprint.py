"""What an integer model takes on its board, without a compiler.

The tables are counted. The code of each part was measured, with gcc -Os: `device_footprints.py`
in the benchmarks fits these figures, and holds them to linked and emulated programs.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import DEVICES, WITH_FLOATS
from codesearch.model.device.bank import IntegerBank
from codesearch.model.device.layers import Hyperplanes, Layer

# For each of `DEVICES` in turn: the bytes of each part's code. Constants change them a little, so
# the frame has room for the worst that was seen, and some more. A Cortex-M4's is that without
# hardware floats, which is 190 bytes longer.
_CODE = {
    "frame": (385, 855, 1163),
    "knots": (118, 110, 318),
    "pieces": (45, 52, 82),
    "positions": (12, 17, 52),
    "marks": (86, 68, 128),
    "hyperplanes": (87, 97, 209),
    "packed": (15, 20, 33),
    "L1": (130, 130, 215),
    "L2": (104, 105, 233),
}
# The instructions for each round of a loop; on AVR, the cycles.
_WORK = {
    "frame": (40, 56, 656),
    "classes": (112, 103, 708),
    "numbers": (100, 116, 337),
    "pieces": (4.2, 3.7, 15.2),
    "marks": (21, 23, 56),
    "hyperplanes": (22, 16, 79),
    "prototypes": (35, 27, 311),
    "hyperplanes weights": (9, 5, 62.7),
    "packed weights": (16, 12, 138),  # for a pair
    "L1 weights": (12.3, 8.5, 34.1),
    "L2 weights": (10.2, 6, 76),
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
    ) + Counter(pieces=bool(len(curves.knots) and curves.n_pieces > 1), packed=bank.is_packed)


def steps_of(bank: IntegerBank) -> Counter[str]:
    """How often each loop runs for one row."""
    curves, n_numbers = bank.curves, len(bank.curves.knots)
    steps = Counter(frame=1, classes=bank.layers[-1].width, numbers=n_numbers)
    steps.update(pieces=n_numbers * (curves.n_pieces - 1), marks=len(curves.sources))
    for layer in bank.layers:
        kind = "packed" if bank.is_packed and isinstance(layer, Hyperplanes) else _kind_of(layer)
        steps.update({layer.kind: layer.width, f"{kind} weights": layer.stored.size})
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
        tables |= {f"weights{number}": layer.stored, f"terms{number}": _terms(layer)}
    return tables


def _kind_of(layer: Layer) -> str:
    return layer.kind if isinstance(layer, Hyperplanes) else f"L{layer.power}"


def _terms(layer: Layer) -> Array:
    return layer.biases if isinstance(layer, Hyperplanes) else layer.gains
