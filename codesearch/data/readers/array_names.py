"""Tell which arrays of a file are the features, the labels and the test pair."""

import re
from dataclasses import dataclass
from pathlib import Path

from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.formats.array_files import Arrays, describe
from codesearch.data.formats.cells import LABEL_NAMES
from codesearch.data.readers.dataset import Layout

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
