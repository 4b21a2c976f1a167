"""Tunes SVC, LightGBM and extra trees on each split, once: our code does not change them."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from protocol import (
    GROUP_SEEDS,
    GROUPED_SETS,
    QUICK_SEED,
    Split,
    Store,
    chosen_sets,
    group_split_of,
    parser,
    seeds_of,
    split_of,
)
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics.pairwise import linear_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, StratifiedKFold
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

STORED = Path(__file__).parent / "peers"
PEERS = ("rbf", "linear", "lightgbm", "extra-trees")  # The first two are SVC's kernels.
GRIDS: dict[str, dict[str, list[float]]] = {
    "rbf": {"C": [0.1, 1, 10, 100, 1000], "gamma": [1 / 16, 1 / 4, 1, 4, 16]},
    "linear": {"C": [0.01, 0.1, 1, 10]},
}
_PRECOMPUTED_UP_TO = 6000  # rows
_LEAVES, _MAX_ROUNDS, _PATIENCE = (8, 31), 300, 50
_SMOOTHED = 20  # rounds over which the error is averaged
_WIDE_FROM = 60  # features


def tuned(split: Split, kernel: str) -> dict[str, Any]:
    """A 5-fold grid search on one core. γ is the grid's value over the number of features."""
    grid = dict(GRIDS[kernel])
    if kernel == "rbf":
        grid["gamma"] = [value / split.X.shape[1] for value in grid["gamma"]]
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if len(split.y) > _PRECOMPUTED_UP_TO:
            search = GridSearchCV(SVC(kernel=kernel), grid, cv=_folds(split), refit=False)
            best = search.fit(split.X, split.y).best_params_
        else:
            best = _best_on_precomputed(split, grid)
        model = SVC(kernel=kernel, **best).fit(split.X, split.y)
    return _result(split, model, best)


def _best_on_precomputed(split: Split, grid: dict[str, list[float]]) -> dict[str, float]:
    """The same folds, scores and tie rule as the plain search, several times sooner."""
    scores = []
    for gamma in grid.get("gamma", [0]):
        gram = rbf_kernel(split.X, gamma=gamma) if gamma else linear_kernel(split.X)
        search = GridSearchCV(
            SVC(kernel="precomputed"), {"C": grid["C"]}, cv=_folds(split), refit=False
        )
        scores.append(search.fit(gram, split.y).cv_results_["mean_test_score"])
    c, g = divmod(int(np.argmax(np.transpose(scores))), len(scores))
    return {"C": grid["C"][c]} | ({"gamma": grid["gamma"][g]} if "gamma" in grid else {})


def tuned_lightgbm(split: Split) -> dict[str, Any]:
    """A 5-fold search over the numbers of leaves and of rounds, by the error.

    The error goes on falling after the log loss has turned, so boosting stops well past that.
    """
    import lightgbm

    n_features = split.X.shape[1]
    fixed = {
        "learning_rate": 0.15,
        "max_delta_step": 2,  # Without a limit, the first steps diverge when classes are many.
        "min_child_samples": 10,
        "colsample_bytree": min(1.0, 3 / n_features**0.5),
        "max_bin": 255 if n_features < _WIDE_FROM else 31,
        "force_col_wise": True,
        "random_state": 0,
        "n_jobs": 1,
        "verbose": -1,
    }
    metrics = ["multi_logloss", "multi_error"]
    task = {"objective": "multiclass", "num_class": split.n_classes, "metric": metrics}
    trials = []
    for leaves in _LEAVES:
        history: dict[str, Any] = {}
        stop = lightgbm.early_stopping(_PATIENCE, first_metric_only=True, verbose=False)
        lightgbm.cv(
            fixed | task | {"num_leaves": leaves},
            lightgbm.Dataset(split.X, np.unique(split.y, return_inverse=True)[1]),
            _MAX_ROUNDS,
            _folds(split),
            callbacks=[lightgbm.record_evaluation(history), stop],
        )
        errors = np.convolve(history["valid"]["multi_error-mean"], np.ones(_SMOOTHED), "valid")
        trials.append((errors.min(), leaves, int(errors.argmin()) + _SMOOTHED))
    _, leaves, rounds = min(trials)
    best = {"num_leaves": leaves, "n_estimators": rounds}
    return _result(split, lightgbm.LGBMClassifier(**fixed, **best).fit(split.X, split.y), best)


def extra_trees(split: Split) -> dict[str, Any]:
    """300 trees with scikit-learn's defaults."""
    settings = {"n_estimators": 300}
    model = ExtraTreesClassifier(**settings, random_state=0).fit(split.X, split.y)
    return _result(split, model, settings)


def _folds(split: Split) -> list[tuple[np.ndarray, np.ndarray]]:
    if split.groups is None:
        return list(StratifiedKFold(5).split(split.X, split.y))
    n_folds = min(5, len(np.unique(split.groups)))
    return list(GroupKFold(n_folds).split(split.X, split.y, split.groups))


def _result(split: Split, model: Any, settings: dict[str, Any]) -> dict[str, Any]:
    return {"settings": settings, "wrong": split.wrong_rows(model), "n_test": len(split.y_test)}


def peer(split: Split, name: str, folder: Path = STORED) -> dict[str, Any]:
    """The stored result of one of `PEERS`, computed first if it is missing."""
    store = Store(folder / f"{'svc' if name in GRIDS else name}.jsonl")
    key = f"{name}/{split.key}"
    if key not in store.results:
        others = {"lightgbm": tuned_lightgbm, "extra-trees": extra_trees}
        with warnings.catch_warnings(action="ignore"):
            store.put(key, tuned(split, name) if name in GRIDS else others[name](split))
    return store.results[key]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument(
        "--protocol", choices=("standard", "quick", "groups"), default="standard"
    )
    arguments.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    arguments.add_argument("--jobs", type=int, default=1)
    given = arguments.parse_args()
    data, sets = given.data, chosen_sets(given)
    if given.protocol == "groups":
        sets = [name for name in sets if name in GROUPED_SETS]
        splits = (group_split_of(data, name, seed) for name in sets for seed in GROUP_SEEDS)
    elif given.protocol == "quick":
        splits = (split_of(data, name, QUICK_SEED) for name in sets)
    else:
        splits = (split_of(data, name, seed) for name in sets for seed in seeds_of(data, name))
    Parallel(given.jobs)(delayed(peer)(split, name) for split in splits for name in given.peers)


if __name__ == "__main__":
    main()
