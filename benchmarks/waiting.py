"""How long a user waits: a whole default run, beside an earlier release's, and a prediction.
The part `compiling` times the compiler in the README's first command, from an empty cache.

Give --baseline a folder that holds the earlier release's `codesearch` package. Both sides run
one after the other, with the libraries of this environment.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from protocol import (
    QUICK_SEED,
    RESULTS,
    Store,
    chosen_sets,
    geometric_mean,
    parser,
    print_table,
    seconds,
    split_of,
)
from sklearn.svm import SVC
from tuned_peers import peer

import codesearch

HERE = Path(codesearch.__file__).parents[1]
TIMED_FIT = """
import sys, time, warnings, numpy as np
from codesearch import ECOCSearch
warnings.simplefilter("ignore")
ECOCSearch(max_evaluations=50).fit(*np.load(sys.argv[1]).values())
for path in sys.stdin:
    X, y = np.load(path.strip()).values()
    started = time.perf_counter()
    search = ECOCSearch().fit(X, y)
    print(time.perf_counter() - started, end=" ")
    if len(sys.argv) > 2:
        import codesearch
        codesearch.save(search, sys.argv[2], overwrite=True)
    print(flush=True)
"""
TIMED_COMMAND = """
import sys, time
from numba.core import event
from codesearch.cli import main
class Clock(event.Listener):
    depth = seconds = 0
    def on_start(self, _):
        self.seconds -= time.thread_time() * (self.depth == 0)
        self.depth += 1
    def on_end(self, _):
        self.depth -= 1
        self.seconds += time.thread_time() * (self.depth == 0)
with event.install_listener("numba:compile", Clock()) as clock:
    main(sys.argv[1:], standalone_mode=False)
print(clock.seconds)
"""


def fitter(package: Path, *arguments: Path) -> subprocess.Popen[str]:
    """A warm process that fits each file that it is given, and prints the seconds."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", TIMED_FIT, *map(str, arguments)],
        text=True,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": str(package)},
    )


def fit_seconds(process: subprocess.Popen[str], path: Path) -> float:
    print(path, file=process.stdin, flush=True)
    return float(process.stdout.readline())


def command_seconds(*words: object) -> float:
    line = [sys.executable, *map(str, words)]
    return seconds(lambda: subprocess.run(line, check=True, capture_output=True), 5, 20)


def compile_seconds(package: Path, example: str) -> float:
    """The processor's time in the compiler, from an empty cache."""
    command = "optimize", "--example", example, "--jobs", "1"
    with tempfile.TemporaryDirectory() as folder:
        result = subprocess.run(
            [sys.executable, "-P", "-c", TIMED_COMMAND, *command],
            cwd=folder,
            check=True,
            capture_output=True,
            encoding="utf-8",
            env=os.environ | {"PYTHONPATH": str(package.resolve()), "NUMBA_CACHE_DIR": folder},
        )
    return float(result.stdout.split()[-1])


def compiling(given: argparse.Namespace, store: Store) -> None:
    if "compiling" not in store.results:
        firsts = (HERE, "pumps"), (given.baseline, "digits")  # each README's example
        rounds = [[compile_seconds(*one) for one in firsts] for _ in range(given.rounds)]
        store.put("compiling", np.min(rounds, axis=0).tolist())
    ours, theirs = store.results["compiling"]
    print(f"Compiling takes {ours:.1f} s, {ours / theirs:.2f} of the baseline's {theirs:.1f} s.")


def runs(given: argparse.Namespace, store: Store) -> None:
    names, rng = chosen_sets(given), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        data, model, new = (Path(folder, name) for name in ("data.npz", "model", "new.csv"))
        warm, first = Path(folder, "warm.npz"), split_of(given.data, "glass", QUICK_SEED)
        np.savez(warm, first.X, first.y)
        with fitter(HERE, warm, model) as ours, fitter(given.baseline, warm) as theirs:
            fit_seconds(ours, warm), fit_seconds(theirs, warm)
            for name in [name for name in names if name not in store.results]:
                split = split_of(given.data, name, QUICK_SEED)
                np.savez(data, split.X, split.y)
                times = [fit_seconds(process, data) for process in (ours, theirs)]
                rows = split.X_test[rng.integers(len(split.X_test), size=5000)]
                svc = SVC(**peer(split, "rbf")["settings"]).fit(split.X, split.y)
                for fitted in (codesearch.load(model), svc):
                    fitted.predict(rows[:200])
                    times.append(seconds(lambda one=fitted, X=rows: one.predict(X), 3))
                store.put(name, times)
            if "command" not in store.results:
                fit_seconds(ours, warm)
                pd.DataFrame(np.resize(first.X, (100, first.X.shape[1]))).add_prefix("x").to_csv(
                    new, index=False
                )
                predict = command_seconds(
                    "-m", "codesearch", "predict", "--model", model, "--data", new
                )
                store.put("command", [predict, command_seconds("-c", "import pandas")])
    times = np.array([store.results[name] for name in names])
    ratios, predictions = times[:, 0] / times[:, 1], times[:, 3] / times[:, 2]
    lines = [*zip(names, times[:, 0], times[:, 1], ratios, predictions, strict=True)]
    lines.append(("geometric mean", *map(geometric_mean, (*times.T[:2], ratios, predictions))))
    print_table(
        ["set", "run, s", "the baseline's", "ratio", "predict, times faster than SVC"], lines
    )
    print(
        f"predict on 100 rows takes {np.divide(*store.results['command']):.1f} × importing pandas."
    )


def main() -> None:
    parts = {"runs": runs, "compiling": compiling}
    arguments = parser(__doc__)
    arguments.add_argument("--baseline", type=Path, required=True)
    arguments.add_argument("--results", type=Path, default=RESULTS / "waiting.jsonl")
    arguments.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    arguments.add_argument("--rounds", type=int, default=3, help="of compiling; the least counts")
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        parts[part](given, Store(given.results))


if __name__ == "__main__":
    main()
