"""The shapes of an integer model, and the largest of each that fits a device."""

import bisect
import math
from dataclasses import dataclass, replace

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.names import AVR
from codesearch.model.device.bank import IntegerBank
from codesearch.model.device.footprint import Footprint
from codesearch.model.device.layers import MOST_UNITS, Hyperplanes, Layer, Prototypes
from codesearch.training.device.inputs import DeviceInputs
from codesearch.training.settings import Settings

HINGES, PROJECTION, L1, L2 = "hinges", "projection", "l1", "l2"  # the kinds of layer
ONE_LAYER = "one layer"
TWO_LAYERS = "two layers"
RBF = "RBF prototypes"
LAPLACIAN = "Laplacian prototypes"

_PIECES = 32, 16, 8, 4, 2, 1
_FEWEST_UNITS, _MOST_WEIGHTS, _FEWEST_AXES, _MOST_AXES = 2, 2**15 - 1, 8, 16
_FEW_WEIGHTS = 2000
_AVR_RAM = 640  # bytes beside the inputs, of an ATmega328's 2 KB


@dataclass(frozen=True)
class DeviceShape:
    """Curves of so many pieces, and then so many units of its family."""

    family: str
    n_pieces: int
    n_units: int = 0
    n_bits: int = 8  # of a hyperplane's weight

    def layers(self, n_inputs: int, n_classes: int) -> list[tuple[str, int]]:
        """The hidden ones, as their kinds and widths."""
        if self.family == RBF:
            axes = min(n_inputs, self.n_units, int(np.clip(n_classes, _FEWEST_AXES, _MOST_AXES)))
            return [(PROJECTION, axes), (L2, self.n_units)]
        kinds = {ONE_LAYER: [HINGES], TWO_LAYERS: [HINGES, HINGES], LAPLACIAN: [L1]}[self.family]
        return [(kind, self.n_units) for kind in kinds]

    def __str__(self) -> str:
        return f"{self.family} of {self.n_units}"


@dataclass(frozen=True)
class Room:
    """What the limits leave for a model of these inputs."""

    settings: Settings
    inputs: DeviceInputs
    labels: Array

    def largest(self, family: str, share: float, n_bits: int = 8) -> DeviceShape | None:
        """With curves that take up to this share of the room for tables. None if nothing fits."""
        least = self.footprint(DeviceShape(family, 1, _FEWEST_UNITS, n_bits)).flash
        spare = (
            share
            * ((self.settings.max_bytes or math.inf) - least)
            / max(1, len(self.inputs.spreads))
        )
        n_pieces = next((n for n in _PIECES if 3 * (n - 1) <= spare), 1)
        sizes = range(_FEWEST_UNITS, MOST_UNITS + 1)
        count = bisect.bisect_left(
            sizes, True, key=lambda n: self._is_over(DeviceShape(family, n_pieces, n, n_bits))
        )
        return DeviceShape(family, n_pieces, sizes[count - 1], n_bits) if count else None

    def is_cramped(self, shape: DeviceShape) -> bool:
        """Whether flash holds it to so few weights that more, and coarser ones, may do better."""
        bank, most = self._blank(shape), self.settings.max_cost or math.inf
        return bank.cost < min(_FEW_WEIGHTS, most / 2)

    def footprint(self, shape: DeviceShape) -> Footprint:
        """It follows from the shape alone."""
        return Footprint.of(self._blank(shape), self.labels)

    @property
    def smallest(self) -> Footprint:
        """Of any model."""
        return self.footprint(DeviceShape(ONE_LAYER, 1, _FEWEST_UNITS))

    @property
    def obstacle(self) -> str:
        """Why not even the smallest model fits, with the remedy."""
        least, device = self.smallest, self.settings.device
        bank = self._blank(DeviceShape(ONE_LAYER, 1, _FEWEST_UNITS))
        if least.ram > (most := self._most_ram(bank)):
            return (
                f"The smallest model of {len(self.labels)} classes takes {least.ram:,} bytes of "
                f"stack, and {device} has room for {most:,}. Merge "
                "some classes, or choose cortex-m0."
            )
        return (
            f"The smallest model of this data takes {least.flash:,} bytes of flash on {device}, "
            f"and {bank.cost:,.0f} multiply-adds. Raise the limits, or use fewer features."
        )

    def halved(self, shape: DeviceShape) -> DeviceShape | None:
        """If that is allowed."""
        half = shape.n_units // 2
        return replace(shape, n_units=half) if half >= _FEWEST_UNITS else None

    def _is_over(self, shape: DeviceShape) -> bool:
        settings, bank = self.settings, self._blank(shape)
        footprint = Footprint.of(bank, self.labels)
        return (
            footprint.flash > (settings.max_bytes or math.inf)
            or bank.cost > min(settings.max_cost or math.inf, _MOST_WEIGHTS)
            or footprint.ram > self._most_ram(bank)
        )

    def _most_ram(self, bank: IntegerBank) -> float:
        return _AVR_RAM + 2 * bank.curves.width if self.settings.device == AVR else math.inf

    def _blank(self, shape: DeviceShape) -> IntegerBank:
        curves, layers = self.inputs.blank_curves(shape.n_pieces), list[Layer]()
        width, n_classes = curves.width, len(self.labels)
        for kind, n_units in [*shape.layers(width, n_classes), (HINGES, n_classes)]:
            weights, width = np.zeros((n_units, width), np.int8), n_units
            if kind in (L1, L2):
                layers.append(
                    Prototypes(weights, np.empty(width, np.uint8), 1 + (kind == L2), 0, 0)
                )
            else:
                layers.append(
                    Hyperplanes(weights, np.empty(width, np.int16), 0, 0, 0, shape.n_bits)
                )
        return self.inputs.bank(curves, layers, 0, 0)
