"""Find single features that give the label away.

With the rows sorted by such a feature, neighbours nearly always share their class: either each
class is one stretch of values, or values repeat and each belongs to one class.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from codesearch.core.arrays import Array, row_chunks
from codesearch.data.fingerprints import row_fingerprints
from codesearch.data.preprocessing import frames
from codesearch.data.preprocessing.categories import factorize
from codesearch.data.preprocessing.inputs import is_frame

# Rows to sample, and the changes of class allowed as a share of those that chance would give.
# A small sample passes few features on to the large one.
_ROUNDS = ((400, 0.15), (10_000, 0.03))
_ROWS_PER_CLASS = 8
_TIED_SHARE = 0.5  # of the neighbours, for values to count as repeating
_FALSE_ALARMS = 1e-4  # the chance that any of the features passes by luck
_MOST = 3  # If more pass, and most of the features, then the classes are simply far apart.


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
        values[~is_text] = frames.frame_numbers(part.iloc[:, features[~is_text]]).T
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
