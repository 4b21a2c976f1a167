"""Sets a default run's figures and promises beside what its model does on new rows.

The sources are generated (`sources.py`), or are the coded sets. Stored results are reused, so give
a new --results file after a change to the code.
"""

import time
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from protocol import CODED_SETS, RESULTS, Store, coded_split_of, parser, print_table
from scipy.stats import binom
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sources import Rows, Source, Traits

from codesearch import ECOCSearch, InputError

ACCURACY, COVERAGE = 0.95, 0.9
PEERS = ("lookup", "nearest row", "logistic regression")
_ROWS_FOR_SETS, _MOST_WEIGHTS = 2000, 5e5

Run = dict[str, Any]


def measure(train: Rows, new: Rows, groups: Any = None, peers: tuple[str, ...] = PEERS) -> Run:
    with warnings.catch_warnings(action="ignore"):
        started, search = time.process_time(), ECOCSearch(n_jobs=1)
        search.fit(train.X, train.y, groups=groups, sample_weight=train.weights)
        seconds, is_wrong = time.process_time() - started, search.predict(new.X) != new.y
        is_taken, covered = search.predict_accepted(new.X, ACCURACY), None
        try:
            sets = search.predict_sets(new.X[:_ROWS_FOR_SETS], COVERAGE)
            is_covered = np.array([y in own for y, own in zip(new.y, sets, strict=False)])
            covered = mean_of(is_covered, None, new.units[:_ROWS_FOR_SETS])
        except InputError:
            pass
        answers = {name: peer_answers(name, train, new.X) for name in peers}
    record = search.model_.profile.record
    return {
        "reported": [search.comparison_[0][key] for key in ("check_score", "check_score_se")],
        "true": mean_of(is_wrong, new.weights, new.units),
        "accepted": float(is_taken.mean()),
        "n_accepted": int(is_taken.sum()),
        "accepted_right": mean_of(~is_wrong[is_taken], None, new.units[is_taken])
        if is_taken.any()
        else None,
        "covered": covered,
        "n_held_out": float(record.curve.counts[-1]),
        "behind": {
            name: mean_of(1.0 * is_wrong - (own != new.y), new.weights, new.units)
            for name, own in answers.items()
            if own is not None
        },
        "seconds": round(seconds, 1),
    }


def generated(seed: int, most_rows: int = 4000, peers: tuple[str, ...] = PEERS) -> Run:
    source = Source(traits := Traits.drawn(seed, most_rows), seed)
    train = source.training_rows()
    groups = train.units if traits.dependence == "given groups" else None
    return measure(train, source.new_rows(), groups, peers) | {"traits": asdict(traits)}


def coded(folder: Path, name: str, n_rows: int | None = None) -> Run:
    split = coded_split_of(folder, name)
    train = Rows(split.X[:n_rows], split.y[:n_rows], None, np.arange(0))
    new = Rows(split.X_test, split.y_test, None, np.arange(len(split.y_test)))
    return measure(train, new, peers=PEERS[:1])


def peer_answers(name: str, train: Rows, X: pd.DataFrame) -> np.ndarray | None:
    """None where logistic regression would have too many weights."""
    if name == "lookup":
        keys = [pd.util.hash_pandas_object(one, index=False) for one in (train.X, X)]
        known = pd.Series(train.y).groupby(keys[0].to_numpy()).agg(lambda y: y.mode()[0])
        return keys[1].map(known.astype(object)).fillna(pd.Series(train.y).mode()[0]).to_numpy()
    strings = train.X.select_dtypes(exclude="number").columns
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, train.X.columns.difference(strings)),
        (OneHotEncoder(handle_unknown="ignore"), strings.difference(["text"])),
        *[(TfidfVectorizer(), "text")] * ("text" in strings),
    )
    old, new = (one.fillna(dict.fromkeys(strings, "")) for one in (train.X, X))
    rows = encoder.fit_transform(old)
    peer = KNeighborsClassifier(1) if name == "nearest row" else LogisticRegression(C=10)
    if name != "nearest row" and rows.shape[1] * len(set(train.y)) > _MOST_WEIGHTS:
        return None
    return peer.fit(rows, train.y).predict(encoder.transform(new))


def mean_of(values: np.ndarray, weights: np.ndarray | None, units: np.ndarray) -> list[float]:
    """The weighted mean, and a standard error that takes each unit as one observation."""
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = shares @ values
    return [float(mean), float(np.linalg.norm(np.bincount(units, shares * (values - mean))))]


