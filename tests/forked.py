"""Child processes that start with the libraries imported, which takes a fresh one seconds."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import threading
import time

CAN_FORK = sys.platform == "linux"
_PRELOADED = ["codesearch.api.batch.worker", "numba.np.arraymath", "numba.np.linalg", "pytest"]
_lock = threading.Lock()  # multiprocessing loses an exit status that two threads ask for.


def python_module(name, *arguments, output):
    """`python -m name`, writing to the file `output`."""
    if CAN_FORK:
        return Forked(_run_module, name, arguments, output)
    with output.open("w") as stream:
        command = [sys.executable, "-m", name, *arguments]
        return subprocess.Popen(command, stdout=stream, stderr=stream)


def batch_worker():
    """What `batch.processes` starts, but it leaves a report's pictures blank."""
    (requests, stdin), (stdout, replies) = (multiprocessing.Pipe(duplex=False) for _ in range(2))
    with requests, stdin, stdout, replies:
        process = Forked(_serve, requests, replies)
        process.stdin = os.fdopen(os.dup(stdin.fileno()), "w")
        process.stdout = os.fdopen(os.dup(stdout.fileno()))
    return process


class Forked:
    """A child of a fork server, with the methods of `subprocess.Popen`."""

    def __init__(self, target, *arguments):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._process = context.Process(target=target, args=arguments)
        with _lock:
            self._process.start()
        self.kill = self._process.kill

    def poll(self):
        with _lock:
            return self._process.exitcode

    def wait(self):
        while (status := self.poll()) is None:
            time.sleep(0.01)
        return status

    def communicate(self):
        with self.stdin, self.stdout:
            self.wait()


def _run_module(name, arguments, output):
    with output.open("w") as stream:
        os.dup2(stream.fileno(), 1)
        os.dup2(stream.fileno(), 2)
    sys.argv[1:] = arguments
    runpy.run_module(name, run_name="__main__", alter_sys=True)


def _serve(requests, replies):
    from codesearch.api.batch import worker
    from codesearch.report import page

    page.drawn = lambda *_, **__: b""
    sys.stdin = os.fdopen(os.dup(requests.fileno()))
    os.dup2(replies.fileno(), 1)
    worker.serve()
