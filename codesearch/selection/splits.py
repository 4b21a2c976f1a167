"""Which rows do what. It follows from the data and the settings, never from the clock."""

import math
from dataclasses import dataclass

import numpy as np

from codesearch.core.arrays import Array
from codesearch.data.folds import assign_folds, first_folds, stratified_sample
from codesearch.learners.trainer import TrainingSet
from codesearch.model.samples import Samples
from codesearch.selection.learners import Learner
from codesearch.selection.settings import Settings

FEWEST_GROUPS = 20  # among the validation rows, to choose between models
SEARCH_FOLDS = 3
_FOLDS, _VALIDATION_ONE_IN = 5, 3
_LARGEST_SAMPLE = 20_000
_TABLES = 32  # tables of classes × rows that the memory must hold
_ROWS_PER_CLASS = 6  # A sample keeps so many, whatever the memory.
_ENOUGH_HELD_OUT = 2500  # rows; with views, every further fold costs as much as the model


@dataclass(frozen=True)
class Rows:
    """The sample that tuning and validation use, and the part of it that is searched on."""

    sample: TrainingSet
    origins: Array  # the distinct row that each of the sample's stands for
    groups: Array | None
    folds: Array
    searched: Array  # indices into the sample
    is_validation: Array  # the sample's rows that the search never sees
    is_search_capped: bool = False  # whether it has fewer rows than validation could spare

    @property
    def is_held_out(self) -> Array:
        """The sample's rows that get a cross-validated prediction."""
        return self.folds >= 0

    def groups_of(self, held_out: Array) -> Array | None:
        """The groups of some of the held-out rows, numbered from 0; None without groups."""
        if self.groups is None:
            return None
        return np.unique(self.groups[self.is_held_out][held_out], return_inverse=True)[1]

    @property
    def validation_groups(self) -> int | None:
        """How many groups the validation rows have, if there are groups."""
        if self.groups is None:
            return None
        return len(np.unique(self.groups[self.is_validation & self.is_held_out]))

    @property
    def can_choose(self) -> bool:
        """Whether there are groups enough to tell two models apart."""
        return self.validation_groups is None or self.validation_groups >= FEWEST_GROUPS

    def search_folds(self, n_folds: int, rng: np.random.Generator) -> Array:
        """Folds within the search's rows."""
        groups = None if self.groups is None else self.groups[self.searched]
        if groups is not None and len(np.unique(groups)) < 2:
            groups = None
        return assign_folds(self.sample.codewords[self.searched], n_folds, rng, groups)


def split_rows(samples: Samples, settings: Settings, learners: list[Learner]) -> Rows:
    """Sample the rows if the memory needs it, and keep at least a third from the search."""
    (data, origins), rng = samples.observations(), np.random.default_rng([settings.random_state, 1])
    memory, floor = settings.resources().memory, _ROWS_PER_CLASS * data.n_codewords
    size = min(_LARGEST_SAMPLE, memory // (4 * _TABLES * data.n_codewords))
    if any(learner.spec.has_gram for learner in learners):
        size = min(size, math.isqrt(memory * 7 // 8 // 4))
    chosen = stratified_sample(data.codewords, max(size, floor), rng)
    sample, groups = data.subset(chosen), None if samples.groups is None else samples.groups[chosen]
    is_validation = assign_folds(sample.codewords, _VALIDATION_ONE_IN, rng, groups) == 0
    searched = np.flatnonzero(~is_validation)
    most = max(min(_search_rows(learner, memory) for learner in learners), floor)
    is_capped = len(searched) > most
    searched = searched[stratified_sample(sample.codewords[searched], most, rng)]
    folds = assign_folds(sample.codewords, _FOLDS, rng, groups)
    if groups is None:
        is_validation = ~np.isin(np.arange(len(sample)), searched)
        is_dear = all(one.has_views and not one.spec.trusts_own_margins for one in learners)
        if is_dear and not settings.objective_decides:
            folds = first_folds(folds, max(_ENOUGH_HELD_OUT, floor))
    return Rows(sample, origins[chosen], groups, folds, searched, is_validation, is_capped)


def _search_rows(learner: Learner, memory: int) -> int:
    """With several views, the Gram matrices of all views and folds share half the memory."""
    n_grams = len(learner.views) * (SEARCH_FOLDS + 1)
    if len(learner.views) == 1 or not learner.spec.has_gram:
        return learner.spec.search_rows
    return min(learner.spec.search_rows, math.isqrt(memory // 2 // (5 * n_grams)))
