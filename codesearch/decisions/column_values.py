"""A user's columns as one table of numbers, in their own units."""

from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.preprocessing.categories import category_places
from codesearch.data.preprocessing.frames import frame_numbers
from codesearch.data.preprocessing.inputs import is_frame
from codesearch.data.preprocessing.lexicon import Lexicon

UNKNOWN = -2  # for a category that training did not have
_COMMON = 0.01  # of the training texts, that have a word
_LARGEST = float(np.finfo(np.float32).max) / 4


def measured_positions(preprocessor: Preprocessor, X: Any, most: int) -> Array:
    """Categories, texts and numbers; of too many, those that are least often zero in X.

    Dates are not among them, since new rows always have new ones.
    """
    numeric = preprocessor.numeric
    worded = [at for at, names in preprocessor.plain_categories.items() if names]
    worded = sorted([*worded, *_lexicons(preprocessor)])[:most]
    if len(numeric) > (room := most - len(worded)):
        if sparse.issparse(X):
            numeric, filled = np.unique(X.indices[np.isin(X.indices, numeric)], return_counts=True)
        else:
            filled = np.count_nonzero(_numbers(X, numeric), axis=0)
        numeric = numeric[np.argsort(-filled, kind="stable")[:room]]
    return np.sort(np.r_[numeric, worded]).astype(np.int64)


def column_values(preprocessor: Preprocessor, X: Any, positions: Array) -> Array:
    """Of a matched X. A category is its index, a text its number of common words, a gap NaN."""
    values, lexicons = np.empty((X.shape[0], len(positions)), np.float32), _lexicons(preprocessor)
    is_worded = np.isin(positions, preprocessor.worded)
    values[:, ~is_worded] = _numbers(X, positions[~is_worded]).clip(-_LARGEST, _LARGEST)
    for place in np.flatnonzero(is_worded):
        column = X.iloc[:, at := int(positions[place])]
        if lexicon := lexicons.get(at):
            common = np.flatnonzero(np.array(lexicon.counts) > max(2, _COMMON * lexicon.n_texts))
            values[:, place] = np.diff(lexicon(column)[:, common].indptr)
        else:
            places = category_places(column, preprocessor.categories[at])
            values[:, place] = np.where(places == -1, np.nan, places)
    return values


def _lexicons(preprocessor: Preprocessor) -> dict[int, Lexicon]:
    lexicons = (one for one in preprocessor.derived if isinstance(one, Lexicon))
    return {one.position: one for one in lexicons if one.is_of_words and not one.further}


def _numbers(X: Any, positions: Array) -> Array:
    if is_frame(X):
        return frame_numbers(X.iloc[:, positions])
    return np.asarray(X[:, positions].toarray() if sparse.issparse(X) else X[:, positions], float)
