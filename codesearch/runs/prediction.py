"""A model's answers for a file, as the rows of a table, a chunk at a time."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing.inputs import take_rows
from codesearch.data.readers import Chunk, read_chunks
from codesearch.model.answers import Answers
from codesearch.model.explaining import explanation_of
from codesearch.model.explanation import Explanation
from codesearch.model.routed_model import AnyModel
from codesearch.storage.documents import contents_of
from codesearch.storage.model_file import read_model
from codesearch.storage.part_file import load_part
from codesearch.storage.run_folder import picked_folder, read_record

_CELLS = 2**19  # probabilities held at a time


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


def prediction_table(
    model: AnyModel, chunks: Iterator[Chunk], proba: bool, top: int, n_threads: int
) -> tuple[list[str], Iterator[Iterable[Any]]]:
    """The header, and one row for each input row, in order. Copied columns come first."""
    header, first = _header(model, proba, top), next(chunks)
    copied: list[str] = []
    for name in first.cells:
        while name in header or name in copied:
            name = f"input_{name}"
        copied.append(name)
    return copied + header, _rows(model, chain([first], chunks), proba, top, n_threads)


def _header(model: AnyModel, proba: bool, top: int) -> list[str]:
    """The label, then the likeliest classes, then every class's probability."""
    if top > len(model.labels):
        raise InputError(f"--top {top} is more than the {len(model.labels)} classes. Lower it.")
    ranks = [f"top{rank}{suffix}" for rank in range(1, top + 1) for suffix in ("", "_probability")]
    return ["label", *ranks, *(f"p({label})" for label in model.labels.tolist() if proba)]


def _rows(
    model: AnyModel, chunks: Iterable[Chunk], proba: bool, top: int, n_threads: int
) -> Iterator[Iterable[Any]]:
    with progress.step("Predicting") as step:
        for X, cells in chunks:
            size = _CELLS // len(model.labels) if proba else max(1, X.shape[0])
            for start in range(0, X.shape[0], size):
                some = slice(start, start + size)
                for rows, answers in model.answers(take_rows(X, some), n_threads, top):
                    columns = _columns(answers, model.labels, proba, top)
                    copied = [texts[some][rows] for texts in cells.values()]
                    yield from zip(*copied, *(one.tolist() for one in columns), strict=True)
                    step.advance(len(columns[0]))


def _columns(answers: Answers, labels: Array, proba: bool, top: int) -> list[Array]:
    columns = [labels[answers.predicted]]
    if top:
        for classes, probabilities in zip(*(one.T for one in answers.top(top)), strict=True):
            columns += [labels[classes], probabilities]
    return columns + (list(answers.probabilities.T) if proba else [])
