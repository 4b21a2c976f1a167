"""The binary HMLSVM beside its peers, as Markdown tables.

    python benchmarks/hmlsvm_binary.py DATA [--quick] [--retune]

DATA holds the multiclass sets as NAME.npz, and the two-class ones as binary/NAME.npz.
"""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hmlsvm_sets import GENERATED, PAPER_GRID, STORED, load, split, svc_grid, tune
from scipy.stats import gmean, spearmanr
from sklearn.ensemble import AdaBoostClassifier
from sklearn.kernel_approximation import Nystroem
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from codesearch import HMLSVM
from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import Forest
from codesearch.learners.hmlsvm.refined import soft_tree
from codesearch.learners.hmlsvm.sample import Sample
from codesearch.learners.hmlsvm.settings import TreeSettings

TUNED = Path(__file__).parent / "peers" / "hmlsvm_binary.json"
MULTICLASS = ("vowel", "segment", "pendigits", "optdigits", "satimage", "letter")
TIMED_ROWS = 10_000


def print_table(title: str, header: Iterable[str], rows: Iterable[Sequence[Any]]) -> None:
    header = list(header)
    print(f"\n### {title}\n")
    for row in [header, ["---"] * len(header), *rows]:
        cells = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def tuned(key: str, model: Any, grid: dict[str, Any], X: Array, y: Array, retune: bool) -> Any:
    """The model with its stored settings. Missing ones are searched for and stored."""
    stored = json.loads(TUNED.read_text())
    if retune or key not in stored:
        stored[key] = tune(model, grid, X, y)
        TUNED.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
    return model.set_params(**stored[key])


def contenders(key: str, X: Array, y: Array, retune: bool) -> dict[str, Any]:
    svc = tuned(f"RBF SVC/{key}", SVC(), svc_grid(X.shape[1]), X, y, retune)
    features = Nystroem(gamma=svc.gamma, n_components=200, random_state=0)
    return {
        "HMLSVM": HMLSVM(),
        "one tree": HMLSVM(n_trees=1),
        "paper": tuned(f"paper/{key}", HMLSVM("paper"), PAPER_GRID, X, y, retune),
        "RBF SVC": svc,
        "Nyström": make_pipeline(features, LinearSVC(C=svc.C, dual=False)),
        "AdaBoost": AdaBoostClassifier(n_estimators=200, random_state=0),
        "decision tree": DecisionTreeClassifier(random_state=0),
        "LinearSVC": LinearSVC(dual=False),
    }


def measure(model: Any, X: Array, y: Array, X_test: Array, y_test: Array) -> dict[str, float]:
    start = time.process_time()
    model.fit(X, y)
    figures = {"fit": 1e3 * (time.process_time() - start)}
    figures["error"] = 100 * (1 - model.score(X_test, y_test))
    rows = X_test[np.arange(TIMED_ROWS) % len(X_test)]
    seconds: list[float] = []
    while len(seconds) < 5 and sum(seconds) < 0.1:
        start = time.process_time()
        model.predict(rows)
        seconds.append(time.process_time() - start)
    figures["predict"] = 1e3 * float(np.median(seconds))
    if isinstance(model, HMLSVM):
        figures |= {"planes": model.n_planes_, "met": model.planes_met(X_test).mean()}
    return figures


