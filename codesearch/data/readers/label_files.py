"""Read labels that are kept in an array, or in a file of their own."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.formats import files
from codesearch.data.formats.array_files import ARRAY_FORMATS, describe
from codesearch.data.formats.cells import LABEL_NAMES, cell_text, name_key
from codesearch.data.formats.delimited import ONE_COLUMN, SPACES, split_rows, take_separator
from codesearch.data.formats.text import TextFile
from codesearch.data.readers.labels import NO_LABEL, plain_number, typed_labels


def label_vector(values: Any, n_samples: int, name: str) -> Array:
    """Flatten a column, a row or a one-hot table to one label for each sample."""
    if sparse.issparse(values):
        files.check_shape(name, values.shape, values.dtype.itemsize)
        values = values.toarray()
    if values.dtype.kind not in "biufUS":
        raise InputError(f"{name} has the type {values.dtype}. Save labels as integers or text.")
    one_row = n_samples == 1 and values.ndim == 2
    if values.size == max(values.shape, default=1) and not (one_row and values.size > 1):
        values = values.reshape(-1)
    else:
        values = _from_one_hot(values, n_samples, name)
    check_lengths(n_samples, len(values), name)
    return values


def check_lengths(n_samples: int, n_labels: int, name: str) -> None:
    if n_labels != n_samples:
        raise InputError(
            f"The lengths differ: the features have {n_samples:,} rows, but {name} has "
            f"{n_labels:,}. Give one for each row; if the samples are columns, transpose them."
        )


def _from_one_hot(values: Array, n_samples: int, name: str) -> Array:
    if values.ndim == 2 and values.dtype.kind in "biuf":
        table = values.T if len(values) != n_samples == values.shape[1] else values
        marks = (table == 1).sum(axis=1)
        if np.isin(table, (-1, 0, 1)).all() and (marks <= 1).all():
            return np.where(marks == 1, table.argmax(axis=1), np.nan)
    raise InputError(
        f"{name} has the shape {values.shape} and is not one-hot. Give each row exactly one "
        "class, or name the labels with --target."
    )


def read_label_file(options: ReadOptions, n_samples: int, notes: list[str]) -> Array:
    """Return the labels in the file that --labels names."""
    path = Path(str(options.labels))
    with files.reading(path):
        kind = files.file_format(path)
        if kind == "text":
            return _text_file_labels(path, options, n_samples, notes)
        if kind not in ARRAY_FORMATS:
            raise InputError(f"--labels takes NPY, NPZ, MAT or text. Save {path} as one of them.")
        arrays = ARRAY_FORMATS[kind](path)
        names = [name for name in arrays if len(arrays) == 1 or _is_target(name, options)]
        if len(names) != 1:
            raise InputError(f"{describe(path, arrays)}. Name the labels with --target.")
        return label_vector(arrays[names[0]].load(), n_samples, str(path))


def _is_target(name: str, options: ReadOptions) -> bool:
    return name_key(name) in ({name_key(options.target)} if options.target else LABEL_NAMES)


def _text_file_labels(path: Path, options: ReadOptions, n_samples: int, notes: list[str]) -> Array:
    text = TextFile(path, options.encoding, notes)
    text.check_size()
    lines = list(text.lines())
    separator = take_separator(lines)
    if separator == SPACES and len(lines) > 1:
        separator = ONE_COLUMN  # the spaces are inside the labels
    rows = [row for _, row in split_rows(lines, separator)]
    if len(rows) == 1 and len(rows[0]) == n_samples:
        rows = [[cell] for cell in rows[0]]
    named = [at for at, cell in enumerate(rows[0] if rows else []) if _is_target(cell, options)]
    if not named and any(len(row) > 1 for row in rows):
        raise InputError(f"{path} has several columns. Name the labels' column with --target.")
    position = named[0] if named else 0
    cells = [cell_text(row[position]) if position < len(row) else "" for row in rows]
    # One line too many is a header only if it is a word that no row repeats.
    spare = len(cells) == n_samples + 1 and cells.count(cells[0]) == 1
    if named or (spare and plain_number(cells[0]) is None):
        cells = cells[1:]
    check_lengths(n_samples, len(cells), str(path))
    texts = np.array(cells)
    present = ~np.isin(texts, NO_LABEL)
    typed = typed_labels(texts[present])
    if typed.dtype.kind == "U":
        return texts
    labels = np.full(n_samples, np.nan)
    labels[present] = typed
    return labels
