"""Turn a column or array into class labels, and check that they are classes."""

import math
import re
import unicodedata
import warnings
from collections import Counter
from typing import Any

import numpy as np

from codesearch.core import limits
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning, InputError
from codesearch.data.formats.cells import MISSING_TEXT, cell_number, cell_text
from codesearch.data.formats.text import encoding_of
from codesearch.data.preprocessing.inputs import listed

NO_LABEL = ("", "?")
# Leading zeros, as in 007, make a label a name.
PLAIN_NUMBER = re.compile(r"[-+−]?(0|[1-9]\d{0,14})([.,]\d*)?([eE][-+]?\d{1,2})?")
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


def typed_labels(values: Any) -> Array:
    """Return the cells of a table as numbers if all are plain numbers, and as text if not."""
    texts, codes = distinct_texts(values)
    numbers = [plain_number(text) for text in texts]
    if None in numbers:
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
            "the values into classes. If they are names in a table, give the column to --text."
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
    """Spell labels as the model's classes are spelled, so that "1" and 1.0 match 1."""
    known = np.asarray(classes).tolist()
    by_value = {_value_key(cell_text(name)): name for name in known}
    by_text = {cell_text(name): name for name in known}
    numeric = not isinstance(known[0], str)
    texts, codes = distinct_texts(y)
    matched, unknown = [], []
    for text in texts:
        label = by_text.get(text, by_value.get(_value_key(text)))
        if label is None:
            unknown.append(text)
            label = _value_key(text) if numeric else text
        matched.append(label)
    is_foreign = len(unknown) == len(texts) and not may_be_new
    if is_foreign or (numeric and any(isinstance(name, str) for name in matched)):
        raise InputError(
            f"The labels {listed(unknown)} are not among the model's classes, {listed(known)}. "
            "Check that the file belongs to this model, or name its labels with --target."
        )
    if unknown and not may_be_new:
        notes.append(f"The model has no class {listed(unknown)}; those rows count as errors.")
    return np.array(matched)[codes]


def _value_key(text: str) -> float | str:
    number = cell_number(text)
    if number is None or not math.isfinite(number):
        return text
    return int(number) if number.is_integer() else number