def optimism(run: Run) -> float:
    """The true error less the reported one, in standard errors of that difference."""
    (reported, reported_se), (true, true_se) = run["reported"], run["true"]
    return float((true - reported) / max(np.hypot(reported_se, true_se), 1e-9))


def is_within(run: Run) -> bool:
    """Whether the error on the new rows lies in the reported interval itself."""
    return abs(run["true"][0] - run["reported"][0]) <= 2 * run["reported"][1]


def breaks_acceptance(run: Run) -> bool:
    """Whether the accepted rows are too often wrong, beyond the chance of the new rows."""
    if not run["n_accepted"]:
        return False
    (right, error), n = run["accepted_right"], run["n_accepted"]
    return right + 2 * error < ACCURACY and binom.cdf(round(right * n), n, ACCURACY) < 0.025


def keeps_coverage(run: Run) -> bool:
    """Within two standard errors, of the new rows and of those that set the threshold."""
    covered, error = run["covered"]
    return covered >= COVERAGE - 2 * np.hypot(error, np.sqrt(0.09 / run["n_held_out"]))


def is_behind(run: Run, peer: str) -> bool:
    """By three standard errors, and by a point."""
    gap, error = run["behind"].get(peer, (0, 0))
    return gap > max(3 * error, 0.01)


def report(runs: dict[str, Run]) -> None:
    def line(name: str, some: list[Run]) -> list[Any]:
        with_sets = [keeps_coverage(run) for run in some if run["covered"]]
        return [
            name,
            len(some),
            float(100 * np.mean(list(map(is_within, some)))),
            max(map(optimism, some)),
            sum(map(breaks_acceptance, some)),
            f"{sum(with_sets)} of {len(with_sets)}",
            *(sum(is_behind(run, peer) for run in some) for peer in PEERS),
        ]

    def details(name: str, run: Run) -> list[Any]:
        shares = *run["reported"], run["true"][0], run["accepted"]
        promises = (run[key] and 100 * run[key][0] for key in ("accepted_right", "covered"))
        behind = [
            f"{peer} by {100 * run['behind'][peer][0]:.1f}"
            for peer in PEERS
            if is_behind(run, peer)
        ]
        return [name, *(100 * one for one in shares), *promises, ", ".join(behind)]

    made = {name: run for name, run in runs.items() if "traits" in run}
    names = {name: Traits(**run["traits"]).names() for name, run in made.items()}
    if made:
        traits = sorted({trait for own in names.values() for trait in own})
        header = ["trait", "sources", "in the interval, %", "most hopeful, SE", "--accept broken"]
        print_table(
            [*header, "--sets kept", *(f"behind {peer}" for peer in PEERS)],
            [
                *(line(one, [made[n] for n in made if one in names[n]]) for one in traits),
                line("all", list(made.values())),
            ],
        )
    header = [
        "source",
        "reported, %",
        "SE",
        "true",
        "accepted",
        "of those right",
        "covered",
        "behind",
    ]
    print_table(
        header,
        (
            details(f"{name}: {', '.join(names[name])}" if name in made else name, run)
            for name, run in runs.items()
            if name not in made
            or not is_within(run)
            or breaks_acceptance(run)
            or (run["covered"] and not keeps_coverage(run))
            or any(is_behind(run, peer) for peer in PEERS)
        ),
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--seed", type=int, default=2000, help="of the first generated source")
    arguments.add_argument("--sources", type=int, default=200)
    arguments.add_argument("--jobs", type=int, default=1)
    arguments.add_argument("--results", type=Path, default=RESULTS / "honesty.jsonl")
    given = arguments.parse_args()
    seeds = range(given.seed, given.seed + (10 if given.quick else given.sources))
    tasks = {str(seed): delayed(generated)(seed) for seed in seeds}
    for name in given.sets or () if given.sets or given.quick else (*CODED_SETS, "hisco:5000"):
        own, _, n_rows = name.partition(":")
        tasks[name] = delayed(coded)(given.data, own, int(n_rows) if n_rows else None)
    store = Store(given.results)
    lacking = [name for name in tasks if name not in store.results]
    runs = Parallel(given.jobs, return_as="generator")(map(tasks.__getitem__, lacking))
    for name, run in zip(lacking, runs, strict=True):
        store.put(name, run)
    report({name: store.results[name] for name in tasks})


if __name__ == "__main__":
    main()
