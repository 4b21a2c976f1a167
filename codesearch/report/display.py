"""Progress on standard error: bars on a terminal, and an occasional line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from codesearch.core import progress

_LOG_EVERY = 5.0  # seconds


class _Bars(progress.Listener):
    def __init__(self) -> None:
        self._console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self._bars = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(24),
            TextColumn("{task.fields[note]}", markup=False),
            TimeRemainingColumn(compact=True),
            console=self._console,
            transient=True,
            redirect_stdout=False,
        )
        self._open: list[TaskID] = []
        self._logged = time.monotonic()

    def begin(self, title: str, total: float | None) -> None:
        self._open.append(self._bars.add_task(title, total=total, note=""))
        if self._console.is_terminal:
            self._bars.start()

    def advance(self, amount: float, note: str = "") -> None:
        self._bars.update(self._open[-1], advance=amount, note=note)
        if not self._console.is_terminal and time.monotonic() - self._logged > _LOG_EVERY:
            self._logged, task = time.monotonic(), self._bars.tasks[-1]
            done = f"{task.percentage:.0f}%" if task.total else f"{task.completed:,.0f} done"
            left = task.time_remaining and f"at most about {task.time_remaining:.0f} s left"
            self.say(f"{task.description}: " + ", ".join(str(x) for x in (done, note, left) if x))

    def end(self) -> None:
        self._bars.remove_task(self._open.pop())
        if not self._open and self._console.is_terminal:
            self._bars.stop()

    def say(self, message: str) -> None:
        self._console.print(message)


class _CompileNotice(event.Listener):
    def __init__(self, bars: _Bars) -> None:
        self._bars, self._is_told = bars, False

    def on_start(self, event: Any) -> None:
        if not self._is_told:
            self._is_told = True
            self._bars.say("Compiling for this machine takes up to a minute, in this run only.")

    def on_end(self, event: Any) -> None:
        """Only the start is worth a message."""


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show this block's progress, and say so if it has to compile."""
    bars = _Bars()
    with progress.listening(bars), event.install_listener("numba:compile", _CompileNotice(bars)):
        yield
