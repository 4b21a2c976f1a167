"""Finds rows in time order whose neighbours are near copies, and cuts them into stretches.

Each row is set beside the one before it of its own class. So a file that is shuffled, or merely
sorted by class, shows nothing.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.survey.clocks import goes_one_way
from codesearch.data.survey.plain_columns import PlainColumn
from codesearch.data.survey.resemblance import Resemblance, Residuals

# The mean correlation of neighbours. Less is enough to leak where they share their class.
_ALIKE, _ALIKE_IN_RUNS = 1 / 3, 0.2
_DRIFTING = 0.7  # One such feature is enough where the classes come in runs: it tells the time.
_FORGOTTEN = 0.2  # of the neighbours' correlation
_MEMORIES_IN_A_STRETCH = 4  # Only the ends of a stretch lie near rows that are trained on.
_FEWEST_STRETCHES, _PARTS_OF_A_RUN = 10, 4
_LONGEST_RUN = 4  # stretches. Runs of one class are kept whole, unless they are longer.
_FEWEST_PAIRS, _A_FEW_PLACES = 30, 8


@dataclass(frozen=True)
class Stretches:
    """Groups of rows that follow each other."""

    groups: Array
    likeness: float  # of neighbours
    clocks: list[int]  # the positions of features that only rise or fall with that order
    is_single: bool  # whether most classes have only one run of rows


@dataclass(frozen=True)
class _Sequence:
    """The rows in one order. Pairs of rows are taken within a class and a block."""

    residuals: Residuals
    order: Array
    blocks: Array
    features: Array  # which of them are compared

    @cached_property
    def classes(self) -> Array:
        return self.residuals.classes[self.order]

    @cached_property
    def runs(self) -> Array:
        """The class of each run of rows that share one."""
        return self.classes[np.r_[True, np.diff(self.classes) != 0]]

    @cached_property
    def has_runs(self) -> bool:
        """Whether the class changes less than half as often as by chance."""
        shares = np.bincount(self.classes) / len(self.classes)
        return bool(len(self.runs) / len(self.classes) < (1 - shares @ shares) / 2)

    @cached_property
    def is_single(self) -> bool:
        """Whether most rows are of a class that has only one run."""
        return bool(np.mean(np.bincount(self.runs)[self.classes] == 1) > 0.5)

    @cached_property
    def _by_class(self) -> Array:
        return np.argsort(self.classes, kind="stable")

    def pairs(self, lag: int) -> tuple[Array, Array]:
        first, second = self._by_class[:-lag], self._by_class[lag:]
        is_pair = self.classes[first] == self.classes[second]
        is_pair &= self.blocks[first] == self.blocks[second]
        return first[is_pair], second[is_pair]

    def resemblance(self, lag: int) -> Resemblance:
        first, second = self.pairs(lag)
        return self.residuals.between(self.order[first], self.order[second], self.features)

    def memory(self, level: float, measure: Callable[[Array], Any]) -> float:
        """How many rows apart two rows must be, to have lost most of the neighbours' likeness."""
        lag = 2
        while len(far := self.resemblance(lag).by_feature) and measure(far) > _FORGOTTEN * level:
            lag += lag // 2
        first, second = self.pairs(lag)
        return float(np.median(second - first)) if len(first) else len(self.order)


