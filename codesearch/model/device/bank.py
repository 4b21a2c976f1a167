"""A whole integer model, from a user's values to probabilities in bytes."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from codesearch.core.arrays import Array, Rows
from codesearch.core.names import DEVICES, WITH_FLOATS
from codesearch.learners.spec import Arrays, LearnerSpec
from codesearch.model.device.layers import (
    FAR,
    GRID,
    LARGEST,
    MISSING,
    TOP,
    Hyperplanes,
    IntegerCurves,
    Layer,
    Prototypes,
    fraction,
    half_to,
)

_HALF_RANGE = 16_000  # As much again is left for new rows.
_TRACE = 1e-7  # of a byte: it orders the classes whose bytes are equal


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


@dataclass(frozen=True, eq=False)
class IntegerBank:
    """It takes unscaled rows: the numbers, each category's marks, and a flag for each number."""

    device: str
    units: Units
    spreads: Array  # of the numbers, for distances alone
    n_features: int
    categories: Array  # the position of each among the features, and its number of values
    curves: IntegerCurves
    layers: tuple[Layer, ...]  # The last gives the classes' scores.
    gap_shift: int  # A class is half as likely for each 256 × 256 of (gap >> shift) × gain.
    gap_gain: int

    @property
    def cost(self) -> float:
        return float(2 * self.curves.width + sum(layer.weights.size for layer in self.layers))

    @property
    def is_packed(self) -> bool:
        """Whether the weights of its hyperplanes have four bits."""
        return any(isinstance(one, Hyperplanes) and one.n_bits == 4 for one in self.layers)

    @property
    def scaling(self) -> tuple[Array, Array]:
        """Each feature's offset and scale. A category's are 0 and 1."""
        offsets, scales = np.zeros(self.n_features), np.ones(self.n_features)
        offsets[self.curves.positions] = self.units.offsets
        scales[self.curves.positions] = self.units.scales
        return offsets, scales

    def features(self, rows: Rows) -> Array:
        """As a board without floating point takes them."""
        n_numbers, features = len(self.spreads), np.zeros((len(rows), self.n_features), np.int16)
        precision = np.float32 if self.device == WITH_FLOATS else np.float64
        numbers = self.units(rows[:, :n_numbers], precision)
        is_missing = rows[:, rows.shape[1] - n_numbers :] > 0
        features[:, self.curves.positions] = np.where(is_missing, MISSING, numbers)
        ends = n_numbers + np.cumsum(self.categories[:, 1])
        for (position, count), end in zip(self.categories, ends, strict=True):
            marks = rows[:, end - count : end]
            features[:, position] = np.where(marks.any(axis=1), marks @ np.arange(count), MISSING)
        return features

    def scores(self, features: Array) -> Array:
        """Samples × classes."""
        values = self.curves(features)
        for layer in self.layers:
            values = layer(values)
        return values

    def answers(self, features: Array) -> tuple[Array, Array]:
        """What the C function gives: each row's class, and its probabilities as bytes."""
        scores = self.scores(features)
        return scores.argmax(axis=1), self._bytes(scores)

    def margins(self, X: Rows) -> Array:
        """The log of each class's byte, so that a softmax gives the board's probabilities back."""
        scores = self.scores(self.features(X))
        gaps = (scores.max(axis=1, keepdims=True) - scores) * 2.0**-self.gap_shift * self.gap_gain
        is_best = np.arange(scores.shape[1]) == scores.argmax(axis=1)[:, None]
        return np.log(self._bytes(scores) + _TRACE * (is_best + 1 / (1 + gaps / 2**16))).T

    def standardised(self, rows: Rows) -> Rows:
        """For distances between rows."""
        return rows / np.r_[self.spreads, np.ones(rows.shape[1] - len(self.spreads))]

    def check(self) -> None:
        """Raises ValueError unless the parts fit, and no input can overflow a sum."""
        top, is_safe = GRID, self.device in DEVICES and self.gap_gain < 256
        for layer in self.layers:
            if isinstance(layer, Hyperplanes):
                is_safe &= layer.largest_sum(top) < 2**31 and layer.top <= TOP
            else:
                is_safe &= top == GRID and layer.weights.shape[1] * GRID**layer.power < 2**32
            top = getattr(layer, "top", TOP)
        if not is_safe or top or (np.diff(self.curves.knots.astype(int)) < 0).any():
            raise ValueError("an integer could overflow")

    def _bytes(self, scores: Array) -> Array:
        """They add up to 255. The best class gets what the others' rounding leaves."""
        gaps = np.minimum(scores.max(axis=1, keepdims=True) - scores >> self.gap_shift, FAR)
        odds = half_to(gaps * self.gap_gain >> 8)
        shares = fraction(255 * odds, odds.sum(axis=1, keepdims=True) << 8)
        shares[np.arange(len(shares)), scores.argmax(axis=1)] += 255 - shares.sum(axis=1)
        return shares.astype(np.uint8)


@dataclass(frozen=True)
class IntegerSpec(LearnerSpec):
    """Such banks are taught whole, so it has no trainer."""

    def bank_state(self, bank: Any) -> tuple[dict[str, Any], Arrays]:
        parts = {"": bank, "units.": bank.units, "curves.": bank.curves}
        parts |= {f"layer{at}.": layer for at, layer in enumerate(bank.layers)}
        values = {part + name: v for part, own in parts.items() for name, v in vars(own).items()}
        numbers = {name: v for name, v in values.items() if isinstance(v, int | str)}
        arrays = {name: v for name, v in values.items() if isinstance(v, np.ndarray)}
        return {"integers": numbers, "layers": [layer.kind for layer in bank.layers]}, arrays

    def load_bank(self, settings: dict[str, Any], arrays: Arrays, n_features: int) -> IntegerBank:
        values = settings["integers"] | arrays
        kinds = {"hyperplanes": Hyperplanes, "prototypes": Prototypes}

        def part(kind: Any, prefix: str) -> Any:
            return kind(*(values[prefix + one.name] for one in fields(kind)))

        values["units"], values["curves"] = part(Units, "units."), part(IntegerCurves, "curves.")
        values["layers"] = tuple(
            part(kinds[kind], f"layer{at}.") for at, kind in enumerate(settings["layers"])
        )
        (bank := part(IntegerBank, "")).check()
        return bank


INTEGER = IntegerSpec("integer")
