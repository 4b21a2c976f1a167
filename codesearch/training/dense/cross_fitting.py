"""The trainers of a training set's configs and folds, and the held-out margins that they give."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from codesearch.codes.matrix import ColumnConfig
from codesearch.core.arrays import Array
from codesearch.core.names import STANDARD
from codesearch.core.threads import thread_map
from codesearch.learners.catalog import SPECS, TrainerMaker, configured, spec_of, trainer_for
from codesearch.learners.spec import LearnerSpec
from codesearch.learners.trainer import Bank, Fits, Resources, Trainer, TrainingSet
from codesearch.learners.views.fold_views import FULL, FoldViews
from codesearch.learners.views.view import BaseView
from codesearch.model.dense.rounding import rounded_bank
from codesearch.training.dense.designs import Designer

Task = TypeVar("Task")
Result = TypeVar("Result")
_SCORED_ROWS = 400  # at a time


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


@dataclass
class CrossFit:
    """Some columns of one config, each fitted without each fold."""

    margins: Array  # columns × rows, each row by the fit without its fold
    n_support: Array  # each column's support vectors on all rows, or as the folds suggest
    banks: dict[int, Bank] = field(default_factory=dict)  # by fold, where a decoder needs them


def cross_fit(
    trainers: Trainers,
    config: ColumnConfig,
    signs: Array,
    take_full: Callable[[Fits], None] | None = None,
) -> CrossFit:
    """`take_full` asks for the fit on all rows too, and gets each batch of it in turn.

    A search's trainers give every row a margin straight from the solver, and a row that is never
    held out gets a training margin. Others score the held-out rows alone, with the very bank that
    a model would have. A row is scored by its fold's fit in every column, also those that ignore
    its class: with the full fit there, a decoder could read the class from which fit answered.
    """
    folds, is_search = trainers.fold_numbers, trainers.for_many_columns
    rows = np.flatnonzero((trainers.folds >= 0) | is_search)
    owners = np.where(trainers.folds < 0, (folds or [FULL])[-1], trainers.folds)[rows]
    result = CrossFit(np.empty((len(signs), len(rows)), np.float32), np.zeros(len(signs)))
    # In the standard view, the folds start from the full fit, on one Gram matrix.
    is_warm = config.view == STANDARD and bool(is_search or take_full or len(folds) > 1)

    def score(trainer: Trainer, fold: int, models: list[Any]) -> None:
        bank, places = trainers.bank(trainer, models), np.flatnonzero(owners == fold)
        chunks = np.array_split(rows[places], max(1, len(places) // _SCORED_ROWS))
        parts = thread_map(lambda own: bank.margins(trainer.data.X[own]), chunks, n_threads)
        result.margins[:, places] = np.hstack(list(parts))
        if trainers.keeps_fold_banks:
            result.banks[fold] = bank

    def fit(fold: int) -> Array:
        trainer, done, counts = trainers.of(config, fold), 0, []
        # Each fold that this pass scores, with the place of its fit among the batch's.
        fits_of = {
            one: (one + 1) * is_warm for one in np.unique(owners).tolist() if is_warm or one == fold
        }
        models: dict[int, list[Any]] = {one: [] for one in fits_of if not is_search}
        for fits in trainer.train_all(signs, trainers.folds if is_warm else None, is_search):
            batch = slice(done, done := done + len(fits.signs))
            counts.append(np.count_nonzero(fits.duals, axis=1))
            if fold == FULL and take_full:
                take_full(fits)
            for one, place in fits_of.items():
                if is_search:
                    result.margins[batch, owners == one] = fits.outputs[place][:, owners == one]
                else:
                    models[one] += fits.models[place]
        list(thread_map(lambda one: score(trainer, one, models[one]), list(models), n_threads))
        return np.concatenate(counts)

    n_threads, counted = trainers.resources.n_threads, [FULL] if is_warm or not folds else folds
    passes = counted + [FULL] * (take_full is not None and FULL not in counted)
    counts = trainers.for_each(fit, passes)[: len(counted)]
    result.n_support = np.sum(counts, axis=0) / max(1, len(counted) - 1)
    return result