def stretches_in(residuals: Residuals, order: Array | None) -> Stretches | None:
    """Those of the rows in this order; None if neighbours are no more alike than others.

    In the file's own order, which None stands for, what a sort explains is no evidence.
    """
    columns, n_rows = residuals.columns, len(residuals.classes)
    rising = [one.position for one in columns if order is None and goes_one_way(one)]
    blocks = np.zeros(n_rows, np.int64)
    if order is None:
        others = [one for one in columns if one.position not in rising]
        order, blocks = np.arange(n_rows), _ties_of_sort(others, residuals.classes)
    # In a date's order, neighbours have alike dates whatever else they hold.
    features = np.array([one.position not in rising and not one.is_date for one in columns])
    rows = _Sequence(residuals.within(blocks), order, blocks, features)
    if len(rows.pairs(1)[0]) < max(_FEWEST_PAIRS, n_rows / 4):
        return None
    # After a sort by a measurement, rows a few places apart are as alike as neighbours.
    nearest, near = rows.resemblance(1), rows.resemblance(_A_FEW_PLACES) if rising else None
    floor = _ALIKE_IN_RUNS if rows.has_runs and not rows.is_single else _ALIKE
    measure: Callable[[Array], Any] = np.mean
    if not nearest.exceeds(floor * (1 - near.mean if near else 1), near):
        if rising or not rows.has_runs or nearest.by_feature.max(initial=0) < _DRIFTING:
            return None
        measure = np.max
    level, groups = float(measure(nearest.by_feature)), np.empty(n_rows, np.int64)
    length = min(_MEMORIES_IN_A_STRETCH * rows.memory(level, measure), n_rows / _FEWEST_STRETCHES)
    if rows.is_single:  # Such a class can be checked on nothing but parts of its run.
        length = min(length, np.median(np.bincount(rows.classes)[rows.classes]) / _PARTS_OF_A_RUN)
    is_short = n_rows / len(rows.runs) < _LONGEST_RUN * length
    in_runs = rows.has_runs and not rows.is_single and is_short
    groups[order] = _cut(residuals.table[order], rows.classes, max(length, 2), in_runs)
    # A measurement that a file is sorted by repeats its values, as a price does.
    clocks = [one.position for one in columns if one.position in rising and not one.has_repeats]
    return Stretches(groups, level, clocks, rows.is_single)


def _cut(table: Array, classes: Array, length: float, in_runs: bool) -> Array:
    """Stretches of about this length, which end where the rows change most.

    With `in_runs`, they end only where the class changes.
    """
    changes, n_stretches = np.diff(classes) != 0, round(len(classes) / length)
    jumps = np.square(np.diff(table, axis=0)).mean(axis=1) + changes
    middles = np.arange(1, n_stretches) * len(jumps) / n_stretches
    if in_runs:
        places = np.flatnonzero(changes)
        cuts = places[np.searchsorted((places[:-1] + places[1:]) / 2, middles)]
    else:
        reach = int(len(jumps) / n_stretches / 3)
        windows = middles.astype(int)[:, None] + np.arange(-reach, reach + 1)
        cuts = windows[np.arange(len(windows)), jumps[windows].argmax(axis=1)]
    return np.r_[0, np.cumsum(np.isin(np.arange(len(jumps)), cuts))]


def _ties_of_sort(columns: list[PlainColumn], classes: Array) -> Array:
    """The blocks of rows that a sort by some columns or the class would leave as they were."""
    keys = [(np.nan_to_num(one.values, nan=np.inf), one.texts is not None) for one in columns]
    keys, blocks = [*keys, (classes, True)], np.zeros(len(classes), np.int64)
    while found := [at for at, key in enumerate(keys) if _is_sorted_in(*key, blocks)]:
        values, _ = keys.pop(found[0])
        blocks = np.r_[0, np.cumsum((values[1:] != values[:-1]) | (np.diff(blocks) > 0))]
    return blocks


def _is_sorted_in(values: Array, is_text: bool, blocks: Array) -> bool:
    """Whether it changes within the blocks, and never comes back to a value there."""
    is_inside = np.diff(blocks) == 0
    ups, downs = (
        (steps & is_inside).sum() for steps in (values[1:] > values[:-1], values[1:] < values[:-1])
    )
    if not is_text or not ups or not downs:
        return bool(ups) != bool(downs)
    codes = np.unique(values, return_inverse=True)[1]
    return len(np.unique(blocks * len(codes) + codes)) == blocks[-1] + 1 + ups + downs
