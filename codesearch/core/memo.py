"""Results that a killed run need not work out again. Whoever keeps them decides where."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Rows

Result = TypeVar("Result")


class Keeper(Protocol):
    """Holds arrays and numbers, also in lists and tuples. Any thread may call it."""

    @property
    def is_in_use(self) -> bool:
        """False while it neither has results nor wants them."""

    def __contains__(self, key: str) -> bool: ...

    def __getitem__(self, key: str) -> Any: ...

    def __setitem__(self, key: str, result: Any) -> None: ...


_keeper: ContextVar[Keeper | None] = ContextVar("keeper", default=None)


@contextmanager
def kept_by(keeper: Keeper | None) -> Iterator[None]:
    """Within this block, `remembered` uses the keeper."""
    token = _keeper.set(keeper)
    try:
        yield
    finally:
        _keeper.reset(token)


def key_of(inputs: Callable[[], tuple[Any, ...]]) -> str | None:
    """A name for the result of these arrays and plain values; None if nothing is being kept."""
    if (keeper := _keeper.get()) is None or not keeper.is_in_use:
        return None
    digest = hashlib.sha256()
    for one in inputs():
        is_array = isinstance(one, np.ndarray)
        digest.update(repr((one.shape, one.dtype) if is_array else one).encode())
        digest.update(one.tobytes() if is_array else b"")
    return digest.hexdigest()


def checksum(X: Rows) -> tuple[Any, ...]:
    """Stands for a large table among the inputs, and is quicker to take than their hash."""
    parts = (X.data, X.indices, X.indptr) if sparse.issparse(X) else (X,)
    return X.shape, *(zlib.crc32(np.ascontiguousarray(part).data) for part in parts)


def is_known(key: str | None) -> bool:
    """Whether `remembered` would have nothing to compute."""
    return key is not None and key in (_keeper.get() or ())


def remembered(key: str | None, compute: Callable[[], Result]) -> Result:
    """The kept result, or else a new one, which is then kept."""
    if key is None or (keeper := _keeper.get()) is None:
        return compute()
    if key in keeper:
        return keeper[key]
    keeper[key] = result = compute()
    return result
