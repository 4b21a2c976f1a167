"""Data on which an error estimate tends to go wrong, each with test rows from the same source."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from protocol import QUICK_SEED, split_of

N_CLASSES = 4
_TEST_ROWS = 2000


@dataclass(frozen=True)
class Case:
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray
    groups: np.ndarray | None = None
    groups_test: np.ndarray | None = None
    weights: np.ndarray | None = None
    weights_test: np.ndarray | None = None
    X_for_svc: np.ndarray | None = None  # if a default SVC is to be matched: its training rows


def public(folder: Path, name: str, seed: int) -> Case:
    split = split_of(folder, name, QUICK_SEED + seed)
    return Case(split.X, split.y, split.X_test, split.y_test)


def binned(folder: Path, seed: int) -> Case:
    """Eight features of pendigits, cut at their medians."""
    case = public(folder, "pendigits", seed)
    medians = np.median(case.X[:, :8], axis=0)
    X, X_test = (1.0 * (rows[:, :8] > medians) for rows in (case.X, case.X_test))
    return Case(X, case.y, X_test, case.y_test, X_for_svc=X)


def repeated(n: int, seed: int) -> Case:
    """Eight yes/no features, of which two give the class. One label in ten is wrong."""
    rng = np.random.default_rng(seed)
    X = 1.0 * rng.integers(0, 2, (n + _TEST_ROWS, 8))
    slips = (rng.random(len(X)) < 0.1) * rng.integers(1, N_CLASSES, len(X))
    y = (X[:, :2] @ [1, 2] + slips).astype(int) % N_CLASSES
    return Case(X[:n], y[:n], X[n:], y[n:], X_for_svc=X[:n])


def noise(n: int, n_features: int, seed: int) -> Case:
    X = np.random.default_rng(seed).standard_normal((n + 400, n_features), np.float32)
    y = np.arange(len(X)) % N_CLASSES
    return Case(X[:n], y[:n], X[n:], y[n:])


def blobs(n: int, seed: int) -> Case:
    """Normal classes that overlap a little."""
    y = np.arange(n + _TEST_ROWS) % N_CLASSES
    X = np.random.default_rng(seed).normal(size=(len(y), 6)) + 2.8 * np.eye(N_CLASSES, 6)[y]
    return Case(X[:n], y[:n], X[n:], y[n:])


def wild(n: int, cells: tuple[slice, slice], value: float, seed: int) -> Case:
    case = blobs(n, seed)
    X = case.X.copy()
    X[cells] = value
    return replace(case, X=X, X_for_svc=case.X)


def grouped(n_groups: int, size: int, separation: float, seed: int) -> Case:
    """Groups of near copies, each of one class. With no separation the labels are random."""
    rng, n = np.random.default_rng(seed), n_groups * size
    labels = np.arange(n_groups + 400) % N_CLASSES
    centres = rng.normal(size=(len(labels), 6)) + separation * np.eye(N_CLASSES, 6)[labels]
    groups = np.repeat(np.arange(len(labels)), size)
    X, y = centres[groups] + rng.normal(0, 0.05, (len(groups), 6)), labels[groups]
    return Case(X[:n], y[:n], X[n:], y[n:], groups[:n], groups[n:])


def weighted(n: int, most: int, seed: int) -> Case:
    """Whole weights from 1 to `most`. The error is weighted on both sides."""
    weights = 1.0 * np.random.default_rng([seed, 1]).integers(1, most + 1, n + _TEST_ROWS)
    return replace(blobs(n, seed), weights=weights[:n], weights_test=weights[n:])


def generated(folder: Path) -> dict[str, dict[str, Callable[[int], Case]]]:
    """For each kind of data, its cases as functions of a seed. The first is a small one."""
    shapes = ((60, 500), (60, 20_000), (300, 50), (2000, 5))
    return {
        "repeated": {f"{n} rows": partial(repeated, n) for n in (400, 3000)},
        "binned": {"pendigits": partial(binned, folder)},
        "noise": {f"{n} x {d}": partial(noise, n, d) for n, d in shapes},
        "outliers": {
            "one row": partial(wild, 300, np.s_[:1, :], 1e6),
            "one cell": partial(wild, 200, np.s_[:1, :1], -9999),
            "3% of a column": partial(wild, 300, np.s_[:9, :1], -9999),
        },
        "groups": {
            "random labels": partial(grouped, 30, 20, 0),
            "real classes": partial(grouped, 40, 10, 2.8),
            "one row each": partial(grouped, 200, 1, 0),
        },
        "weights": {f"up to {most}": partial(weighted, 200, most) for most in (1000, 3)},
    }
