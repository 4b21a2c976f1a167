"""How a device's model takes its features: their units, and the knots of their curves."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.model.device.bank import IntegerBank, Units
from codesearch.model.device.layers import MISSING, IntegerCurves, Layer

REACH = 4.0  # The levels of a curve lie within so many standard deviations.
_MOST_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class DeviceInputs:
    """From a sample of the training rows, without their labels."""

    device: str
    preprocessor: Preprocessor  # the teacher's
    units: Units
    numbers: Array  # as the user gave them; NaN where they are missing or far
    scaled: Array  # the same rows, as the teacher takes them

    @classmethod
    def of(
        cls, device: str, preprocessor: Preprocessor, scaled: Array, raw: Array
    ) -> "DeviceInputs":
        """`raw` has the rows as `Preprocessor.unscaled` prepares them."""
        some, count = slice(None, None, 1 + len(raw) // _MOST_ROWS), len(preprocessor.means)
        numbers = raw[some, :count].astype(np.float64)
        is_gap = raw[some, raw.shape[1] - count :] > 0
        assert preprocessor.bounds is not None
        numbers[is_gap | preprocessor.bounds.is_far(numbers)] = np.nan
        return cls(device, preprocessor, Units.of(numbers), numbers, scaled[some])

    @property
    def spreads(self) -> Array:
        """Of the numbers."""
        return self.preprocessor.spreads

    def blank_curves(self, n_pieces: int) -> IntegerCurves:
        """With tables of the final size. A category gets as many units as its values have bits."""
        preprocessor, n_numbers = self.preprocessor, len(self.spreads)
        pairs = [
            (position, len(values))
            for position, values in preprocessor.categories.items()
            for _ in range(math.ceil(math.log2(max(2, len(values)))) if values else 0)
        ]
        sources, counts = np.array(pairs, np.int64).reshape(-1, 2).T
        knots = np.zeros((n_numbers, n_pieces + 1), np.int16)
        levels = np.zeros((n_numbers, n_pieces + 2), np.uint8)
        marks = np.zeros((counts + 1).sum(), np.uint8)
        return IntegerCurves(knots, levels, preprocessor.numeric, sources, counts, marks)

    def first_curves(self, n_pieces: int) -> tuple[IntegerCurves, Array]:
        """With their knots; and the first levels, unit after unit, in standard deviations."""
        curves, whole, levels = self.blank_curves(n_pieces), self.units(self.numbers), []
        for knots, values in zip(curves.knots, whole.T, strict=True):
            values = (
                np.sort(values[values != MISSING]).astype(float)
                if (values != MISSING).any()
                else np.zeros(1)
            )
            mean = values.mean()
            spread = values.std() or 1.0
            shares = np.linspace(0, 1, n_pieces + 1)
            if n_pieces == 1:
                knots[:] = np.clip(
                    values[[0, -1]], np.floor(mean - REACH * spread), np.ceil(mean + REACH * spread)
                )
            else:  # Common values get more knots, and rare ones still get some.
                knots[:] = np.rint(
                    (np.quantile(values, shares) + np.quantile(np.unique(values), shares)) / 2
                )
            own = ((knots - mean) / spread).clip(-REACH, REACH)
            if n_pieces > 1:
                places = np.interp(values, knots + 1e-3 * shares, shares)
                own = (own + (shares - places.mean()) / max(places.std(), 1 / 8)) / 2
            levels.append(np.r_[own, 0.0])
        bits = np.arange(len(curves.sources)) - np.searchsorted(curves.sources, curves.sources)
        for bit, count in zip(bits, curves.counts, strict=True):
            levels.append(np.r_[(np.arange(count) >> bit & 1) - 0.5, 0.0])
        return curves, np.concatenate(levels)

    def raw_rows(self, scaled: Array) -> Array:
        """From rows as the teacher takes them, to rows as `Preprocessor.unscaled` prepares them."""
        count, flagged = len(self.spreads), self.preprocessor.flagged
        end = scaled.shape[1] - len(flagged)
        raw = np.hstack([scaled[:, :end], np.zeros((len(scaled), count))])
        raw[:, end + flagged] = scaled[:, end:]
        for place, known in enumerate(~np.isnan(self.numbers.T)):
            if known.any():  # Far values that tell classes apart are not scaled in a straight line.
                own, given = (np.sort(one[known, place]) for one in (self.scaled, self.numbers))
                raw[:, place] = np.interp(scaled[:, place], own, given)
        return raw

    def bank(
        self, curves: IntegerCurves, layers: Sequence[Layer], gap_shift: int, gap_gain: int
    ) -> IntegerBank:
        """Of these parts."""
        preprocessor = self.preprocessor
        counts = [(position, len(values)) for position, values in preprocessor.categories.items()]
        own = self.spreads, preprocessor.n_features_in, np.array(counts, np.int64).reshape(-1, 2)
        return IntegerBank(
            self.device, self.units, *own, curves, tuple(layers), gap_shift, gap_gain
        )
