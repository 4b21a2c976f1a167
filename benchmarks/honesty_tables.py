"""Tables as users have them, with nothing declared. The seed also varies sizes and names."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from honesty_sets import Case
from scipy.signal import lfilter

_NEW_ROWS = 2000


class _Source:
    """Normal classes that overlap. The first `n` rows train."""

    def __init__(self, seed: int) -> None:
        self.rng = rng = np.random.default_rng([seed, 21])
        self.n, self.n_classes = int(rng.choice([240, 600, 1200])), int(rng.integers(4, 7))
        self.total, self.n_features = self.n + _NEW_ROWS, int(rng.integers(4, 13))
        self.centres = rng.normal(size=(self.n_classes, self.n_features)) * 2.5
        self.centres /= np.sqrt(self.n_features)

    def labels(self, run: int = 1) -> np.ndarray:
        turns = [self.rng.permutation(self.n_classes) for _ in range(self.total // run)]
        return np.concatenate(turns).repeat(run)[: self.total]

    def noise(self) -> np.ndarray:
        return self.rng.normal(size=(self.total, self.n_features))

    def table(self, y: np.ndarray, noise: np.ndarray | None = None) -> pd.DataFrame:
        return pd.DataFrame(
            self.centres[y] + (self.noise() if noise is None else noise)
        ).add_prefix("x")

    def one_of(self, *choices: object) -> object:
        return choices[self.rng.integers(len(choices))]

    def case(self, X: pd.DataFrame, y: np.ndarray, units: np.ndarray | None = None) -> Case:
        n = self.n
        return Case(X[:n], y[:n], X[n:], y[n:], groups_test=None if units is None else units[n:])


def time_order(seed: int) -> Case:
    """Runs of one label, under noise that drifts. With a date, a clock or neither."""
    source = _Source(seed)
    y, memory = source.labels(source.one_of(10, 20, 40)), source.one_of(0.8, 0.95, 0.99)
    drift = lfilter([np.sqrt(1 - memory**2)], [1, -memory], source.noise(), axis=0)
    X, times = source.table(y, 1.5 * drift + 0.1 * source.noise()), np.arange(source.total)
    clock = source.one_of({}, {"when": pd.to_datetime(times, unit="m")}, {"k": 0.02 * times})
    return source.case(X.assign(**clock), y, times // 100)


def clock_column(seed: int) -> Case:
    """The classes are recorded one after another."""
    source = _Source(seed)
    y = source.labels()
    y[: source.n].sort()
    steps = source.one_of(source.rng.exponential(30, len(y)), source.rng.uniform(8, 14, len(y)), 1)
    clock = {source.one_of("time_s", "km", "n", "reading"): np.cumsum(steps * np.ones(len(y)))}
    return source.case(source.table(y).assign(**clock), y)


def repeated_id(seed: int) -> Case:
    source = _Source(seed)
    size = source.one_of(4, 10, 20)
    y, units = source.labels(size), np.arange(source.total) // size
    X = source.table(y, 1.5 * source.noise()[units] + source.one_of(0.3, 1) * source.noise())
    name = source.one_of("patient_id", "device", "rec", "Animal")
    X[name] = source.one_of(units + 100, [f"S{unit:03}" for unit in units])
    rows = np.r_[source.rng.permutation(source.n), source.n : source.total]
    return source.case(X.iloc[rows], y[rows], units)


def two_spikes(seed: int) -> Case:
    """Two rare classes, far out on one feature."""
    source = _Source(seed)
    y, height = source.labels(), source.one_of(80, -500, 1e4)
    X, every = source.table(y), source.one_of(30, 60)
    for number, factor in enumerate((1, source.one_of(1.3, 2, 20))):
        y[number::every] = source.n_classes + number
        X.loc[number::every, "x0"] = (
            height * factor * source.rng.normal(1, 0.03, len(y[number::every]))
        )
    return source.case(X, y)


def constant_moves_on(seed: int) -> Case:
    source = _Source(seed)
    y, (then, now) = source.labels(), source.one_of((110, 240), (0, 3), ("v1", "v2"))
    return source.case(source.table(y).assign(v=[then] * source.n + [now] * _NEW_ROWS), y)


def sentinel_when_predicting(seed: int) -> Case:
    """In a column that says nothing of the class, so that the reported error still holds."""
    source = _Source(seed)
    y = source.labels()
    X = source.table(y).assign(humidity=source.rng.normal(50, 10, len(y)))
    X.loc[source.one_of(source.n, source.n - 1) :, "humidity"] = source.one_of(-9999, 65535, 999)
    return source.case(X, y)


def category_spelling(seed: int) -> Case:
    source = _Source(seed)
    y = source.labels()
    then, now = source.one_of(("Site {}", " SITE {}"), ("Zone {}", "zone {} "), ("10{}", "10{}.0"))
    texts = [(then if row < source.n else now).format(label // 2) for row, label in enumerate(y)]
    return source.case(source.table(y).assign(region=texts), y)


def tick_column(seed: int) -> Case:
    """Only the tick tells class 0 from 1, class 2 from 3, and so on."""
    source = _Source(seed)
    y = source.labels()
    X = source.table(y // 2, source.noise() / 3)
    return source.case(X.assign(urgent=np.where(y % 2, source.one_of(1, 0, 7), np.nan)), y)


def measurement_named_like_an_id(seed: int) -> Case:
    source = _Source(seed)
    y, name = source.labels(), source.one_of("NO", "ID50", "index", "ID", "Nr")
    values = (100 + 30 * y + source.rng.normal(0, 6, len(y))).round()
    return source.case(source.table(y).assign(**{name: values}), y)


_KINDS = (
    time_order,
    clock_column,
    repeated_id,
    two_spikes,
    constant_moves_on,
    sentinel_when_predicting,
    category_spelling,
    tick_column,
    measurement_named_like_an_id,
)
TABLES: dict[str, dict[str, Callable[[int], Case]]] = {
    kind.__name__: {"table": kind} for kind in _KINDS
}
