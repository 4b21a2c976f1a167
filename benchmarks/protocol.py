"""What the benchmarks share: the data sets, their splits, and stored results."""

import argparse
import json
import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.preprocessing import StandardScaler

CAPPED_SETS = ("gas_drift", "anuran", "avila", "dry_bean", "covertype")  # one seed, fewer rows
SETS = (
    "glass",
    "ecoli",
    "vowel",
    "leaves",
    "yeast",
    "isolet",
    "segment",
    "optdigits",
    "satimage",
    "pendigits",
    "letter",
    "lrs_spectra",
    "obesity",
    *CAPPED_SETS,
)
TABLES = (
    "ames",
    "arrhythmia",
    "car",
    "diamonds",
    "eucalyptus",
    "fifty_words",
    "hpc_jobs",
    "kr_vs_k",
    "loan_grade",
    "page_blocks",
    "plant_shape",
    "soybean",
    "theorem",
    "wine_white",
)
LARGE_TABLES = {"banking77": 10_003, "invoices": 3000, "wifi_rooms": 13_934}  # their training rows
CODED_SETS = ("naics", "kldb", "hisco", "products", "offers", "fungi")
GROUPED_SETS = {"vowel": "speaker", "anuran": "group", "gas_drift": "group"}  # and their arrays
GROUP_SEEDS = range(3)
QUICK_SEED = 100  # Seeds from this one on give the quick protocol's smaller splits.
QUICK_SETS = ("glass", "vowel", "yeast", "segment")
PUBLISHED_TRAINING_ROWS = {"letter": 16000, "satimage": 4435, "optdigits": 3823, "vowel": 528}
RESULTS = Path(__file__).parent / "results"
PUBLISHED = -1  # the seed that stands for a published split
_TEST_SHARE = 0.3
_CAPPED_ROWS, _QUICK_ROWS, _QUICK_TEST_ROWS = 6000, 1400, 3000


@dataclass(frozen=True)
class Split:
    """Features are standardised on the training part, for us and for every peer alike."""

    name: str
    seed: int
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    groups: np.ndarray | None = None  # of the training rows, where whole groups are held out
    groups_test: np.ndarray | None = None

    @property
    def key(self) -> str:
        return f"{self.name}/{'' if self.groups is None else 'groups-'}{self.seed}"

    @property
    def n_classes(self) -> int:
        return len(np.unique(self.y))

    def error(self, model: Any) -> float:
        return float(np.mean(model.predict(self.X_test) != self.y_test))

    def wrong_rows(self, model: Any) -> list[int]:
        return np.flatnonzero(model.predict(self.X_test) != self.y_test).tolist()


def parser(description: str | None) -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder of .npz data sets")
    arguments.add_argument("--quick", action="store_true", help="a few small sets, one seed")
    arguments.add_argument("--sets", nargs="+", help="only these sets")
    return arguments


def chosen_sets(arguments: argparse.Namespace, sets: Sequence[str] = SETS) -> list[str]:
    return arguments.sets or [name for name in sets if not arguments.quick or name in QUICK_SETS]


