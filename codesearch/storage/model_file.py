"""The saved model: `model.json` and one file of plain arrays. Loading never runs code."""

import hashlib
import io
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from codesearch import __version__
from codesearch.core.errors import InputError
from codesearch.core.limits import MAX_UNPACKED_BYTES
from codesearch.model.classifier import ECOCClassifier
from codesearch.storage.atomic import atomic_write, make_folder
from codesearch.storage.documents import checksum, file_checksum, read_document, write_document
from codesearch.storage.matrix_file import write_matrix
from codesearch.storage.model_state import model_from_state, model_to_state

FORMAT_VERSION = 1
MODEL, MATRIX = "model.json", "matrix.csv"
_ARRAYS = re.compile(r"model-[0-9a-f]{12}\.npz")
_REMEDY = "Restore it from a copy, or train the model again."


def save(model: Any, folder: str | Path, *, overwrite: bool = False) -> None:
    """Save a fitted `ECOCClassifier`, or the winner of an `ECOCSearch`, in a folder.

    The folder gets the model and `matrix.csv`, and serves as `--model` on the command line.
    """
    check_is_fitted(model)
    model, folder = getattr(model, "best_estimator_", model), Path(folder)
    if not isinstance(model, ECOCClassifier):
        raise InputError(f"Cannot save a {type(model).__name__}. Pass an ECOCClassifier.")
    if not overwrite and ((folder / MODEL).exists() or (folder / MATRIX).exists()):
        raise InputError(f"{folder} already holds a model. Pass overwrite=True to replace it.")
    content, arrays = model_to_state(model)
    packed = io.BytesIO()
    np.savez_compressed(packed, allow_pickle=False, **arrays)
    digest = hashlib.sha256(packed.getbuffer()).hexdigest()
    make_folder(folder)
    # The arrays get a name of their own, so that the one rename of model.json swaps the model.
    arrays_path = folder / _arrays_name(digest)
    with atomic_write(arrays_path, "wb") as stream:
        stream.write(packed.getbuffer())
    content |= {"written_by": __version__, "arrays_sha256": digest}
    write_document(folder / MODEL, "model", FORMAT_VERSION, content | {"sha256": checksum(content)})
    write_matrix(folder / MATRIX, model.code_matrix_, model.row_classes_)
    _remove_arrays(folder, keep=arrays_path)


def load(folder: str | Path) -> ECOCClassifier:
    """Load the model of a run folder, or of a folder that `save` wrote."""
    folder = Path(folder).parent if Path(folder).name == MODEL else Path(folder)
    content = read_document(folder / MODEL, "model", FORMAT_VERSION, _REMEDY)
    try:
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
            return model_from_state(content, dict(stored))
    except (ValueError, LookupError, TypeError, AttributeError, zipfile.BadZipFile) as error:
        raise InputError(f"The model in {folder} is damaged: {error}. {_REMEDY}") from error


def remove_model(folder: Path) -> None:
    """Remove what `save` wrote, and the folder if that leaves it empty."""
    for name in (MODEL, MATRIX):
        (folder / name).unlink(missing_ok=True)
    _remove_arrays(folder, keep=None)
    if not any(folder.iterdir()):
        folder.rmdir()


def _arrays_name(digest: str) -> str:
    return f"model-{digest[:12]}.npz"


def _remove_arrays(folder: Path, keep: Path | None) -> None:
    for path in folder.iterdir():
        if _ARRAYS.fullmatch(path.name) and path != keep:
            path.unlink()
