"""Generated sources of labelled rows. A seed combines traits, and any number of rows can be drawn.

The training rows and the new rows come from one source, so the new rows show the truth.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

COLUMNS = ("numbers", "counts", "categories", "vendor", "text")
REPEATS = ("pool", "stock", "written twice")
DEPENDENCE = ("given groups", "subject ID", "time order")
# Each of these needs numbers.
QUIRKS = (
    "noise only",
    "wild values",
    "clock",
    "spikes",
    "constant moves on",
    "sentinel later",
    "respelled",
    "tick",
    "named like an ID",
)
N_NEW = 4000


@dataclass(frozen=True)
class Traits:
    columns: tuple[str, ...] = ("numbers",)
    n_classes: int = 4
    n_rows: int = 600
    is_zipf: bool = False
    separation: float = 1.0
    repeats: str | None = None
    has_conflicts: bool = False  # whether the copies of a row can differ in their labels
    label_noise: float = 0.0
    empty_cells: float = 0.0
    dependence: str | None = None
    weights: str | None = None
    quirk: str | None = None

    @classmethod
    def drawn(cls, seed: int, most_rows: int = 4000) -> "Traits":
        rng = np.random.default_rng([seed, 1])

        def one_of(*choices: Any) -> Any:
            return choices[rng.integers(len(choices))]

        def sometimes(share: float, *choices: Any) -> Any:
            return one_of(*choices) if rng.random() < share else None

        n_rows = one_of(*(n for n in (300, 600, 1200, 2000, 4000) if n <= most_rows))
        traits = cls(
            columns=tuple(
                sorted(
                    rng.choice(
                        COLUMNS, one_of(1, 1, 2, 3), False, (0.3, 0.1, 0.15, 0.15, 0.3)
                    ).tolist()
                )
            ),
            n_classes=one_of(*(k for k in (4, 8, 20, 60, 200, 600, 2000, 2000) if 2 * k <= n_rows)),
            n_rows=n_rows,
            is_zipf=one_of(False, True),
            separation=one_of(0.6, 1.0, 1.5),
            repeats=sometimes(0.45, *REPEATS),
            has_conflicts=one_of(False, True),
            label_noise=one_of(0.0, 0.0, 0.03, 0.15),
            empty_cells=one_of(0.0, 0.0, 0.1),
            weights=sometimes(0.2, "fractional", "whole", "survey"),
        )
        if "numbers" not in traits.columns:
            return traits
        # Measurements do not recur, unless a stock row of fixed values is among them.
        traits = replace(
            traits, repeats="written twice" if traits.repeats == "pool" else traits.repeats
        )
        if traits.n_classes <= 20 and (dependence := sometimes(0.6, *DEPENDENCE)):
            return replace(traits, dependence=dependence, repeats=None)
        return replace(traits, quirk=sometimes(0.5, *QUIRKS))

    def names(self) -> list[str]:
        """The traits by which results are listed."""
        marks = {
            "Zipf classes": self.is_zipf,
            "over 100 classes": self.n_classes > 100,
            "conflicts": self.repeats and self.has_conflicts,
            "label noise": self.label_noise,
            "empty cells": self.empty_cells,
            "weights": self.weights,
            "a quirk": self.quirk,
        }
        own = *self.columns, self.repeats, self.dependence
        return [*filter(None, own), *(name for name, has in marks.items() if has)]


@dataclass(frozen=True)
class Rows:
    X: pd.DataFrame
    y: np.ndarray
    weights: np.ndarray | None
    units: np.ndarray  # equal for rows that depend on each other


class Source:
    def __init__(self, traits: Traits, seed: int) -> None:
        self.traits, self._rng = traits, np.random.default_rng([seed, 2])
        rng, k = self._rng, traits.n_classes
        self._shares = _shares(k, traits.is_zipf)
        width = int(rng.integers(5, 13))
        self._centres = (
            rng.normal(size=(k, width)) * traits.separation * (2.2 + np.log(k)) / width**0.5
        )
        self._levels = rng.random((k, 6)) ** 2
        self._favourites = rng.integers(8, size=(k, 5))
        self._words = _words(rng, 3 * k + 200)
        self._vendors = _words(rng, 8 * k + 400)
        self._n_vendors, self._text_length = int(rng.choice([2, 8])), int(rng.choice([2, 4, 7]))
        self._memory, self._run = rng.choice([0.8, 0.95]), int(rng.choice([4, 10, 20]))
        self._id_name = rng.choice(["patient_id", "device", "rec"])
        self._pool = self._fresh(self._classes(2 * traits.n_rows))

    def training_rows(self) -> Rows:
        traits, rng = self.traits, self._rng
        rows = self._drawn(traits.n_rows, is_new=False)
        if traits.repeats != "written twice":
            return rows
        again = np.flatnonzero(rng.random(traits.n_rows) < rng.choice([0.4, 1.0]))
        order = np.r_[np.arange(traits.n_rows), again]
        y = rows.y[order]
        if traits.has_conflicts:
            y = self._noisy(y, 0.05)
        order = order[mixed := rng.permutation(len(order))]
        weights = None if rows.weights is None else rows.weights[order]
        return Rows(rows.X.iloc[order].reset_index(drop=True), y[mixed], weights, order)

    def new_rows(self) -> Rows:
        rows = self._drawn(N_NEW, is_new=True)
        is_relabelled = self.traits.repeats == "written twice" and self.traits.has_conflicts
        return replace(rows, y=self._noisy(rows.y, 0.05)) if is_relabelled else rows

    def _drawn(self, n: int, is_new: bool) -> Rows:
        traits, rng, units = self.traits, self._rng, np.arange(n)
        y, noise = self._classes(n), rng.normal(size=(n, self._centres.shape[1]))
        if traits.dependence:
            units = units // self._run
            y, shared = y[units], noise[units]
            if traits.dependence == "time order":
                shared = lfilter([np.sqrt(1 - self._memory**2)], [1, -self._memory], noise, axis=0)
                units = np.arange(n) // 100
            noise = shared + 0.3 * rng.normal(size=noise.shape)
        table = self._fresh(y, noise)
        if traits.repeats == "pool":
            table = self._pool.iloc[
                rng.choice(len(self._pool), n, p=_shares(len(self._pool), True))
            ]
        elif traits.repeats == "stock":
            stock = self._pool.iloc[[0] * n].set_axis(table.index)
            table = table.mask(pd.Series(rng.random(n) < 0.25), stock, axis=0)
        X = table.reset_index(drop=True)
        y = X.pop("label").to_numpy(int, copy=True)
        if traits.has_conflicts and traits.repeats == "stock":
            is_stock = (X.astype(str) == self._pool.iloc[0, :-1].astype(str)).all(axis=1).to_numpy()
            y[is_stock] = (
                y[is_stock] + rng.choice(3, is_stock.sum(), p=[0.5, 0.3, 0.2])
            ) % traits.n_classes
        elif traits.has_conflicts and traits.repeats == "pool":
            y = self._noisy(y, 0.1)
        if traits.dependence == "subject ID":
            X[self._id_name] = [f"S{unit + 10**4 * is_new}" for unit in units]
        X, y = self._with_quirk(X, y, is_new)
        weights = {
            "fractional": rng.uniform(0.5, 3, n),
            "whole": rng.integers(1, 4, n),
            "survey": rng.integers(500, 3000, n),
        }.get(traits.weights)
        is_shuffled = traits.dependence in ("given groups", "subject ID")
        order = rng.permutation(n) if is_shuffled else np.arange(n)
        weights = None if weights is None else weights[order]
        return Rows(X.iloc[order].reset_index(drop=True), y[order], weights, units[order])

    def _classes(self, n: int) -> np.ndarray:
        return self._rng.choice(self.traits.n_classes, n, p=self._shares)

    def _noisy(self, y: np.ndarray, share: float) -> np.ndarray:
        return np.where(self._rng.random(len(y)) < share, self._classes(len(y)), y)

    def _fresh(self, y: np.ndarray, noise: np.ndarray | None = None) -> pd.DataFrame:
        """Independent rows of these classes, with their labels in the last column."""
        traits, rng, n, columns = self.traits, self._rng, len(y), {}
        signal = min(0.95, 0.6 * traits.separation)
        if "numbers" in traits.columns:
            noise = rng.normal(size=(n, self._centres.shape[1])) if noise is None else noise
            columns |= {f"x{at}": own for at, own in enumerate((self._centres[y] + noise).T)}
        if "counts" in traits.columns:
            counts = rng.binomial(round(2 * traits.separation), self._levels[y]).astype(float)
            columns |= {f"count{at}": own for at, own in enumerate(counts.T)}
        if "categories" in traits.columns:
            values = np.where(
                rng.random((n, 5)) < signal, self._favourites[y], rng.integers(8, size=(n, 5))
            )
            columns |= {
                f"kind{at}": np.array(list("abcdefgh"))[own] for at, own in enumerate(values.T)
            }
        if "vendor" in traits.columns:
            own = 400 + 8 * y + rng.choice(self._n_vendors, n, p=_shares(self._n_vendors, True))
            general = rng.choice(400, n, p=_shares(400, True))
            columns["vendor"] = self._vendors[np.where(rng.random(n) < signal + 0.2, own, general)]
        if "text" in traits.columns:
            shape = n, self._text_length
            own = 200 + 3 * y[:, None] + rng.integers(3, size=shape)
            words = self._words[
                np.where(rng.random(shape) < signal, own, rng.integers(200, size=shape))
            ]
            columns["text"] = list(map(" ".join, words))
        table = pd.DataFrame(columns)
        table = table.mask(rng.random(table.shape) < traits.empty_cells)
        return table.assign(label=self._noisy(y, traits.label_noise))

    def _with_quirk(self, X: pd.DataFrame, y: np.ndarray, is_new: bool) -> Any:
        rng, n, quirk = self._rng, len(y), self.traits.quirk
        if quirk == "noise only":
            return pd.DataFrame(rng.normal(size=(n, 200))).add_prefix("x"), y
        if quirk == "wild values" and not is_new:
            X.loc[rng.random(n) < 0.02, "x0"] = -9999
        elif quirk == "clock":  # The classes are recorded one after another.
            order = np.arange(n) if is_new else np.argsort(y, kind="stable")
            X, y = X.iloc[order].reset_index(drop=True), y[order]
            X["reading"] = 12 * n * is_new + np.cumsum(rng.uniform(8, 14, n))
        elif quirk == "spikes":
            for number, height in enumerate((500, 1000)):
                is_spike = rng.random(n) < 0.02
                y[is_spike] = self.traits.n_classes + number
                X.loc[is_spike, "x0"] = height * rng.normal(1, 0.03, is_spike.sum())
        elif quirk == "constant moves on":
            X["version"] = 240 if is_new else 110
        elif quirk == "sentinel later":  # In a column that says nothing of the class.
            X["humidity"] = -9999 if is_new else rng.normal(50, 10, n)
        elif quirk == "respelled":
            X["region"] = [(" SITE {}" if is_new else "Site {}").format(one % 3) for one in y]
        elif quirk == "tick":
            X["urgent"] = np.where(y % 2, 1, np.nan)
        elif quirk == "named like an ID":
            X["NO"] = (100 + 30 * (y % 5) + rng.normal(0, 6, n)).round()
        return X, y


def _shares(count: int, is_zipf: bool) -> np.ndarray:
    odds = 1 / np.arange(1, count + 1) if is_zipf else np.ones(count)
    return odds / odds.sum()


def _words(rng: np.random.Generator, count: int) -> np.ndarray:
    syllables = [first + second for first in "bdfghklmnprstvz" for second in "aeiou"]
    words = {"".join(rng.choice(syllables, rng.integers(2, 5))) for _ in range(2 * count)}
    return rng.permutation(sorted(words))[:count]
