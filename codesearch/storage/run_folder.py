"""The folder of one run, and the lock that keeps a second process out of it."""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from codesearch.core.errors import InputError
from codesearch.model.classifier import ECOCClassifier
from codesearch.storage.atomic import make_folder, write_error
from codesearch.storage.checkpoint import CHECKPOINT
from codesearch.storage.documents import read_document, write_document
from codesearch.storage.model_file import MATRIX, MODEL, load, remove_model, save

FORMAT_VERSION = 1
RESULT, REPORT, FRONT = "result.json", "report.html", "front"
LOCK = ".lock"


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


@contextmanager
def locked(folder: Path, wait: float = 0) -> Iterator[None]:
    """Hold the folder. The system frees the lock when its process dies, however that happens."""
    make_folder(folder)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(timeout=wait)
    except Timeout:
        raise InputError(
            f"Another process is writing to {folder}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise write_error(folder, error) from error
    try:
        yield
    finally:
        lock.release()


def refuse_to_replace(folder: Path, resume: bool) -> None:
    """Nothing that a run would write may be there, unless it is the run being resumed."""
    if resume and (folder / CHECKPOINT).exists():
        return
    found = [
        name for name in (RESULT, MODEL, MATRIX, REPORT, CHECKPOINT) if (folder / name).exists()
    ]
    if found:
        resumable = "--resume to go on with it, " if CHECKPOINT in found else ""
        raise InputError(
            f"{folder} already holds a run ({found[0]}). Use {resumable}--force to replace it, "
            "or another --out."
        )


def write_run(
    folder: Path, model: ECOCClassifier, front: Sequence[ECOCClassifier], record: dict[str, Any]
) -> None:
    """The record goes last: where it stands, the rest is complete."""
    for number, point in enumerate(front, 1):
        save(point, folder / FRONT / str(number), overwrite=True)
    save(model, folder, overwrite=True)
    write_document(folder / RESULT, "run", FORMAT_VERSION, record)
    for stale in (folder / FRONT).glob(f"*/{MODEL}"):
        if stale.parent.name.isdigit() and int(stale.parent.name) > len(front):
            remove_model(stale.parent)
    with suppress(OSError):
        (folder / FRONT).rmdir()


def read_record(folder: str | Path) -> dict[str, Any]:
    """The content of a run's result.json."""
    remedy = "Run the search again with --force."
    return read_document(Path(folder) / RESULT, "run", FORMAT_VERSION, remedy)


def load_picked(folder: str | Path, pick: int | None) -> ECOCClassifier:
    """A run's model, or one from its front, counting from 1."""
    if pick is None:
        return load(folder)
    size = len(read_record(folder)["front"])
    if not 1 <= pick <= size:
        remedy = f"Use --pick 1 to {size}." if size else "Run optimize with --pareto to get one."
        raise InputError(f"The front in {folder} has {size} models, so no number {pick}. {remedy}")
    return load(Path(folder) / FRONT / str(pick))
