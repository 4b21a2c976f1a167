"""Time limits and aborts, which long loops notice by calling `check`."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class OutOfTime(Exception):
    """The time limit has passed."""


_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)
abort_signals: ContextVar[tuple[threading.Event, ...]] = ContextVar("abort_signals", default=())


@contextmanager
def until(deadline: float) -> Iterator[None]:
    """Within this block, `check` raises OutOfTime once `time.monotonic()` passes the deadline."""
    token = _deadline.set(deadline)
    try:
        yield
    finally:
        _deadline.reset(token)


def check() -> None:
    """Leave the current work if its time is up, or if the thread that waited for it has left."""
    if time.monotonic() > _deadline.get():
        raise OutOfTime
    for signal in abort_signals.get():
        if signal.is_set():
            raise KeyboardInterrupt
