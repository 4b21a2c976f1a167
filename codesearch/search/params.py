"""The search's numbers, and its hard limits."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields

from codesearch.core.checks import check_count, check_positive
from codesearch.objectives.candidate import Candidate


@dataclass(frozen=True)
class SearchParams:
    """The counts for one generation are fixed, so that the result does not follow the threads."""

    population: int = 12  # A front keeps twice as many.
    # Held-out margins of a thousand rows are soon overfitted, so the search stops early.
    patience: int = 2  # generations without a notable gain
    notable_gain: float = 0.06  # as a share of the score
    exhausted_after: int = 3  # generations that found no new matrix
    pool: int = 2500  # columns that are remembered for swaps
    new_columns: int = 24
    pool_swaps: int = 300
    places: int = 3  # that a new column is tried in, since it cost a fit
    drop_every: int = 8  # swaps, for one try without a weak column
    children: int = 40  # of the hybrid method
    brood: int = 400  # of the methods that have no local search
    tournament: int = 3
    crossover_stop: float = 0.35  # the chance that a crossover swaps no further column
    resize_chance: float = 0.2  # that a mutation changes the length
    distinct_one_in: int = 5  # Members of the population differ in more than this part.
    most_zeros: float = 0.9  # in the random method's columns

    def __post_init__(self) -> None:
        for one in fields(self):
            check = check_count if one.type is int else check_positive
            check(one.name, getattr(self, one.name))


# For an objective that has the last word: what it finds is what the user gets.
THOROUGH_PARAMS = SearchParams(patience=10, notable_gain=0.003)


@dataclass(frozen=True)
class Limits:
    """Hard limits on a matrix, and on the search."""

    min_columns: int = 1
    max_columns: int = sys.maxsize
    max_cost: float = math.inf
    max_evaluations: float = math.inf
    size_excess: Callable[[Candidate], float] | None = None  # the bytes over the limit, or 0
