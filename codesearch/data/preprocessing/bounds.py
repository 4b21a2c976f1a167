"""What becomes of a number outside the range that its feature had in training.

    missing | clipped |  as it is  | clipped, plus any ramps | missing
          floor      low         high                     ceiling

Ramps keep the order of wild values that tell classes apart, within a short stretch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.wild_values import GAP, WildValues

# Bounds lie whole steps from the centre, so that an export holds each in a byte. A step is an
# irrational share of the spread, so that no round number lies on a bound, where rounding decides.
STEP = np.pi / 4
_MARGIN = 0.1  # spans from the training range to where clipping starts
_LONGEST_REACH = GAP - 1  # times the farthest value's distance: short of any wild value
_KNOTS = 9
_FEWEST_FOR_ROOM, _ROOM = 3, 3.0  # rows; interquartile ranges past a quartile
_FIRST_RISE = 0.25  # spans from the bulk to its nearest wild value. The others share one span.


@dataclass(frozen=True, eq=False)
class Bounds:
    """One floor, low, high and ceiling for each numeric feature, in its own units.

    Row i of `ramps` is (start, end, rise): as feature `ramp_places[i]` goes from start to end,
    its clipped value gains the rise.
    """

    floors: Array
    lows: Array
    highs: Array
    ceilings: Array
    ramp_places: Array = field(default_factory=lambda: np.empty(0, np.int64))
    ramps: Array = field(default_factory=lambda: np.empty((0, 3)))

    @classmethod
    def of_bulk(cls, wild: Sequence[WildValues], places: Array, n_features: int) -> Self:
        """For measuring the features: telling values are clipped, and other wild ones missing."""
        floors, lows, highs, ceilings = np.outer([-1, -1, 1, 1], np.full(n_features, np.inf))
        for place, found in zip(places, wild, strict=True):
            lows[place], highs[place] = found.bulk
            known = (*found.bulk, *found.telling)
            floors[place], ceilings[place] = min(known), max(known)
        return cls(floors, lows, highs, ceilings)

    @classmethod
    def round_range(cls, centres: Array, spreads: Array, below: Array, above: Array) -> Self:
        """For features that went so many spreads below and above their centres.

        A value is missing once it lies a whole span outside that range. A long tail makes
        larger values likely, so it reaches further.
        """
        sides, span = np.array([below, above]), below + above
        clips = np.ceil((sides + _MARGIN * span) / STEP)
        reach = np.maximum(sides + span, sides * np.minimum(sides, _LONGEST_REACH))
        fences = np.maximum(np.floor(reach / STEP), clips)
        steps = np.array([-fences[0], -clips[0], clips[1], fences[1]])
        return cls(*(centres + steps * STEP * spreads))

    def with_ramps(self, wild: Sequence[WildValues], places: Array) -> Self:
        """With room for these features' telling values."""
        floors, ceilings, ramp_places = self.floors.copy(), self.ceilings.copy(), []
        ramps: list[tuple[float, float, float]] = []
        for place, found in zip(places, wild, strict=True):
            span = found.bulk[1] - found.bulk[0]
            for sign, edge, fences in ((-1, self.lows, floors), (1, self.highs, ceilings)):
                distances = np.sort(sign * (np.array(found.telling) - edge[place]))
                if not len(distances := distances[distances > 0]):
                    continue
                knots, levels = _knots_and_levels(distances)
                knots, rises = edge[place] + sign * knots, sign * span * np.diff(levels)
                ramps += zip(knots, knots[1:], rises, strict=False)
                ramp_places += [place] * len(rises)
                fences[place] = edge[place] + sign * _LONGEST_REACH * distances[-1]
        table = np.array(ramps).reshape(-1, 3)
        own = {"ramp_places": np.array(ramp_places, np.int64), "ramps": table}
        return replace(self, floors=floors, ceilings=ceilings, **own)

    def with_room(self, places: Array, rows: Array, spreads: Array) -> Self:
        """For more rows of one class, where half of them lie outside. A stray value stays out."""
        ordered, n_filled = np.sort(rows, axis=0), len(rows) - np.isnan(rows).sum(axis=0)
        ranks = np.outer([1, 2, 3], n_filled) // 4
        first, median, third = np.take_along_axis(ordered, ranks.clip(0, len(rows) - 1), 0)
        is_sure = (n_filled >= _FEWEST_FOR_ROOM) & ~np.isin(places, self.ramp_places)
        limits, step = np.array([self.floors, self.lows, self.highs, self.ceilings]), STEP * spreads
        reach = _ROOM * (third - first)
        for own, sign, edge in ((limits[1::-1], -1, first), (limits[2:], 1, third)):
            is_outside = is_sure & (sign * (median - own[0, places]) > 0)
            steps = np.ceil((sign * (edge - own[0, places]) + reach) / step)
            own[:, places] += np.where(is_outside, sign * steps * step, 0)
        return replace(self, floors=limits[0], lows=limits[1], highs=limits[2], ceilings=limits[3])

    def __post_init__(self) -> None:
        limits = np.array([self.floors, self.lows, self.highs, self.ceilings])
        places = self.ramp_places
        if not (
            (limits[:-1] <= limits[1:]).all()
            and self.ramps.shape == (len(places), 3)
            and places.dtype.kind == "i"
            and ((places >= 0) & (places < len(self.lows))).all()
        ):
            raise ValueError("the bounds of the features are out of order")

    def is_far(self, values: Array, places: Array | slice = slice(None)) -> Array:
        """Which values, of the features at these places, count as missing."""
        return (values < self.floors[places]) | (values > self.ceilings[places])

    def hold(self, values: Array, places: Array | None = None) -> None:
        """Change, in place, a block of rows or else values of the features at these places."""
        every = slice(None) if places is None else places
        is_outside = (values < self.lows[every]) | (values > self.highs[every])
        if not np.count_nonzero(is_outside):
            return
        at = np.unravel_index(np.flatnonzero(is_outside), values.shape)  # quicker than `nonzero`
        given, places = values[at], at[-1] if places is None else places[at]
        held = np.clip(given, self.lows[places], self.highs[places])
        for place in np.intersect1d(places, self.ramp_places):
            (starts, ends, rises), own = self.ramps[self.ramp_places == place].T, places == place
            held[own] += np.clip((given[own, None] - starts) / (ends - starts), 0, 1) @ rises
        values[at] = np.where(self.is_far(given, places), np.nan, held)


def _knots_and_levels(distances: Array) -> tuple[Array, Array]:
    """Ranks give every part of the sorted distances room, and logarithms keep their gaps."""
    knots = distances[np.unique(np.linspace(0, len(distances) - 1, _KNOTS).round().astype(int))]
    knots = knots[np.diff(knots, prepend=0) > 1e-5 * knots]  # Single precision must part them.
    logs = np.log(knots / knots[0])
    levels = _FIRST_RISE + (np.linspace(0, 1, len(knots)) + logs / (logs[-1] or 1)) / 2
    return np.r_[0, knots], np.r_[0, levels]
