"""The two-class sets of the HMLSVM benchmark, their splits, and tuning on the training part."""

from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler

from codesearch.core.arrays import Array

GENERATED = ("spirals", "moons", "checkerboard")
STORED = ("banana", "phoneme", "magic", "ring", "twonorm", "spambase")
TUNING_ROWS = 3000
PAPER_GRID: dict[str, list[Any]] = {
    "n_neighbors": [8, 32, 128, 512],
    "C": [1, 32],
    "bound_weight": [0.1, 1],
}


def load(folder: Path, name: str) -> tuple[Array, Array]:
    """The features and 0/1 classes of a set."""
    rng = np.random.default_rng(0)
    if name == "spirals":
        y = np.arange(2000) % 2
        radius = np.sqrt(rng.uniform(0.005, 1, len(y)))
        angle = 6 * np.pi * radius + np.pi * y
        X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        return X + rng.normal(0, 0.015, X.shape), y
    if name == "moons":
        return make_moons(2000, noise=0.2, random_state=0)
    if name == "checkerboard":
        X = rng.uniform(0, 4, (4000, 2))
        return X, X.astype(int).sum(axis=1) % 2
    with np.load(folder / "binary" / f"{name}.npz") as data:
        return data["X"], np.unique(data["y"], return_inverse=True)[1]


def split(X: Array, y: Array, seed: int, test_size: float = 0.2) -> tuple[Array, ...]:
    """A stratified split, standardised on its training part: X, y, X_test, y_test."""
    X, X_test, y, y_test = train_test_split(
        X, y, test_size=test_size, stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X)
    return scaler.transform(X), y, scaler.transform(X_test), y_test


def tune(model: Any, grid: dict[str, list[Any]], X: Array, y: Array) -> dict[str, Any]:
    """The best settings by 5-fold cross-validation on the first rows of a training part."""
    search = GridSearchCV(model, grid, cv=5, refit=False)
    return dict(search.fit(X[:TUNING_ROWS], y[:TUNING_ROWS]).best_params_)


def svc_grid(n_features: int) -> dict[str, list[Any]]:
    gammas = [factor / n_features for factor in (1 / 16, 1 / 4, 1, 4, 16, 64)]
    # Only in the plane does the narrowest kernel stand a chance.
    return {"C": [0.1, 1, 10, 100, 1000], "gamma": gammas if n_features == 2 else gammas[:-1]}
