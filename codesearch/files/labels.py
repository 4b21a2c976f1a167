"""Turns a column, an array or a file of its own into class labels, and checks them."""

import re
import unicodedata
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core import limits
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.preprocessing.inputs import listed
from codesearch.files.formats import files
from codesearch.files.formats.arrays import ARRAY_FORMATS, describe
from codesearch.files.formats.cells import (
    LABEL_NAMES,
    MISSING_TEXT,
    cell_number,
    cell_text,
    name_key,
)
from codesearch.files.formats.delimited import ONE_COLUMN, SPACES, split_rows, take_separator
from codesearch.files.formats.text import TextFile, encoding_of

NO_LABEL = ("", "?")
# A label such as 007 or 1E1 is a name. NumPy writes 1 as 1.0e+00.
PLAIN_NUMBER = re.compile(r"[-+−]?(0|[1-9]\d{0,14})([.,]\d*([eE][-+]\d{1,2})?)?")
FEW_ROWS = 20


def distinct_texts(values: Any) -> tuple[list[str], Array]:
    """Return the distinct cleaned texts of some cells, and each cell's place among them."""
    cells = values.tolist()
    places: dict[str, int] = {}
    codes = {cell: places.setdefault(_decoded(cell), len(places)) for cell in dict.fromkeys(cells)}
    return list(places), np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def _decoded(cell: Any) -> str:
    return cell_text(cell.decode(encoding_of(cell)) if isinstance(cell, bytes) else cell)


def has_label(values: Array, notes: list[str], blanks: tuple[str, ...] = NO_LABEL) -> Array:
    """Mark the rows that have a label, and note how many have none."""
    if values.dtype.kind in "biuf":
        present = ~np.isnan(values)
    else:
        texts, codes = distinct_texts(values)
        present = np.array([text not in blanks for text in texts], dtype=bool)[codes]
    if not present.any():
        raise InputError("No row has a label. Fill them in, or name the labels with --target.")
    if not present.all():
        notes.append(f"Left out {np.sum(~present):,} of {len(present):,} rows: no label.")
    if _is_mostly_lost(present):
        warnings.warn(
            f"Only {present.sum():,} of {len(present):,} rows have a label, and the rest are not "
            "used. Check that these are the labels that you mean, and fill in the missing ones.",
            DataWarning,
            stacklevel=2,
        )
    return present


def check_guessed_labels(column: Any, name: str, is_arff: bool = False) -> None:
    """Refuse a guess at the label column that would lose most of the rows."""
    texts, codes = distinct_texts(column.to_numpy())
    present = ~np.isin(texts, "" if is_arff else NO_LABEL)[codes]
    if _is_mostly_lost(present):
        raise InputError(
            f"The labels seem to be in {name!r}, but only {present.sum():,} of its "
            f"{len(present):,} rows are filled. If it is a legend or a remark, name the labels "
            "with --target and --drop it. To train on those rows alone, give it to --target."
        )


def _is_mostly_lost(present: Array) -> bool:
    return bool(2 * present.sum() < len(present))


def checked_weights(weights: Array, rows: Array, name: str) -> Array:
    """Refuse weights that are missing, infinite or negative."""
    if (wrong := ~np.isfinite(weights) | (weights < 0)).any():
        raise InputError(
            f"Data row {rows[wrong][0]:,} has the weight {weights[wrong][0]:g} in {name!r}. "
            "Give every row a finite weight of 0 or more."
        )
    return weights


def plain_number(text: str) -> float | None:
    return cell_number(text) if PLAIN_NUMBER.fullmatch(text) else None


def text_labels(values: Any) -> Array:
    texts, codes = distinct_texts(values)
    return np.array(texts, dtype=str)[codes]


def typed_labels(values: Any, are_numbers: bool = False) -> Array:
    """Return the cells of a table as numbers if all are different plain numbers, or as text."""
    texts, codes = distinct_texts(values)
    numbers = [plain_number(text) for text in texts]
    if None in numbers or (len(set(numbers)) < len(numbers) and not are_numbers):
        return np.array(texts, dtype=str)[codes]
    return array_labels(np.array(numbers))[codes]


