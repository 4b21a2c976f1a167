"""Runs each job in a reusable child process, so that a crash or a hang costs that job alone."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import codesearch
from codesearch.api.batch.batch_file import BatchJob

# Apple's Accelerate, unlike the others, cannot be limited once it has loaded.
_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
_TIME_TO_SAVE = 60.0  # seconds


class Workers:
    """Starts a process whenever a job finds none idle. Safe to call from several threads."""

    def __init__(self) -> None:
        self._idle: list[subprocess.Popen[str]] = []
        self._busy: set[subprocess.Popen[str]] = set()
        self._change = threading.Condition()
        self._is_closed = False

    def run(self, job: BatchJob, folder: Path) -> str | None:
        """Run or resume one job. Returns why it failed, or None."""
        with self._change:
            if self._is_closed:
                return "It was interrupted."
            self._idle = [process for process in self._idle if process.poll() is None]
            is_new = not self._idle
            process = _start() if is_new else self._idle.pop()
            self._busy.add(process)
        assert process.stdin is not None and process.stdout is not None
        request, timeout = [asdict(job), str(folder.resolve())], job.timeout
        timer, reply = threading.Timer(timeout or 0, process.kill), ""
        with suppress(OSError):
            if not is_new or process.stdout.readline():
                print(f"{json.dumps(request)}\n", end="", file=process.stdin, flush=True)
                if timeout is not None:
                    timer.start()
                reply = process.stdout.readline()
        is_late = timer.ident is not None and timer.finished.wait(0 if reply else 0.1)
        timer.cancel()
        with self._change:
            self._busy.remove(process)
            self._idle += [process] * (bool(reply) and not is_late)
            self._change.notify_all()
        if reply:
            return json.loads(reply)
        _end(process)
        return f"It ran past its time limit of {timeout:g} s." if is_late else _death(process)

    def close(self) -> None:
        """Let running jobs save their best so far, then end every process."""
        with self._change:
            self._is_closed = True
            for process in self._busy:
                _ask_to_stop(process)
            try:
                self._change.wait_for(lambda: not self._busy, _TIME_TO_SAVE)
            finally:
                for process in self._busy:
                    process.kill()
                for process in self._idle:
                    _end(process)


def _start() -> "subprocess.Popen[str]":
    # The child must import this same copy, also when it is a checkout that is not installed.
    home = str(Path(codesearch.__file__).parents[1])
    program = "import sys; sys.path.append(sys.argv[1]); "
    program += "from codesearch.api.batch.worker import serve; serve()"
    return subprocess.Popen(
        [sys.executable, "-P", "-c", program, home],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | dict.fromkeys(_THREAD_LIMITS, "1"),
        # Ctrl-C reaches it once, through `close`.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


def _ask_to_stop(process: "subprocess.Popen[str]") -> None:
    """Send an empty line. On Windows `terminate` would kill the job before it could save."""
    assert process.stdin is not None
    with suppress(OSError, ValueError):
        print(file=process.stdin, flush=True)


def _end(process: "subprocess.Popen[str]") -> None:
    process.kill()
    with suppress(OSError, ValueError):
        process.communicate()


def _death(process: "subprocess.Popen[str]") -> str:
    status = process.wait()
    if status == -getattr(signal, "SIGKILL", 9):
        return "Its process was killed, most likely for using too much memory."
    return f"Its process ended with status {status}."