def compare(folder: Path, names: Sequence[str], seeds: range, retune: bool) -> None:
    # By figure, then model: the mean over splits for each set.
    results: dict[str, dict[str, Array]] = defaultdict(
        lambda: defaultdict(lambda: np.zeros(len(names)))
    )
    for place, name in enumerate(names):
        for seed in seeds:
            X, y, *test = split(*load(folder, name), seed)
            for label, model in contenders(f"{name}/{seed}", X, y, retune).items():
                for figure, value in measure(model, X, y, *test).items():
                    results[figure][label][place] += value / len(seeds)
    for figure, title, summary, average in [
        ("error", "Test error, %", "mean", np.mean),
        ("predict", f"`predict` on {TIMED_ROWS:,} rows, CPU ms", "geometric mean", gmean),
        ("fit", "`fit` without tuning, CPU ms", "geometric mean", gmean),
        ("planes", "Hyperplanes in all", "mean", np.mean),
        ("met", "Hyperplanes met per row", "mean", np.mean),
    ]:
        columns = [[*values, average(values)] for values in results[figure].values()]
        print_table(title, ["set", *results[figure]], zip([*names, summary], *columns, strict=True))
    speedup = gmean(results["predict"]["RBF SVC"] / results["predict"]["HMLSVM"])
    print(f"\nHMLSVM predicts {speedup:.0f} times faster than RBF SVC (geometric mean).")


def flipped_labels(folder: Path, seeds: range) -> None:
    rows = []
    for seed in seeds:
        X, y, *test = split(*load(folder, "twonorm"), seed)
        y = y ^ (np.random.default_rng(seed).permutation(len(y)) < 0.15 * len(y))
        ours, linear = (measure(model, X, y, *test) for model in (HMLSVM(), LinearSVC(dual=False)))
        rows.append([seed, ours["error"], linear["error"], ours["planes"]])
    header = ["split", "HMLSVM", "LinearSVC", "hyperplanes"]
    print_table("twonorm with 15% of training labels flipped: test error, %", header, rows)


def stand_in_correlations(folder: Path, name: str, n_columns: int) -> dict[str, float]:
    """How well each count of training rows ranks random class dichotomies by held-out error."""
    with np.load(folder / f"{name}.npz") as data:
        labels, classes = np.unique(data["y"], return_inverse=True)
        X, y, X_test, y_test = split(data["X"], classes, 0, test_size=0.3)
    X, y, rng = X[:3000].astype(np.float32), y[:3000], np.random.default_rng(0)
    counts, errors = defaultdict(list), []
    for _ in range(n_columns):
        is_positive = rng.permutation(len(labels)) < rng.integers(1, len(labels))
        column = np.where(is_positive, 1, -1).astype(np.float32)
        order = np.argsort(column[y], kind="stable")
        sample = Sample(X[order], column[y][order], np.ones(len(y), np.float32))
        tree, has_dual = soft_tree(sample, TreeSettings(), rng)
        forest = Forest.of_column([tree])
        errors.append(np.mean(column[y_test] * forest.margins(X_test)[:, 0] <= 0))
        margins = sample.signs * forest.margins(sample.X)[:, 0]
        counts["non-zero dual"].append(has_dual.sum())
        for limit in (0, 0.25, 0.5, 0.75, 0.9):
            counts[f"yF < {limit}"].append((margins < limit).sum())
    return {
        label: spearmanr(values, errors).statistic if np.ptp(values) else 0.0
        for label, values in counts.items()
    }


def stand_ins(folder: Path, names: Sequence[str], n_columns: int) -> None:
    found = [stand_in_correlations(folder, name, n_columns) for name in names]
    table = np.array([list(correlations.values()) for correlations in found])
    rows = zip([*names, "mean"], *np.vstack([table, table.mean(axis=0)]).T, strict=True)
    print_table("Spearman correlation with a column's test error", ["set", *found[0]], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description="The binary HMLSVM beside its peers.")
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--quick", action="store_true", help="one split of the smaller sets")
    parser.add_argument("--retune", action="store_true", help="search the stored settings again")
    args = parser.parse_args()
    seeds = range(1 if args.quick else 3)
    for algorithm in ("refined", "paper"):  # Compile before any clock starts.
        HMLSVM(algorithm).fit(*load(args.data, "moons"))
    with threadpool_limits(1):
        compare(args.data, GENERATED + STORED[: 2 if args.quick else None], seeds, args.retune)
        flipped_labels(args.data, seeds)
        stand_ins(args.data, MULTICLASS[: 2 if args.quick else None], 20 if args.quick else 60)


if __name__ == "__main__":
    main()
