"""Batches on one core and two, their overhead, and runs that are killed at random moments."""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from protocol import seconds

from codesearch import load, run_batch

CODESEARCH = [sys.executable, "-m", "codesearch"]


def write_jobs(count: int, settings: str) -> None:
    Path("jobs.toml").write_text(f"[grid]\n{settings}\nseed = {list(range(count))}\n")


def cores(count: int) -> None:
    write_jobs(count, 'example = "digits"\nC = 10\ngamma = 0.01\nevaluations = 1000')
    one, two = (seconds(lambda n=n: run_batch("jobs.toml", f"cores{n}", n_jobs=n)) for n in (1, 2))
    print(f"{count} equal jobs: {one:.0f} s on one core, {two:.0f} s on two, ratio {two / one:.2f}")


def overhead(count: int) -> None:
    """A job's own time runs from its first checkpoint to its last file."""
    write_jobs(count, 'example = "iris"\nlearner = "linear"\nC = 1\nevaluations = 5')
    started, samples = time.perf_counter(), []
    batch = subprocess.Popen(
        [*CODESEARCH, "batch", "jobs.toml", "--out", "tiny", "--jobs", "2"],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    while batch.poll() is None:
        time.sleep(0.5)
        with contextlib.suppress(OSError):
            samples.append(resident_megabytes(batch.pid))
    took = time.perf_counter() - started
    own = (
        sum(
            path.stat().st_mtime - (path.parent / ".lock").stat().st_mtime
            for path in Path("tiny").glob("*/result.json")
        )
        / 2
    )
    early, late = (np.median(part) for part in np.array_split(samples, 4)[1::2])
    print(f"{count} tiny jobs on two cores: {took:.0f} s, {took / own - 1:.1%} over their own time")
    print(
        f"memory of all processes: {early:.0f} MB in the second quarter, {late:.0f} MB in the last"
    )


def resident_megabytes(pid: int) -> float:
    """Of a process and its children, on Linux."""
    children = [
        c for task in Path(f"/proc/{pid}/task").glob("*/children") for c in task.read_text().split()
    ]
    pages = sum(int(Path(f"/proc/{p}/statm").read_text().split()[1]) for p in (pid, *children))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def kills(count: int) -> None:
    """Each run is a fork of this process, so that no kill is wasted on the start of Python."""
    from codesearch.api.runs.optimize import optimize
    from codesearch.core.options import RunOptions
    from codesearch.storage import checkpoint

    checkpoint._SECONDS_BETWEEN = 0  # More kills then land inside a write.
    options = RunOptions(
        example="digits",
        learner="linear",
        C=0.1,
        columns=8,
        objective="literal",
        evaluations=1500,
        jobs=1,
    )
    optimize(options, Path("warm"))
    took = seconds(lambda: optimize(options, Path("whole")))
    rng, n_same, n_killed = random.Random(0), 0, 0
    for number in range(count):
        folder = Path(f"killed{number}")
        if (pid := os.fork()) == 0:
            optimize(options, folder, resume=True)
            os._exit(0)
        time.sleep(rng.uniform(0, took))
        os.kill(pid, 9)
        n_killed += os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        for path in folder.glob("*.json"):
            json.loads(path.read_text())
        if (folder / "model.json").exists():
            load(folder)
        optimize(options, folder, resume=True)
        n_same += (folder / "model.json").read_text() == Path("whole/model.json").read_text()
    print(
        f"{n_killed} of {count} runs were killed; {n_same} ended with the uninterrupted run's model"
    )


def main() -> None:
    parts = {cores: 24, overhead: 1000, kills: 50}
    arguments = argparse.ArgumentParser(description=__doc__)
    for part, count in parts.items():
        arguments.add_argument(f"--{part.__name__}", type=int, default=count, help="runs; 0 skips")
    given = vars(arguments.parse_args())
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for part in parts:
            if given[part.__name__]:
                part(given[part.__name__])


if __name__ == "__main__":
    main()
