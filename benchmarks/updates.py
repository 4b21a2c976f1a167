"""An update with 5% more rows and a new class, against a whole new run on all the rows."""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import (
    LARGE_TABLES,
    RESULTS,
    SETS,
    Split,
    Store,
    chosen_sets,
    error_ratio,
    geometric_mean,
    parser,
    print_table,
    raw_split_of,
    seconds,
)

from codesearch import ECOCSearch

MORE = 0.05


def new_rows(split: Split) -> np.ndarray:
    """All those of a class of middling size, and some of the others."""
    labels, sizes = np.unique(split.y, return_counts=True)
    rng = np.random.default_rng(split.seed)
    new = rng.choice(labels[np.argsort(sizes)][len(labels) // 4 : -len(labels) // 4])
    is_new = (split.y == new) | (rng.random(len(split.y)) < MORE)
    is_new[np.unique(split.y, return_index=True)[1][labels != new]] = False
    return is_new


def measure(split: Split) -> dict:
    is_new, X, y = new_rows(split), split.X_test, split.y_test
    updated, whole = ECOCSearch().fit(split.X[~is_new], split.y[~is_new]), ECOCSearch()
    is_of_new_class = ~np.isin(y, updated.classes_)
    times = [
        seconds(lambda: updated.partial_fit(split.X[is_new], split.y[is_new])),
        seconds(lambda: whole.fit(split.X, split.y)),
    ]
    is_wrong = [model.predict(X) != y for model in (updated, whole)]
    is_accepted, sets = updated.predict_accepted(X), updated.predict_sets(X)
    return {
        "n_wrong": [int(one.sum()) for one in is_wrong],
        "n_wrong_of_new_class": [int(one[is_of_new_class].sum()) for one in is_wrong],
        "seconds": times,
        "right": float(1 - is_wrong[0][is_accepted].mean()) if is_accepted.any() else None,
        "coverage": float(np.mean([label in own for label, own in zip(y, sets, strict=True)])),
    }


def command_seconds(split: Split) -> list[float]:
    """The same on the command line, with the start of Python and all files."""
    table, is_new = pd.DataFrame(split.X).assign(label=split.y), new_rows(split)
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in {"old": table[~is_new], "new": table[is_new], "all": table}.items():
            rows.to_csv(Path(folder) / f"{name}.csv", index=False)

        def timed(words: str) -> float:
            command = [sys.executable, "-m", "codesearch", *words.split(), "--jobs", "1"]
            return seconds(
                lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True)
            )

        timed("optimize --data old.csv --out run")
        return [timed("update --model run --data new.csv"), timed("optimize --data all.csv")]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=[102])
    options.add_argument("--results", type=Path, default=RESULTS / "updates.jsonl")
    options.add_argument("--commands", action="store_true", help="time the commands too")
    arguments = options.parse_args()
    store, lines = Store(arguments.results), []
    warnings.simplefilter("ignore")
    ECOCSearch(learner="ridge").fit(*(rows := (np.eye(9), np.arange(9) % 3))).partial_fit(*rows)
    for name in chosen_sets(arguments, (*SETS, *LARGE_TABLES)):
        for seed in arguments.seeds:
            split = raw_split_of(arguments.data, name, seed)
            if split.key not in store.results:
                commands = {"commands": command_seconds(split)} if arguments.commands else {}
                store.put(split.key, measure(split) | commands)
            run = store.results[split.key]
            times = run["seconds"], run.get("commands", [np.nan] * 2)
            figures = error_ratio(*run["n_wrong"]), *(whole / own for own, whole in times)
            lines.append(
                [
                    split.key,
                    *figures,
                    run["n_wrong"],
                    run["n_wrong_of_new_class"],
                    run["right"],
                    run["coverage"],
                ]
            )
    header = [
        "set",
        "errors",
        "quicker",
        "as commands",
        "wrong",
        "of the new class",
        "right",
        "coverage",
    ]
    print_table(
        header, [*lines, ["mean", *(geometric_mean(one[at] for one in lines) for at in (1, 2))]]
    )


if __name__ == "__main__":
    main()
