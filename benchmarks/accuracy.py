"""Test error of a default search beside its peers, as ratios, by the standard protocol.

Results are kept in the --results file as they finish. Delete it to measure changed code.
"""

import math
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from protocol import (
    PUBLISHED,
    SETS,
    Split,
    Store,
    chosen_sets,
    geometric_mean,
    parser,
    print_table,
    seeds_of,
    split_of,
)  # fmt: skip
from sklearn.multiclass import OutputCodeClassifier
from sklearn.svm import LinearSVC
from tuned_peers import peer

from codesearch import ECOCClassifier, ECOCSearch, design

CASES = ("rbf", "linear", "linear-log", "linear-k", "linear-1.5k", "published")
BEST_PUBLISHED = {"letter": 0.0275, "satimage": 0.0765, "optdigits": 0.0261}


def settings_of(case: str, n_classes: int) -> dict[str, Any]:
    return {
        "linear-log": {"max_columns": math.ceil(10 * math.log2(n_classes))},
        "linear-k": {"n_columns": n_classes},
        "linear-1.5k": {"n_columns": int(1.5 * n_classes)},
    }.get(case, {}) | {"learner": "linear" if case.startswith("linear") else "rbf"}


def measure(folder: Path, case: str, name: str, seed: int, results: Path) -> None:
    warnings.simplefilter("ignore")
    split = split_of(folder, name, seed)
    started = time.perf_counter()
    search = ECOCSearch(**settings_of(case, split.n_classes)).fit(split.X, split.y)
    result = {
        "seconds": time.perf_counter() - started,
        "wrong": split.wrong_rows(search),
        "n_test": len(split.y_test),
        "code": search.best_code_,
        "rivals": rival_errors(case, split, search.best_estimator_),
    }
    Store(results).put(f"{case}/{split.key}", result)


def rival_errors(case: str, split: Split, ours: ECOCClassifier) -> dict[str, float]:
    """Peers that depend on our choices get our C, and our decoder where they can take it."""
    k = split.n_classes
    if case == "linear-1.5k":
        learner = LinearSVC(C=ours.estimator.C, random_state=0)
        rival = OutputCodeClassifier(learner, code_size=1.5, random_state=0)
        return {"OutputCodeClassifier": split.error(rival.fit(split.X, split.y))}
    if case != "linear-k":
        return {}
    codes = {"dense": design("dense", k, k), "sparse": design("sparse", k, k), "decoc": "decoc"}
    errors = {}
    for name, code in codes.items():
        rival = ECOCClassifier(ours.estimator, code, decoder=ours.decoder, scale=True)
        errors[name] = split.error(rival.fit(split.X, split.y))
    return errors


def line(folder: Path, case: str, name: str, runs: dict[int, Any]) -> list[Any]:
    """One set's mean errors in %, their ratio, and what else the case is about."""
    ours = np.mean([len(run["wrong"]) / run["n_test"] for run in runs.values()])
    first, extra = next(iter(runs.values())), ""
    means = {key: np.mean([run["rivals"][key] for run in runs.values()]) for key in first["rivals"]}
    if case == "published":
        theirs = BEST_PUBLISHED[name]
    elif case == "linear-1.5k":
        theirs = means["OutputCodeClassifier"]
    elif case == "linear-k":
        theirs = min(means[key] for key in ("dense", "sparse", "decoc"))
        extra = ", ".join(f"{key} {error:.2%}" for key, error in means.items())
    else:
        peers = {seed: peer(split_of(folder, name, seed), case.split("-")[0]) for seed in runs}
        theirs = np.mean([len(one["wrong"]) / one["n_test"] for one in peers.values()])
        # Splits overlap, so their rows are not independent: this is the error of one split.
        differing = np.mean([len(set(runs[s]["wrong"]) ^ set(peers[s]["wrong"])) for s in runs])
        extra = f"{(ours - theirs) * first['n_test'] / max(differing, 1) ** 0.5:+.1f} SE"
    seconds = float(np.mean([run["seconds"] for run in runs.values()]))
    codes = ", ".join(sorted({run["code"] for run in runs.values()}))
    return [
        name,
        len(runs),
        100 * float(ours),
        100 * float(theirs),
        float(ours / theirs),
        seconds,
        codes,
        extra,
    ]


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    arguments.add_argument("--seeds", type=int, default=5, help="how many, from 0")
    arguments.add_argument("--jobs", type=int, default=1, help="runs at once, one core each")
    arguments.add_argument("--results", type=Path, default=Path("accuracy-results.jsonl"))
    given = arguments.parse_args()
    for case in given.cases:
        sets = chosen_sets(given, list(BEST_PUBLISHED) if case == "published" else SETS)
        n_seeds = 1 if given.quick else given.seeds
        seeds = {
            n: [PUBLISHED] if case == "published" else seeds_of(given.data, n, n_seeds)
            for n in sets
        }
        done = Store(given.results).results
        Parallel(given.jobs)(
            delayed(measure)(given.data, case, name, seed, given.results)
            for name in reversed(sets)
            for seed in seeds[name]
            if f"{case}/{name}/{seed}" not in done
        )
        done = Store(given.results).results
        rows = [
            line(given.data, case, n, {s: done[f"{case}/{n}/{s}"] for s in seeds[n]}) for n in sets
        ]
        if rows:
            print(f"{case}: geometric mean {geometric_mean(row[4] for row in rows):.3f}\n")
            print_table(
                ["set", "splits", "ours %", "peer %", "ratio", "seconds", "winners", "notes"], rows
            )


if __name__ == "__main__":
    main()
