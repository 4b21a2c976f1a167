"""The folder of one run."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from codesearch.core.errors import InputError
from codesearch.storage.atomic import write_error
from codesearch.storage.documents import read_document, write_document
from codesearch.storage.folder_lock import locked as locked
from codesearch.storage.migrations import record_from_version_1
from codesearch.storage.model_file import MATRIX, MODEL

FORMAT_VERSION = 2
RESULT, REPORT, CHECKPOINT = "result.json", "report.html", "checkpoint.json"
FRONT, SEARCHED, SEARCHED_MATRIX = "front", "searched", "searched.csv"
WORK = "work.sqlite"
_REMEDY = "Run the search again with --force."


def fresh_folder() -> Path:
    """A new, empty folder named after the time."""
    stem = time.strftime("run-%Y%m%d-%H%M%S")
    for number in itertools.count(1):
        folder = Path(stem if number == 1 else f"{stem}-{number}")
        try:
            folder.mkdir()
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise write_error(folder, error) from error
    return folder


def refuse_to_replace(folder: Path, resume: bool) -> None:
    """Nothing that a run would write may be there, unless it is the run being resumed."""
    if resume and (folder / CHECKPOINT).exists():
        return
    names = RESULT, MODEL, MATRIX, REPORT, CHECKPOINT, SEARCHED_MATRIX, f"{SEARCHED}/{MODEL}"
    found = [name for name in names if (folder / name).exists()]
    if found:
        resumable = "--resume to go on with it, " if CHECKPOINT in found else ""
        raise InputError(
            f"{folder} already holds a run ({found[0]}). Use {resumable}--force to replace it, "
            "or another --out."
        )


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Write it last: where it stands, the rest is complete."""
    write_document(folder / RESULT, "run", FORMAT_VERSION, record)


def read_record(folder: str | Path) -> dict[str, Any]:
    """The content of a run's result.json."""
    path = Path(folder) / RESULT
    record, version = read_document(path, "run", FORMAT_VERSION, _REMEDY)
    with reporting_gaps(folder):
        return record_from_version_1(record) if version == 1 else record


@contextmanager
def reporting_gaps(folder: str | Path) -> Iterator[None]:
    """Turn the lack of a key in a record into a message."""
    try:
        yield
    except (LookupError, TypeError, AttributeError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{Path(folder) / RESULT} is damaged: {fault}. {_REMEDY}") from error


def picked_folder(folder: str | Path, pick: str | None) -> Path:
    """Where a run keeps its model, its searched code's, or one of its front, counting from 1."""
    if pick is None:
        return Path(folder)
    record = read_record(folder)
    if pick == SEARCHED:
        if (Path(folder) / SEARCHED / MODEL).exists():
            return Path(folder) / SEARCHED
        if record.get("code") == SEARCHED:
            return Path(folder)
        raise InputError(f"The run in {folder} kept no searched code. Leave out --pick.")
    size = len(record.get("front") or ())
    if not pick.isdecimal() or not 1 <= int(pick) <= size:
        remedy = f"Use --pick 1 to {size}" if size else "Run optimize with --pareto to get one"
        raise InputError(
            f"The front in {folder} has {size} models, so no number {pick}. {remedy}, or give "
            "--pick searched."
        )
    return Path(folder) / FRONT / str(int(pick))
