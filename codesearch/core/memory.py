"""The memory limit: a fixed default, lowered only where the machine has too little."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from codesearch.core.errors import InputError
from codesearch.core.limits import DEFAULT_MEMORY

SMALLEST_MEMORY = 2**20
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?b)?\s*", re.IGNORECASE)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def memory_bytes(memory: int | str | None) -> int:
    """Bytes from a number, from text such as "500MB" (powers of 1024), or the default."""
    if memory is None:
        return min(DEFAULT_MEMORY, installed_memory() // 3)
    match = _SIZE.fullmatch(str(memory))
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2].lower() or " ")) if match else 0
    if size < SMALLEST_MEMORY:
        raise InputError(f"The memory limit is {memory!r}. Give 1MB or more, as in 500MB or 2GB.")
    return size


@cache
def installed_memory() -> int:
    """What the machine or container has in all, not what is free, so that runs repeat."""
    sizes = [2**62]
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(size for size in sizes if size > 0)
