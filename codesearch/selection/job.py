"""What every step of one run shares, made once the settings and the data are checked."""

import math
import time
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from codesearch.codes.matrix import CodingMatrix
from codesearch.core import progress
from codesearch.core.arrays import Array
from codesearch.core.errors import DataWarning
from codesearch.data.checks import data_warnings
from codesearch.data.survey import Survey
from codesearch.decoders.costs import cost_table
from codesearch.decoders.decoding import Decoding
from codesearch.learners.registry import TrainerMaker, trainer_for
from codesearch.model.blocks import Block
from codesearch.model.model import Model
from codesearch.model.samples import Samples, encode_labels, given_groups, prepare_samples, surveyed
from codesearch.model.trainers import FoldViews, Trainers
from codesearch.scoring.metrics import Metric
from codesearch.search.state import SearchState
from codesearch.selection.findings import class_warnings, group_warnings
from codesearch.selection.learners import Learner, Tuned, learners_for, specs_of
from codesearch.selection.limits import search_limits
from codesearch.selection.settings import Settings
from codesearch.selection.splits import SEARCH_FOLDS, Rows, split_rows


class Journal:
    """Where a run keeps what a resume needs. This one keeps nothing."""

    def recall(self, learner: str) -> tuple[Tuned | None, SearchState | None]:
        """A learner's tuned settings and search state, as far as they were kept."""
        return None, None

    def keep(self, learner: str, tuned: Tuned, state: SearchState | None) -> None:
        """Note a point to resume from. The state will change after this call."""

    def flush(self, best: CodingMatrix, labels: Array) -> None:
        """A search has ended, perhaps early: store the last point, and the best code so far."""


@dataclass
class Remarks:
    """What the user is told at once, and again in the result."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, message: str) -> None:
        """A fact about how the run went."""
        if message not in self.notes:
            self.notes.append(message)
            progress.say(message)

    def warn(self, *messages: str) -> None:
        """Reasons to doubt the data or the model."""
        for message in messages:
            self.warnings.append(message)
            warnings.warn(message, DataWarning, stacklevel=2)


@dataclass(frozen=True)
class Job:
    """`new_trainer` may train a search's columns elsewhere."""

    settings: Settings
    samples: Samples
    learners: list[Learner]
    rows: Rows
    metric: Metric
    remarks: Remarks
    started: float
    journal: Journal = field(default_factory=Journal)
    new_trainer: TrainerMaker = trainer_for
    reserve: float = 0.0  # seconds of the time limit that the caller needs afterwards
    planned: float = field(default_factory=time.monotonic)

    @property
    def is_sampled(self) -> bool:
        """Whether validation uses other rows than the final model must."""
        return self.rows.sample is not self.samples.data

    @cached_property
    def views(self) -> FoldViews:
        """The sample's, which tuning and validation share."""
        return FoldViews(self.rows.sample, self.rows.folds, self.settings.random_state)

    def deadline(self, share: float) -> float:
        """When this share is over of the time that the limit left, once the job was planned."""
        end = self.started + (self.settings.max_time or math.inf) - self.reserve
        return self.planned + share * (end - self.planned)

    def model_of(self, blocks: tuple[Block, ...], decoding: Decoding) -> Model:
        """Of parts that are rounded already, if the run's models are."""
        labels, preprocessor = self.samples.labels, self.samples.preprocessor
        return Model(labels, preprocessor, blocks, decoding, is_int8=self.settings.int8)

    def sample_trainers(self, learner: Learner) -> Trainers:
        """Of exact fits on the sample and its folds."""
        rows, settings = self.rows, self.settings
        return Trainers(
            rows.sample, rows.folds, self.views, learner.estimator, settings.resources(),
            settings.random_state, is_int8=settings.int8,
        )  # fmt: skip

    def search_trainers(self, learner: Learner, screening: bool) -> Trainers:
        """Of fits that never see a validation row. Screening ones are rough, and many."""
        views, settings = self._search_views, self.settings
        return Trainers(
            views.data, views.folds, views, learner.estimator, settings.resources(screening),
            settings.random_state, self.new_trainer, for_many_columns=screening,
        )  # fmt: skip

    @cached_property
    def _search_views(self) -> FoldViews:
        rows, seed = self.rows, self.settings.random_state
        folds = rows.search_folds(SEARCH_FOLDS, np.random.default_rng([seed, 4]))
        return FoldViews(rows.sample.subset(rows.searched), folds, seed)


def plan_job(
    settings: Settings,
    X: Any,
    y: Any,
    groups: Any = None,
    sample_weight: Any = None,
    row_numbers: Array | None = None,
    survey: Survey | None = None,
) -> Job:
    """Check all that can be checked before the work starts, and split the rows.

    `survey` is that of the reader, if these rows come from a file.
    """
    started, remarks, specs = time.monotonic(), Remarks(), specs_of(settings)
    find_groups, groups = groups is None, given_groups(groups)
    if survey is None:
        survey = surveyed(X, y, sample_weight, settings.keep, find_groups)
        remarks.warn(*(f"Left out {why}. `keep` uses it." for why in survey.left_out.values()))
    groups = survey.groups if groups is None else groups
    samples = prepare_samples(
        X, y, scale=settings.scale or all(spec.needs_scaling for spec in specs),
        class_weight=settings.class_weights, sample_weight=sample_weight, groups=groups,
        merge=all(spec.merges_rows for spec in specs), ignored=survey.left_out,
    )  # fmt: skip
    samples = replace(samples, grouping=survey.grouping)
    learners = learners_for(settings, samples, remarks.note)
    if not settings.subclasses:
        search_limits(settings, len(samples.labels))
    rows = split_rows(samples, settings, learners)
    metric = Metric.of(
        settings.metric, cost_table(settings.costs, samples.labels), samples.positions
    )
    if metric.is_plain_error and all(learner.spec.out_of_fold for learner in learners):
        metric = replace(metric, brier_share=1.0)  # Its rivals are all well calibrated.
    remarks.warn(*class_warnings(samples), *group_warnings(groups, samples))
    classes = encode_labels(y, len(samples.distinct.position))[1]
    remarks.warn(*data_warnings(X, classes, samples.preprocessor, row_numbers))
    if len(np.unique(rows.origins)) < len(samples.data):
        remarks.note(
            f"The search and the comparison use a stratified sample of {len(rows.sample):,} rows. "
            "The final model is trained on all."
        )
    return Job(settings, samples, learners, rows, metric, remarks, started)