def load_set(folder: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    with np.load(folder / f"{name}.npz") as stored:
        return stored["X"].astype(np.float64), stored["y"]


def split_of(folder: Path, name: str, seed: int) -> Split:
    """A stratified 70/30 split: of the standard protocol, or from `QUICK_SEED` of the quick one."""
    X, y = load_set(folder, name)
    rows = np.arange(len(y))
    if seed == PUBLISHED:
        return _standardised(name, seed, X, y, *np.split(rows, [PUBLISHED_TRAINING_ROWS[name]]))
    n_test = math.ceil(_TEST_SHARE * len(y))
    n_train = len(y) - n_test
    if seed >= QUICK_SEED:
        n_train, n_test = min(n_train, _QUICK_ROWS), min(n_test, _QUICK_TEST_ROWS)
    elif name in CAPPED_SETS:
        n_train = min(n_train, _CAPPED_ROWS)
    parts = train_test_split(
        rows, train_size=n_train, test_size=n_test, stratify=y, random_state=seed
    )
    return _standardised(name, seed, X, y, *parts)


def raw_split_of(folder: Path, name: str, seed: int) -> Split:
    """The quick protocol's split of a set or one of `TABLES`, with its features as they come.

    Each of `LARGE_TABLES` has one split, whatever the seed.
    """
    if name in (*TABLES, *LARGE_TABLES):
        X = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
        y = X.pop("label").to_numpy(str)
    else:
        X, y = load_set(folder, name)
    if n_train := LARGE_TABLES.get(name):
        train, test = np.split(np.arange(len(y)), [n_train])
        if name == "wifi_rooms":
            sizes = {"train_size": n_train, "test_size": _QUICK_TEST_ROWS}
            train, test = train_test_split(range(len(y)), **sizes, stratify=y, random_state=100)
        return Split(name, seed, X.iloc[train], y[train], X.iloc[test], y[test])
    n_test = math.ceil(_TEST_SHARE * len(y))
    sizes = {
        "train_size": min(len(y) - n_test, _QUICK_ROWS),
        "test_size": min(n_test, _QUICK_TEST_ROWS),
    }
    X, X_test, y, y_test = train_test_split(X, y, **sizes, stratify=y, random_state=seed)
    return Split(name, seed, X, y, X_test, y_test)


def coded_split_of(folder: Path, name: str) -> Split:
    """The published split of one of `CODED_SETS`."""
    X, X_test = (
        pd.read_csv(folder / "coded" / f"{name}_{part}.csv.gz", dtype=str)
        for part in ("train", "test")
    )
    y, y_test = (one.pop("label").to_numpy(str) for one in (X, X_test))
    return Split(name, PUBLISHED, X, y, X_test, y_test)


def group_split_of(folder: Path, name: str, seed: int) -> Split:
    """A split of one of `GROUPED_SETS` that holds out 30% of its groups whole."""
    X, y = load_set(folder, name)
    with np.load(folder / f"{name}.npz") as stored:
        groups = stored[GROUPED_SETS[name]]
    splitter = GroupShuffleSplit(1, test_size=_TEST_SHARE, random_state=seed)
    train, test = next(splitter.split(X, y, groups))
    train = np.random.default_rng(seed).permutation(train)[:_CAPPED_ROWS]
    split = _standardised(name, seed, X, y, train, test)
    return replace(split, groups=groups[train], groups_test=groups[test])


def _standardised(
    name: str, seed: int, X: np.ndarray, y: np.ndarray, train: np.ndarray, test: np.ndarray
) -> Split:
    scaler = StandardScaler().fit(X[train])
    return Split(
        name, seed, scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]
    )


def seeds_of(folder: Path, name: str, n_seeds: int = 5) -> range:
    """The standard protocol's seeds."""
    return range(1 if name in CAPPED_SETS or len(load_set(folder, name)[1]) > 10_000 else n_seeds)


def error_ratio(n_wrong: int, n_wrong_of_peer: int) -> float:
    """A set's ratio, from the wrong rows over all its splits. Adding 2 steadies small counts."""
    return (n_wrong + 2) / (n_wrong_of_peer + 2)


class Store:
    """Results by key, one JSON line each, written as they finish so that a run can be cut off."""

    def __init__(self, path: Path) -> None:
        self._path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.results: dict[str, Any] = dict(map(json.loads, lines))

    def put(self, key: str, result: Any) -> None:
        self.results[key] = result
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as stream:
            stream.write(json.dumps([key, result], separators=(",", ":")) + "\n")


def seconds(action: Callable[[], Any], repeats: int = 1, budget: float = 1.0) -> float:
    """The shortest of up to `repeats` timings; it stops repeating once the budget is spent."""
    timings: list[float] = []
    while len(timings) < repeats and sum(timings) < budget:
        started = time.perf_counter()
        action()
        timings.append(time.perf_counter() - started)
    return min(timings)


def geometric_mean(values: Iterable[float]) -> float:
    return float(np.exp(np.mean(np.log(list(values)))))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        cells = (
            f"{cell:.3g}"
            if isinstance(cell, float) and cell < 999
            else f"{cell:,.0f}"
            if isinstance(cell, float)
            else str(cell)
            for cell in row
        )
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
