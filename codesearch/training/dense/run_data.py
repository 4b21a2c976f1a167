"""The rows of a run, split as its plan says, and the trainers that work on them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from codesearch.codes.decoders.decoding import Decoding
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.data.folds import assign_folds, stratified_sample
from codesearch.learners.catalog import TrainerMaker, trainer_for
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.fold_views import FULL, FoldViews
from codesearch.model.dense.columns import Block
from codesearch.model.model import Model
from codesearch.objectives.metrics import Metric, cost_table
from codesearch.objectives.own_metric import OwnMetric
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.plan import Plan
from codesearch.training.method import Executors
from codesearch.training.samples import Samples
from codesearch.training.settings import Settings


@dataclass(frozen=True)
class RunData:
    """The sample that tuning and validation use, and the part of it that is searched on."""

    plan: Plan
    samples: Samples
    metric: Metric
    sample: TrainingSet
    origins: Array  # the distinct row that each of the sample's stands for
    folds: Array
    searched: Array  # indices into the sample
    is_check: Array  # the sample's rows that the search never sees
    warnings: tuple[str, ...] = ()  # about the data
    new_trainer: TrainerMaker = trainer_for  # It may train a search's columns elsewhere.
    raw: TrainingSet | None = None  # for a device: all rows, unscaled
    scaled: TrainingSet | None = None  # the sample for baselines, where `sample` is unscaled

    @classmethod
    def split(cls, plan: Plan, samples: Samples) -> "RunData":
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

    def unscaled(self) -> "RunData":
        """The same split of the `raw` rows."""
        assert self.raw is not None and self.raw.preprocessor is not None
        samples = replace(self.samples, preprocessor=self.raw.preprocessor, data=self.raw)
        sample = replace(
            self.sample, X=self.raw.X[self.origins], preprocessor=self.raw.preprocessor
        )
        return replace(self, samples=samples, sample=sample, scaled=self.sample)

    def on(self, workers: Executors) -> "RunData":
        """With its search's columns trained there."""
        return replace(self, new_trainer=workers.new_trainer)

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

    def model_of(self, blocks: tuple[Block, ...], decoding: Decoding) -> Model:
        """Of parts that are rounded already, if the run's models are."""
        labels, preprocessor = self.samples.labels, self.samples.preprocessor
        return Model(
            labels,
            preprocessor,
            blocks,
            decoding,
            is_int8=self.plan.settings.int8 or bool(self.plan.settings.device),
        )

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
        return replace(trainers, new_trainer=self.new_trainer, for_many_columns=screening)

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


def metric_of(settings: Settings, samples: Samples) -> Metric:
    """What the user wants low."""
    costs = cost_table(settings.costs, samples.labels)
    if not settings.has_own_metric:
        return Metric.of(settings.metric, costs, samples.positions)
    own = OwnMetric(settings.metric, samples.labels)
    own.loss_of_constant(np.arange(len(samples.labels)), 0)  # A fault must show before the search.
    return Metric("error", costs, own=own)
