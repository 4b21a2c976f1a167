"""Large runs that are cut short: by --time, by Ctrl-C and by a kill. Times are the process's."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path
from typing import Any

import numpy as np
from protocol import RESULTS, Store, load_set, parser, print_table
from scale import gaussians

import codesearch

LIMITS = (10, 25)  # seconds
MOMENTS = (0.2, 0.5, 0.85)  # shares of the whole run
N_TEST = 3000
CASES = {
    "letter": lambda folder: load_set(folder, "letter"),
    "1,000,000 rows": lambda _: gaussians(1_000_000 + N_TEST, 50, 20, 0.5),
}


def run(*flags: Any, stop: tuple[float, int] | None = None) -> float:
    """The seconds that a run takes. `stop` says when to send which signal."""
    line = [sys.executable, "-m", "codesearch", "optimize", "--data", "train.npz", *map(str, flags)]
    with Path("log").open("w") as log:
        started, process = time.perf_counter(), subprocess.Popen(line, stdout=log, stderr=log)
        try:
            process.wait(stop and stop[0])
        except subprocess.TimeoutExpired:
            process.send_signal(stop[1])
            process.wait()
    return round(time.perf_counter() - started, 1)


def measure(X: np.ndarray, y: np.ndarray) -> dict[str, Any]:
    np.savez("train.npz", X=X[:-N_TEST], y=y[:-N_TEST])

    def error(folder: str) -> float:
        return round(100 * (1 - codesearch.load(folder).score(X[-N_TEST:], y[-N_TEST:])), 1)

    whole = run("--out", "whole")
    foretold = re.search(r"should take (.*?)\.", Path("log").read_text())
    figures = {
        "whole run, s": whole,
        "foretold": foretold and foretold[1],
        "error %": error("whole"),
    }
    for limit in LIMITS:
        took = run("--out", "timed", "--force", "--time", limit)
        figures[f"--time {limit}"] = f"{took} s, {error('timed')}%"
    for share in MOMENTS:
        took = run("--out", "stopped", "--force", stop=(share * whole, signal.SIGINT))
        figures[f"Ctrl-C at {share:.0%}"] = f"{took - share * whole:.1f} s, {error('stopped')}%"
    stops = [(share * whole, signal.SIGKILL) for share in np.diff(MOMENTS, prepend=0)]
    total = sum(run("--out", "killed", "--resume", stop=stop) for stop in [*stops, None])
    is_same = Path("killed/model.json").read_text() == Path("whole/model.json").read_text()
    return figures | {"lost to three kills, s": round(total - whole, 1), "same model": is_same}


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    arguments.add_argument("--results", type=Path, default=RESULTS / "stopping.jsonl")
    given = arguments.parse_args()
    folder, store = given.data.resolve(), Store(given.results.resolve())
    # The runs of a background job would otherwise ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name in (name for name in given.cases if name not in store.results):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            store.put(name, measure(*CASES[name](folder)))
    results = [store.results[name] for name in given.cases]
    print_table(["", *given.cases], ([key, *(one[key] for one in results)] for key in results[0]))


if __name__ == "__main__":
    main()
