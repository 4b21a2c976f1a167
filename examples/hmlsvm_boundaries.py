"""Fig. 1 of the HMLSVM paper: decision boundaries on two spirals and a checkerboard.

python examples/hmlsvm_boundaries.py --out boundaries.png
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from codesearch import HMLSVM
from codesearch.core.arrays import Array

POINT_COLOURS = ListedColormap(["#1f5fa8", "#c8551b"])
AREA_COLOURS = ListedColormap(["#cfe0f3", "#fadfcb"])


def spirals(n_samples: int, rng: np.random.Generator) -> tuple[Array, Array]:
    y = np.arange(n_samples) % 2
    radius = np.sqrt(rng.uniform(0.005, 1, n_samples))
    angle = 6 * np.pi * radius + np.pi * y
    X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + rng.normal(0, 0.015, X.shape), y


def checkerboard(n_samples: int, rng: np.random.Generator) -> tuple[Array, Array]:
    X = rng.uniform(-1, 1, (n_samples, 2))
    return X, np.floor(2 * X).astype(int).sum(axis=1) % 2


def models() -> dict[str, Any]:
    return {
        "Linear SVM": LinearSVC(),
        "Decision tree": DecisionTreeClassifier(random_state=0),
        "RBF SVC": SVC(C=100, gamma=20),
        "HMLSVM, paper": HMLSVM("paper", n_neighbors=16, C=32),
        "HMLSVM, refined": HMLSVM(),
    }


def cost(model: Any, X: Array) -> str:
    """What one prediction has to evaluate."""
    if isinstance(model, HMLSVM):
        return f"{model.planes_met(X).mean():.0f} of {model.n_planes_} hyperplanes"
    if isinstance(model, SVC):
        return f"{len(model.support_)} support vectors"
    if isinstance(model, DecisionTreeClassifier):
        return f"{model.decision_path(X).sum() / len(X) - 1:.0f} comparisons"
    return "1 hyperplane"


def draw(axes: Axes, model: Any, X: Array, y: Array) -> None:
    ticks = np.linspace(-1.05, 1.05, 300)
    grid = np.stack(np.meshgrid(ticks, ticks), axis=-1)
    regions = model.predict(grid.reshape(-1, 2)).reshape(grid.shape[:2])
    extent = (ticks[0], ticks[-1], ticks[0], ticks[-1])
    axes.imshow(regions, AREA_COLOURS, vmin=0, vmax=1, origin="lower", extent=extent)
    axes.scatter(X[:, 0], X[:, 1], c=y, cmap=POINT_COLOURS, s=3, linewidths=0)
    axes.set(xticks=[], yticks=[], aspect="equal")


def main() -> None:
    parser = argparse.ArgumentParser(description="Draw HMLSVM's boundaries beside its peers'.")
    parser.add_argument("--out", type=Path, default=Path("hmlsvm_boundaries.png"))
    out = parser.parse_args().out
    rng = np.random.default_rng(0)
    figure = Figure(figsize=(15, 6.9), layout="constrained")
    for row, generate in zip(figure.subplots(2, 5), (spirals, checkerboard), strict=True):
        (X, y), (X_test, y_test) = generate(2000, rng), generate(5000, rng)
        for axes, (name, model) in zip(row, models().items(), strict=True):
            error = 1 - model.fit(X, y).score(X_test, y_test)
            summary = f"{error:.1%} error, {cost(model, X_test)}"
            draw(axes, model, X, y)
            axes.set_title(f"{name}\n{summary}", fontsize=10)
            print(f"{generate.__name__}, {name}: {summary}")
    figure.savefig(out, dpi=110)
    print(f"Wrote {out}")


if __name__ == "__main__":
    main()