def array_labels(values: Array) -> Array:
    """Return an array's labels with bytes as text and whole numbers as integers."""
    if values.dtype.kind in "biu":
        return values
    if values.dtype.kind != "f":
        return text_labels(values)
    whole = np.all((values == np.round(values)) & (np.abs(values) < np.float64(2**53)))
    return values.astype(np.int64) if whole else values


def check_classes(y: Array, target: str | None, notes: list[str]) -> None:
    """Refuse labels that are no classes to train on, and note those that look mistyped."""
    subject = f"The labels in {target!r}" if target else "The labels"
    remedy = "Name the class labels with --target"
    classes = np.unique(y).tolist()
    if y.dtype.kind == "f":
        odd = next((value for value in classes if not value.is_integer()), classes[-1])
        raise InputError(
            f"{subject} are continuous, such as {odd:g}, and not classes. {remedy}, or group "
            "the values into classes. If they are names in a table, give the column to --category."
        )
    if len(classes) < 2:
        raise InputError(
            f"{subject} have only one class, {classes[0]!r}, and two or more are needed. {remedy}."
        )
    if len(classes) > limits.MAX_CLASSES:
        raise InputError(
            f"{subject} have {len(classes):,} classes, and the limit is {limits.MAX_CLASSES:,}. "
            f"{remedy}, or merge rare classes."
        )
    if len(classes) == len(y) > FEW_ROWS:
        raise InputError(f"{subject} differ in every row, as IDs or measurements do. {remedy}.")
    if y.dtype.kind == "U":
        if alike := look_alike(classes):
            notes.append(f"These labels look alike but are separate classes: {listed(alike)}.")
        if blanks := sorted(MISSING_TEXT.intersection(classes) - {"?"}):
            notes.append(f"{listed(blanks)} counts as a class. Empty the cells that mean no label.")


def look_alike(names: list[str]) -> list[str]:
    """Return the names that differ from another only in case, width or a full stop."""
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    counts = Counter(keys)
    return [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]


def match_classes(y: Array, classes: Array, notes: list[str], may_be_new: bool = False) -> Array:
    """Spell labels as the model's classes are spelled. They are text if one is no number."""
    known, (texts, codes) = np.asarray(classes).tolist(), distinct_texts(y)
    by_text = {cell_text(name): name for name in known}
    if not isinstance(known[0], str):  # 1.0 is 1, unless the file has both.
        numbers = Counter(map(plain_number, texts))
        own = {t: n for t in texts if (n := plain_number(t)) is not None}
        own = {t: n for t, n in own.items() if numbers[n] == 1 or t == cell_text(n)}
        by_text = {t: int(n) if n.is_integer() else n for t, n in own.items()} | by_text
    elif restored := _restored(texts, by_text):
        first = next(iter(restored))
        notes.append(
            f"A spreadsheet seems to have taken zeros from {listed(list(restored))}. Each was "
            f"read as the one class that it can be, as {first!r} is {restored[first]!r}."
        )
        by_text |= restored
    matched, names = [by_text.get(text, text) for text in texts], set(known)
    unknown = [text for text, label in zip(texts, matched, strict=True) if label not in names]
    if len(unknown) == len(texts) and not may_be_new:
        raise InputError(
            f"The labels {listed(unknown)} are not among the model's classes, {listed(known)}. "
            "Check that the file belongs to this model, or name its labels with --target."
        )
    if unknown and not may_be_new:
        notes.append(f"The model has no class {listed(unknown)}; those rows count as errors.")
    values = {cell_number(name) for name in known} - {None}
    if alike := [text for text in unknown if cell_number(text) in values]:
        notes.append(f"{listed(alike)} equals another class as a number, and is kept apart.")
    is_mixed = any(isinstance(one, str) != isinstance(known[0], str) for one in matched)
    return np.array(matched, (str if may_be_new else object) if is_mixed else None)[codes]


def _restored(texts: list[str], classes: dict[str, Any]) -> dict[str, Any]:
    """The classes of labels that lost their zeros. A file that has kept any has lost none."""
    bare = {text: cell_text(n) for text in (*texts, *classes) if (n := cell_number(text, "."))}
    if any(bare.get(text, text) != text for text in texts):
        return {}
    counts = Counter(map(bare.get, classes))
    found = {bare[text]: name for text, name in classes.items() if text in bare}
    return {t: found[t] for t in texts if t not in classes and counts[t] == 1}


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
