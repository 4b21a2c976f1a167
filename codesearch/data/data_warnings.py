"""Warnings about a user's data, such as a feature that gives the label away.

With the rows sorted by such a feature, neighbours nearly always share their class: either each
class is one stretch of values, or values repeat and each belongs to one class.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from codesearch.core.arrays import Array, row_chunks
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.preprocessing import Preprocessor, inputs
from codesearch.data.preprocessing.categories import factorize
from codesearch.data.preprocessing.inputs import as_features, column_names, is_frame

# Rows to sample, and the changes of class allowed as a share of those that chance would give.
# A small sample passes few features on to the large one.
_ROUNDS = ((400, 0.15), (10_000, 0.03))
_ROWS_PER_CLASS = 8
_TIED_SHARE = 0.5  # of the neighbours, for values to count as repeating
_FALSE_ALARMS = 1e-4  # the chance that any of the features passes by luck
_MOST = 3  # If more pass, and most of the features, then the classes are simply far apart.
_SHOWN = 5  # rows or columns that a sentence names
_OVERLAP_ERRORS = 4  # standard errors by which an overlap must exceed what repeats explain,
_OVERLAP_SHARE, _OVERLAP_ROWS = 0.01, 3  # and the least excess that is worth a warning
_TELLING = 20  # different rows, which two samples would hardly hold equally often


def leaking_features(X: Any, classes: Array, text: list[int], ignored: list[int]) -> list[int]:
    """The positions of such features in what `as_features` returns. `text` lists its text ones."""
    features = np.unique(X.indices) if sparse.issparse(X) else np.arange(X.shape[1])
    features = np.setdiff1d(features, ignored)
    n_features = len(features)
    for size, allowed in _ROUNDS:
        rows = _balanced_sample(classes, size)
        part = X.iloc[rows] if is_frame(X) else X[rows]
        # Copies of a row agree in any feature, so they are no evidence.
        prints = row_fingerprints(part) + classes[rows].astype(np.uint64)
        distinct = np.sort(np.unique(prints, return_index=True)[1])
        labels = classes[rows][distinct]
        if len(features) == 0 or np.ptp(labels) == 0:
            return []
        if sparse.issparse(X):  # Only one class can be marked by zeros.
            used, counts = np.unique(part[distinct].indices, return_counts=True)
            fewest = (len(labels) - np.bincount(labels).max()) / 2
            features = np.intersect1d(features, used[counts >= fewest])
        passed = np.zeros(len(features), dtype=bool)
        for chunk in row_chunks(len(features), len(rows)):
            values = _values(part, features[chunk], text)[:, distinct]
            passed[chunk] = _gives_away(values, labels, allowed, _FALSE_ALARMS / n_features)
        features = features[passed]
        if len(features) == 0:
            break
    return [] if len(features) > max(_MOST, n_features / 2) else features.tolist()


def _balanced_sample(classes: Array, size: int) -> Array:
    """About equally many rows of each class, shuffled so that ties hide the order of the file."""
    rng, sizes = np.random.default_rng(0), np.bincount(classes)
    quota = max(_ROWS_PER_CLASS, size // int(np.count_nonzero(sizes)))
    return rng.permutation(np.flatnonzero(rng.random(len(classes)) * sizes[classes] < quota))


def _values(part: Any, features: Array, text: list[int]) -> Array:
    """Features × rows. Text is numbered in its sorted order, and what is missing comes last."""
    if sparse.issparse(part):
        values = part[:, features].toarray().T
    elif not is_frame(part):
        values = part[:, features].T
    else:
        values, is_text = np.empty((len(features), len(part))), np.isin(features, text)
        values[~is_text] = inputs.frame_numbers(part.iloc[:, features[~is_text]]).T
        for place in np.flatnonzero(is_text):
            codes, names = factorize(part.iloc[:, features[place]])
            values[place] = np.append(np.unique(names, return_inverse=True)[1], np.nan)[codes]
    return np.where(np.isnan(values), np.inf, values)


def _gives_away(values: Array, labels: Array, allowed: float, luck: float) -> Array:
    order = np.argsort(values, axis=1, kind="stable")
    values, neighbours = np.take_along_axis(values, order, axis=1), labels[order]
    changes, ties = neighbours[:, 1:] != neighbours[:, :-1], values[:, 1:] == values[:, :-1]
    sizes, n = np.unique(labels, return_counts=True)[1], len(labels)
    agreement = (sizes**2).sum() / n**2  # of two rows, by chance
    n_ties, rate = ties.sum(axis=1), allowed * (1 - agreement)

    log_chance_of_stretches = gammaln(len(sizes) + 1) + gammaln(sizes + 1).sum() - gammaln(n + 1)
    in_stretches = changes.sum(axis=1) - (len(sizes) - 1) <= rate * (n - len(sizes))
    in_repeats = (n_ties >= _TIED_SHARE * n) & ((changes & ties).sum(axis=1) <= rate * n_ties)
    log_chance_of_repeats = n_ties * np.log(sizes.max() / n)
    return (in_stretches & (log_chance_of_stretches < np.log(luck))) | (
        in_repeats & (log_chance_of_repeats < np.log(luck))
    )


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
