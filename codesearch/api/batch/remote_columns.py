"""Trains one search's new columns, or its blocks, on a Dask cluster, with the same bits as here."""

import uuid
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Lock
from typing import Any

import numpy as np

from codesearch.api.batch.cluster import connected
from codesearch.core import stopping
from codesearch.core.arrays import Array
from codesearch.core.threads import serial_blas
from codesearch.learners.catalog import trainer_for
from codesearch.learners.trainer import Bank, Fits, Resources, Trainer, TrainingSet
from codesearch.training.method import Workers
from codesearch.training.routed.blocks import BlockJob, BlockOutputs, JobRunner

_KEPT_TRAINERS = 16  # A search has one for each view and fold.
_trainers: OrderedDict[str, Trainer] = OrderedDict()  # on a worker, each with its Gram matrix
_trainers_lock = Lock()


@contextmanager
def workers_on(address: str | None) -> Iterator[Workers]:
    """The cluster, for a search's columns and for blocks; without one, this machine."""
    if address is None:
        yield Workers()
        return
    with connected(address) as client:

        def new_trainer(
            estimator: Any, data: TrainingSet, resources: Resources, seed: int
        ) -> Trainer:
            local = trainer_for(estimator, data, resources, seed)
            recipe = (estimator, data, replace(resources, n_threads=1), seed)
            return _RemoteTrainer(local, client, recipe) if resources.screening else local

        def run(job: BlockJob) -> BlockOutputs:
            # The scheduler keeps the job, and gives it to another worker if its own is lost.
            return _result_of(client.submit(job, pure=False))

        yield Workers(new_trainer, JobRunner(2 * max(1, sum(client.nthreads().values())), run))


def _result_of(future: Any) -> Any:
    while not future.done():
        stopping.check()
        with suppress(TimeoutError):
            future.exception(timeout=0.5)
    return future.result()


class _RemoteTrainer(Trainer):
    def __init__(self, local: Trainer, client: Any, recipe: tuple[Any, ...]) -> None:
        super().__init__(local.data, local.resources)
        self.support, self.C, self.vector_cost = local.support, local.C, local.vector_cost
        self._local, self._client, self._name = local, client, uuid.uuid4().hex
        # A task's result, unlike scattered data, is made again if its worker is lost.
        self._recipe = client.submit(_Recipe(recipe), pure=False)
        self._is_prepared = False

    @property
    def kappa(self) -> float:
        return self._local.kappa

    def prepare(self, signs: Array | None = None) -> None:
        self._is_prepared |= signs is None

    def train(self, signs: Array, folds: Array | None = None, scored: bool = True) -> Fits:
        return self._local.train(signs, folds, scored)

    def bank(self, models: Sequence[Any]) -> Bank:
        return self._local.bank(models)

    def train_all(
        self, signs: Array, folds: Array | None = None, scored: bool = True
    ) -> Iterator[Fits]:
        if not self._is_prepared:  # These are a design's few columns, not a search's.
            yield from self._local.train_all(signs, folds, scored)
            return
        n_batches = min(len(signs), 2 * max(1, sum(self._client.nthreads().values())))
        futures = [
            self._client.submit(_train, self._name, self._recipe, batch, folds, scored, pure=False)
            for batch in np.array_split(signs, n_batches)
        ]
        yield from map(_result_of, futures)


class _Recipe:
    """Calling it gives itself, so that Dask ships it once and never looks inside."""

    def __init__(self, arguments: tuple[Any, ...]) -> None:
        self.arguments = arguments

    def __call__(self) -> "_Recipe":
        return self


def _train(name: str, recipe: _Recipe, signs: Array, folds: Array | None, scored: bool) -> Fits:
    with serial_blas():
        with _trainers_lock:
            if name not in _trainers:
                _trainers[name] = trainer_for(*recipe.arguments)
                _trainers[name].prepare()
            trainer = _trainers[name]
            while len(_trainers) > _KEPT_TRAINERS:
                _trainers.popitem(last=False)
        return trainer.train(signs.copy(), folds, scored)
