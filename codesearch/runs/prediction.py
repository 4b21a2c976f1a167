"""A run's model for use on a file, and the explanation of one of its rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.readers import read_chunks
from codesearch.model.explaining import explanation_of
from codesearch.model.explanation import Explanation
from codesearch.model.routed_model import AnyModel
from codesearch.storage.documents import contents_of
from codesearch.storage.model_file import read_model
from codesearch.storage.part_file import load_part
from codesearch.storage.run_folder import picked_folder, read_record


def saved_model(folder: str, pick: str | None, files: dict[str, str]) -> AnyModel:
    """A run's model, with the user's own functions from these files."""
    model, _ = read_model(picked_folder(folder, pick))
    model = model.with_own_parts(**{kind: load_part(path, kind) for kind, path in files.items()})
    for kind, path in files.items():
        with suppress(InputError):  # A folder that `save` wrote has no record.
            if read_record(folder).identity.get(kind) != contents_of(path):
                progress.say(f"Warning: {path} is not the file that the model was trained with.")
    return model


def explain_row(
    model: AnyModel, folder: str, path: str, flags: ReadOptions, row: int, top: int
) -> Explanation:
    """For the file's row that gives `predict` this row of its output, counting from 1."""
    n_before, skipped = 0, []
    with suppress(InputError):  # A folder that `save` wrote has no record.
        skipped = read_record(folder).skipped_rows
    for X in read_chunks(path, flags, model.preprocessor, model.layout):
        if row <= n_before + X.shape[0]:
            found = explanation_of(model, X, row - n_before - 1, top)
            # Training rows are numbered as in their file, where some may have had no label.
            before = np.array(skipped, np.int64) - np.arange(1, len(skipped) + 1)
            lines = [
                line | {"row": line["row"] + int(np.searchsorted(before, line["row"], "right"))}
                for line in found.training_rows
            ]
            return replace(found, training_rows=lines)
        n_before += X.shape[0]
    raise InputError(f"{path} has {n_before:,} rows, so no row {row:,}. Give a lower --row.")
