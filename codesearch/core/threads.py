"""Work on threads, with results in order and BLAS kept to one thread."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, Generic, TypeVar

from codesearch.core import progress, stopping
from codesearch.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_AHEAD = 3  # for each thread: keeps them busy, and bounds the results held at once

# Within a task: the cores that it shares with its siblings, and with any tasks that they start.
_cores: ContextVar[threading.Semaphore | None] = ContextVar("cores", default=None)


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that `n_jobs` asks for, by joblib's rules."""
    if n_jobs == 0:
        raise InputError("The number of jobs is 0. Use 1 or more, or -1 for all cores.")
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    import joblib

    return max(1, joblib.cpu_count() + 1 + n_jobs) if n_jobs else joblib.effective_n_jobs(None)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """The limit is the whole process's: the first thread in sets it, and the last out lifts it."""

    def __init__(self) -> None:
        self._lock, self._n_inside = threading.Lock(), 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_inside:
                self._limit = _blas().limit(limits=1)
            self._n_inside += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_inside -= 1
            if not self._n_inside:
                self._limit.restore_original_limits()


_SERIAL_BLAS = _SerialBlas()


def serial_blas() -> AbstractContextManager[None]:
    """BLAS rounds differently on more threads, and they would compete with ours."""
    return _SERIAL_BLAS


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item. An error or Ctrl-C stops the threads too.

    A task may call this again: no more threads work at once than the outermost call allows.
    """
    if n_threads == 1 or len(items) < 2:
        for item in items:
            stopping.check()
            yield function(item)
        return

    # scikit-learn's settings belong to a thread. A program that never imported it has none.
    abort, sklearn = threading.Event(), sys.modules.get("sklearn")
    config, held = sklearn.get_config() if sklearn else {}, _cores.get()
    cores = held or threading.Semaphore(n_threads)

    def run(item: Item) -> Result:
        stopping.abort_signals.set((*stopping.abort_signals.get(), abort))
        _cores.set(cores)
        with cores, sklearn.config_context(**config) if sklearn else nullcontext():
            stopping.check()
            return function(item)

    pool, pending = ThreadPoolExecutor(n_threads), deque[Future[Result]]()
    if held:  # This task only waits from here on, so its core is free.
        held.release()
    try:
        for item in items:
            pending.append(pool.submit(copy_context().run, run, item))
            if len(pending) >= _TASKS_AHEAD * n_threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        abort.set()
        pool.shutdown(wait=False, cancel_futures=True)
        if held:
            held.acquire()


class Once(Generic[Result]):
    """Calls a function in the first thread that asks. The others wait for that result."""

    def __init__(self, function: Callable[[], Result]) -> None:
        self._function, self._lock, self._results = function, threading.Lock(), list[Result]()

    def __call__(self) -> Result:
        with self._lock:
            if not self._results:
                self._results.append(self._function())
        return self._results[0]


@contextmanager
def meanwhile(tasks: Sequence[Once[Any]], n_threads: int) -> Iterator[threading.Event]:
    """While the block runs, the other threads start tasks that will probably be called after it.

    A task that fails there is run again by its caller. The event stops those that are running.
    """
    abort, pool = threading.Event(), ThreadPoolExecutor(max(1, n_threads - 1))

    def run(task: Once[Any]) -> None:
        stopping.abort_signals.set((*stopping.abort_signals.get(), abort))
        with progress.listening():
            task()

    try:
        for task in tasks if n_threads > 1 else ():
            pool.submit(copy_context().run, run, task)
        yield abort
    except BaseException:
        abort.set()
        raise
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
