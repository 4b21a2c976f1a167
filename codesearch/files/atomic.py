"""Write a file so that readers see the old contents or the new, never a part."""

import errno
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from codesearch.core.errors import InputError

REMEDIES = {
    errno.ENOENT: "Create its folder first, or choose another place.",
    errno.ENOSPC: "Free some disk space, or choose another disk.",
    errno.EISDIR: "Give the name of a file, not of a folder.",
    errno.EACCES: "Close any program that has it open, or choose a folder you may write to.",
}


@contextmanager
def atomic_write(path: str | Path, mode: str = "w") -> Iterator[IO[Any]]:
    """Open `path` for writing, as UTF-8 text ("w") or bytes ("wb"), and replace it on success."""
    text: dict[str, Any] = {} if "b" in mode else {"encoding": "utf-8", "newline": ""}
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A pipe or device must be written to, not replaced. A folder fails here.
            with Path(path).open(mode, **text) as stream:
                yield stream
            return
        target = Path(path).resolve()
        temporary = target.with_name(f".{target.name[:40]}.{uuid.uuid4().hex[:12]}.tmp")
        try:
            with temporary.open(mode.replace("w", "x"), **text) as stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            _rename(temporary, target)
        finally:
            with suppress(OSError):
                temporary.unlink()
        _sync_folder(target.parent)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise write_error(path, error) from error


def _rename(source: Path, target: Path) -> None:
    """On Windows a virus scanner or an indexer holds a new file for a moment."""
    try:
        source.replace(target)
    except PermissionError:
        import tenacity  # It imports asyncio, which is slow.

        tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PermissionError),
            wait=tenacity.wait_exponential(multiplier=0.02),
            stop=tenacity.stop_after_attempt(9),
            reraise=True,
        )(source.replace, target)


def make_folder(folder: Path) -> None:
    """Create the folder and its parents, unless it exists."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_error(folder, error) from error


def write_error(path: str | Path, error: OSError) -> InputError:
    """The message for a failed write."""
    remedy = REMEDIES.get(error.errno or 0, "Choose another place.")
    return InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}")


def _sync_folder(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
