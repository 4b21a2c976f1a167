"""The lock that keeps a second process out of a folder."""

import errno
import os
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import BaseFileLock, FileLock, LeaseCompromise, SoftFileLease, Timeout

from codesearch.core.errors import InputError
from codesearch.files.atomic import make_folder, write_error

LOCK = ".lock"
_NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP}
_LEASE_SECONDS, _RENEWAL_SECONDS = 30.0, 1.0


@contextmanager
def locked(folder: Path, wait: float = 0) -> Iterator[None]:
    """Hold the folder. The hold ends with its process, however that dies."""
    make_folder(folder)
    try:
        lock = _acquire(folder, wait)
    except Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise write_error(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def _acquire(folder: Path, wait: float) -> BaseFileLock:
    # filelock's own fallback is a file that stays for good if its holder dies on another machine.
    lock = FileLock(folder / LOCK, fallback_to_soft=False)
    try:
        lock.acquire(timeout=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        warnings.warn("This file system has no flock, so a lease holds the folder.", stacklevel=1)
        return _acquire_lease(folder / f"{LOCK}.lease", wait)
    return lock


def _acquire_lease(path: Path, wait: float) -> BaseFileLock:
    """Wait for a dead holder's lease to lapse, but for a live holder only `wait` seconds."""
    lease = SoftFileLease(
        path,
        lease_duration=_LEASE_SECONDS,
        heartbeat_interval=_RENEWAL_SECONDS,
        on_compromise=_stop_writing,
    )
    deadline, renewals = time.monotonic() + wait, set()

    def gives_way() -> bool:
        with suppress(OSError), path.open("rb") as stream:  # NFS refreshes its cache on opening.
            renewals.add(os.fstat(stream.fileno()).st_mtime_ns)
        return len(renewals) > 1 and time.monotonic() >= deadline

    lease.acquire(timeout=wait + 2 * _LEASE_SECONDS, cancel_check=gives_way)
    return lease


def _stop_writing(loss: LeaseCompromise) -> None:
    """An orderly end would save into a folder that may now be another process's."""
    print(
        f"Error: This process lost its hold on {Path(loss.lock_file).parent}, as happens when it "
        "is suspended. If no other run has the folder now, go on with --resume.",
        file=sys.stderr,
        flush=True,
    )
    os._exit(1)
