"""Runs jobs on a Dask cluster. Files travel with each job, so no file system is shared."""

import itertools
import tempfile
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from codesearch.api.batch.batch_file import BatchJob
from codesearch.api.batch.processes import Workers
from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.files.atomic import atomic_write, make_folder
from codesearch.storage.folder_lock import LOCK, locked
from codesearch.storage.model_file import MATRIX, MODEL
from codesearch.storage.part_file import file_and_name
from codesearch.storage.run_folder import CHECKPOINT, RESULT

Files = dict[str, bytes]
_CONNECT_SECONDS = 15


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A Dask client. If the cluster has no workers yet, it says so and waits."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask. Run: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one, or check the address."
        ) from None
    with client:
        # The scheduler unpickles each task. A lambda travels whole, and so needs no codesearch.
        if not client.run_on_scheduler(lambda: find_spec("codesearch") is not None):
            raise InputError(
                f"The Dask scheduler at {address} cannot import codesearch. Install it there, "
                "as on the workers."
            )
        if not client.nthreads():
            progress.say("The cluster has no workers yet. Waiting for one.")
            client.wait_for_workers(1)
        yield client


def run_on_cluster(
    jobs: list[BatchJob], out: Path, address: str
) -> Generator[tuple[BatchJob, str | None]]:
    """Each job with why it failed, as they end. Dask retries a lost worker's job a few times."""
    with connected(address) as client:
        from distributed import as_completed

        ended = as_completed(loop=client.loop)
        waiting = iter(jobs)
        running: dict[Any, BatchJob] = {}
        while True:
            # Only jobs that can start soon are sent, so their files do not pile up in memory.
            room = 2 * max(1, sum(client.nthreads().values())) - len(running)
            for job in itertools.islice(waiting, max(room, 0)):
                try:
                    packed = _inputs(job), _files_in(out / job.name, CHECKPOINT)
                except OSError as error:
                    yield job, f"Cannot read {error.filename}: {error.strerror}."
                    continue
                ended.add(future := client.submit(_run_with_files, job, *packed, pure=False))
                running[future] = job
            if not running:
                return
            job = running.pop(future := next(ended))
            yield job, _collect(future, out / job.name)


def _inputs(job: BatchJob) -> dict[str, tuple[str, Files]]:
    """Each input's name, and its files: itself, a run's matrix, or all that a folder holds."""
    inputs = {}
    for key, given in job.paths.items():
        given, part = file_and_name(given)
        path = Path(given) / MATRIX if (Path(given) / MATRIX).exists() else Path(given)
        parts = _files_in(path, "**/*") if path.is_dir() else {"": path.read_bytes()}
        # A model finds its encoder again by the end of that path.
        name = Path(*path.parts[1:][-3:]).as_posix() if key == "encoder" else path.name
        inputs[key] = f"{name}:{part}" if part else name, parts
    return inputs


def _files_in(folder: Path, pattern: str) -> Files:
    paths = (
        path for path in folder.glob(pattern) if path.is_file() and not path.name.startswith(LOCK)
    )
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _collect(future: Any, folder: Path) -> str | None:
    from distributed import KilledWorker

    try:
        reason, files = future.result()
        with locked(folder):
            _write_files(folder, files)
    except KilledWorker as error:
        return (
            f"Dask gave the job up after {error.allowed_failures + 1} workers were lost while "
            "running it. Give the workers more memory or time, or raise the scheduler's "
            "distributed.scheduler.allowed-failures. Then run the same command again."
        )
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return reason


def _write_files(folder: Path, files: Files) -> None:
    # A model's arrays go before the file that names them, and the record last.
    for name in sorted(files, key=lambda name: (name == RESULT, name.endswith(MODEL))):
        path = folder / name
        if not path.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"A worker sent {name!r}, which lies outside the run folder.")
        make_folder(path.parent)
        with atomic_write(path, "wb") as stream:
            stream.write(files[name])


@cache
def _workers() -> Workers:
    return Workers()


def _run_with_files(
    job: BatchJob, inputs: dict[str, tuple[str, Files]], earlier: Files
) -> tuple[str | None, Files]:
    """On a Dask worker: lay the files out, run the job, and send its folder back."""
    with tempfile.TemporaryDirectory(prefix="codesearch-") as scratch:
        root = Path(scratch)
        for key, (name, parts) in inputs.items():
            _write_files(
                root / key, {f"{file_and_name(name)[0]}/{part}": parts[part] for part in parts}
            )
        _write_files(root / "run", earlier)
        paths = {key: str(root / key / name) for key, (name, _) in inputs.items()}
        options = replace(job.options, jobs=max(job.options.jobs, 1))
        reason = _workers().run(replace(job, options=options, paths=paths), root / "run")
        for key, path in paths.items():
            reason = reason and reason.replace(path, job.paths[key])
        return reason, _files_in(root / "run", "**/*")
