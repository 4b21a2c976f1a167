"""A run folder on a file system that has no locks."""

import errno
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from codesearch.core.errors import InputError
from codesearch.storage import folder_lock, work_file
from codesearch.storage.folder_lock import locked

fcntl = pytest.importorskip("fcntl")
pytestmark = pytest.mark.filterwarnings("ignore:This file system has no flock")

HOLDER = """
import errno, fcntl, pathlib, socket, sys
from codesearch.storage import folder_lock
def unsupported(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")
fcntl.flock, socket.gethostname = unsupported, lambda: sys.argv[2]
folder_lock._LEASE_SECONDS, folder_lock._RENEWAL_SECONDS = 2.0, 0.05
with folder_lock.locked(pathlib.Path(sys.argv[1])):
    print("held", flush=True)
    sys.stdin.read()
"""


def without_flock(monkeypatch, code=errno.ENOSYS):
    def unsupported(*_):
        raise OSError(code, "No locks")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(folder_lock, "_LEASE_SECONDS", 2.0)
    monkeypatch.setattr(folder_lock, "_RENEWAL_SECONDS", 0.05)


def holder(folder, host):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", HOLDER, folder, host], text=True, **pipes)
    assert process.stdout.readline() == "held\n"
    return process


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_two_writers_are_kept_apart(tmp_path, monkeypatch, code):
    without_flock(monkeypatch, code)
    for _ in range(2):
        with locked(tmp_path), pytest.raises(InputError, match="Another process"), locked(tmp_path):
            pass


@pytest.mark.parametrize("host", [socket.gethostname(), "other-node"], ids=["here", "elsewhere"])
def test_a_killed_run_frees_its_folder(tmp_path, monkeypatch, host):
    without_flock(monkeypatch)
    with holder(tmp_path, host) as process:
        with pytest.raises(InputError, match="Another process"), locked(tmp_path):
            pass
        process.kill()
    with locked(tmp_path):
        assert "other-node" not in (tmp_path / ".lock.lease").read_text()


def test_a_run_that_lost_its_folder_ends(tmp_path):
    with holder(tmp_path, "other-node") as process:
        (tmp_path / ".lock.lease").unlink()
        assert process.wait(60) == 1 and "lost its hold" in process.stderr.read()


def test_the_work_file_asks_for_no_lock(tmp_path):
    path = tmp_path / "a #?%41é.sqlite"
    with closing(work_file._WorkFile(quiet_seconds=0, path=path)) as work:
        work["first"] = 1
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        with closing(work_file._WorkFile(quiet_seconds=0, path=path)) as work:
            work["second"] = 2
            assert (work["first"], work["second"]) == (1, 2)
