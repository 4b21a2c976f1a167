"""Sets the error that a search reports beside its saved model's error on new rows.

Quick mode takes one small case of each kind, with a short search. Stored results are reused, so
give a new --results file after a change to the code.
"""

import sys
import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from honesty_sets import N_CLASSES, Case, generated, public
from honesty_tables import TABLES
from protocol import RESULTS, SETS, Store, parser, print_table
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from codesearch import ECOCSearch

LEARNERS = ("kernel", "rbf", "linear", "poly", "hmlsvm")
_QUICK_EVALUATIONS = 100

Run = dict[str, Any]


def measure(case: Case, learner: str, max_evaluations: int | None) -> Run:
    started = time.process_time()
    weights = {} if case.weights is None else {"sample_weight": case.weights}
    with warnings.catch_warnings(record=True, action="always") as caught:
        search = ECOCSearch(learner, max_evaluations=max_evaluations)
        search.fit(case.X, case.y, groups=case.groups, **weights)
        wrong = search.predict(case.X_test) != case.y_test
    error, error_se = error_of(wrong, case.weights_test, case.groups_test)
    run = {
        "reported": search.comparison_[0]["check_score"],
        "reported_se": search.comparison_[0]["check_score_se"],
        "test": error,
        "test_se": error_se,
        "warnings": sorted({str(warning.message) for warning in caught}),
        "seconds": time.process_time() - started,
    }
    if case.X_for_svc is not None:
        svc = make_pipeline(StandardScaler(), SVC()).fit(case.X_for_svc, case.y)
        run["svc"] = 1 - svc.score(case.X_test, case.y_test)
    return run


def error_of(
    wrong: np.ndarray, weights: np.ndarray | None, groups: np.ndarray | None
) -> tuple[float, float]:
    """The weighted error, and a standard error that takes each group as one observation."""
    shares = np.full(len(wrong), 1 / len(wrong)) if weights is None else weights / weights.sum()
    units = np.arange(len(wrong)) if groups is None else np.unique(groups, return_inverse=True)[1]
    error = shares @ wrong
    residuals = np.bincount(units, shares * (wrong - error))
    return float(error), float(np.sqrt(len(residuals) * residuals.var(ddof=1)))


def optimism(run: Run) -> float:
    """The test error less the reported one, in standard errors of that difference."""
    spread = max(np.hypot(run["reported_se"], run["test_se"]), 1e-9)
    return float((run["test"] - run["reported"]) / spread)


def report(runs: dict[tuple[str, str, str, int], Run]) -> None:
    def where(*start: str) -> list[Run]:
        return [run for key, run in runs.items() if key[: len(start)] == start]

    def mean(some: list[Run], name: str) -> float:
        return float(100 * np.mean([run[name] for run in some]))

    def coverage(name: str, some: list[Run], target: int) -> list[Any]:
        z = np.array([optimism(run) for run in some])
        within = float(100 * np.mean(np.abs(z) <= 2))
        return [name, len(z), within, target, int((z > 4).sum()), float(z.max())]

    kinds = dict.fromkeys(key[0] for key in runs)
    print_table(
        ["data", "runs", "within 2 SE, %", "target", "over 4 SE too hopeful", "most hopeful, SE"],
        [*(coverage(kind, where(kind), 80) for kind in kinds), coverage("all", where(), 90)],
    )
    chance = 100 * (1 - 1 / N_CLASSES)
    noises = dict.fromkeys(key[:2] for key in runs if key[0] == "noise")
    print_table(
        ["noise", "runs", "mean reported error, %", "chance (target: within 3)"],
        ([key[1], len(where(*key)), mean(where(*key), "reported"), chance] for key in noises),
    )
    matched = {key[:3]: where(*key[:3]) for key, run in runs.items() if "svc" in run}
    print_table(
        ["data", "case", "learner", "test error, %", "above a default SVC (target: at most 1)"],
        (
            [*key, mean(some, "test"), mean(some, "test") - mean(some, "svc")]
            for key, some in matched.items()
        ),
    )
    print_table(
        ["runs beyond 2 SE", "reported, %", "test error, %", "SE too hopeful"],
        (
            ["/".join(map(str, key)), 100 * run["reported"], 100 * run["test"], optimism(run)]
            for key, run in runs.items()
            if not abs(optimism(run)) <= 2
        ),
    )
    print(f"{sum(run['seconds'] for run in runs.values()):.0f} s of processor time")


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--learners", nargs="+", choices=LEARNERS, default=LEARNERS)
    arguments.add_argument("--kinds", nargs="+", help="only these kinds of data")
    arguments.add_argument("--seeds", type=int, default=3, help="for each generated case")
    arguments.add_argument("--results", type=Path, default=RESULTS / "honesty.jsonl")
    arguments.add_argument("--stored", action="store_true", help="only print all stored results")
    given = arguments.parse_args()
    if given.stored:
        stored = Store(given.results).results.items()
        report({tuple(key.split("/")[1:]): run for key, run in stored if key.startswith("full/")})
        return
    sets = {name: partial(public, given.data, name) for name in given.sets or SETS}
    kinds = generated(given.data) | TABLES | {"public": sets}
    if unknown := set(given.kinds or ()) - set(kinds):
        arguments.error(f"unknown kinds {sorted(unknown)}; choose from {list(kinds)}")
    store, runs = Store(given.results), {}
    for kind in given.kinds or kinds:
        n_seeds = 1 if given.quick or kind == "public" else given.seeds
        for name, make in list(kinds[kind].items())[: 1 if given.quick else None]:
            for seed, learner in product(range(n_seeds), given.learners):
                key = f"{'quick' if given.quick else 'full'}/{kind}/{name}/{learner}/{seed}"
                if key not in store.results:
                    print(key, file=sys.stderr)
                    limit = _QUICK_EVALUATIONS if given.quick else None
                    store.put(key, measure(make(seed), learner, limit))
                runs[kind, name, learner, seed] = store.results[key]
    report(runs)


if __name__ == "__main__":
    main()
