"""The columns and decoders that an unfinished run has trained, in an SQLite file."""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

from codesearch import __version__
from codesearch.codes.decoders.regression import Correction
from codesearch.core import memo
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm.forest import Forest

_QUIET_SECONDS = 5.0  # A run that ends sooner writes nothing.
_SECONDS_BETWEEN = 2.0  # commits


@contextmanager
def keeping_work(path: Path, resume: bool, is_dear: bool = False) -> Iterator[None]:
    """Keep this block's results in the file; dear ones from the start. The folder is locked."""
    if not resume:
        discard_work(path)
    work = _WorkFile(path, 0 if is_dear else _QUIET_SECONDS)
    try:
        with memo.kept_by(work):
            yield
    finally:
        work.close()


def discard_work(path: Path) -> None:
    """Delete the file, with any write that a kill cut short."""
    for one in (path.with_name(f"{path.name}-journal"), path):
        one.unlink(missing_ok=True)


class _WorkFile:
    """Another version of codesearch may train otherwise, so its results are not used."""

    def __init__(self, path: Path, quiet_seconds: float) -> None:
        self._path, self._quiet_seconds, self._lock = path, quiet_seconds, threading.Lock()
        self._started = self._committed = time.monotonic()
        self._database: sqlite3.Connection | None = None
        self._keys: set[str] = set()
        self._is_closed = False
        if path.exists():
            with self._open() as database:
                rows = database.execute("SELECT key FROM work WHERE version = ?", [__version__])
                self._keys = {key for (key,) in rows}

    @property
    def is_in_use(self) -> bool:
        return bool(self._keys) or time.monotonic() - self._started >= self._quiet_seconds

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        with self._open() as database:
            found = database.execute("SELECT layout, arrays FROM work WHERE key = ?", [key])
            layout, arrays = found.fetchone()
            return _unpacked(json.loads(layout), arrays)

    def __setitem__(self, key: str, result: Any) -> None:
        arrays = bytearray()
        row = key, __version__, json.dumps(_packed(result, arrays)), arrays
        with self._open() as database:
            database.execute("REPLACE INTO work VALUES (?, ?, ?, ?)", row)
            self._keys.add(key)
            if time.monotonic() - self._committed >= _SECONDS_BETWEEN:
                database.commit()
                self._committed = time.monotonic()

    def close(self) -> None:
        if self._database is not None:
            with self._open() as database:
                database.commit()
                database.close()
        self._is_closed = True

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                if self._is_closed:  # A thread was still at work when the run was stopped.
                    raise KeyboardInterrupt
                if self._database is None:
                    self._database = _connect(self._path)
                    self._database.execute(
                        "CREATE TABLE IF NOT EXISTS work (key PRIMARY KEY, version, layout, arrays)"
                    )
                yield self._database
        except (sqlite3.Error, ValueError, TypeError, LookupError) as error:
            raise InputError(
                f"Cannot use {self._path}: {error}. If the disk is full, free some space. "
                "Otherwise delete that file. Then go on with --resume."
            ) from error


def _connect(path: Path) -> sqlite3.Connection:
    """Without SQLite's locks, which some file systems lack. The folder's lock does their work."""
    # `nolock=1` would still ask for a lock when it finds the journal of a killed run.
    system = "win32" if os.name == "nt" else "unix"
    address = f"file:{quote(os.fsencode(path), safe='')}?vfs={system}-none"
    return sqlite3.connect(address, uri=True, check_same_thread=False)


def _packed(value: Any, arrays: bytearray) -> Any:
    """JSON, in which each array is a place among the bytes."""
    if isinstance(value, np.ndarray | np.generic):
        order: Any = "F" if np.isfortran(value) else "C"  # BLAS rounds by the layout.
        place = [value.dtype.str, value.shape, order, len(arrays)]
        arrays += value.tobytes(order)
        return {"array" if isinstance(value, np.ndarray) else "number": place}
    if isinstance(value, Forest | Correction):
        return {type(value).__name__: {k: _packed(v, arrays) for k, v in vars(value).items()}}
    if isinstance(value, list | tuple):
        return [_packed(one, arrays) for one in value]
    return value


def _unpacked(value: Any, arrays: bytes) -> Any:
    """A tuple comes back as a list."""
    if not isinstance(value, dict):
        return [_unpacked(one, arrays) for one in value] if isinstance(value, list) else value
    ((kind, content),) = value.items()
    if kind in ("array", "number"):
        dtype, shape, order, start = content
        array = np.frombuffer(arrays, dtype, int(np.prod(shape)), start).reshape(shape, order=order)
        return array.copy(order) if kind == "array" else array[()]
    parts = {name: _unpacked(one, arrays) for name, one in content.items()}
    if kind == Forest.__name__:
        return Forest.from_arrays(parts, parts["planes"].shape[-1] - 1)
    return Correction(**parts)
