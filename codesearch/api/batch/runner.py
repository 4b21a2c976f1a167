"""Runs a batch file's jobs, here or on a cluster."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed

from codesearch.api.batch.batch_file import BatchJob, in_folders, in_shard, read_jobs
from codesearch.api.batch.cluster import run_on_cluster
from codesearch.api.batch.processes import Workers
from codesearch.api.batch.summary import note_outcome, write_summary
from codesearch.api.batch.trials import read_score
from codesearch.api.runs.optimize import finished_record
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.memory import installed_memory, memory_bytes
from codesearch.core.threads import thread_count
from codesearch.files.atomic import make_folder


def run_batch(
    file: str | Path,
    out: str | Path,
    *,
    n_jobs: int = -1,
    memory: int | str | None = None,
    scheduler: str | None = None,
    shard: str | None = None,
) -> list[dict[str, Any]]:
    """Run the jobs of a TOML file, skipping finished ones and resuming the rest.

    Parameters
    ----------
    file, out : path
        The batch file, and the folder for its runs and tables.
    n_jobs : int, default=-1
        The cores that the jobs share on this machine.
    memory : int, str or None, default=None
        What they share of memory. None is half the machine's.
    scheduler : str or None, default=None
        The address of a Dask scheduler, to run them there instead.
    shard : str or None, default=None
        "I/N" runs every N-th job, from the I-th.

    Returns
    -------
    list of dict
        The rows of summary.csv for these jobs. One that failed has its "reason", and does not
        raise.
    """
    everything, out = in_folders(read_jobs(file), Path(out)), Path(out)
    own = in_shard(everything, shard)
    thread_count(n_jobs), memory_bytes(memory)  # A fault in these must leave no folder.
    make_folder(out)
    try:
        run_jobs(own, out, n_jobs, memory, scheduler)
    finally:
        rows = write_summary(everything, out)
    names = {job.name for job in own}
    return [row for row in rows if row["job"] in names]


def run_jobs(
    jobs: list[BatchJob], out: Path, n_jobs: int, memory: int | str | None, scheduler: str | None
) -> None:
    """Run those that are not finished, each into its folder."""
    n_cores = thread_count(n_jobs)
    shared_memory = installed_memory() // 2 if memory is None else memory_bytes(memory)
    if scheduler is None:
        jobs = [_within(job, shared_memory) for job in jobs]
    to_do = [job for job in jobs if not _is_finished(job, out)]
    if scheduler is None:
        outcomes = _run_here(to_do, out, n_cores, shared_memory)
    else:
        outcomes = run_on_cluster(to_do, out, scheduler)
    with progress.step("Running jobs", len(to_do)) as step, closing(outcomes):
        for job, reason in outcomes:
            note_outcome(out / job.name, reason)
            if reason is not None:
                progress.say(f"{job.name} failed. {reason}")
            step.advance(1)


def _within(job: BatchJob, memory: int) -> BatchJob:
    """A job's own limit can change its result, so it is lowered only if it cannot fit alone."""
    if memory_bytes(job.options.memory) <= memory:
        return job
    return replace(job, options=replace(job.options, memory=str(memory)))


def _is_finished(job: BatchJob, out: Path) -> bool:
    if job.trial is not None:
        return read_score(out / job.name) is not None
    try:
        is_finished = finished_record(out / job.name, replace(job.options, **job.paths)) is not None
    except InputError:
        return False
    if is_finished:
        note_outcome(out / job.name, None)
    return is_finished


def _run_here(
    jobs: list[BatchJob], out: Path, n_cores: int, memory: int
) -> Generator[tuple[BatchJob, str | None]]:
    if not jobs:
        return
    largest = max(memory_bytes(job.options.memory) for job in jobs)
    n_at_once = max(1, min(n_cores, len(jobs), memory // largest))
    n_threads, workers = n_cores // n_at_once, Workers()

    def run(job: BatchJob) -> tuple[BatchJob, str | None]:
        options = replace(job.options, jobs=min(thread_count(job.options.jobs), n_threads))
        return job, workers.run(replace(job, options=options), out / job.name)

    try:
        parallel = Parallel(n_at_once, backend="threading", return_as="generator_unordered")
        yield from parallel(map(delayed(run), jobs))
    finally:
        workers.close()
