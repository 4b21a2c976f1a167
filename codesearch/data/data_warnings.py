"""Warnings about a user's data. Each is a sentence or two that give the cause and the remedy."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.leaks import leaking_features
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.inputs import as_features, column_names

_SHOWN = 5  # rows or columns that a sentence names
_OVERLAP_ERRORS = 4  # standard errors by which an overlap must exceed what repeats explain,
_OVERLAP_SHARE, _OVERLAP_ROWS = 0.01, 3  # and the least excess that is worth a warning
_TELLING = 20  # different rows, which two samples would hardly hold equally often


def data_warnings(
    X: Any, classes: Array, preprocessor: Preprocessor, row_numbers: Array | None = None
) -> list[str]:
    """Warn of wild values and of features that give the label away.

    The preprocessor was fitted on this X, and `classes` has the class index of each row.
    `row_numbers` are the rows' places in their file, if some were left out on reading.
    """
    numbers = np.arange(1, len(classes) + 1) if row_numbers is None else row_numbers
    warnings = _wild_value_warnings(preprocessor, numbers)
    X, text = preprocessor.matched(X), list(preprocessor.plain_categories)
    # Texts that repeat have their labels anyway. Others may be names, such as cat_001.jpg.
    texts = {one.position for one in preprocessor.derived if one.kind == "text"}
    text += [at for at in texts if X.iloc[:, at].is_unique]
    ignored = [*preprocessor.ignored, *(set(preprocessor.worded) - set(text))]
    leaks = leaking_features(X, classes, text, ignored)
    if leaks:
        verb, it = ("gives", "it") if len(leaks) == 1 else ("each give", "them")
        warnings.append(
            f"{_columns(leaks, preprocessor)} alone {verb} the class away, as a copy of the "
            "label does, or an ID in rows that are sorted by class. If new rows will not come "
            f"with that knowledge, the reported error is far too low: leave {it} out."
        )
    return warnings


def overlap_warning(X_train: Any, X_test: Any) -> str | None:
    """Warn if more test rows are training rows than the training rows' own repeats explain."""
    X_train, X_test = as_features(X_train), as_features(X_test)
    names = column_names(X_train)
    if names and set(names) <= set(column_names(X_test) or ()):
        X_test = X_test[names]
    if X_train.shape[1] != X_test.shape[1] or 0 in (*X_train.shape, *X_test.shape):
        return None
    train, test = row_fingerprints(X_train), row_fingerprints(X_test)
    distinct, counts = np.unique(train, return_counts=True)
    n_shared = int(np.isin(test, distinct).sum())
    n_repeated = int(counts[counts > 1].sum())  # A new row matches as often as a left-out one.
    excess = n_shared / len(test) - n_repeated / len(train)
    pooled = (n_shared + n_repeated) / (len(test) + len(train))
    # Repeats within the training rows come in pairs, which doubles their variance.
    error = np.sqrt(pooled * (1 - pooled) * (1 / len(test) + 2 / len(train)))
    is_same = np.array_equal(train, test) or (
        len(distinct) >= _TELLING and np.array_equal(np.sort(train), np.sort(test))
    )
    if is_same:
        cause = "The test rows are the training rows"
    elif excess > max(_OVERLAP_ERRORS * error, _OVERLAP_SHARE, _OVERLAP_ROWS / len(test)):
        cause = f"{n_shared:,} of the {len(test):,} test rows are also training rows"
    else:
        return None
    return f"{cause}, so the test error is too low. Test on rows that were kept out of training."


def _wild_value_warnings(preprocessor: Preprocessor, row_numbers: Array) -> list[str]:
    wild = preprocessor.wild
    effect = "Without scaling such values are used as they are, and can spoil the model."
    if preprocessor.scale:  # Those that tell classes apart are no fault.
        wild = [found for found in wild if found.wildest not in found.telling]
        effect = "Such values say nothing about the class, so they are treated as missing."
    n_wild_in = Counter(row for found in wild for row in found.rows)
    corrupt = sorted(row for row, n in n_wild_in.items() if n >= max(2, len(wild) / 2))
    columns = [found for found in wild if found.count > len(set(found.rows) & set(corrupt))]
    warnings = []
    if corrupt:
        verb, it = ("has", "it") if len(corrupt) == 1 else ("have", "them")
        rows = _named("Row", [str(row_numbers[row]) for row in corrupt])
        warnings.append(
            f"{rows} of the data (counting from 1) "
            f"{verb} values far beyond all others in several columns. {effect} "
            f"Correct {it}, or leave {it} out."
        )
    if columns:
        first = columns[0]
        verb, which = ("has", "the") if len(columns) == 1 else ("have", "the first")
        warnings.append(
            f"{_columns([found.feature for found in columns], preprocessor)} "
            f"{verb} values far beyond all others: "
            f"{first.wildest:g} in row {row_numbers[first.rows[0]]} (counting from 1), where "
            f"the rest of {which} column lies between {first.bulk[0]:.4g} "
            f"and {first.bulk[1]:.4g}. {effect} If they stand for missing values, leave those "
            "cells empty (NaN)."
        )
    return warnings


def _columns(positions: Sequence[int], preprocessor: Preprocessor) -> str:
    if names := preprocessor.feature_names:
        return _named("Column", [repr(names[at][:60]) for at in positions])
    return _named("Feature", [f"{at + 1}" for at in positions]) + " (counting from 1)"


def _named(noun: str, names: list[str]) -> str:
    if len(names) == 1:
        return f"{noun} {names[0]}"
    if len(names) > _SHOWN:
        names = [*names[:_SHOWN], f"{len(names) - _SHOWN:,} more"]
    return f"{noun}s {', '.join(names[:-1])} and {names[-1]}"
