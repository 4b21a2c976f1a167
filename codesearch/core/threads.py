"""Work on joblib threads, with results in order and BLAS kept to one thread."""

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import copy_context
from functools import cache, partial
from typing import Any, TypeVar

import joblib
from joblib.parallel import ThreadingBackend
from threadpoolctl import ThreadpoolController

from codesearch.core import stopping
from codesearch.core.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TASKS_AHEAD = 3  # for each thread: keeps them busy, and bounds the results held at once


def thread_count(n_jobs: int | None) -> int:
    """The number of threads that `n_jobs` asks for, by joblib's rules."""
    if n_jobs == 0:
        raise InputError("The number of jobs is 0. Use 1 or more, or -1 for all cores.")
    if n_jobs is None:
        return joblib.effective_n_jobs(None)
    return n_jobs if n_jobs > 0 else max(1, joblib.cpu_count() + 1 + n_jobs)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def serial_blas() -> AbstractContextManager[Any]:
    """BLAS rounds differently on more threads, and they would compete with ours."""
    return _blas().limit(limits=1)


def thread_map(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function(item)` for each item. An error or Ctrl-C stops the threads too."""
    if n_threads == 1 or len(items) < 2:
        for item in items:
            stopping.check()
            yield function(item)
        return

    # scikit-learn's settings belong to a thread. A program that never imported it has none.
    abort, sklearn = threading.Event(), sys.modules.get("sklearn")
    config = sklearn.get_config() if sklearn else {}

    def run(item: Item) -> tuple[Any, BaseException | None]:
        stopping.abort_signal.set(abort)
        try:
            stopping.check()
            with sklearn.config_context(**config) if sklearn else nullcontext():
                return function(item), None
        except BaseException as error:  # The pool would lose a KeyboardInterrupt, and hang.
            return None, error

    # The backend is used directly because Parallel polls every 10 ms, longer than many fits.
    backend = ThreadingBackend()
    backend.configure(n_jobs=n_threads)
    pending: deque[Any] = deque()
    try:
        for item in items:
            pending.append(backend.submit(partial(copy_context().run, run, item)))
            if len(pending) >= _TASKS_AHEAD * n_threads:
                yield _outcome(pending.popleft())
        while pending:
            yield _outcome(pending.popleft())
    finally:
        abort.set()
        backend.terminate()


def _outcome(task: Any) -> Any:
    result, error = task.get()
    if error is not None:
        raise error
    return result
