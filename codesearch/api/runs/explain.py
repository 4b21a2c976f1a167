"""The explanation of one row of a file."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.files.reading import read_chunks
from codesearch.model.explanation.explaining import explanation_of
from codesearch.model.explanation.explanation import Explanation
from codesearch.model.model import Model
from codesearch.report.evaluation import row_texts
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import RunRecord


def explain_row(
    model: Model, folder: str, path: str, flags: ReadOptions, row: int, top: int
) -> Explanation:
    """For the file's row that gives `predict` this row of its output, counting from 1."""
    n_before, record = 0, None
    with suppress(InputError):  # A folder that `save` wrote has no record.
        record = read_record(folder)
    for X in read_chunks(path, flags, model.preprocessor, model.layout):
        if row <= n_before + X.shape[0]:
            found = explanation_of(model, X, row - n_before - 1, top)
            texts = _training_texts(
                model, folder, record, [one["row"] for one in found.training_rows]
            )
            # Training rows are numbered as in their file, where some may have had no label.
            skipped = np.array(record.skipped_rows if record else [], np.int64)
            before = skipped - np.arange(1, len(skipped) + 1)
            lines = [
                line
                | {"row": line["row"] + int(np.searchsorted(before, line["row"], "right"))}
                | text
                for line, text in zip(found.training_rows, texts, strict=True)
            ]
            return replace(found, training_rows=lines)
        n_before += X.shape[0]
    raise InputError(f"{path} has {n_before:,} rows, so no row {row:,}. Give a lower --row.")


def _training_texts(
    model: Model, folder: str, record: RunRecord | None, rows: list[int]
) -> list[dict[str, str]]:
    """What these learned rows say, if their files are at hand."""
    if rows and model.preprocessor.has_terms:
        with suppress(InputError):
            from codesearch.api.runs.learned_rows import learned_files

            texts = [
                one
                for data in learned_files(model, folder, record, ())
                if data
                for one in row_texts(model, data.X)
            ]
            return [{"text": texts[at]} for at in rows]
    return [{}] * len(rows)
