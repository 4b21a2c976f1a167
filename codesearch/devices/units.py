"""From a user's values to the int16 features that a board's function takes."""

from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.devices.arithmetic import LARGEST, MISSING

_HALF_RANGE = 16_000  # As much again is left for new rows.


@dataclass(frozen=True, eq=False)
class Units:
    """A number becomes (value − offset) × scale, rounded half away from zero."""

    offsets: Array
    scales: Array

    @classmethod
    def of(cls, numbers: Array) -> "Units":
        """Whole numbers that fit stay as they are. Others get round scales and offsets."""
        lows, highs = (np.nan_to_num(one.reduce(numbers, axis=0)) for one in (np.fmin, np.fmax))
        peaks, halves = np.maximum(-lows, highs), highs / 2 - lows / 2
        is_kept = ~(numbers % 1 > 0).any(axis=0) & (peaks <= LARGEST)
        steps = 10 ** np.floor(np.log10(np.where(halves > 0, halves, peaks + (peaks == 0)) / 2))
        offsets = np.where(peaks > 4 * halves, np.rint((lows / 2 + highs / 2) / steps) * steps, 0)
        room = _HALF_RANGE / np.maximum(np.maximum(offsets - lows, highs - offsets), steps)
        decades = 10 ** np.floor(np.log10(room))
        scales = (
            decades * np.array([1, 1, 2, 5])[np.searchsorted([1, 2, 5], room / decades, "right")]
        )
        # As the header spells them.
        offsets, scales = (np.array([float(f"{v:.15g}") for v in one]) for one in (offsets, scales))
        return cls(np.where(is_kept, 0.0, offsets), np.where(is_kept, 1.0, scales))

    def __call__(self, numbers: Array, precision: type = np.float64) -> Array:
        """NaN is missing, and a value that does not fit is held at the end."""
        with np.errstate(over="ignore"):
            scaled: Array = (
                numbers.astype(precision) - self.offsets.astype(precision)
            ) * self.scales.astype(precision)
        halves = np.trunc(2 * scaled.clip(-LARGEST, LARGEST))
        whole = np.trunc((halves + np.sign(halves)) / 2)
        return np.where(np.isnan(whole), MISSING, whole).astype(np.int16)
