"""Progress and messages. Library code reports here; whoever listens decides how to show it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Listener:
    """Receives progress. This one shows nothing."""

    def begin(self, title: str, total: float | None) -> None:
        """A step starts, perhaps inside another."""

    def advance(self, amount: float, note: str = "") -> None:
        """The innermost step has done some more of its total."""

    def end(self) -> None:
        """The innermost step is over."""

    def say(self, message: str) -> None:
        """A fact that the user should know."""


_SILENT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_SILENT)


@contextmanager
def listening(listener: Listener = _SILENT) -> Iterator[None]:
    """Send this block's progress to the listener."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


@contextmanager
def step(title: str | None, total: float | None = None) -> Iterator[Listener]:
    """A step of work. One without a title is not shown."""
    listener = _listener.get() if title else _SILENT
    listener.begin(title or "", total)
    try:
        yield listener
    finally:
        listener.end()


def say(message: str) -> None:
    """Tell the user, if one is listening."""
    _listener.get().say(message)
