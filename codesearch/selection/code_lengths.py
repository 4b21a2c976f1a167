"""How long a code may be."""

import math

from codesearch.codes.matrix import check_length, min_columns, ternary_columns
from codesearch.config.checked import Settings

MOST_PAIRS = 20_000  # Past this, one-vs-one is not built.
_ONE_VS_ALL_UP_TO = 200  # classes
_LONGEST_ALLOWED = 4  # times the usual length


def usual_length(n_classes: int) -> int:
    """⌈10 log₂ k⌉, or enough for one-vs-all, but no more columns than exist."""
    length = max(math.ceil(10 * math.log2(n_classes)), min(n_classes, _ONE_VS_ALL_UP_TO))
    return min(length, ternary_columns(n_classes))


def longest_allowed(n_classes: int) -> int:
    """However high the user's limit."""
    return min(_LONGEST_ALLOWED * usual_length(n_classes), ternary_columns(n_classes))


def code_lengths(settings: Settings, n_classes: int) -> tuple[int, int]:
    """The fewest and the most columns of a design that is fitted to the user's limits."""
    longest = usual_length(n_classes)
    if settings.max_columns:
        longest = min(settings.max_columns, longest_allowed(n_classes))
    check_length(n_classes, settings.n_columns or longest)
    return settings.n_columns or min_columns(n_classes), settings.n_columns or longest
