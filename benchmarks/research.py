"""What a researcher relies on: the speed of a loop on `Evaluator`, and `compare`'s false alarms."""

import argparse
import runpy
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, make_blobs

from codesearch import ECOCClassifier, ECOCSearch, Evaluator, LinearSVM, compare, design

EXAMPLE = Path(__file__).parents[1] / "examples/deap_loop.py"
SETTINGS = {"learner": "rbf", "C": 10, "gamma": 0.01}


def speed() -> None:
    """Distinct matrices of 30 columns a second, on as many rows, with the columns' training."""
    X, y = load_digits(return_X_y=True)
    evolve, seen = runpy.run_path(str(EXAMPLE))["evolve"], set()

    class Counting(Evaluator):
        def many(self, matrices: Any, views: Any = None) -> Any:
            seen.update(map(np.ndarray.tobytes, matrices))
            return super().many(matrices, views)

    evolve(Evaluator(X[:100], y[:100], **SETTINGS), 1)  # Compiling is not timed.
    search = ECOCSearch(method="genetic", n_columns=30, max_evaluations=3000, **SETTINGS)
    last = search.fit(X, y).history_[-1]
    n_rows = 2 * len(y) // 3  # A search keeps the rest for validation.
    evaluator, started = Counting(X[:n_rows], y[:n_rows], **SETTINGS), time.monotonic()
    evolve(evaluator, 50)
    theirs, ours = len(seen) / (time.monotonic() - started), last["evaluations"] / last["seconds"]
    print(f"DEAP loop {theirs:,.0f}/s, genetic method {ours:,.0f}/s, ratio {theirs / ours:.2f}")


def seeds() -> None:
    """Two classifiers whose short random codes differ only in their seed."""

    def random_code(X: Any, y: Any, rng: np.random.Generator) -> Any:
        return design("dense", 6, 5, random_state=rng)

    methods = {
        str(seed): ECOCClassifier(LinearSVM(), random_code, scale=True, random_state=seed)
        for seed in (1, 2)
    }
    n_different = 0
    for trial in range(100):
        data = make_blobs(90, 4, centers=6, cluster_std=4, random_state=trial)
        found = compare(data, methods, random_state=trial)
        n_different += found.by_set["the data"]["pairs"][0]["differs"]
    print(f"Called different in {n_different} of 100 trials.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "seeds"])
    warnings.simplefilter("ignore")
    {"speed": speed, "seeds": seeds}[parser.parse_args().what]()
