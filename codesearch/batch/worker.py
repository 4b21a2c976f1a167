"""A process that runs jobs: one JSON request for each line of input, and one reply for each."""

import gc
import json
import os
import queue
import signal
import sys
import threading
import warnings
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.report import page  # noqa: F401  Loaded now, so that no job's clock pays for it.
from codesearch.runs.optimize import optimize
from codesearch.runs.options import RunOptions


def serve() -> None:
    """Run until the input closes. SIGTERM ends the job at hand, and saves its best so far."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # An objective's prints must not be taken for a reply.
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    gc.freeze()
    print(json.dumps("ready"), file=replies, flush=True)
    while True:
        print(json.dumps(_reason_for_failure(json.loads(requests.get()))), file=replies, flush=True)


def _listen(requests: "queue.SimpleQueue[bytes]") -> None:
    for line in sys.stdin.buffer:
        requests.put(line)
    os._exit(0)  # The batch is over or dead, and an orphan would keep its run folder locked.


def _reason_for_failure(request: dict[str, Any]) -> str | None:
    given: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, v in request["options"].items()
    }
    try:
        failure = optimize(
            RunOptions(**given), Path(request["folder"]), resume=True, located=request["paths"]
        ).failure
    except (Exception, KeyboardInterrupt) as error:
        failure = error
    if isinstance(failure, KeyboardInterrupt):
        return "It was interrupted."
    if failure is None or isinstance(failure, InputError):
        return None if failure is None else str(failure)
    return f"{type(failure).__name__}: {failure}"
