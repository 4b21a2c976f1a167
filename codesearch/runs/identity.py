"""What makes two runs the same, so that one may go on from the other."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.core.memory import bytes_in, memory_bytes
from codesearch.runs.options import RunOptions
from codesearch.storage.checkpoint import read_checkpoint
from codesearch.storage.documents import contents_of, plain
from codesearch.storage.model_file import MATRIX, read_model
from codesearch.storage.run_folder import read_record

# A resumed run may change these. The budget may only grow, which the checkpoint sees to.
_FREE_TO_CHANGE = ("evaluations", "time", "jobs", "test")
FIRST_DEFAULT_LEARNER = "rbf"  # of release 0.1, which had no views


def identity_of(options: RunOptions) -> dict[str, Any]:
    """The settings that decide the result, with files known by their contents."""
    identity = asdict(options) | {"memory": memory_bytes(options.memory)}
    identity["max_size"] = options.max_size and bytes_in(options.max_size)
    for name, path in options.files().items():
        if name not in _FREE_TO_CHANGE:
            identity[name] = input_contents(path)
    return plain({name: value for name, value in identity.items() if name not in _FREE_TO_CHANGE})


def budget_of(options: RunOptions) -> dict[str, Any]:
    """The settings that a finished run has beside its identity."""
    test = options.test and input_contents(options.test)
    return {"evaluations": options.evaluations, "time": options.time, "test": test}


def has_first_defaults(options: RunOptions, folder: Path) -> bool:
    """Whether the folder's run is this command's as release 0.1 understood it."""
    with suppress(InputError):
        then = (read_checkpoint(folder) or read_record(folder))["identity"]
        learner = options.learner or FIRST_DEFAULT_LEARNER
        return options.views is None and (then["learner"], then["views"]) == (learner, "none")
    return False


def with_first_defaults(options: RunOptions) -> RunOptions:
    """The command as release 0.1 understood it."""
    learner = options.learner or FIRST_DEFAULT_LEARNER
    return replace(options, learner=learner, views=options.views or "none")


def finished_record(folder: Path, options: RunOptions | None = None) -> dict[str, Any] | None:
    """The folder's record, if its run went to its end and, given options, is that very run."""
    with suppress(InputError):
        record = read_record(folder)
        now = options and identity_of(options) | budget_of(options)
        # A setting that did not exist then had its default: None, unless migrated.
        if record["status"] == "finished" and (
            not now or dict.fromkeys(now) | record["identity"] == now
        ):
            read_model(folder)
            return record
    return None


def input_contents(path: str) -> str:
    """What an input is known by. A run counts by its matrix."""
    return contents_of(Path(path) / MATRIX if (Path(path) / MATRIX).is_file() else path)
