"""Dates as their cycles, month names as months, and durations as numbers."""

import re
import warnings
from dataclasses import dataclass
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
# pandas also reads "5" or "3rd". A date needs three parts, of which one may be a month's name.
_DATE = re.compile(
    r"([a-z]{3,9},? )?(\d{4}|\d\d?|[a-z]{3,9})(st|nd|rd|th)?[-/., ]+"
    r"(\d\d?|[a-z]{3,9})(st|nd|rd|th)?[-/., ]+(\d{4}|\d\d?)([t ,].{0,40})?"
)
_EITHER_ORDER = re.compile(r"([a-z]{3,9},? )?\d\d?[-/. ]\d\d?[-/. ]")
_AFTER_THE_HOUR = re.compile(r":\d\d(?::\d\d(?:[.,]\d+)?)? ?([ap]m)?.*")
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
        if not holds_dates(column):
            return None
        first, second = _readings(column)
        lead = np.isfinite(first).sum() - np.isfinite(second).sum()
        day_first = bool(lead > 0) if lead else None
        known = _chosen(first, second, day_first)
        if len(known := known[np.isfinite(known)]) < max(2, _READABLE * _is_filled(column).sum()):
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

    def unread_and_doubtful(self, column: Any) -> tuple[Array, Array]:
        """The cells that are filled and no date, and those in an order that training lacked."""
        first, second = _readings(column)
        is_unread = np.isnan(_chosen(first, second, self.day_first)) & _is_filled(column)
        if self.day_first is None:
            return is_unread, np.abs(first - second) > 0
        own = first if self.day_first else second
        return is_unread, np.isnan(own) & np.isfinite(np.fmax(first, second))

    def seconds(self, column: Any) -> Array:
        """Since 1970, to the hour; NaN for what is no date."""
        return _chosen(*_readings(column), self.day_first)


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


def holds_dates(column: Any) -> bool:
    """Whether nearly all of a sample of its values are dates."""
    if column.dtype.kind == "M" or not _mostly(column := column.drop_duplicates()[:200], _DATE):
        return bool(column.dtype.kind == "M")
    return bool(
        np.isfinite(np.fmax(*_readings(column))).sum() >= _READABLE * _is_filled(column).sum()
    )


def _readings(column: Any) -> tuple[Array, Array]:
    """Each cell's seconds with the day first, and with the month first; NaN if it is no date so."""
    import pandas as pd

    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return (_seconds(column.dt.tz_localize(None)),) * 2
    codes, names = factorize(column)
    texts = (" ".join(name.lower().split()) for name in (*names, ""))
    # The hour counts as written, so the time zone goes with the minutes.
    hours = [_AFTER_THE_HOUR.sub(r":00 \1", one) if _DATE.fullmatch(one) else "" for one in texts]
    places, distinct = pd.factorize(np.array(hours, object))
    is_open = np.array([bool(_EITHER_ORDER.match(one)) for one in distinct])
    first, second = (np.full(len(distinct), np.nan) for _ in range(2))
    first[~is_open] = second[~is_open] = _seconds(_parsed(distinct[~is_open], False))
    leading = [int(re.findall(r"\d+", one)[0]) for one in distinct[is_open]]
    for seconds, day_first in ((first, True), (second, False)) if leading else ():
        times = _parsed(distinct[is_open], day_first)  # It turns to the other order where it must.
        is_so = (times.day if day_first else times.month) == np.array(leading)
        seconds[is_open] = np.where(is_so, _seconds(times), np.nan)
    return first[places[codes]], second[places[codes]]


def _parsed(texts: Array, day_first: bool) -> Any:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        return pd.to_datetime(
            [one.upper().strip() for one in texts],
            format="mixed",
            dayfirst=day_first,
            errors="coerce",
            utc=True,
        ).tz_localize(None)


def _seconds(times: Any) -> Array:
    times = times.to_numpy("datetime64[s]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64))


def _chosen(first: Array, second: Array, day_first: bool | None) -> Array:
    """The only reading, or else that in the training rows' order."""
    either = np.nan if day_first is None else first if day_first else second
    return np.where(np.abs(first - second) > 0, either, np.fmax(first, second))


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
    return column.notna().to_numpy() if column.dtype.kind in "mM" else _by_value(column, len) > 0


def _mostly(distinct: Any, pattern: re.Pattern[str]) -> bool:
    some = _by_value(distinct[:200], lambda text: bool(pattern.fullmatch(text)) if text else np.nan)
    return bool(some[np.isfinite(some)].sum() >= max(1, _READABLE * np.isfinite(some).sum()))
