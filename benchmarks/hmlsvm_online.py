"""HMLSVM fed in parts beside one fit on all rows, as Markdown tables.

    python benchmarks/hmlsvm_online.py DATA [--first-seed N] [--only errors|costs|stream]

DATA holds the two-class sets as binary/NAME.npz.
"""

import argparse
import pickle
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from hmlsvm_binary import print_table
from hmlsvm_sets import GENERATED, STORED, load, split
from scipy.stats import gmean
from sklearn.datasets import make_moons
from threadpoolctl import threadpool_limits

from codesearch import HMLSVM
from codesearch.core.arrays import Array

N_PARTS = 20
SMALL_STORE = 1000
NAMES = GENERATED + STORED


def fed(model: HMLSVM, X: Array, y: Array, order: Array, n_parts: int = N_PARTS) -> HMLSVM:
    for part in np.array_split(order, n_parts):
        model.partial_fit(X[part], y[part], classes=[0, 1])
    return model


def contenders(X: Array, y: Array) -> Iterator[tuple[str, HMLSVM]]:
    """The rows come shuffled."""
    orders = {
        "shuffled": np.arange(len(y)),
        "by class": np.argsort(y, kind="stable"),
        "by feature": np.argsort(X[:, 0], kind="stable"),
    }
    yield "one fit", HMLSVM().fit(X, y)
    for label, order in orders.items():
        yield label, fed(HMLSVM(), X, y, order)
    for label, order in orders.items():
        yield f"{label}, small store", fed(HMLSVM(max_stored_rows=SMALL_STORE), X, y, order)
    for n_later in (10, 2):
        cut = len(y) * (N_PARTS - n_later) // N_PARTS
        label, model = f"fit on {1 - n_later / N_PARTS:.0%}", HMLSVM().fit(X[:cut], y[:cut])
        yield label, model
        yield f"{label}, then parts", fed(model, X, y, np.arange(cut, len(y)), n_later)


def errors(folder: Path, seeds: range) -> None:
    wrong: dict[str, Array] = defaultdict(lambda: np.zeros(len(NAMES)))
    tested = np.zeros(len(NAMES))
    for place, name in enumerate(NAMES):
        for seed in seeds:
            X, y, X_test, y_test = split(*load(folder, name), seed)
            tested[place] += len(y_test)
            for label, model in contenders(X, y):
                wrong[label][place] += (model.predict(X_test) != y_test).sum()
    rows = [
        [label, *100 * counts / tested, gmean((counts + 2) / (wrong["one fit"] + 2))]
        for label, counts in wrong.items()
    ]
    print_table("Test error, %", ["", *NAMES, "ratio"], rows)


def seconds(call: Callable[..., Any], *args: Any) -> float:
    start = time.process_time()
    call(*args)
    return time.process_time() - start


def costs(folder: Path, seeds: range) -> None:
    """The last part, all parts and one more row, each over one fit on all rows."""
    ratios = np.zeros((len(NAMES), 4))
    for place, name in enumerate(NAMES):
        for seed in seeds:
            X, y, X_test, y_test = split(*load(folder, name), seed)
            whole, online = HMLSVM(), HMLSVM()
            refit = seconds(whole.fit, X, y)
            parts = np.array_split(np.arange(len(y)), N_PARTS)
            times = [seconds(online.partial_fit, X[part], y[part], [0, 1]) for part in parts]
            size = online.n_planes_ / whole.n_planes_
            row = seconds(online.partial_fit, X_test[:1], y_test[:1])
            ratios[place] += [times[-1] / refit, sum(times) / refit, row / refit, size]
    ratios /= len(seeds)
    rows = zip([*NAMES, "geometric mean"], *np.vstack([ratios, gmean(ratios)]).T, strict=True)
    header = ["set", "last part", "all parts", "one more row", "hyperplanes"]
    print_table("CPU time and size, over those of one fit", header, rows)


def stream(folder: Path, seeds: range) -> None:
    model, rows = HMLSVM(max_stored_rows=SMALL_STORE), []
    X_test, y_test = make_moons(20_000, noise=0.3, random_state=seeds[0])
    for count in range(1, 1001):
        model.partial_fit(*make_moons(1000, noise=0.3, random_state=seeds[0] + count))
        if count in (1, 10, 100, 1000):
            sizes = model.n_stored_rows_, model.n_planes_, len(pickle.dumps(model)) // 1000
            rows.append([f"{1000 * count:,}", *sizes, 100 * (1 - model.score(X_test, y_test))])
    header = ["rows seen", "rows stored", "hyperplanes", "pickle, kB", "test error, %"]
    print_table("A long stream of noisy moons", header, rows)


def main() -> None:
    tables = {table.__name__: table for table in (errors, costs, stream)}
    parser = argparse.ArgumentParser(description="HMLSVM fed in parts beside one fit.")
    parser.add_argument("data", type=Path, help="the data folder")
    parser.add_argument("--first-seed", type=int, default=0, help="of the three splits")
    parser.add_argument("--only", choices=tables, help="print this table alone")
    args = parser.parse_args()
    fed(HMLSVM(), *load(args.data, "moons"), np.arange(2000))  # Compile before any clock starts.
    with threadpool_limits(1):
        for name in [args.only] if args.only else tables:
            tables[name](args.data, range(args.first_seed, args.first_seed + 3))


if __name__ == "__main__":
    main()
