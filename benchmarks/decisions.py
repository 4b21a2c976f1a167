"""Accepted rows, candidate sets, unfamiliar rows and drift notices, against plain peers.

The peers' figures do not change with our code, so they are stored apart. MAPIE is needed for them.
"""

import warnings
from pathlib import Path

import numpy as np
from protocol import (
    LARGE_TABLES,
    RESULTS,
    SETS,
    TABLES,
    Split,
    Store,
    chosen_sets,
    parser,
    print_table,
    raw_split_of,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import pairwise_distances_argmin_min, roc_auc_score
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from codesearch import ECOCSearch
from codesearch.core.arrays import stacked
from codesearch.data.preprocessing import Preprocessor
from codesearch.model.decisions.track_record import TrackRecord

ACCURACY, COVERAGE, LEFT_OUT = 0.95, 0.9, 0.2
FILE_SIZES = 10, 30, 100, 300, 1000, 3000
PEERS = Path(__file__).parent / "peers" / "decisions.jsonl"
MANY_ROWS = 5000  # From here on, MAPIE gets one split, as a run of ours gets a part of the rows.


def accepted_figures(is_accepted: np.ndarray, is_right: np.ndarray) -> dict:
    right = float(is_right[is_accepted].mean()) if is_accepted.any() else None
    return {"accepted": float(is_accepted.mean()), "right": right}


def ours(split: Split) -> dict:
    model = ECOCSearch(random_state=split.seed).fit(split.X, split.y)
    X = split.X_test
    y = split.y_test
    sets, shares = model.predict_sets(X, COVERAGE), model.unfamiliarity(X)
    rng, take = np.random.default_rng(split.seed), getattr(X, "iloc", X)
    files = [rng.choice(len(y), size, False) for size in FILE_SIZES if size < len(y)]
    return accepted_figures(model.predict_accepted(X, ACCURACY), model.predict(X) == y) | {
        "coverage": float(np.mean([label in own for label, own in zip(y, sets, strict=True)])),
        "size": float(np.mean(list(map(len, sets)))),
        "n_rows": [len(model.model_.profile.record.weights), len(y)],
        "unfamiliar": [float(np.mean(shares >= level)) for level in (0.5, 0.9, 0.99)],
        "notices": [bool(model.drifted_features(take[rows])) for rows in [*files, slice(None)]],
    }


def unknown_classes(split: Split) -> dict:
    """A fifth of the classes are left out of training: neither very rare ones nor huge ones."""
    labels, sizes = np.unique(split.y, return_counts=True)
    usable = labels[(sizes >= 0.2 * sizes.mean()) & (sizes < 0.4 * sizes.sum())]
    count = max(1, round(LEFT_OUT * len(labels)))
    unknown = np.random.default_rng(split.seed).choice(usable, count, False)
    is_kept, X = ~np.isin(split.y, unknown), split.X_test
    model = ECOCSearch().fit(split.X[is_kept], split.y[is_kept])
    prepared = model.model_.preprocessor.transform
    scores = {
        "ours": model.unfamiliarity(X),
        "probability": -model.predict_top(X, 1)[1][:, 0],
        "distance": pairwise_distances_argmin_min(prepared(X), prepared(split.X[is_kept]))[1],
    }
    is_unknown = np.isin(split.y_test, unknown)
    return {name: float(roc_auc_score(is_unknown, own)) for name, own in scores.items()}


def logistic_regression(split: Split) -> dict:
    """On our preprocessing, with the C of the least log loss on one fold."""
    from mapie.classification import CrossConformalClassifier, SplitConformalClassifier

    labels, y = np.unique(split.y, return_inverse=True)
    prepared = Preprocessor(scale=True).fit(split.X, None, y).transform
    X, X_test, y_test = prepared(split.X), prepared(split.X_test), labels.searchsorted(split.y_test)
    dealer = KFold(5, shuffle=True, random_state=0)
    folds, rows = list(dealer.split(X)), np.arange(len(y))

    def held_out(C: float, train: np.ndarray, test: np.ndarray) -> np.ndarray:
        fitted = LogisticRegression(C=C).fit(X[train], y[train])
        table = np.zeros((len(test), len(labels)))
        table[:, fitted.classes_] = fitted.predict_proba(X[test])
        return table

    def log_loss(C: float) -> float:
        own = held_out(C, *folds[0])[np.arange(len(folds[0][1])), y[folds[0][1]]]
        return -np.log(own + 1e-9).mean()

    C, table = min((0.1, 1, 10, 100), key=log_loss), np.empty((len(y), len(labels)))
    for train, test in folds:
        table[test] = held_out(C, train, test)
    answers = table.max(axis=1), table[rows, y], table.argmax(axis=1) == y
    curve = TrackRecord(*answers, np.ones(len(y)), rows).curve
    odds = LogisticRegression(C=C).fit(X, y).predict_proba(X_test)
    is_accepted = odds.max(axis=1) >= curve.threshold_for(ACCURACY)
    every, numbers = stacked([X, X_test]), np.arange(len(y) + len(y_test))[:, None]
    # MAPIE takes no sparse rows, so it gets their numbers.
    learner = make_pipeline(
        FunctionTransformer(lambda at: every[at[:, 0]]), LogisticRegression(C=C)
    )
    if len(y) < MANY_ROWS:
        mapie = CrossConformalClassifier(learner, COVERAGE, cv=dealer)
        mapie.fit_conformalize(numbers[rows], y)
    else:
        test = np.setdiff1d(folds[0][1], np.unique(y, return_index=True)[1])
        train = np.setdiff1d(rows, test)
        mapie = SplitConformalClassifier(learner.fit(numbers[train], y[train]), COVERAGE)
        mapie.conformalize(numbers[test], y[test])
    sets = mapie.predict_set(numbers[len(y) :])[1][:, :, 0]
    return accepted_figures(is_accepted, odds.argmax(axis=1) == y_test) | {
        "coverage": float(sets[np.arange(len(y_test)), y_test].mean()),
        "size": float(sets.sum(axis=1).mean()),
    }


def is_covered(run: dict) -> bool:
    """Both the held-out rows and the test rows are a sample."""
    variance = COVERAGE * (1 - COVERAGE) * sum(1 / count for count in run["n_rows"])
    return COVERAGE - run["coverage"] <= 2 * variance**0.5


def summarise(runs: dict, peers: dict) -> None:
    def mean(results: dict, name: str, key: str) -> float:
        own = [results[run][key] for run in runs if run.startswith(f"{name}/")]
        return float(np.mean([value for value in own if value is not None] or np.nan))

    names = list(dict.fromkeys(key.partition("/")[0] for key in runs))
    keys = [(runs, "right"), (runs, "accepted"), (peers, "accepted"), (runs, "coverage")]
    keys += [(runs, "size"), (peers, "size"), (runs, "ours"), (runs, "probability")]
    keys += [(runs, "distance")]
    table = np.array([[mean(results, name, key) for results, key in keys] for name in names])
    header = ["set", *(f"{'peer ' * (results is peers)}{key}" for results, key in keys)]
    lines = zip([*names, "mean"], [*table.tolist(), np.nanmean(table, 0).tolist()], strict=True)
    print_table(header, ([name, *line] for name, line in lines))
    _, accepted, peer_accepted, _, size, peer_size, auroc, *rivals = table.T
    counts = {
        "runs that accept rows, 95% right": [
            run["right"] >= ACCURACY for run in runs.values() if run["right"] is not None
        ],
        "sets with more accepted": accepted > peer_accepted,
        "sets with fewer accepted": accepted < peer_accepted,
        "runs covered within two standard errors, or above": list(map(is_covered, runs.values())),
        "sets with smaller candidate sets": size < peer_size,
        "sets with AUROC above the top probability": auroc > rivals[0],
        "sets with AUROC above the distance": auroc > rivals[1],
        "sets with AUROC above both": auroc > np.maximum(*rivals),
        "files with a drift notice": [one for run in runs.values() for one in run["notices"]],
    }
    print_table(["", "count", "of"], ([k, int(np.sum(v)), len(v)] for k, v in counts.items()))
    shares = np.mean([run["unfamiliar"] for run in runs.values()], axis=0)
    print("Test rows with unfamiliar from 0.5, 0.9 and 0.99 up:", shares.round(3))


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[102, 103])
    options.add_argument("--results", type=Path, default=RESULTS / "decisions.jsonl")
    arguments = options.parse_args()
    store, peers, runs = Store(arguments.results), Store(PEERS), {}
    warnings.simplefilter("ignore")
    for name in chosen_sets(arguments, (*SETS, *TABLES, *LARGE_TABLES)):
        for seed in arguments.seeds[: 1 if arguments.quick else None]:
            split = raw_split_of(arguments.data, name, seed)
            fixed = f"{name}/large" if name in LARGE_TABLES else split.key  # These have one split.
            if fixed not in peers.results:
                peers.put(fixed, logistic_regression(split))
            if split.key not in store.results:
                store.put(split.key, ours(split) | unknown_classes(split))
            runs[split.key], peers.results[split.key] = (
                store.results[split.key],
                peers.results[fixed],
            )
    summarise(runs, peers.results)


if __name__ == "__main__":
    main()
