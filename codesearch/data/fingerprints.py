"""One number for each row of raw data, the same for equal rows in an array, a table or CSR."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, row_chunks
from codesearch.data.preprocessing import inputs
from codesearch.data.preprocessing.categories import factorize
from codesearch.data.preprocessing.inputs import is_frame


def row_fingerprints(X: Any) -> Array:
    """A 64-bit hash of each row of what `as_features` returns. A zero adds nothing to it."""
    if sparse.issparse(X):
        sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(_terms(X.data, _factors(X.indices)), out=sums[1:])
        return np.diff(sums[X.indptr])
    prints, factors = np.zeros(X.shape[0], np.uint64), _factors(np.arange(X.shape[1]))
    if is_frame(X):
        is_number = np.array([dtype.kind in "biuf" for dtype in X.dtypes], bool)
        for at in np.flatnonzero(~is_number):
            prints += _terms(_text_numbers(X.iloc[:, at]), factors[at])
        X, factors = inputs.frame_numbers(X.iloc[:, is_number]), factors[is_number]
    for chunk in row_chunks(*X.shape):
        prints[chunk] += _terms(X[chunk], factors).sum(axis=1)
    return prints


def _text_numbers(column: Any) -> Array:
    """A number for each cell: its own if it spells one, and otherwise a hash of the text."""
    import pandas as pd

    codes, names = factorize(column)
    texts = np.array(names, dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    return np.append(np.where(np.isnan(numbers), pd.util.hash_array(texts), numbers), np.nan)[codes]


def _terms(values: Array, factors: Array) -> Array:
    numbers = np.add(values, 0.0, dtype=np.float64)  # The sum turns −0 into 0.
    numbers[np.isnan(numbers)] = np.nan  # NaN has many bit patterns.
    bits = numbers.view(np.uint64)
    bits ^= bits >> 32
    bits *= factors
    return bits


def _factors(features: Array) -> Array:
    """An odd, random-looking factor for each feature."""
    bits = features.astype(np.uint64) + 1
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> 29
    return bits | 1
