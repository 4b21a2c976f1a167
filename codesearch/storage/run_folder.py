"""The folder of one run."""

import itertools
import shutil
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from codesearch.core.errors import InputError
from codesearch.files.atomic import make_folder, write_error
from codesearch.storage.documents import read_document, write_document
from codesearch.storage.folder_lock import locked as locked
from codesearch.storage.migrations import migrated_record
from codesearch.storage.model_file import MATRIX, MODEL, remove_arrays, remove_model
from codesearch.storage.run_record import (
    RECORD_VERSION,
    RunRecord,
    record_from_json,
    record_to_json,
)

RESULT, REPORT, CHECKPOINT = "result.json", "report.html", "checkpoint.json"
FRONT, SEARCHED, SEARCHED_MATRIX = "front", "searched", "searched.csv"
WORK, ENCODED = "work.sqlite", "encoded.sqlite"
UPDATE_LISTS = "corrected.csv", "still_wrong.csv"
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


@contextmanager
def written_at_once(folder: Path, force: bool) -> Iterator[Path]:
    """Gives a draft to write a run in. A kill leaves the folder with all of it, or no model."""
    whole = folder.resolve()
    make_folder(draft := whole.with_name(f".{whole.name[:40]}.{uuid.uuid4().hex[:12]}.tmp"))
    try:
        yield draft
        with suppress(OSError):  # It fails where the folder holds anything.
            draft.rename(whole)
            return
        with locked(folder):
            if not force:
                refuse_to_replace(folder, resume=False)
            for name in (MODEL, RESULT, CHECKPOINT, SEARCHED_MATRIX, *UPDATE_LISTS):
                (folder / name).unlink(missing_ok=True)
            remove_side_models(folder, kept=())
            remove_arrays(folder, keep=None)
            for path in sorted(draft.iterdir(), key=lambda path: path.name == MODEL):
                shutil.move(path, folder / path.name)
    except OSError as error:
        raise write_error(folder, error) from error
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def remove_side_models(folder: Path, kept: Collection[Path]) -> None:
    """Those of the front and of the searched code, but for the ones in these folders."""
    numbered = [path for path in (folder / FRONT).glob(f"*/{MODEL}") if path.parent.name.isdigit()]
    for stale in [*numbered, *folder.glob(f"{SEARCHED}/{MODEL}")]:
        if stale.parent not in kept:
            remove_model(stale.parent)
    with suppress(OSError):
        (folder / FRONT).rmdir()


def write_record(folder: Path, record: RunRecord) -> None:
    """Write it last: where it stands, the rest is complete."""
    write_document(folder / RESULT, "run", RECORD_VERSION, record_to_json(record))


def read_record(folder: str | Path) -> RunRecord:
    """The content of a run's result.json."""
    path = Path(folder) / RESULT
    record, version = read_document(path, "run", RECORD_VERSION, _REMEDY)
    try:
        return record_from_json(migrated_record(record, version))
    except (ValueError, LookupError, TypeError) as error:
        fault = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} is damaged: {fault}. {_REMEDY}") from error


def picked_folder(folder: str | Path, pick: str | None) -> Path:
    """Where a run keeps its model, its searched code's, or one of its front, counting from 1."""
    if pick is None:
        return Path(folder)
    record = read_record(folder)
    if pick == SEARCHED:
        if (Path(folder) / SEARCHED / MODEL).exists():
            return Path(folder) / SEARCHED
        if record.code == SEARCHED:
            return Path(folder)
        raise InputError(f"The run in {folder} kept no searched code. Leave out --pick.")
    size = len(record.front)
    if not pick.isdecimal() or not 1 <= int(pick) <= size:
        remedy = f"Use --pick 1 to {size}" if size else "Run optimize with --pareto to get one"
        raise InputError(
            f"The front in {folder} has {size} models, so no number {pick}. {remedy}, or give "
            "--pick searched."
        )
    return Path(folder) / FRONT / str(int(pick))
