"""Errors and time on the quick protocol's sets and tables, for setting two versions side by side.

Each set is given shuffled and sorted by class, where no groups may be found. To measure another
version, run this file with that version installed and another --results file.
"""

import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import table_peers
from protocol import (
    QUICK_SEED,
    RESULTS,
    SETS,
    TABLES,
    Split,
    Store,
    error_ratio,
    geometric_mean,
    parser,
    print_table,
    raw_split_of,
)

from codesearch import ECOCSearch


def measure(split: Split, learner: str | None, is_sorted: bool) -> dict[str, Any]:
    rows = np.argsort(split.y, kind="stable") if is_sorted else np.arange(len(split.y))
    X, started = split.X.take(rows, axis=0), time.process_time()
    search = ECOCSearch(learner).fit(X, split.y[rows])
    return {
        "seconds": round(time.process_time() - started, 2),
        "wrong": len(split.wrong_rows(search)),
        "n_test": len(split.y_test),
        "has_groups": " groups" in search.summary(),
    }


def report(runs: dict[str, list[dict[str, Any]]], others: dict[str, list[dict[str, Any]]]) -> None:
    def total(some: list[dict[str, Any]], name: str) -> Any:
        return sum(run[name] for run in some)

    rows = []
    for name, own in runs.items():
        other = others.get(name, own)
        errors = [100 * total(one, "wrong") / total(one, "n_test") for one in (own, other)]
        ratio = error_ratio(total(own, "wrong"), total(other, "wrong"))
        seconds = total(own, "seconds"), total(own, "seconds") / total(other, "seconds")
        rows.append([name, *errors, ratio, *seconds, total(own, "has_groups")])
    print_table(["set", "error %", "other %", "ratio", "seconds", "ratio", "with groups"], rows)
    errors, times = (geometric_mean(row[at] for row in rows) for at in (3, 5))
    print(f"Against the other version: {errors:.3f} of its errors, in {times:.3f} of its time.")


def report_peers(runs: dict[str, list[dict[str, Any]]], seeds: range) -> None:
    """Each peer on the sets that `table_peers.py` has stored."""
    stored = Store(table_peers.RESULTS).results
    ratios = {
        peer: {
            name: error_ratio(sum(run["wrong"] for run in own), sum(map(stored.__getitem__, keys)))
            for name, own in runs.items()
            if set(keys := [f"{peer}/{name}/{seed}" for seed in seeds]) <= stored.keys()
        }
        for peer in table_peers.PEERS
    }
    complete = set.intersection(*map(set, ratios.values()))
    ratios["the best on each set"] = {n: max(one[n] for one in ratios.values()) for n in complete}
    rows = [
        [peer, len(own), geometric_mean(own), float(np.median(own)), max(own)]
        for peer, by_set in ratios.items()
        if (own := list(by_set.values()))
    ]
    if rows:
        print_table(["our errors over", "sets", "geometric mean", "median", "worst"], rows)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--learner")
    arguments.add_argument("--seed", type=int, default=QUICK_SEED, help="the first; 0 has peers")
    arguments.add_argument("--seeds", type=int, default=2, help="Odd ones are sorted by class.")
    arguments.add_argument("--results", type=Path, default=RESULTS / "quick.jsonl")
    arguments.add_argument("--against", type=Path, help="the results of another version")
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    measure(raw_split_of(given.data, "glass", 0), given.learner, False)  # It compiles.
    store, keys = Store(given.results), {}
    for name in given.sets or (*SETS, *TABLES):
        seeds = range(given.seed, given.seed + (1 if given.quick else given.seeds))
        keys[name] = [f"{given.learner or 'default'}/{name}/{seed}" for seed in seeds]
        for key, seed in zip(keys[name], seeds, strict=True):
            if key not in store.results:
                store.put(
                    key, measure(raw_split_of(given.data, name, seed), given.learner, seed % 2)
                )
    runs, others = (
        {name: [one[key] for key in own] for name, own in keys.items() if one}
        for one in (store.results, Store(given.against).results if given.against else {})
    )
    report(runs, others)
    report_peers(runs, seeds)


if __name__ == "__main__":
    main()
