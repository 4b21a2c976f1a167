"""Tunes scikit-learn's SVC on each split, once. Its errors do not change with our code."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from protocol import Split, Store, chosen_sets, parser, seeds_of, split_of
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

STORED = Path(__file__).parent / "peers" / "svc.jsonl"
GRIDS: dict[str, dict[str, list[float]]] = {
    "rbf": {"C": [0.1, 1, 10, 100, 1000], "gamma": [1 / 16, 1 / 4, 1, 4, 16]},
    "linear": {"C": [0.01, 0.1, 1, 10]},
}
_PRECOMPUTED_UP_TO = 5000  # rows


def tuned(split: Split, kernel: str, plain: bool = False) -> dict[str, Any]:
    """A 5-fold grid search on one core. γ is the grid's value over the number of features.

    `plain` asks for the search as a user would write it, for timing.
    """
    grid = dict(GRIDS[kernel])
    if kernel == "rbf":
        grid["gamma"] = [value / split.X.shape[1] for value in grid["gamma"]]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if plain or len(split.y) > _PRECOMPUTED_UP_TO:
            search = GridSearchCV(SVC(kernel=kernel), grid, cv=5, refit=False)
            best = search.fit(split.X, split.y).best_params_
        else:
            best = _best_on_precomputed(split, grid)
        model = SVC(kernel=kernel, **best).fit(split.X, split.y)
    return {"settings": best, "wrong": split.wrong_rows(model), "n_test": len(split.y_test)}


def _best_on_precomputed(split: Split, grid: dict[str, list[float]]) -> dict[str, float]:
    """The same folds, scores and tie rule as the plain search, several times sooner."""
    scores = []
    for gamma in grid.get("gamma", [0]):
        gram = rbf_kernel(split.X, gamma=gamma) if gamma else linear_kernel(split.X)
        search = GridSearchCV(SVC(kernel="precomputed"), {"C": grid["C"]}, cv=5, refit=False)
        scores.append(search.fit(gram, split.y).cv_results_["mean_test_score"])
    c, g = divmod(int(np.argmax(np.transpose(scores))), len(scores))
    return {"C": grid["C"][c]} | ({"gamma": grid["gamma"][g]} if "gamma" in grid else {})


def peer(split: Split, kernel: str) -> dict[str, Any]:
    """The stored result, computed first if it is missing."""
    store, key = Store(STORED), f"{kernel}/{split.key}"
    if key not in store.results:
        store.put(key, tuned(split, kernel))
    return store.results[key]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--jobs", type=int, default=1)
    given = arguments.parse_args()
    Parallel(given.jobs)(
        delayed(peer)(split_of(given.data, name, seed), kernel)
        for name in chosen_sets(given)
        for seed in seeds_of(given.data, name)
        for kernel in GRIDS
    )


if __name__ == "__main__":
    main()
