"""The rows of a run, split as its plan says, and the trainers that work on them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.names import VIEWS
from codesearch.data.folds import assign_folds, stratified_sample
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.fold_views import FULL, FoldViews
from codesearch.model.dense.columns import ColumnSet
from codesearch.model.dense.scorer import DenseScorer
from codesearch.model.model import Model
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.plan import DensePlan
from codesearch.training.method import Run, metric_of
from codesearch.training.samples import Samples


@dataclass(frozen=True)
class RunData(Run):
    """The sample that tuning and validation use, and the part of it that is searched on."""

    plan: DensePlan
    sample: TrainingSet
    origins: Array  # the distinct row that each of the sample's stands for
    folds: Array
    searched: Array  # indices into the sample
    is_check: Array  # the sample's rows that the search never sees
    scorer_type: type[DenseScorer] = DenseScorer
    scaled: TrainingSet | None = None  # the sample for baselines, where `sample` is unscaled

    @classmethod
    def split(cls, plan: DensePlan, samples: Samples) -> "RunData":
        """Classes keep their shares, and groups stay whole."""
        settings, rows, drawn = plan.settings, plan.rows, samples.observations
        rng = np.random.default_rng([settings.random_state, 1])
        drawn = drawn[stratified_sample(drawn.classes, rows.sample, rng)]
        sample, groups = samples.rows_of(drawn), drawn.groups
        # The search needs every class, so it keeps the lone rows.
        is_check = drawn.folds(rows.check_one_in, rng, with_lone=False) == 0
        searched = np.flatnonzero(~is_check)
        searched = searched[stratified_sample(sample.codewords[searched], rows.search, rng)]
        most = min(rows.held_out or math.inf, (groups is None and rows.n_judges) or math.inf)
        folds = drawn.folds(rows.n_folds, rng, most)
        if groups is None:
            is_check = ~np.isin(np.arange(len(sample)), searched)
        if rows.n_judges:
            is_check = (folds >= 0) & ~drawn.is_lone
            searched = np.flatnonzero(~is_check | (2 * is_check.sum() > len(sample)))
            searched = searched[stratified_sample(sample.codewords[searched], rows.search, rng)]
        metric = replace(metric_of(settings, samples), brier_share=plan.brier_share)
        return cls(plan, samples, metric, sample, drawn.rows, folds, searched, is_check)

    @property
    def groups(self) -> Array | None:
        """Of the sample's rows."""
        return None if self.samples.groups is None else self.samples.groups[self.origins]

    @property
    def is_held_out(self) -> Array:
        """The sample's rows that get a cross-validated prediction."""
        return self.folds >= 0

    @property
    def is_lone(self) -> Array:
        """The held-out rows that are alone in their class, and so are errors of every model."""
        return self.samples.is_lone[self.origins[self.is_held_out]]

    @property
    def is_sampled(self) -> bool:
        """Whether validation uses other rows than the final model must."""
        return self.sample is not self.samples.data

    def groups_of(self, held_out: Array) -> Array | None:
        """The groups of some of the held-out rows, numbered from 0; None without groups."""
        if self.groups is None:
            return None
        return np.unique(self.groups[self.is_held_out][held_out], return_inverse=True)[1]

    def model_of(
        self, column_sets: tuple[ColumnSet, ...], decoding: Decoding, **more: Any
    ) -> Model:
        """The model of these parts, which are rounded already if the run's models are."""
        is_int8 = self.plan.settings.int8 or self.scorer_type.takes_raw_numbers
        scorer = self.scorer_type(column_sets, decoding, is_int8=is_int8, **more)
        return Model(self.samples.labels, self.samples.preprocessor, scorer)

    def check_saving(self) -> None:
        for name in self.sample_views.available.keys() - VIEWS:
            self.sample_views.get(name, FULL).state()

    def learn_views(self, learner: LearnerPlan) -> None:
        """Those of the sample and its folds, the longest task first."""
        trainers = self.sample_trainers(learner)
        with progress.step("Learning the views" if learner.learns_views else None):
            folds = [FULL, *trainers.fold_numbers]
            trainers.views.learn(learner.views, folds, trainers.resources.n_threads)

    def sample_trainers(self, learner: LearnerPlan) -> Trainers:
        """Of exact fits on the sample and its folds."""
        trainers = self._trainers(self.sample_views, learner, screening=False)
        return replace(trainers, is_int8=self.plan.settings.int8)

    def search_trainers(self, learner: LearnerPlan, screening: bool = False) -> Trainers:
        """Of fits that never see a check row. Screening ones are rough, and many."""
        trainers = self._trainers(self._search_views, learner, screening)
        return replace(trainers, new_trainer=self.workers.new_trainer, for_many_columns=screening)

    def _trainers(self, views: FoldViews, learner: LearnerPlan, screening: bool) -> Trainers:
        resources = self.plan.settings.resources(screening)
        return Trainers(views.data, views.folds, views, learner.estimator, resources, views.seed)

    @cached_property
    def sample_views(self) -> FoldViews:
        """What tuning and validation share."""
        settings = self.plan.settings
        return FoldViews(
            self.sample, self.folds, settings.random_state, available_views(settings.views)
        )

    @cached_property
    def _search_views(self) -> FoldViews:
        data, seed = self.sample.subset(self.searched), self.plan.settings.random_state
        groups = None if self.groups is None else self.groups[self.searched]
        groups = groups if groups is not None and np.ptp(groups) else None
        rng = np.random.default_rng([seed, 4])
        folds = assign_folds(data.codewords, self.plan.rows.n_search_folds, rng, groups)
        return FoldViews(data, folds, seed, self.sample_views.available, is_for_model=False)
