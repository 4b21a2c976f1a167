"""How long the code and the search may be."""

import math

from codesearch.codes.matrix import check_length, min_columns, ternary_columns
from codesearch.search.params import Limits
from codesearch.selection.settings import Settings

MOST_PAIRS = 20_000  # Past this, one-vs-one is not built.
USUAL_EVALUATIONS, _FEWEST_EVALUATIONS = 15_000, 1500
_TABLE_WORK = 1e10  # entries scored in a default search
_ONE_VS_ALL_UP_TO = 200  # classes
_LONGEST_ALLOWED = 4  # times the usual length


def usual_length(n_classes: int) -> int:
    """⌈10 log₂ k⌉, or enough for one-vs-all, but no more columns than exist."""
    length = max(math.ceil(10 * math.log2(n_classes)), min(n_classes, _ONE_VS_ALL_UP_TO))
    return min(length, ternary_columns(n_classes))


def longest_allowed(n_classes: int) -> int:
    """However high the user's limit."""
    return min(_LONGEST_ALLOWED * usual_length(n_classes), ternary_columns(n_classes))


def search_limits(
    settings: Settings, n_codewords: int, n_rows: int = 1, cost_share: float = 1, room: int = 0
) -> Limits:
    """`cost_share` is what a column costs on the search's rows, over what it will on all.

    `room` is the length of the longest start, which a free length must allow.
    """
    if settings.n_columns is not None:
        shortest = longest = settings.n_columns
    else:
        shortest, longest = min_columns(n_codewords), usual_length(n_codewords)
        if settings.max_columns is not None:
            longest = min(settings.max_columns, longest_allowed(n_codewords))
    check_length(n_codewords, longest)
    if settings.n_columns is None:
        longest = max(longest, min(room, settings.max_columns or room))
    evaluations: float | None = settings.max_evaluations
    if evaluations is None:
        affordable = _TABLE_WORK // (n_codewords * (n_rows + n_codewords))
        usual = max(_FEWEST_EVALUATIONS, min(USUAL_EVALUATIONS, affordable))
        evaluations = usual if settings.max_time is None else math.inf
    return Limits(shortest, longest, (settings.max_cost or math.inf) * cost_share, evaluations)
