"""What differs on Windows, macOS and clusters, each on a mock."""

import errno
import io
import os
import subprocess
import sys
import threading
import time
import tomllib
from concurrent.futures import Future
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from codesearch.api.batch import cluster, processes, worker
from codesearch.api.batch.batch_file import BatchJob
from codesearch.core import memory
from codesearch.core.errors import InputError
from codesearch.core.options import RunOptions
from codesearch.files import atomic
from codesearch.storage.folder_lock import locked


def guarded_print(text, **streams):
    program = f"from codesearch.cli.guard import guarded\nwith guarded(): print({text!a})"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=environment, stderr=subprocess.PIPE, **streams)


def test_redirected_output_is_utf8_in_any_locale():
    assert guarded_print("猫é", stdout=subprocess.PIPE).stdout.decode().strip() == "猫é"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("size", [1, 20_000])
def test_output_on_a_full_disk_gets_one_message(size):
    with Path("/dev/full").open("w") as full:
        result = guarded_print("x" * size, stdout=full)
    (message,) = result.stderr.decode().splitlines()
    assert result.returncode == 2 and "Free some disk space" in message


@pytest.mark.parametrize(("refusals", "content"), [(3, "new"), (100, "old")])
def test_a_refused_rename_is_tried_again(tmp_path, monkeypatch, refusals, content):
    path, tries, replace = tmp_path / "checkpoint", [], Path.replace
    path.write_text("old")

    def held(source, target):
        tries.append(source)
        if len(tries) <= refusals:
            raise PermissionError(errno.EACCES, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(Path, "replace", held)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    try:
        with atomic.atomic_write(path) as stream:
            stream.write("new")
    except InputError as error:
        assert content == "old" and "Close any program" in str(error)
    assert path.read_text() == content and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("own", "limit_file", "expected"),
    [
        (None, "unrelated", 2**34),
        ("0::/", "memory.max", 2**30),
        ("0::/slurm/job_7/step_0", "slurm/job_7/memory.max", 2**30),
        ("0::/slurm/job_7/step_0", "slurm/job_8/memory.max", 2**34),
        ("5:cpu:/\n4:memory:/slurm/job_7", "memory/slurm/job_7/memory.limit_in_bytes", 2**30),
    ],
)
def test_the_memory_size_follows_the_job(tmp_path, monkeypatch, own, limit_file, expected):
    (tmp_path / limit_file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / limit_file).write_text(f"{2**30}\n")
    if own:
        (tmp_path / "own").write_text(own + "\n")
    monkeypatch.delattr(os, "sysconf", raising=False)
    monkeypatch.setattr(memory.psutil, "virtual_memory", lambda: SimpleNamespace(total=2**34))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    assert memory.installed_memory.__wrapped__() == expected


def test_workers_get_one_thread_and_no_ctrl_c(monkeypatch):
    monkeypatch.setattr(subprocess, "Popen", lambda command, **options: options)
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 512, raising=False)
    options = processes._start()
    assert (options["env"]["VECLIB_MAXIMUM_THREADS"], options["creationflags"]) == ("1", 512)


def test_a_stopped_job_saves_though_terminate_kills(tmp_path, files, monkeypatch):
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    started, objective = tmp_path / "started", tmp_path / "slow.py"
    objective.write_text(
        "import pathlib, time\ncalls = []\ndef objective(candidate):\n    calls.append(1)\n"
        f"    if len(calls) == 60:\n        pathlib.Path({str(started)!r}).touch()\n"
        "        for _ in range(600): time.sleep(0.1)\n    return candidate.smoothed_error\n"
    )
    options = RunOptions(
        data=str(tmp_path / "train.npz"), objective=str(objective), learner="linear", C=1.0
    )
    workers, reasons = processes.Workers(), []
    job = threading.Thread(
        target=lambda: reasons.append(
            workers.run(BatchJob("", options, {}, None), tmp_path / "run")
        )
    )
    job.start()
    while job.is_alive() and not started.exists():
        time.sleep(0.05)
    workers.close()
    job.join()
    assert reasons == ["It was interrupted."]
    assert (tmp_path / "run/matrix.csv").exists()


def test_a_worker_is_interrupted_without_posix_signals(monkeypatch):
    interrupts = []
    monkeypatch.delattr(worker.signal, "pthread_kill", raising=False)
    monkeypatch.setattr(worker._thread, "interrupt_main", interrupts.append)
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(b"{}\r\n\r\n")))
    monkeypatch.setattr(os, "_exit", lambda status: None)
    requests = worker.queue.SimpleQueue()
    worker._listen(requests)
    assert (requests.qsize(), interrupts) == (1, [worker.signal.SIGTERM])


def test_a_worker_does_not_wait_on_standard_input_itself(tmp_path):
    objective = tmp_path / "probe.py"
    objective.write_text(
        "import os\nis_free = os.path.samestat(os.fstat(0), os.stat(os.devnull))\n"
        "raise SystemError(f'free: {is_free}')\n"
    )
    options, workers = RunOptions(example="iris", objective=str(objective)), processes.Workers()
    reason = workers.run(BatchJob("", options, {}, None), tmp_path / "run")
    workers.close()
    assert "free: True" in reason


def test_a_job_that_dask_gave_up_says_so(tmp_path):
    distributed, future = pytest.importorskip("distributed"), Future()
    future.set_exception(distributed.KilledWorker("job", SimpleNamespace(address="mock"), 3))
    assert "after 4 workers were lost" in cluster._collect(future, tmp_path)


def test_a_folder_is_locked_on_a_file_system_without_flock(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", unsupported)
    with (
        pytest.warns(UserWarning, match="flock"),
        locked(tmp_path),
        pytest.raises(InputError, match="Another process"),
        locked(tmp_path),
    ):
        pass


def test_a_scheduler_without_codesearch_is_named(monkeypatch):
    distributed = pytest.importorskip("distributed")
    client = type("Client", (io.StringIO,), {"run_on_scheduler": lambda _, task: task()})
    monkeypatch.setattr(distributed, "Client", lambda *_, **__: client())
    monkeypatch.setattr(cluster, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="cannot import codesearch"), cluster.connected("mock"):
        pass


def test_a_folder_of_parts_travels_to_a_dask_worker(tmp_path, monkeypatch):
    (tmp_path / "table/k=a").mkdir(parents=True)
    (tmp_path / "table/k=a/0.parquet").write_bytes(b"part")
    (tmp_path / "costs.csv").write_bytes(b"costs")
    paths = {"data": str(tmp_path / "table"), "costs": str(tmp_path / "costs.csv")}
    job = BatchJob("", RunOptions(), paths, None)

    def run(job, folder):
        paths = job.paths
        return Path(paths["data"], "k=a/0.parquet").read_text() + Path(paths["costs"]).read_text()

    monkeypatch.setattr(cluster, "_workers", lambda: SimpleNamespace(run=run))
    assert cluster._run_with_files(job, cluster._inputs(job), {}) == ("partcosts", {})


@pytest.mark.parametrize(("machine", "allowed"), [("x86_64", False), ("arm64", True)])
def test_intel_macs_get_a_numba_that_has_wheels(machine, allowed):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    needs = map(Requirement, project["project"]["dependencies"])
    bounds = [r for r in needs if r.name == "numba" and (not r.marker or r.marker.evaluate(mac))]
    assert all("0.63.0" in bound.specifier for bound in bounds) == allowed
