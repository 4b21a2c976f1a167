"""Dates as their cycles, month names as months, and durations as numbers."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import factorize, trimmed

DAY = 86_400
MONTHS = (
    *("jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?", "july?"),
    *("aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?"),
)
# Each cycle's steps, and the days that the rows must span for it to say more than how late it is.
_CYCLES = {"month": (12, 330), "weekday": (7, 14), "hour": (24, 2)}
_DATE = re.compile(
    r"(\d{4}|\d\d?)[-/. ](\d\d?|[a-z]{3,9})[-/. ](\d{4}|\d\d?)"
    r"(?:[t ,]+(\d\d?):\d\d(?::\d\d(?:\.\d+)?)? ?([ap]m)? ?(?:z|utc|[-+][\d:]+)?)?"
)
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_READABLE = 0.98  # of a column's different values, for it to be of a kind
_FARTHEST = 6.0  # standard deviations


def cycle_table(cycle: str) -> Array:
    """The features of each step, with a last row of zeros for a missing one.

    A point on a circle makes neighbours alike. A mark of its own lets a month or a day differ.
    """
    n_steps = _CYCLES[cycle][0]
    angles = 2 * np.pi * np.arange(n_steps)[:, None] / n_steps
    own = (
        np.hstack([np.sin(2 * angles), np.cos(2 * angles)]) if cycle == "hour" else np.eye(n_steps)
    )
    return np.pad(0.6 * np.hstack([np.sin(angles), np.cos(angles), own]), ((0, 1), (0, 0)))


@dataclass(frozen=True)
class Dates:
    """The cycles of a date as it is written, whatever its time zone."""

    position: int
    cycles: list[str]
    day_first: bool | None  # None where the training rows did not show it

    kind = "date"

    @classmethod
    def of(cls, position: int, column: Any) -> Self | None:
        """None unless it holds dates with a cycle that the rows go round."""
        distinct = column.dropna().drop_duplicates()
        if column.dtype.kind != "M" and not _mostly(distinct, _DATE):
            return None
        known, day_first = _read(distinct, None)
        if len(known := known[np.isfinite(known)]) < max(2, _READABLE * len(distinct)):
            return None
        span = np.ptp(known) / DAY
        cycles = [
            c for c, (_, days) in _CYCLES.items() if span >= days and np.ptp(_steps(known, c))
        ]
        return cls(position, cycles, day_first) if cycles else None

    @property
    def sizes(self) -> list[int]:
        """The features of each cycle."""
        return [cycle_table(cycle).shape[1] for cycle in self.cycles]

    def __call__(self, column: Any) -> Array:
        seconds = self.seconds(column)
        steps = (np.where(np.isnan(seconds), -1, _steps(seconds, c)) for c in self.cycles)
        return np.hstack([cycle_table(c)[own] for c, own in zip(self.cycles, steps, strict=True)])

    def unread(self, column: Any) -> Array:
        """The cells that are filled, and no date."""
        return np.isnan(self.seconds(column)) & _is_filled(column)

    def seconds(self, column: Any) -> Array:
        """Since 1970, to the hour; NaN for what is no date."""
        return _read(column, self.day_first)[0]


@dataclass(frozen=True)
class MonthNames:
    """In English, whole or short."""

    position: int

    kind, sizes = "month", (cycle_table("month").shape[1],)

    @classmethod
    def of(cls, position: int, column: Any) -> Self | None:
        """None unless every value is one, and there are a few."""
        distinct = column.dropna().drop_duplicates()
        if len(distinct) > 100:
            return None
        months = _by_value(distinct, _month_of)[_is_filled(distinct)]
        return cls(position) if np.isfinite(months).all() and len(set(months)) > 3 else None

    def __call__(self, column: Any) -> Array:
        return cycle_table("month")[self.months(column)]

    @staticmethod
    def months(column: Any) -> Array:
        """From 0, and −1 for what is no month."""
        return np.nan_to_num(_by_value(column, _month_of), nan=-1).astype(int)

    def unread(self, column: Any) -> Array:
        """The cells that are filled, and no month."""
        return np.isnan(_by_value(column, _month_of)) & _is_filled(column)


@dataclass(frozen=True)
class Durations:
    """The standardised log of 1 + the seconds, and a flag for a missing one."""

    position: int
    mean: float = 0.0
    spread: float = 1.0

    kind, sizes, farthest = "duration", (2,), _FARTHEST

    @classmethod
    def of(cls, position: int, column: Any) -> Self | None:
        """None unless it holds such as 00:21:07. Two parts are hours and minutes."""
        if column.dtype.kind != "m" and not _mostly(column.dropna().drop_duplicates(), _DURATION):
            return None
        logs = np.log1p(np.unique(cls.seconds(column)).clip(0))
        logs = logs[np.isfinite(logs)]
        return cls(position, float(logs.mean()), float(logs.std()) or 1.0) if len(logs) else None

    def __call__(self, column: Any) -> Array:
        values = (np.log1p(self.seconds(column).clip(0)) - self.mean) / self.spread
        return np.column_stack(
            [np.nan_to_num(values).clip(-_FARTHEST, _FARTHEST), np.isnan(values)]
        )

    def unread(self, column: Any) -> Array:
        """The cells that are filled, and no duration."""
        return np.isnan(self.seconds(column)) & _is_filled(column)

    @staticmethod
    def seconds(column: Any) -> Array:
        """NaN for what is no duration."""
        if column.dtype.kind == "m":
            return column.dt.total_seconds().to_numpy(np.float64)

        def of_text(text: str) -> float:
            found = _DURATION.fullmatch(text)
            parts = [float(part or 0) for part in found.groups()] if found else [np.nan] * 4
            return float(np.dot(parts, [DAY, 3600, 60, 1]))

        return _by_value(column, of_text)


def _read(column: Any, day_first: bool | None) -> tuple[Array, bool | None]:
    """The seconds, and whether the day comes first.

    A spreadsheet saves dates in its own order, so the column's values decide before `day_first`.
    Where neither does, 03/04/2024 is either of two days, and so no date.
    """
    if column.dtype.kind == "M":
        times = column.dt.tz_localize(None).to_numpy("datetime64[s]")
        return np.where(np.isnat(times), np.nan, times.astype(np.int64)), None
    first, second = (_by_value(column, partial(_seconds_of, one)) for one in (True, False))
    if lead := np.isfinite(first).sum() - np.isfinite(second).sum():
        day_first = bool(lead > 0)
    if day_first is None:
        return np.where(first == second, first, np.nan), None
    return first if day_first else second, day_first


def _seconds_of(day_first: bool, text: str) -> float:
    if not (found := _DATE.fullmatch(text)):
        return np.nan
    first, middle, last, hour, half = found.groups()
    if len(first) == 4:
        year, month, day = first, middle, last
    else:
        day, month = (first, middle) if day_first or middle.isalpha() else (middle, first)
        year = last if len(last) == 4 else str((int(last) + 30) % 100 + 1970)
    number = _month_of(month) + 1 if month.isalpha() else int(month)
    hours = int(hour or 0) % (12 if half else 24) + 12 * (half == "pm")
    try:
        days = np.datetime64(f"{year}-{number:02.0f}-{int(day):02}").astype(np.int64)
    except ValueError:
        return np.nan
    return float(days * DAY + 3600 * hours)


def _steps(seconds: Array, cycle: str) -> Array:
    whole = np.nan_to_num(seconds).astype(np.int64)
    if cycle == "month":
        return whole.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64) % 12
    return whole // DAY % 7 if cycle == "weekday" else whole // 3600 % 24


def _month_of(text: str) -> float:
    return next((at for at, name in enumerate(MONTHS) if re.fullmatch(name + r"\.?", text)), np.nan)


def _by_value(column: Any, read: Any) -> Array:
    codes, names = factorize(column)
    return np.array([*(read(trimmed(name).lower()) for name in names), np.nan], np.float64)[codes]


def _is_filled(column: Any) -> Array:
    return _by_value(column, len) > 0


def _mostly(distinct: Any, pattern: re.Pattern[str]) -> bool:
    some = _by_value(distinct[:200], lambda text: bool(pattern.fullmatch(text)) if text else np.nan)
    return bool(some[np.isfinite(some)].sum() >= max(1, _READABLE * np.isfinite(some).sum()))
