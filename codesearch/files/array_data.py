"""Makes a data set from a file of arrays: NPZ, NPY or MAT."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows, row_chunks
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk, Copied, Dataset, Layout
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import infinity_error
from codesearch.data.preprocessing.measuring import check_sparse_finite
from codesearch.files.formats.arrays import ARRAY_FORMATS, Arrays, describe
from codesearch.files.formats.cells import LABEL_NAMES
from codesearch.files.formats.files import check_shape
from codesearch.files.labels import (
    array_labels,
    checked_weights,
    has_label,
    label_vector,
    read_label_file,
    text_labels,
)

FEATURE_WORDS = {"x", "data", "features", "feature", "fea", "images", "inputs", "samples", "arr0"}
LABEL_WORDS = LABEL_NAMES - {"classes"} | {"targets", "gnd", "arr1"}


@dataclass(frozen=True)
class Pair:
    features: str
    labels: str | None


def choose_pairs(
    path: Path, arrays: Arrays, options: ReadOptions, layout: Layout, need_labels: bool
) -> tuple[Pair, Pair | None]:
    """Return the main pair of arrays, and the test pair if there is one."""
    spare = (options.groups, options.row_weights)
    target = None if options.labels else _given(path, arrays, options.target, "--target")
    free = [name for name in arrays if name not in (*spare, target)]
    if target is not None:
        n_labels = max(arrays[target].shape, default=0)
        free = [n for n in free if n_labels in arrays[n].shape[:1] + arrays[n].shape[-1:]] or free
    features = _given(path, arrays, options.features, "--features") or _one_of(
        [name for name in free if name == layout.get("features")],
        *(_called(free, FEATURE_WORDS, part) for part in ("", "train", "test")),
        [name for name in free if _is_table(arrays[name].shape)],
        free,
    )
    if features is None:
        raise InputError(f"{describe(path, arrays)}. Name the features' array with --features.")
    part = next((part for part in ("train", "test") if part in features.lower()), "")
    others = [name for name in arrays if name not in (features, *spare)]
    labels = None
    if not options.labels:
        labels = target or _one_of(
            [name for name in others if name == layout.get("target") and not part],
            _called(others, LABEL_WORDS, part),
            [name for name in others if _is_column(arrays[name].shape, arrays[features].shape)],
            others if len(others) == 1 else [],
        )
        if labels is None and need_labels:
            raise InputError(
                f"{describe(path, arrays)}. Name the labels' array with --target, "
                "or give a file of labels with --labels."
            )
    test_features = _one_of(_called(others, FEATURE_WORDS, "test"))
    test = (
        Pair(test_features, _one_of(_called(others, LABEL_WORDS, "test")))
        if test_features
        else None
    )
    return Pair(features, labels), test


def _given(path: Path, arrays: Arrays, name: str | None, flag: str) -> str | None:
    return None if name is None else find_array(path, arrays, name, flag)


def find_array(path: Path, arrays: Arrays, name: str, flag: str) -> str:
    found = name if name in arrays else _one_of([n for n in arrays if n.lower() == name.lower()])
    if found is None:
        raise InputError(
            f"There is no array {name!r}: {describe(path, arrays)}. Give one of them to {flag}."
        )
    return found


def _one_of(*choices: list[str]) -> str | None:
    """Return the name in the first list that has any, unless that list has several."""
    names = next((names for names in choices if names), [])
    return names[0] if len(names) == 1 else None


def _called(names: list[str], words: set[str] | frozenset[str], part: str) -> list[str]:
    """Return the names that are one of `words`, with `part` before or after it."""
    spellings = {spelling for word in words for spelling in (word + part, part + word)}
    return [
        name
        for name in names
        if {re.sub(r"[\W_]", "", text).lower() for text in (name, name.split(".")[-1])} & spellings
    ]


def _is_table(shape: tuple[int, ...]) -> bool:
    return sum(size > 1 for size in shape) > 1


def _is_column(shape: tuple[int, ...], features: tuple[int, ...]) -> bool:
    return not _is_table(shape) and max(shape, default=0) in features[:1]


@dataclass
class ArrayFile:
    path: Path
    kind: str
    options: ReadOptions

    def __post_init__(self) -> None:
        self.arrays = ARRAY_FORMATS[self.kind](self.path)
        self.notes: list[str] = []

    def for_training(self) -> Dataset:
        if self.options.drop:
            raise InputError(f"--drop works on tables, and {self.path} holds arrays. Leave it out.")
        pair, test_pair = choose_pairs(self.path, self.arrays, self.options, {}, True)
        data = self._dataset(pair)
        if len(self.arrays) > 1 and pair.labels and (pair.features, pair.labels) != ("X", "y"):
            self.notes.append(f"The features are {pair.features!r} and the labels {pair.labels!r}.")
        if test_pair is None or test_pair.labels is None:
            return data
        test = self._dataset(test_pair, data.X.shape[1])
        return replace(data, test=replace(test, notes=[]))

    def for_evaluation(self, model: Preprocessor, layout: Layout) -> Dataset:
        return self._dataset(self._held_out(layout, True), model.n_features_in)

    def for_prediction(
        self, model: Preprocessor, layout: Layout, copied: Copied
    ) -> Iterator[Chunk]:
        X = self._features(self._held_out(layout, False), model.n_features_in)
        if copied is None:
            shapes = {name: stored.shape for name, stored in self.arrays.items()}
            copied = [n for n, s in shapes.items() if math.prod(s) == max(s or [0]) == X.shape[0]]
        names = [find_array(self.path, self.arrays, name, "--id") for name in copied]
        return prediction_chunks(X, {name: self._vector(name, X.shape[0]) for name in names})

    def _held_out(self, layout: Layout, need_labels: bool) -> Pair:
        pair, test = choose_pairs(self.path, self.arrays, self.options, layout, need_labels)
        chosen = self.options.features not in (None, layout.get("features"))
        if test is None or chosen or (need_labels and test.labels is None):
            return pair
        self.notes.append(f"Read the test rows, {test.features!r}; --features chooses others.")
        return test

    def _dataset(self, pair: Pair, width: int | None = None) -> Dataset:
        X = self._features(pair, width)
        if pair.labels is None:
            y = read_label_file(self.options, X.shape[0], self.notes)
        else:
            y = self._vector(pair.labels, X.shape[0])
        present = has_label(y, self.notes)
        rows = np.flatnonzero(present) + 1
        groups = weights = None
        if self.options.groups is not None and width is None:
            name = find_array(self.path, self.arrays, self.options.groups, "--groups")
            groups = array_labels(self._vector(name, len(y)))[present]
            if groups.dtype.kind == "f" and np.isnan(groups).any():
                raise InputError(f"{name!r} holds NaN. Give every row its group.")
        if self.options.row_weights is not None:
            name = find_array(self.path, self.arrays, self.options.row_weights, "--row-weights")
            if (weights := self._vector(name, len(y))).dtype.kind in "US":
                raise InputError(f"{name!r} holds text. Give --row-weights an array of numbers.")
            weights = checked_weights(weights[present].astype(float), rows, name)
        X, y = X if present.all() else X[present], array_labels(y[present])
        layout = {"features": pair.features, "target": pair.labels}
        return Dataset(X, y, groups, pair.labels, self.notes, None, layout, weights, rows)

    def _vector(self, name: str, n_samples: int) -> Array:
        return label_vector(self.arrays[name].load(), n_samples, repr(name))

    def _features(self, pair: Pair, width: int | None) -> Rows:
        X, name = self.arrays[pair.features].load(), repr(pair.features)
        if X.dtype.kind not in "biuf":
            raise InputError(
                f"{name} has the type {X.dtype}, but features in an array must be real numbers. "
                "Convert them, or save a table with text as CSV."
            )
        if X.ndim == 0 or 0 in X.shape:
            raise InputError(f"{name} has the shape {X.shape}. Give it rows and features.")
        if self.kind == "mat" and self._samples_are_last(X.shape, pair, width):
            self.notes.append(f"The samples lie along the last axis of {name}.")
            X = X.T if X.ndim == 2 else np.moveaxis(X, -1, 0)
        check_shape(name, X.shape)
        if sparse.issparse(X):
            X = X.tocsr()
        else:
            one_row = X.ndim == 1 and len(X) == width != 1
            X = X.reshape(1 if one_row else len(X), -1)
        if width is not None and X.shape[1] != width:
            raise InputError(
                f"{name} has {X.shape[1]} features, but the model is expecting {width} features "
                "as input. Give the features it was trained on, in the same order."
            )
        check_finite(X)
        return X

    def _samples_are_last(self, shape: tuple[int, ...], pair: Pair, width: int | None) -> bool:
        if width is not None:
            return math.prod(shape[1:]) != width == math.prod(shape[:-1])
        labels = self.arrays[pair.labels].shape if pair.labels else ()
        return shape[0] != max(labels, default=0) == shape[-1]


def prediction_chunks(X: Rows, copied: dict[str, Array]) -> Iterator[Chunk]:
    step = max(2**22 // (100 if sparse.issparse(X) else X.shape[1]), 1)
    for rows in (slice(start, start + step) for start in range(0, X.shape[0], step)):
        yield Chunk(X[rows], {name: text_labels(v[rows]).tolist() for name, v in copied.items()})


def check_finite(X: Rows) -> None:
    if sparse.issparse(X):
        check_sparse_finite(X)
    elif X.dtype.kind == "f":
        for chunk in row_chunks(*X.shape):
            if np.isinf(X[chunk]).any():
                row, feature = np.argwhere(np.isinf(X[chunk]))[0]
                raise infinity_error(chunk.start + int(row), int(feature))
