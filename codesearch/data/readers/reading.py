"""The three ways to read a data file: to train, to evaluate and to predict."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.data.formats.array_files import ARRAY_FORMATS
from codesearch.data.formats.files import file_format, reading
from codesearch.data.formats.text import TextFile
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import is_frame, listed
from codesearch.data.readers.array_data import ArrayFile
from codesearch.data.readers.dataset import Chunk, Copied, Dataset, Layout, ReadOptions
from codesearch.data.readers.labels import check_classes, match_classes
from codesearch.data.readers.libsvm import LibsvmFile, is_libsvm

if TYPE_CHECKING:
    from codesearch.data.readers.table_data import TableFile


def read_dataset(path: str | Path, options: ReadOptions | None = None) -> Dataset:
    """Read a file to train on. What was guessed or left out is in the result's `notes`."""
    with reading(path):
        data = _open(path, options).for_training()
    check_classes(data.y, data.target, data.notes)
    data.notes.extend(_missing_note(_count_missing(data.X)))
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
    data.notes.extend(_missing_note(_count_missing(data.X)))
    return replace(data, y=match_classes(data.y, classes, data.notes))


def read_chunks(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    layout: Layout | str | None = None,
) -> Iterator[Any]:
    """Yield a file's rows in order and in pieces, to predict. Guesses come as DataWarnings."""
    return (chunk.X for chunk in read_chunks_with_cells(path, options, preprocessor, layout, ()))


def read_chunks_with_cells(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    layout: Layout | str | None,
    copied: Copied,
) -> Iterator[Chunk]:
    """As `read_chunks`, with the text of some columns. If any is copied, empty rows are kept."""
    missing = Counter[Any]()
    with reading(path):
        file = _open(path, options)
        copied = None if copied is None else tuple(copied)
        for chunk in file.for_prediction(preprocessor, _as_layout(layout), copied):
            missing += _count_missing(chunk.X)
            while file.notes:
                warnings.warn(file.notes.pop(0), DataWarning, stacklevel=2)
            yield chunk
    for note in file.notes + _missing_note(missing):
        warnings.warn(note, DataWarning, stacklevel=2)


def _count_missing(X: Any) -> Counter[Any]:
    """Count the missing numbers of each feature."""
    if is_frame(X):
        return +Counter(X.select_dtypes("number").isna().sum().to_dict())
    values = X.data if sparse.issparse(X) else X
    if not np.isnan(values.min(initial=0)):
        return Counter()
    gaps = np.isnan(values)
    counts = np.bincount(X.indices[gaps]) if sparse.issparse(X) else gaps.sum(axis=0)
    return Counter({f"feature {at + 1}": int(counts[at]) for at in np.flatnonzero(counts)})


def _missing_note(counts: Counter[Any]) -> list[str]:
    places = listed([name for name, _ in counts.most_common()], 6)
    note = f"{counts.total():,} missing number(s) are filled with the training mean, in {places}."
    return [note] if counts else []


def _as_layout(layout: Layout | str | None) -> Layout:
    """Accept the label column's name in place of a whole layout."""
    return {"target": layout} if isinstance(layout, str) else layout or {}


def _open(name: str | Path, options: ReadOptions | None) -> "ArrayFile | LibsvmFile | TableFile":
    path, options = Path(name), options or ReadOptions()
    kind = file_format(path)
    if kind in ARRAY_FORMATS:
        return ArrayFile(path, kind, options)
    notes: list[str] = []
    text = TextFile(path, options.encoding, notes) if kind == "text" else None
    if text and is_libsvm(text.opening):
        return LibsvmFile(text, options, notes)
    from codesearch.data.readers.table_data import TableFile  # imports pandas, which is slow

    return TableFile(path, text or kind, options, notes)
