"""Gives a fitted preprocessor features for the words and values that further rows bring."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, Rows
from codesearch.data.preprocessing.categories import (
    MAX_CATEGORIES,
    HiddenValues,
    category_places,
    learned_categories,
)
from codesearch.data.preprocessing.column_kinds import cells_for
from codesearch.data.preprocessing.lexicon import Lexicon
from codesearch.data.preprocessing.preprocessor import Preprocessor


def with_new_values(preprocessor: Preprocessor, X: Any) -> tuple[Preprocessor, Array]:
    """For a matched X. Also gives, for each of the new prepared features, whether it is old."""
    wider, runs = copy(preprocessor), [(len(preprocessor.numeric), 0, 0)]
    wider.categories, wider.derived = dict(preprocessor.categories), []
    for at, known in preprocessor.categories.items():
        new, is_open = X.iloc[:, at], at in preprocessor.open_ended
        new = new[category_places(new, known) == -2]
        # Where training kept only some values, its rows may have had these too.
        if len(new) and known and (is_open or len(known) != MAX_CATEGORIES):
            added = learned_categories(new, np.ones(len(new)), None, True)
            is_hidden = isinstance(known, HiddenValues)
            wider.categories[at] = type(known)(
                known + (HiddenValues.of(added) if is_hidden else added)
            )
        runs.append((len(known), len(wider.categories[at]) - len(known), is_open))
    for one in preprocessor.derived:
        if isinstance(one, Lexicon):
            wider.derived.append(larger := one.including(cells_for(one, X)))
            runs.append((len(one.hashes), len(larger.hashes) - len(one.hashes), one.n_spare))
        else:
            wider.derived.append(one)
            runs.append((sum(one.sizes), 0, 0))
    runs.append((len(preprocessor.flagged), 0, 0))
    is_old = np.repeat([True, False, True] * len(runs), np.ravel(runs))
    if not is_old.all():
        ids = preprocessor.feature_ids
        wider.feature_ids = is_old.sum() + np.cumsum(~is_old) - 1
        wider.feature_ids[is_old] = np.arange(is_old.sum()) if ids is None else ids
    return wider, is_old


def widened(rows: Rows, is_old: Array) -> Rows:
    """Rows of the old features, with zeros for the new ones."""
    if is_old.all():
        return rows
    places, shape = np.flatnonzero(is_old), (rows.shape[0], len(is_old))
    if sparse.issparse(rows):
        rows = rows.tocsr()
        return type(rows)(
            (rows.data, places[rows.indices].astype(rows.indptr.dtype), rows.indptr), shape
        )
    wider = np.zeros(shape, rows.dtype)
    wider[:, places] = rows
    return wider
