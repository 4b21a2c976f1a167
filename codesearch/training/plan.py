"""What every method's plan has: the settings, the data's shape, and a forecast of the time."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, is_dataclass
from typing import Any, cast

from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape

# Machines differ, and hard data takes longer than easy data of the same shape.
_RANGE = 1 / 3, 2.0
_THREAD_GAIN, _MOST_THREADS = 0.6, 8  # n threads are n to this power times as quick as one
_UNITS = ((3600, "h"), (60, "min"), (1, "s"))


@dataclass(frozen=True)
class Plan(ABC):
    """Every decision of a run. Its steps read this, and decide nothing."""

    settings: Settings
    shape: DataShape
    notes: tuple[str, ...]

    @abstractmethod
    def steps(self) -> list[str]:
        """One paragraph for each step."""

    @abstractmethod
    def expected_seconds(self) -> float:
        """The run's time on the machine of the benchmarks; infinite if unknown."""

    @abstractmethod
    def compiling_seconds(self) -> float:
        """What a first run adds for the compiler."""

    @property
    def speed(self) -> float:
        """How many times quicker the run's threads are than one."""
        return min(self.settings.resources().n_threads, _MOST_THREADS) ** _THREAD_GAIN

    @property
    def can_choose(self) -> bool:
        """Whether there are groups enough to tell two models apart."""
        return self.shape.has_groups_to_choose

    def values(self) -> dict[str, Any]:
        """Every decision, as JSON values. The settings are stored beside them."""
        own = ((name, one) for name, one in vars(self).items() if name != "settings")
        return {name: asdict(cast(Any, one)) if is_dataclass(one) else one for name, one in own}

    def sentences(self) -> list[str]:
        """The plan in plain words, as `--dry-run` prints it."""
        shape = self.shape
        groups = "" if shape.n_groups is None else f", and {shape.n_groups:,} groups to hold out"
        data = (
            f"Data: {shape.n_rows:,} different rows, {shape.n_features:,} "
            f"{'sparse ' * shape.is_sparse}features, {shape.n_classes:,} classes{groups}."
        )
        return [data, *self.steps(), *self.notes, *filter(None, [self.forecast()])]

    def forecast(self) -> str | None:
        """A sentence on the time; None if a learner's speed is unknown and the time unlimited."""
        limit = self.settings.max_time or math.inf
        seconds = self.expected_seconds() + self.compiling_seconds()
        low, high = (factor * seconds for factor in _RANGE)
        if high < limit:
            return f"This should take {_spoken(low)} to {_spoken(high)}."
        return None if limit == math.inf else f"This should take at most {limit:g} s."


def _spoken(seconds: float) -> str:
    """A time to one digit, in the largest unit of which there are two."""
    size, unit = next((one for one in _UNITS if seconds >= 2 * one[0]), _UNITS[-1])
    return f"{max(1, float(f'{seconds / size:.1g}')):,.0f} {unit}"
