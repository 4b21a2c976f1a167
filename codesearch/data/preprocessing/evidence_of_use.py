"""Whether a column says anything about the class, read in one way or another.

Text or a large category changes the kind of model, so one that says nothing must not count.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.data.preprocessing.categories import factorize
from codesearch.data.preprocessing.letters import ANALYZERS
from codesearch.data.preprocessing.lexicon import Lexicon, texts_of

_FEWEST_CODES, _ROWS_PER_CODE = 6, 2
_CODE_ERRORS, _ERRORS = 6, 3  # standard errors; hundreds of columns may be tried as codes
_ORDER_SHARE = 0.25  # of what equal values say about the class, that neighbouring ones may say
_FEWEST_TEXTS, _MOST_TEXTS, _SHUFFLES = 100, 2000, 30
_SENTENCE = 3  # words


class _Agreement(NamedTuple):
    """How much likelier than chance two rows share their class."""

    same: float  # with the same value
    close: float  # with neighbouring values
    error: float  # the standard error of `same`

    @classmethod
    def of(cls, places: Array, classes: Array) -> "_Agreement":
        table = sparse.csr_array((np.ones(len(places)), (places, classes)))
        sizes, totals = table.sum(axis=1), table.sum(axis=0) / len(places)
        # The rows of a large class agree with any others more often.
        chance, typical = totals @ totals, table @ totals / sizes
        pairs = ((table * table).sum(axis=1) - sizes) / np.maximum(sizes * (sizes - 1), 1)
        same = (sizes - 1) @ (pairs - 2 * typical + chance) / max(1, (sizes - 1).sum())
        pairs = (table[1:] * table[:-1]).sum(axis=1) / (sizes[1:] * sizes[:-1])
        weights = np.minimum(sizes[1:], sizes[:-1])
        close = weights @ (pairs - typical[1:] - typical[:-1] + chance) / max(1, weights.sum())
        return cls(
            same, close, np.sqrt(2 * chance * (1 - 1 / sizes).sum()) / max(1, (sizes - 1).sum())
        )


def are_codes(values: Array, classes: Array) -> bool:
    """Whether whole numbers are names: equal ones share their class, and neighbours hardly do."""
    is_known = ~np.isnan(values)
    values, classes = values[is_known], classes[is_known]
    if (values[:100] % 1).any() or (values % 1).any():
        return False
    distinct, places, sizes = np.unique(values, return_inverse=True, return_counts=True)
    if not _FEWEST_CODES <= len(distinct) <= len(values) / _ROWS_PER_CODE:
        return False
    # A value in most rows is a scale's floor, and small steps from near 0 are a count.
    if 2 * sizes.max() > len(values) or (np.median(np.diff(distinct)) <= 1 and distinct[0] < 100):
        return False
    found = _Agreement.of(places, classes)
    return bool(found.same > _CODE_ERRORS * found.error and found.close < _ORDER_SHARE * found.same)


def values_tell(places: Array, classes: Array) -> bool:
    """Whether rows with the same one of these values share their class more than by chance."""
    if not len(places):
        return False
    found = _Agreement.of(np.unique(places, return_inverse=True)[1], classes)
    return bool(found.same > _ERRORS * found.error)


def are_sentences(column: Any) -> bool:
    """Whether its different values have several words, on average."""
    return bool(np.mean([len(text.split()) for text in factorize(column)[1]]) >= _SENTENCE)


def text_tells(column: Any, classes: Array) -> bool:
    """Whether texts of a class are more alike than shuffled ones.

    Sentences get the benefit of the doubt where they are too few to tell.
    """
    rows, rng = _different_rows(column, classes), np.random.default_rng(0)
    if len(rows) < _FEWEST_TEXTS and are_sentences(column):
        return True
    rows = _sample(rows, rng)
    some, own = column.iloc[rows], np.unique(classes[rows], return_inverse=True)[1]
    roots = np.sqrt(np.bincount(own))

    def stands_out(X: Any) -> bool:
        def spread(labels: Array) -> float:
            sums = sparse.csr_array((1 / roots[labels], (labels, np.arange(len(labels))))) @ X
            return float(sums.data @ sums.data)

        by_chance = [spread(rng.permutation(own)) for _ in range(_SHUFFLES)]
        return bool(spread(own) > np.mean(by_chance) + _ERRORS * np.std(by_chance) + 1e-3)

    return any(stands_out(Lexicon.of(0, some, one)(some)) for one in reversed(ANALYZERS))


def joining_helps(columns: list[Any], joined: Any, classes: Array) -> bool:
    """Whether the nearest other row has a row's class clearly more often with these joined."""
    rows = _sample(_different_rows(joined, classes), np.random.default_rng(0))

    def is_right(texts: list[Any]) -> Array:
        some = [text.iloc[rows] for text in texts]
        X = sparse.hstack([Lexicon.of(0, one, kind)(one) for one in some for kind in ANALYZERS])
        likeness = (X @ X.T).toarray() - len(texts) * 2 * np.eye(len(rows))
        return 1 * (classes[rows][likeness.argmax(axis=1)] == classes[rows])

    gains = is_right([joined]) - is_right(columns)
    return bool(gains.sum() > _ERRORS * np.linalg.norm(gains))


def _different_rows(column: Any, classes: Array) -> Array:
    """One for each text of each class, sorted by those and so free of the rows' order."""
    codes, texts = texts_of(column)
    ranks = np.argsort(np.argsort(np.array(texts, object)))[codes]
    rows = np.unique(classes * len(texts) + ranks, return_index=True)[1]
    return rows[np.array([bool(text.strip()) for text in texts])[codes[rows]]]


def _sample(rows: Array, rng: np.random.Generator) -> Array:
    """In runs of ten, which mostly share their class, so that even many classes have pairs."""
    runs = rng.permutation(len(rows))[np.arange(len(rows)) // 10]
    return rows[np.argsort(runs, kind="stable")[:_MOST_TEXTS]]
