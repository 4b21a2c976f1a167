"""One trainer for each config and fold of a training set, within one memory budget."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from codesearch.codes.configs import ColumnConfig
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.core.threads import thread_map
from codesearch.learners.known_learners import SPECS, TrainerMaker, configured, spec_of, trainer_for
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Bank, Resources, Trainer, TrainingSet
from codesearch.model.designs import Designer
from codesearch.model.rounding import rounded_bank
from codesearch.views.fold_views import FULL, FoldViews
from codesearch.views.view import BaseView

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass
class Trainers:
    """The least recently used trainer gives up its Gram matrix when the memory is full."""

    data: TrainingSet
    folds: Array  # −1 for a row that is never held out
    views: FoldViews
    estimator: Any
    resources: Resources
    seed: int
    new_trainer: TrainerMaker = trainer_for
    for_many_columns: bool = False  # Then whatever columns could share is computed at once.
    is_int8: bool = False  # Then the banks are rounded.
    room: int | None = None  # bytes for the trainers that it keeps, if less than all its memory

    def __post_init__(self) -> None:
        self._kept: OrderedDict[tuple[ColumnConfig, int], Trainer] = OrderedDict()
        self._lock = threading.Lock()

    @classmethod
    def on(
        cls,
        data: TrainingSet,
        folds: Array | None,
        estimator: Any,
        resources: Resources,
        seed: int,
        available: Mapping[str, BaseView] | None = None,
    ) -> "Trainers":
        """With views of their own."""
        folds = np.full(len(data), -1) if folds is None else folds
        views = FoldViews(data, folds, seed, available or {})
        return cls(data, folds, views, estimator, resources, seed)

    @cached_property
    def spec(self) -> LearnerSpec:
        """What is known of the learner."""
        return spec_of(self.estimator)

    @cached_property
    def fold_numbers(self) -> list[int]:
        """The folds that have rows."""
        return np.unique(self.folds[self.folds >= 0]).tolist()

    @property
    def keeps_fold_banks(self) -> bool:
        """Whether a decoder may learn from training margins. With few rows, any column overfits."""
        return self.spec.trusts_own_margins and len(self.data) >= self.data.X.shape[1]

    @property
    def bytes_each(self) -> int:
        """About the most that one trainer holds."""
        n_rows, n_features = self.data.X.shape
        return 4 * n_rows * (n_rows * self.spec.has_gram + min(n_features, n_rows))

    def of(self, config: ColumnConfig, fold: int = FULL) -> Trainer:
        """The trainer whose view and rows leave out this fold. It still scores every row."""
        key, room = (config, fold), self.room or self.resources.memory
        with self._lock:
            if key in self._kept:
                self._kept.move_to_end(key)
                return self._kept[key]
            twins = [t for (c, f), t in self._kept.items() if (c.view, f) == (config.view, fold)]
        trainer = self._made(config, fold, twins)
        del twins  # One may be about to give up its Gram matrix.
        with self._lock:
            self._kept[key] = trainer
            while len(self._kept) > 1 and len(self._kept) * self.bytes_each > room:
                self._kept.popitem(last=False)
        if self.for_many_columns:
            trainer.prepare()
        return trainer

    def for_each(
        self, work: Callable[[Task], Result], tasks: Sequence[Task], n_trainers: int = 1
    ) -> list[Result]:
        """Side by side if there is room for the trainers in use. A task has up to `n_trainers`."""
        n_threads = self.resources.n_threads
        in_use = min(n_threads, len(tasks)) * min(n_threads, n_trainers)
        has_room = in_use * self.bytes_each <= (self.room or self.resources.memory)
        return list(thread_map(work, tasks, n_threads if has_room else 1))

    def bank(self, trainer: Trainer, models: list[Any]) -> Bank:
        """The trainer's columns, as the model will have them."""
        if not self.is_int8:
            return trainer.bank(models)
        return rounded_bank(trainer.bank(models), np.asarray(trainer.data.X.mean(axis=0)).ravel())

    def designer(self, config: ColumnConfig) -> Designer:
        """Makes designs from these rows, with this config's learner in the standard view."""
        estimator = configured(self.estimator, config, self.data)
        estimator = estimator if config.view == STANDARD else self.estimator

        def new_trainer(rows: TrainingSet) -> Trainer:
            if rows is self.data and config.view == STANDARD:
                return self.of(config)
            return self.new_trainer(estimator, rows, self.resources, self.seed)

        return Designer(self.data, new_trainer, self.seed)

    def _made(self, config: ColumnConfig, fold: int, twins: list[Trainer]) -> Trainer:
        """The twins have the same view and fold."""
        X = twins[0].data.X if twins else self.views.get(config.view, fold)(self.data.X)
        data = replace(self.data, X=X)
        if fold != FULL:
            data = data.without(self.folds == fold)
        estimator = configured(self.estimator, config, data)
        resources = replace(self.resources, is_for_fold=fold != FULL)
        trainer = self.new_trainer(estimator, data, resources, self.seed)
        for twin in twins:
            trainer.borrow(twin)
        if self.spec in SPECS.values():  # Only our own learners' fits are plain arrays.
            trainer.recipe = repr((type(estimator), estimator.get_params(), self.seed))
        return trainer
