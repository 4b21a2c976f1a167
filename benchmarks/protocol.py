"""What the benchmarks share: the data sets, their splits, and stored results."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

SETS = (
    "glass", "ecoli", "vowel", "leaves", "yeast", "isolet", "segment", "optdigits", "satimage",
    "pendigits", "letter",
)  # fmt: skip
QUICK_SETS = ("glass", "vowel", "yeast", "segment")
PUBLISHED_TRAINING_ROWS = {"letter": 16000, "satimage": 4435, "optdigits": 3823, "vowel": 528}
PUBLISHED = -1  # the seed that stands for a published split


@dataclass(frozen=True)
class Split:
    """Features are standardised on the training part, for us and for every peer alike."""

    name: str
    seed: int
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    @property
    def key(self) -> str:
        return f"{self.name}/{self.seed}"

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
    X, y = load_set(folder, name)
    rows = np.arange(len(y))
    if seed == PUBLISHED:
        train, test = np.split(rows, [PUBLISHED_TRAINING_ROWS[name]])
    else:
        train, test = train_test_split(rows, test_size=0.3, stratify=y, random_state=seed)
    scaler = StandardScaler().fit(X[train])
    return Split(
        name, seed, scaler.transform(X[train]), y[train], scaler.transform(X[test]), y[test]
    )


def seeds_of(folder: Path, name: str, n_seeds: int = 5) -> range:
    return range(1 if len(load_set(folder, name)[1]) > 10_000 else n_seeds)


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
