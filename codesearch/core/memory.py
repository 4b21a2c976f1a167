"""The memory limit: a fixed default, lowered only where the machine has too little."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from codesearch.core.errors import InputError
from codesearch.core.limits import DEFAULT_MEMORY

SMALLEST_MEMORY = 2**20
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?b)?\s*", re.IGNORECASE)
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


def memory_bytes(memory: int | str | None) -> int:
    """Bytes from a number, from text such as "500MB" (powers of 1024), or the default."""
    if memory is None:
        return min(DEFAULT_MEMORY, installed_memory() // 3)
    if (size := bytes_in(memory)) < SMALLEST_MEMORY:
        raise InputError(f"The memory limit is {memory!r}. Give 1MB or more, as in 500MB or 2GB.")
    return size


def bytes_in(size: int | str) -> int:
    """From a number, or from text such as "16KB"; 0 for anything else."""
    match = _SIZE.fullmatch(str(size))
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " ")) if match else 0


@cache
def installed_memory() -> int:
    """What the machine or container has in all, not what is free, so that runs repeat."""
    sizes = [psutil.virtual_memory().total]
    for path in _limit_files():
        with suppress(OSError, ValueError):
            sizes.append(int(path.read_text()))
    return min(size for size in sizes if size > 0)


def _limit_files() -> Iterator[Path]:
    """A container limits the root cgroup, and SLURM one between the root and the process."""
    groups = ["/"]
    with suppress(OSError):
        groups += re.findall(r"(?m)^\d+:(?:[^:]*memory[^:]*)?:(/.*)$", _OWN_CGROUPS.read_text())
    for group in (PurePosixPath(name.lstrip("/")) for name in groups):
        for level in (group, *group.parents):
            yield _CGROUP_ROOT / level / "memory.max"
            yield _CGROUP_ROOT / "memory" / level / "memory.limit_in_bytes"
