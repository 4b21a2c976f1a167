"""What surrounds every command: one message for an error, and an exit status."""

import errno
import json
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import click

from codesearch.core import progress
from codesearch.core.errors import InputError

BAD_INPUT = 2


@contextmanager
def guarded() -> Iterator[None]:
    """Show progress and warnings on standard error, and let SIGTERM act like Ctrl-C."""
    received = [signal.SIGINT]

    def terminate(number: int, frame: Any) -> None:
        received.append(signal.SIGTERM)
        raise KeyboardInterrupt

    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A file gets UTF-8 in any locale. δ and class names must not stop an ASCII terminal.
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    previous = signal.signal(signal.SIGTERM, terminate)
    try:
        from codesearch.report.display import showing_progress

        with showing_progress(), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: progress.say(f"Warning: {message}")
            yield
        sys.stdout.flush()
    except InputError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(BAD_INPUT)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        place = error.filename or "the output"
        click.echo(
            f"Error: Cannot write {place}: {error.strerror}. Free some disk space.", err=True
        )
        with suppress(OSError):  # Python would try to write the rest as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(BAD_INPUT)
    except MemoryError:
        click.echo("Error: Out of memory. Lower --memory or --jobs, or use fewer rows.", err=True)
        sys.exit(1)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(128 + received[-1])
    finally:
        signal.signal(signal.SIGTERM, previous)


def emit(figures: dict[str, Any], text: str) -> None:
    """Print a command's result."""
    from codesearch.storage.documents import plain

    as_json = click.get_current_context().meta["as_json"]
    click.echo(json.dumps(plain(figures)) if as_json else text)
