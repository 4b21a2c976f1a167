"""Test error of a run with default settings, beside its peers.

Results are stored as they finish, and stored ones are only printed. To measure changed code,
delete the --results file or name a new one. --quick takes the quick protocol.
"""

import math
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import protocol
from joblib import Parallel, delayed
from protocol import (
    GROUP_SEEDS,
    GROUPED_SETS,
    PUBLISHED,
    QUICK_SEED,
    RESULTS,
    SETS,
    Split,
    Store,
    error_ratio,
    geometric_mean,
    group_split_of,
    parser,
    print_table,
    seeds_of,
    split_of,
)
from sklearn.svm import SVC
from tuned_peers import peer

from codesearch.api.classifier import fitted_classifier
from codesearch.training.preparation import prepare_run
from codesearch.training.run import run_planned
from codesearch.training.settings import Settings

LEARNERS = ("hmlsvm", "rbf", "linear")
CASES = ("default", "groups", "published", *LEARNERS)
PEERS = {"default": ("rbf", "lightgbm", "extra-trees"), "linear": ("linear",)}
# Rifkin and Klautau, "In defense of one-vs-all classification", JMLR 5, 2004: their best code.
BEST_PUBLISHED = {"letter": 0.0275, "satimage": 0.0765, "optdigits": 0.0261}
SEARCHED = ("searched", "refitted")

Run = dict[str, Any]


def split_for(folder: Path, case: str, name: str, seed: int) -> Split:
    return (group_split_of if case == "groups" else split_of)(folder, name, seed)


def measure(folder: Path, case: str, name: str, seed: int, results: Path) -> None:
    warnings.simplefilter("ignore")
    split, started = split_for(folder, case, name, seed), time.process_time()
    settings = Settings(case if case in LEARNERS else None)
    choice = run_planned(prepare_run(settings, split.X, split.y, groups=split.groups)).contest
    winner = fitted_classifier(choice.winner, settings)
    seconds = time.process_time() - started
    rivals = [one for one in choice.comparison if one.figures["code"] not in SEARCHED]
    rival = min(rivals, key=lambda one: one.figures["check_score"] or 0)
    result = {
        "seconds": round(seconds, 1),
        "wrong": split.wrong_rows(winner),
        "n_test": len(split.y_test),
        "code": choice.winner.figures["code"],
        "views": choice.comparison[0].figures["views"],
        "length": round(len(winner.column_views_) / math.comb(split.n_classes + 1, 2), 3),
        "classical": len(split.wrong_rows(fitted_classifier(rival, settings))),
    }
    if case in LEARNERS:
        result["faster"] = round(prediction_speed(split, winner), 2)
    Store(results).put(f"{case}/{name}/{seed}", result)


def prediction_speed(split: Split, model: Any) -> float:
    """How many times faster than the tuned RBF SVC, on 5,000 rows."""
    rows = np.resize(split.X_test, (5000, split.X.shape[1]))
    svc = SVC(**peer(split, "rbf")["settings"]).fit(split.X, split.y)
    theirs, ours = (protocol.seconds(partial(one.predict, rows), 3) for one in (svc, model))
    return theirs / ours


def paired_errors(split: Split, ours: list[int], theirs: list[int]) -> tuple[float, float]:
    """The difference in wrong rows, and its variance, in which a group is one observation."""
    differences = np.zeros(len(split.y_test))
    differences[ours] += 1
    differences[theirs] -= 1
    if split.groups_test is None:
        return differences.sum(), differences @ differences
    sums = np.bincount(np.unique(split.groups_test, return_inverse=True)[1], differences)
    return sums.sum(), len(sums) * sums.var(ddof=1)


def report(folder: Path, case: str, runs: dict[str, dict[int, Run]]) -> None:
    names, rows, ratios = PEERS.get(case, ("rbf",)), [], []
    for name, own in runs.items():
        splits = {seed: split_for(folder, case, name, seed) for seed in own}
        n_test = sum(run["n_test"] for run in own.values())
        wrong = sum(len(run["wrong"]) for run in own.values())
        if case == "published":
            rows.append([name, 100 * wrong / n_test, 100 * BEST_PUBLISHED[name]])
            continue
        peers = {one: {s: peer(splits[s], one)["wrong"] for s in own} for one in names}
        counts = [sum(map(len, peers[one].values())) for one in names]
        # Splits overlap, so their rows are not independent: this is the error of one split.
        pairs = [paired_errors(splits[s], own[s]["wrong"], peers[names[0]][s]) for s in own]
        difference, variance = np.mean(pairs, axis=0)
        classical = sum(run["classical"] for run in own.values())
        ratios.append([error_ratio(wrong, n) for n in (*counts, min(counts), classical)])
        errors = [f"{100 * n / n_test:.2f}" for n in (wrong, *counts)]
        rows.append(
            [name, *errors, f"{ratios[-1][0]:.2f}", f"{difference / max(variance, 1) ** 0.5:+.1f}"]
        )
    print(f"## {case}\n")
    if case == "published":
        return print_table(["set", "ours %", "best published %"], rows)
    print_table(["set", "ours %", *(f"{one} %" for one in names), "ratio", "paired SE"], rows)
    titles = [*names, "the best peer on each set", "the best classical code"]
    print_table(
        ["against", "geometric mean", "median"],
        (
            [title, geometric_mean(own), float(np.median(own))]
            for title, own in zip(titles, np.transpose(ratios), strict=True)
        ),
    )
    every = [run for own in runs.values() for run in own.values()]
    if speeds := [run["faster"] for run in every if "faster" in run]:
        print(
            f"It predicts {geometric_mean(speeds):.1f} times faster than the RBF SVC, from "
            f"{min(speeds):.1f} to {max(speeds):.0f}."
        )
    searched = [run["length"] for run in every if run["code"] in SEARCHED]
    print(f"The searched code was returned in {len(searched)} of {len(every)} runs.")
    if searched:
        print(f"It had {np.mean(searched):.2f} of the columns of one-vs-one + one-vs-all.\n")
    return None


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=CASES[:3], choices=CASES)
    arguments.add_argument("--seeds", type=int, default=5, help="at most so many, from 0")
    arguments.add_argument("--jobs", type=int, default=1, help="runs at once, one core each")
    arguments.add_argument("--results", type=Path, default=RESULTS / "accuracy.jsonl")
    given = arguments.parse_args()
    for case in given.cases:
        if case == "published":
            seeds = {name: [PUBLISHED] for name in BEST_PUBLISHED}
        elif case == "groups":
            seeds = {name: list(GROUP_SEEDS) for name in GROUPED_SETS}
        else:
            seeds = {
                name: [QUICK_SEED] if given.quick else list(seeds_of(given.data, name, given.seeds))
                for name in SETS
            }
        seeds = {name: own for name, own in seeds.items() if name in (given.sets or seeds)}
        if not seeds:
            continue
        done = Store(given.results).results
        Parallel(given.jobs)(
            delayed(measure)(given.data, case, name, seed, given.results)
            for name in reversed(seeds)
            for seed in seeds[name]
            if f"{case}/{name}/{seed}" not in done
        )
        done = Store(given.results).results
        report(given.data, case, {n: {s: done[f"{case}/{n}/{s}"] for s in seeds[n]} for n in seeds})


if __name__ == "__main__":
    main()
