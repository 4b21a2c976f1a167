"""Fits a chosen code again: on all rows, on as many as there is time for, or without some."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from codesearch.core import progress, stopping
from codesearch.core.arrays import Array, Rows
from codesearch.core.stopping import OutOfTime, until
from codesearch.learners.catalog import trainer_for
from codesearch.learners.views.fold_views import FoldViews
from codesearch.model.answers import Answers
from codesearch.model.dense.rounding import rounded
from codesearch.model.dense.scorer import dense_scorer
from codesearch.model.model import Model, with_scorer
from codesearch.training.dense.columns import train_code
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.fitting import Recipe, fit_model, traced
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import ValidatedCode
from codesearch.training.importances import error_rises, rows_to_shuffle
from codesearch.training.recording import Refit

_QUICK_FIT = 2  # A first fit on up to so many times the search's rows is never cut short.
_LEAST_GROWTH, _BLIND_GROWTH, _MOST_GROWTH = 1.3, 2.0, 8.0  # in rows, from one fit to the next
_PLANNED_SHARE = 0.8  # of the time that is left


@dataclass(frozen=True)
class Fitted:
    """A model, and what its fit tells of the next."""

    model: Model
    converged: bool
    n_rows: int
    seconds: float | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FinalFit:
    """Of one code with one decoder."""

    data: RunData
    named: NamedCode
    decoder: Any
    loss: Any

    def by(self, deadline: float, known: Fitted | None = None) -> Fitted:
        """Each fit is larger than the last, and its time tells how large the next can be."""
        n_all, fewest = len(self.data.samples.data), len(self.data.searched)
        if deadline == math.inf or n_all <= (known.n_rows if known else _QUICK_FIT * fewest):
            return self._on(n_all)
        fitted = known or self._on(fewest)
        with suppress(OutOfTime), until(deadline):
            while fitted.n_rows < n_all:
                stopping.check()
                n_rows = min(n_all, int(fitted.n_rows * self._growth(fitted, deadline)))
                if n_rows < min(n_all, _LEAST_GROWTH * fitted.n_rows):
                    break
                fitted = self._on(n_rows)
        late = (
            f"There was no time to train on all {n_all:,} rows, so the model learned from "
            f"{fitted.n_rows:,}. Give the run more time for a better one."
        )
        return replace(fitted, warnings=[late] * (fitted.n_rows < n_all))

    def _growth(self, last: Fitted, deadline: float) -> float:
        if not last.seconds:
            return _BLIND_GROWTH
        longer = _PLANNED_SHARE * max(0.0, deadline - time.monotonic()) / last.seconds
        return min(_MOST_GROWTH, longer ** (1 / self.named.learner.spec.time_growth))

    def _on(self, n_rows: int) -> Fitted:
        settings, named, started = self.data.plan.settings, self.named, time.monotonic()
        rest = self.data.metric.costs, settings.resources(), settings.random_state
        recipe = Recipe(
            named.learner.estimator, named.code, self.decoder, self.loss, *rest, named.learner.views
        )
        model, converged = fit_model(self.data.samples, recipe, most_rows=n_rows)
        model = rounded(model) if settings.int8 else model
        return Fitted(model, converged, n_rows, time.monotonic() - started)


def merged_fit(data: RunData, named: NamedCode, checked: Fitted) -> Fitted:
    """Train a model of all observations again with each row's copies merged, for fewer vectors.

    It is the same machine, so its views and its decoder stay.
    """
    settings, samples, learner = data.plan.settings, data.samples, named.learner
    rest = learner.estimator, settings.resources(), settings.random_state, learner.views
    trainers = replace(Trainers.on(samples.data, None, *rest), is_int8=settings.int8)
    trainers.views.fitted = dense_scorer(checked.model).views
    trained = train_code(trainers, named.code)
    support = trained.support and trained.support.for_given_rows(samples.distinct)
    model = with_scorer(checked.model, column_sets=trained.column_sets, support=support)
    return replace(checked, model=traced(model, samples), converged=trained.converged)


def refit_of(data: RunData, one: ValidatedCode) -> Refit | None:
    """None for columns that are not trained by their code alone, such as refitted ones."""

    def without(rows: Array) -> Callable[[Rows], Answers]:
        kept = data.sample.subset(np.flatnonzero(~np.isin(data.origins, rows)))
        whole = data.sample_trainers(one.named.learner)
        views = FoldViews(kept, np.full(len(kept), -1), whole.seed, whole.views.available, False)
        return _trained(data, one, replace(whole, data=kept, views=views)).scorer.answers

    return without if _is_plain(one) else None


def _is_plain(one: ValidatedCode) -> bool:
    return one.fit_on_all_rows is None and one.named.code.centres is None


def _trained(data: RunData, one: ValidatedCode, trainers: Trainers) -> Model:
    trainers = replace(trainers, folds=np.full(len(trainers.data), -1), new_trainer=trainer_for)
    return data.model_of(train_code(trainers, one.named.code).column_sets, one.result.decoding)


def rises_of(data: RunData, winner: ValidatedCode) -> Array | None:
    """The rise in the error for each shuffled column, by a fit without the check rows."""
    has_unseen = data.is_check.any() and not data.is_check[data.searched].any()
    if not (_is_plain(winner) and has_unseen and rows_to_shuffle(data.samples.preprocessor)):
        return None
    with progress.step("Shuffling each feature"):
        settings, trainers = data.plan.settings, data.search_trainers(winner.named.learner)
        model = _trained(data, winner, trainers)
        return error_rises(
            lambda X: model.scorer.answers(X).predicted,
            data.sample,
            None if (table := data.samples.table) is None else table.iloc[data.origins],
            np.flatnonzero(data.is_check),
            np.random.default_rng([settings.random_state, 22]),
            trainers.resources.n_threads,
        )
