"""The three ways to read a data file: to train, to evaluate and to predict."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.data.formats.array_files import ARRAY_FORMATS
from codesearch.data.formats.files import file_format, opening_lines, reading
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.readers.array_data import ArrayFile
from codesearch.data.readers.dataset import Dataset, Layout, ReadOptions
from codesearch.data.readers.labels import check_classes, match_classes
from codesearch.data.readers.libsvm import LibsvmFile, is_libsvm


class DataFile(Protocol):
    notes: list[str]

    def for_training(self) -> Dataset: ...

    def for_evaluation(self, model: Preprocessor, layout: Layout) -> Dataset: ...

    def for_prediction(self, model: Preprocessor, layout: Layout) -> Iterator[Any]: ...


def read_dataset(path: str | Path, options: ReadOptions | None = None) -> Dataset:
    """Read a file to train on. What was guessed or left out is in the result's `notes`."""
    with reading(path):
        data = _open(path, options).for_training()
    check_classes(data.y, data.target, data.notes)
    if data.test is None:
        return data
    y = match_classes(data.test.y, np.unique(data.y), data.notes)
    return replace(data, test=replace(data.test, y=y))


def read_labelled(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    classes: Array,
    layout: Layout | str | None = None,
) -> Dataset:
    """Read a file to evaluate a model on. `layout` is that of the model's training data."""
    with reading(path):
        data = _open(path, options).for_evaluation(preprocessor, _as_layout(layout))
    return replace(data, y=match_classes(data.y, classes, data.notes))


def read_chunks(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    layout: Layout | str | None = None,
) -> Iterator[Any]:
    """Yield a file's rows in order and in pieces, to predict. Guesses come as DataWarnings."""
    with reading(path):
        file = _open(path, options)
        for chunk in file.for_prediction(preprocessor, _as_layout(layout)):
            while file.notes:
                warnings.warn(file.notes.pop(0), DataWarning, stacklevel=2)
            yield chunk


def _as_layout(layout: Layout | str | None) -> Layout:
    """Accept the label column's name in place of a whole layout."""
    return {"target": layout} if isinstance(layout, str) else layout or {}


def _open(name: str | Path, options: ReadOptions | None) -> DataFile:
    path, options = Path(name), options or ReadOptions()
    kind = file_format(path)
    if kind in ARRAY_FORMATS:
        return ArrayFile(path, kind, options)
    if kind == "text" and is_libsvm(opening_lines(path, options.encoding)):
        return LibsvmFile(path, options)
    from codesearch.data.readers.table_data import TableFile  # imports pandas, which is slow

    return TableFile(path, kind, options)
