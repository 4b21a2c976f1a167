"""What makes two runs the same, so that one may go on from the other."""

from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import msgspec

from codesearch.config.options import RunOptions
from codesearch.core.errors import InputError
from codesearch.core.memory import bytes_in, memory_bytes
from codesearch.storage.checkpoint import read_checkpoint
from codesearch.storage.documents import contents_of, plain
from codesearch.storage.migrations import with_defaults
from codesearch.storage.model_file import MATRIX, read_model
from codesearch.storage.part_file import file_and_name
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import RunRecord

# A resumed run may change these. The budget may only grow, which the checkpoint sees to.
_FREE_TO_CHANGE = ("evaluations", "time", "jobs", "test")


def identity_of(options: RunOptions) -> dict[str, Any]:
    """The settings that decide the result, with files known by their contents."""
    identity = asdict(options) | {"memory": memory_bytes(options.memory)}
    identity["max_size"] = options.max_size and bytes_in(options.max_size)
    for name, path in options.files().items():
        if name not in (*_FREE_TO_CHANGE, "encoder"):
            identity[name] = input_contents(path)
    identity["encoder"] = options.encoder and Path(options.encoder).name  # wherever it lies
    return plain({name: value for name, value in identity.items() if name not in _FREE_TO_CHANGE})


def budget_of(options: RunOptions) -> dict[str, Any]:
    """The settings that a finished run has beside its identity."""
    test = options.test and input_contents(options.test)
    return {"evaluations": options.evaluations, "time": options.time, "test": test}


def resumed_options(given: dict[str, Any], folder: Path) -> RunOptions:
    """The given flags, and for each that is left out the value that the folder's run has."""
    stored = (read_checkpoint(folder) or {}).get("settings", {})
    # The threads belong to a machine, and a given source of data stands for both kinds.
    dropped = {"jobs", "data", "example"} if given.keys() & {"data", "example"} else {"jobs"}
    kept = {name: stored[name] for name in stored.keys() - dropped}
    return replace(msgspec.convert(kept, RunOptions), **given)


def finished_record(folder: Path, options: RunOptions | None = None) -> RunRecord | None:
    """The folder's record, if its run went to its end and, given options, is that very run."""
    with suppress(InputError):
        record = read_record(folder)
        now = options and identity_of(options) | budget_of(options)
        if record.status == "finished" and (not now or with_defaults(record.identity, now) == now):
            read_model(folder)
            return record
    return None


def input_contents(path: str) -> str:
    """What an input is known by. A run counts by its matrix."""
    path, name = file_and_name(path)
    return contents_of(Path(path) / MATRIX if (Path(path) / MATRIX).is_file() else path) + name
