"""The saved model: `model.json` and one file of plain arrays. Loading never runs code."""

import hashlib
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from codesearch import __version__
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_UNPACKED_BYTES
from codesearch.data.preprocessing.encoder import Encoded
from codesearch.files.atomic import atomic_write, make_folder, write_error
from codesearch.model.model import Model
from codesearch.storage.documents import (
    checksum,
    file_checksum,
    plain,
    read_document,
    write_document,
)
from codesearch.storage.matrix_file import write_code
from codesearch.storage.model_state import format_for, model_from_state, model_to_state

FORMAT_VERSION = 4
MODEL, MATRIX = "model.json", "matrix.csv"
_ARRAYS = re.compile(r"model-[0-9a-f]{12}\.npz")
_MOST_IN_MEMORY = 2**25
_REMEDY = "Restore it from a copy, or train the model again."


def write_model(model: Model, folder: Path, recipe: dict[str, Any]) -> None:
    """Write the model and its matrix. `recipe` is what a refit would need beside them."""
    content, arrays = model_to_state(model)
    make_folder(folder)
    # The arrays get a name of their own, so that the one rename of model.json swaps the model.
    with tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY, dir=str(folder)) as packed:
        try:
            _pack(packed, arrays, format_for(model).compresses)
        except OSError as error:
            raise write_error(folder, error) from error
        packed.seek(0)
        digest = hashlib.file_digest(packed, "sha256").hexdigest()
        packed.seek(0)
        with atomic_write(arrays_path := folder / _arrays_name(digest), "wb") as stream:
            shutil.copyfileobj(packed, stream)
    content = plain(recipe | content | {"written_by": __version__, "arrays_sha256": digest})
    write_document(folder / MODEL, "model", FORMAT_VERSION, content | {"sha256": checksum(content)})
    write_code(folder / MATRIX, model.scorer.code, model.row_labels)
    remove_arrays(folder, keep=arrays_path)


def _pack(stream: IO[bytes], arrays: dict[str, Array], compresses: bool) -> None:
    """As an .npz file. NumPy's own level of compression takes thrice as long, to save 2%."""
    method = zipfile.ZIP_DEFLATED if compresses else zipfile.ZIP_STORED
    with zipfile.ZipFile(stream, "w", method, compresslevel=4) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_model(folder: str | Path) -> tuple[Model, dict[str, Any]]:
    """The model of a folder, and the content of its `model.json`."""
    folder = Path(folder).parent if Path(folder).name == MODEL else Path(folder)
    content, version = read_document(folder / MODEL, "model", FORMAT_VERSION, _REMEDY)
    with reporting_damage(folder):
        if content.pop("sha256") != checksum(content):
            raise ValueError(f"{MODEL} was changed")
        path = folder / _arrays_name(content["arrays_sha256"])
        if not _ARRAYS.fullmatch(path.name) or not path.is_file():
            raise ValueError(f"{path.name} is missing")
        if file_checksum(path) != content["arrays_sha256"]:
            raise ValueError(f"{path.name} was changed or cut short")
        with np.load(path, allow_pickle=False) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError(f"{path.name} unpacks past the limit")
            arrays = dict(stored)
        if version < FORMAT_VERSION:
            from codesearch.storage.migrations import migrated_model

            content, arrays = migrated_model(content, arrays, version)
        model = model_from_state(content, arrays)
        derived = model.preprocessor.derived
        derived[:] = [one.near(folder) if isinstance(one, Encoded) else one for one in derived]
        return model, content


@contextmanager
def reporting_damage(folder: str | Path) -> Iterator[None]:
    """Turn what parts that do not fit raise into one message."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged: {error}. {_REMEDY}") from error


def remove_model(folder: Path) -> None:
    """Remove what `write_model` wrote, and the folder if that leaves it empty."""
    for name in (MODEL, MATRIX):
        (folder / name).unlink(missing_ok=True)
    remove_arrays(folder, keep=None)
    if not any(folder.iterdir()):
        folder.rmdir()


def _arrays_name(digest: str) -> str:
    return f"model-{digest[:12]}.npz"


def remove_arrays(folder: Path, keep: Path | None) -> None:
    """Those of the folder's models."""
    for path in folder.iterdir():
        if _ARRAYS.fullmatch(path.name) and path != keep:
            path.unlink()
