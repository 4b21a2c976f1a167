"""One run into one folder: check, search with checkpoints, save, report."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.limits import DEFAULT_MEMORY
from codesearch.core.memory import memory_bytes
from codesearch.learners.registry import trainer_for
from codesearch.model.samples import encode_labels
from codesearch.runs.inputs import plain_search, search_for, training_data
from codesearch.runs.options import RunOptions
from codesearch.runs.record import record_of
from codesearch.selection.searching import TrainerMaker
from codesearch.storage import run_folder
from codesearch.storage.checkpoint import Checkpoint
from codesearch.storage.documents import file_checksum, plain
from codesearch.storage.model_file import MATRIX, load

# A resumed run may change these. The budget may only grow, which the checkpoint sees to.
_FREE_TO_CHANGE = ("evaluations", "time", "jobs", "test")


@dataclass(frozen=True)
class Outcome:
    """`failure` is what ended the search early. The folder then has the best so far."""

    folder: Path
    record: dict[str, Any]
    failure: BaseException | None = None


def optimize(
    options: RunOptions, folder: Path | None, *, resume: bool = False, force: bool = False,
    located: Mapping[str, str] | None = None, new_trainer: TrainerMaker = trainer_for,
) -> Outcome:  # fmt: skip
    """`located` gives the real path of a file option, where it is not the one to record."""
    paths: dict[str, Any] = dict(located or {})
    local = replace(options, **paths)
    plain_search(local)
    if folder is not None and not force:
        run_folder.refuse_to_replace(folder, resume)
    if folder is not None and resume and (finished := finished_record(folder, local)):
        return Outcome(folder, finished)
    data = training_data(local.data, local.example, local, local.test)
    search = search_for(local, encode_labels(data.y, len(data.y))[0])
    identity = _identity(local)
    if options.memory is None and identity["memory"] < DEFAULT_MEMORY:
        progress.say(
            f"This machine has little memory, so --memory is {identity['memory'] >> 20}MB."
        )
    run = search._prepared(data.X, data.y, data.groups)
    # The run has its own copy of the training rows, and these may be most of the memory.
    data = replace(data, X=None, y=data.y[:0].copy())
    folder = folder or run_folder.fresh_folder()
    with run_folder.locked(folder):
        if not force:
            run_folder.refuse_to_replace(folder, resume)
        checkpoint = Checkpoint(folder, identity)
        if resume:
            checkpoint.resume(options.evaluations)
        checkpoint.write()  # A folder that cannot be written must show before the search.
        try:
            result = run.result(checkpoint, new_trainer)
        except (InputError, KeyboardInterrupt):
            checkpoint.discard_if_empty()
            raise
        if resume and result.failure is not None and (earlier := _last_finished(folder)):
            progress.say("The folder keeps its finished model, and --resume can go on from here.")
            return Outcome(folder, earlier, result.failure)
        with progress.step("Saving"):
            # Imported late, so that matplotlib adds nothing to the training's peak memory.
            from codesearch.report.page import write_report

            front = [rated.model for rated in result.front]
            for model in (result.model, *front):
                model._layout = data.layout
            record = record_of(options, identity | _budget(local), data, result)
            write_report(folder / run_folder.REPORT, record, result.model)
            run_folder.write_run(folder, result.model, front, record)
    return Outcome(folder, record, result.failure)


def finished_record(folder: Path, options: RunOptions) -> dict[str, Any] | None:
    """The folder's record, if it is of this very run and that ran to its end."""
    record = _last_finished(folder)
    return (
        record if record and record["identity"] == _identity(options) | _budget(options) else None
    )


def _last_finished(folder: Path) -> dict[str, Any] | None:
    try:
        record = run_folder.read_record(folder)
        load(folder)
    except InputError:
        return None
    return record if record["status"] == "finished" else None


def _identity(options: RunOptions) -> dict[str, Any]:
    """The settings that decide the result, with files known by their contents."""
    identity = asdict(options) | {"memory": memory_bytes(options.memory)}
    for name, path in options.files().items():
        if name not in _FREE_TO_CHANGE:
            identity[name] = _contents(path)
    return plain({name: value for name, value in identity.items() if name not in _FREE_TO_CHANGE})


def _budget(options: RunOptions) -> dict[str, Any]:
    test = options.test and _contents(options.test)
    return {"evaluations": options.evaluations, "time": options.time, "test": test}


def _contents(path: str) -> str:
    return "sha256:" + file_checksum(Path(path) / MATRIX if Path(path).is_dir() else path)
