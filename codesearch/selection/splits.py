"""Which rows do what, and how long the code and the search may be.

All of it follows from the data and the settings, never from the clock or the free memory.
"""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.svm import SVC

from codesearch.codes.matrix import check_length, min_columns, ternary_columns
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.data.folds import assign_folds, stratified_sample
from codesearch.learners.svm import KernelSVM
from codesearch.learners.trainer import TrainingSet
from codesearch.model.samples import Samples
from codesearch.search.arena import Limits
from codesearch.selection.settings import Learner, Settings

MOST_PAIRS = 20_000  # Past this, one-vs-one is not built.
_LARGEST_SAMPLE = 20_000
_TABLES = 32  # tables of classes × rows that the memory must hold
_SEARCH_ROWS, _LINEAR_SEARCH_ROWS = 3000, 4000
_EVALUATIONS, _FEWEST_EVALUATIONS = 15_000, 1500
_TABLE_WORK = 1e10  # entries scored in a default search
_ONE_VS_ALL_UP_TO = 200  # classes


@dataclass(frozen=True)
class Rows:
    """The sample that tuning and the comparison use, and the part of it that is searched on."""

    sample: TrainingSet
    groups: Array | None
    folds: Array  # of the sample
    searched: Array  # indices into the sample
    is_check: Array  # the sample's rows that the search never sees


def plan_rows(samples: Samples, settings: Settings, learners: list[Learner]) -> Rows:
    """Sample the rows if the memory needs it, and keep at least a third from the search."""
    data, rng = samples.data, np.random.default_rng([settings.random_state, 1])
    _warn_of_small_classes(samples)
    memory = settings.resources().memory
    size = min(_LARGEST_SAMPLE, memory // (4 * _TABLES * data.n_codewords))
    if any(isinstance(learner.estimator, KernelSVM | SVC) for learner in learners):
        size = min(size, math.isqrt(memory * 7 // 8 // 4))
    chosen = stratified_sample(data.codewords, max(size, 6 * data.n_codewords), rng)
    sample, groups = data.subset(chosen), None if samples.groups is None else samples.groups[chosen]
    is_check = assign_folds(sample.codewords, 3, rng, groups) == 0
    searched = np.flatnonzero(~is_check)
    is_linear = all(learner.is_linear for learner in learners)
    most = max(_LINEAR_SEARCH_ROWS if is_linear else _SEARCH_ROWS, 6 * data.n_codewords)
    searched = searched[stratified_sample(sample.codewords[searched], most, rng)]
    if groups is None:
        is_check = ~np.isin(np.arange(len(sample)), searched)
    return Rows(sample, groups, assign_folds(sample.codewords, 5, rng, groups), searched, is_check)


def usual_length(n_classes: int) -> int:
    """⌈10 log₂ k⌉, or enough for one-vs-all, but no more columns than exist."""
    length = max(math.ceil(10 * math.log2(n_classes)), min(n_classes, _ONE_VS_ALL_UP_TO))
    return min(length, ternary_columns(n_classes))


def plan_limits(settings: Settings, n_codewords: int, n_rows: int, cost_share: float) -> Limits:
    """`cost_share` is what a column costs on the search's rows, over what it will on all."""
    if settings.n_columns is not None:
        shortest = longest = settings.n_columns
    else:
        shortest, longest = min_columns(n_codewords), usual_length(n_codewords)
        if settings.max_columns is not None:
            longest = min(settings.max_columns, 4 * longest, ternary_columns(n_codewords))
    check_length(n_codewords, longest)
    evaluations: float | None = settings.max_evaluations
    if evaluations is None:
        affordable = _TABLE_WORK // (n_codewords * (n_rows + n_codewords))
        usual = max(_FEWEST_EVALUATIONS, min(_EVALUATIONS, affordable))
        evaluations = usual if settings.max_time is None else math.inf
    return Limits(shortest, longest, (settings.max_cost or math.inf) * cost_share, evaluations)


def _warn_of_small_classes(samples: Samples) -> None:
    small = samples.labels[np.bincount(samples.data.codewords, minlength=len(samples.labels)) < 3]
    if len(small):
        warnings.warn(
            f"These classes have fewer than 3 different rows, too few to learn and to check: "
            f"{', '.join(map(repr, small[:10].tolist()))}{', ...' * (len(small) > 10)}.",
            DataWarning,
            stacklevel=2,
        )
