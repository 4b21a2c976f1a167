"""A process that runs jobs: one JSON request for each line of input, and one reply for each."""

import _thread
import gc
import json
import os
import queue
import signal
import sys
import threading
import warnings
from contextlib import suppress
from pathlib import Path

import msgspec

from codesearch.api.batch.batch_file import BatchJob
from codesearch.api.batch.trials import run_trial
from codesearch.api.runs.optimize import optimize
from codesearch.core.errors import InputError
from codesearch.report import page  # noqa: F401  Loaded now, so that no job's clock pays for it.


def serve() -> None:
    """Run until the input closes. An empty line or SIGTERM ends the job, saving its best."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # An objective's prints must not be taken for a reply.
    _move_input()
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    gc.freeze()
    with suppress(KeyboardInterrupt):
        threading.Thread(target=_listen, args=(requests,), daemon=True).start()
        print(json.dumps("ready"), file=replies, flush=True)
        while True:
            job, folder = json.loads(requests.get())
            reason = _reason_for_failure(msgspec.convert(job, BatchJob), Path(folder))
            print(json.dumps(reason), file=replies, flush=True)


def _move_input() -> None:
    """On Windows a library that probes standard input as it loads hangs while a thread reads it.

    Our own libraries are loaded by now, but a reader's or an objective's are not.
    """
    sys.stdin = os.fdopen(os.dup(sys.stdin.fileno()))
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        if line.strip():
            requests.put(line)
        elif hasattr(signal, "pthread_kill"):  # A true signal also ends a wait.
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        else:
            _thread.interrupt_main(signal.SIGTERM)
    os._exit(0)  # The batch is over or dead, and an orphan would keep its run folder locked.


def _reason_for_failure(job: BatchJob, folder: Path) -> str | None:
    failure = None
    try:
        if job.trial is None:
            failure = optimize(job.options, folder, resume=True, located=job.paths).failure
        else:
            run_trial(job.trial, job.options, job.paths, folder)
    except (Exception, KeyboardInterrupt) as error:
        failure = error
    if isinstance(failure, KeyboardInterrupt):
        return "It was interrupted."
    if failure is None or isinstance(failure, InputError):
        return None if failure is None else str(failure)
    return f"{type(failure).__name__}: {failure}"
