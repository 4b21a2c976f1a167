"""The three ways to read a data file: to train, to evaluate and to predict."""

import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.names import INDEPENDENT
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk, Copied, Dataset, Layout
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.column_kinds import USUAL_READING, Reading
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.data.preprocessing.surprises import Surprises
from codesearch.files.array_data import ArrayFile
from codesearch.files.formats.arrays import ARRAY_FORMATS
from codesearch.files.formats.files import file_format, reading
from codesearch.files.formats.text import TextFile
from codesearch.files.labels import check_classes, match_classes
from codesearch.files.libsvm import LibsvmFile, is_libsvm
from codesearch.files.notes import count_missing, left_out_note, missing_notes, text_notes

if TYPE_CHECKING:
    from codesearch.files.table_data import TableFile


def read_dataset(
    path: str | Path, options: ReadOptions | None = None, columns: Reading = USUAL_READING
) -> Dataset:
    """Read a file to train on. What was guessed or left out is in the result's `notes`.

    For a plain model, text and dates are left out.
    """
    options = options or ReadOptions()
    are_independent = options.groups == INDEPENDENT
    options = replace(options, groups=None) if are_independent else options
    with reading(path):
        data = _open(path, options).for_training()
    check_classes(data.y, data.target, data.notes)
    if not is_frame(data.X):
        data = replace(data, kept=options.said(partial(_feature_numbers, data.X.shape[1])))
    if options.use and not data.kept:
        raise InputError(
            "--use names no column that can be a feature. Name others, or leave it out."
        )
    data = surveyed(data, not are_independent, columns, bool(options.use))
    if is_frame(data.X):  # Columns go by name, so a file to predict need not have those.
        data = data.features_only(with_subject="columns" in data.layout)
        if "columns" in data.layout:
            data.layout["unused"] = [column.name for column in data.unused]
    data.notes.extend(
        text_notes(data.features, columns) + missing_notes(count_missing(data.features))
    )
    if data.test is None:
        return data
    y = match_classes(data.test.y, np.unique(data.y), data.notes)
    return replace(data, test=replace(data.test, y=y))


def read_labelled(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    classes: Array,
    layout: Layout | None = None,
    to_learn: bool = False,
) -> Dataset:
    """Read a file to evaluate a model on, or for it to learn. `layout` is that of its training."""
    with reading(path):
        data = _open(path, options).for_evaluation(preprocessor, layout or {})
    data.notes.extend(missing_notes(count_missing(data.X)))
    notes = Surprises(preprocessor).add(data.X).notes()
    data.notes.extend(() if to_learn else notes)  # Learning may widen the bounds.
    return replace(data, y=match_classes(data.y, classes, data.notes, to_learn))


def read_chunks(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    layout: Layout | None = None,
) -> Iterator[Any]:
    """Yield a file's rows in order and in pieces, to predict. Guesses come as DataWarnings."""
    return (chunk.X for chunk in read_chunks_with_cells(path, options, preprocessor, layout, ()))


def read_chunks_with_cells(
    path: str | Path,
    options: ReadOptions | None,
    preprocessor: Preprocessor,
    layout: Layout | None,
    copied: Copied,
) -> Iterator[Chunk]:
    """As `read_chunks`, with the text of some columns. If any is copied, empty rows are kept."""
    missing, surprises = Counter[Any](), Surprises(preprocessor)
    with reading(path):
        file = _open(path, options)
        copied = None if copied is None else tuple(copied)
        for chunk in file.for_prediction(preprocessor, layout or {}, copied):
            missing += count_missing(chunk.X)
            surprises.add(chunk.X)
            while file.notes:
                warnings.warn(file.notes.pop(0), DataWarning, stacklevel=2)
            yield chunk
    for note in file.notes + missing_notes(missing) + surprises.notes():
        warnings.warn(note, DataWarning, stacklevel=2)


def surveyed(
    data: Dataset, find_groups: bool, columns: Reading = USUAL_READING, only_named: bool = False
) -> Dataset:
    """With any groups that its rows show, and the columns that are no features marked."""
    from codesearch.data.survey import survey_of  # Predicting does without this import.

    classes = np.unique(data.y, return_inverse=True)[1]
    said = data.columns_said | ({"use": list(data.kept)} if only_named else {})
    found = survey_of(
        data.X,
        classes,
        data.weights,
        said,
        find_groups and data.groups is None,
        columns,
    )
    data.notes.extend(left_out_note(why) for why in found.left_out.values() if why)
    if len(found.left_out) == data.X.shape[1]:
        raise InputError(f"No feature is left. {' '.join(data.notes[-3:])}")
    groups = found.groups if data.groups is None else data.groups
    return replace(
        data,
        groups=groups,
        grouping=found.grouping,
        ignored=tuple(found.left_out),
        subject=found.subject,
    )


def _feature_numbers(width: int, keep: tuple[str, ...], flag: str) -> tuple[int, ...]:
    """The positions that a flag gives for features without names."""
    numbers = [part.strip() for one in keep for part in str(one).split(",")]
    if not all(number.isdecimal() and 1 <= int(number) <= width for number in numbers):
        raise InputError(f"These features have no names. Give {flag} numbers from 1 to {width}.")
    return tuple(int(number) - 1 for number in numbers)


def _open(name: str | Path, options: ReadOptions | None) -> "ArrayFile | LibsvmFile | TableFile":
    path, options = Path(name), options or ReadOptions()
    kind = file_format(path)
    if kind in ARRAY_FORMATS:
        return ArrayFile(path, kind, options)
    notes: list[str] = []
    text = TextFile(path, options.encoding, notes) if kind == "text" else None
    if text and is_libsvm(text.opening):
        return LibsvmFile(text, options, notes)
    from codesearch.files.table_data import TableFile  # imports pandas, which is slow

    return TableFile(path, text or kind, options, notes)
