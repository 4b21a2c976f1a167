"""Time and peak memory of whole commands on large inputs, each in a fresh process.

No learner is named, but in the table of growth. Stored results are only printed.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from protocol import RESULTS, Store, parser, print_table, seconds, split_of
from scipy import sparse
from tuned_peers import peer

Line = list[Any]


def command(*words: Any) -> tuple[float, float, Any]:
    """Seconds, peak MB, and the JSON that it printed."""
    # A forked child inherits its parent's peak, so a small process stands in between.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    started, line = time.perf_counter(), [sys.executable, "-m", "codesearch", *map(str, words)]
    output = subprocess.check_output([sys.executable, "-c", relay, *line], text=True).splitlines()
    return time.perf_counter() - started, int(output[-1]) / 1024, json.loads(output[0])


def optimize(name: str, X: Any, y: np.ndarray, n_test: int, *flags: Any) -> tuple[Line, Any]:
    for file, rows in (("train", slice(n_test, None)), ("test", slice(n_test))):
        if sparse.issparse(X):
            part = X[rows]
            arrays = {key: getattr(part, key) for key in ("data", "indices", "indptr", "shape")}
            np.savez(file, y=y[rows], format="csr", **arrays)
        else:
            np.savez(file, X=X[rows], y=y[rows])
    took, peak, record = command(
        "optimize",
        "--data",
        "train.npz",
        "--test",
        "test.npz",
        "--out",
        "run",
        "--force",
        "--json",
        *flags,
    )
    note = f"test error {record['test_error']:.3%}, {record['code']}, {record['n_columns']} "
    note += f"{record['learner']} columns"
    return [name, took, peak, note], record


def gaussians(n_samples: int, n_features: int, n_classes: int, spread: float) -> tuple[Any, Any]:
    rng = np.random.default_rng(0)
    y = np.arange(n_samples) % n_classes
    X = rng.standard_normal((n_samples, n_features), np.float32)
    X += rng.normal(0, spread, (n_classes, n_features)).astype(np.float32)[y]
    return X, y


def shuttle(folder: Path) -> Iterator[Line]:
    split = split_of(folder, "shuttle", 0)
    X, y = np.vstack([split.X_test, split.X]), np.concatenate([split.y_test, split.y])
    line, _ = optimize("shuttle", X, y, len(split.y_test))
    tuned = peer(split, "rbf")
    yield [*line[:3], f"{line[3]}; tuned SVC {len(tuned['wrong']) / tuned['n_test']:.3%}"]


def learner(folder: Path) -> Iterator[Line]:
    X, y = gaussians(25_000, 128, 1000, 0.5)
    yield optimize("1,000 classes × 20 rows × 128", X, y, 5000)[0]
    yield optimize("the same with --learner linear", X, y, 5000, "--learner", "linear")[0]


def text(folder: Path) -> Iterator[Line]:
    rng, y = np.random.default_rng(0), np.arange(105_000) % 50
    common = (50_000 * rng.random((len(y), 50)) ** 3).astype(np.int32)
    topical = rng.integers(50_000, size=(50, 2000))[
        y[:, None], rng.integers(2000, size=(len(y), 10))
    ]
    words = np.hstack([common, topical]).ravel()
    X = sparse.csr_array((np.ones(len(words), np.float32), words, np.arange(len(y) + 1) * 60))
    X.sum_duplicates()
    yield optimize("100,000 sparse rows × 50,000, 50 classes", X, y, 5000)[0]


def streaming(folder: Path) -> Iterator[Line]:
    X, y = gaussians(10_000, 8, 5, 1)
    optimize("", X, y, 9000, "--learner", "linear", "--evaluations", 100)
    block = "".join(",".join(f"{value:.4f}" for value in row) + "\n" for row in X)
    for n_blocks in (50, 500):
        with Path("rows.csv").open("w") as stream:
            stream.writelines([block] * n_blocks)
        took, peak, _ = command(
            "predict", "--model", "run", "--data", "rows.csv", "--out", "labels.csv", "--force"
        )
        yield [f"predict on {n_blocks * len(X):,} rows of CSV", took, peak, ""]


def growth(folder: Path) -> Iterator[Line]:
    cases = {
        "1×": (3000, 10, 10),
        "10× rows": (30_000, 10, 10),
        "10× classes": (3000, 100, 10),
        "10× columns": (3000, 10, 100),
    }
    for kind in ("linear", "rbf"):
        for name, (n_samples, n_classes, n_columns) in cases.items():
            X, y = gaussians(n_samples + 500, 20, n_classes, 1)
            flags = f"--learner {kind} --C 1 --columns {n_columns} --evaluations 1000"
            flags += " --gamma 0.02" * (kind == "rbf")
            yield optimize(f"{kind}, {name}", X, y, 500, *flags.split())[0]


def startup(folder: Path) -> Iterator[Line]:
    def took(*words: str) -> float:
        return seconds(lambda: subprocess.run([sys.executable, *words], capture_output=True), 10, 5)

    for words in (["--help"], ["optimize", "--learner", "x"]):
        ours = took("-m", "codesearch", *words)
        yield [
            " ".join(words),
            ours,
            "",
            f"{ours / took('-c', 'import numpy'):.2f} of importing NumPy",
        ]


CASES = {case.__name__: case for case in (startup, shuttle, learner, text, streaming, growth)}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments.add_argument("--results", type=Path, default=RESULTS / "scale.jsonl")
    given = arguments.parse_args()
    folder, store = given.data.resolve(), Store(given.results.resolve())
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in given.cases:
            if name not in store.results:
                store.put(name, list(CASES[name](folder)))
    lines = (line for name in given.cases for line in store.results[name])
    print_table(["case", "seconds", "peak MB", "notes"], lines)


if __name__ == "__main__":
    main()
