"""Fits a code on all rows or, against a deadline, on as many as there is time for."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from codesearch.core import stopping
from codesearch.core.stopping import OutOfTime, until
from codesearch.data.folds import stratified_sample
from codesearch.decoders.decoding import calibrated
from codesearch.decoders.registry import decoder_for
from codesearch.model.fitting import Recipe, decoder_folds, fit_model
from codesearch.model.model import Model
from codesearch.model.rounding import rounded
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code
from codesearch.selection.entry import Entry
from codesearch.selection.job import Job

_QUICK_FIT = 2  # A first fit on up to so many times the search's rows is never cut short.
_LEAST_GROWTH, _BLIND_GROWTH, _MOST_GROWTH = 1.3, 2.0, 8.0  # in rows, from one fit to the next
_PLANNED_SHARE = 0.8  # of the time that is left


class Fitted(NamedTuple):
    """A model, and what its fit tells of the next."""

    model: Model
    converged: bool
    n_rows: int
    seconds: float | None = None


@dataclass(frozen=True)
class FinalFit:
    """Of one code with one decoder."""

    job: Job
    entry: Entry
    decoder: Any
    loss: Any

    def by(self, deadline: float, known: Fitted | None = None) -> Fitted:
        """Each fit is larger than the last, and its time tells how large the next can be."""
        job, n_all, fewest = self.job, len(self.job.samples.data), len(self.job.rows.searched)
        is_quick = n_all <= (_QUICK_FIT * fewest if known is None else known.n_rows)
        if deadline == math.inf or is_quick:
            return self._on(n_all)
        fitted = known or self._on(fewest)
        with suppress(OutOfTime), until(deadline):
            while fitted.n_rows < n_all:
                stopping.check()
                n_rows = min(n_all, int(fitted.n_rows * self._growth(fitted, deadline)))
                if n_rows < min(n_all, _LEAST_GROWTH * fitted.n_rows):
                    break
                fitted = self._on(n_rows)
        if fitted.n_rows < n_all:
            job.remarks.warn(
                f"There was no time to train on all {n_all:,} rows, so the model learned from "
                f"{fitted.n_rows:,}. Give the run more time for a better one."
            )
        return fitted

    def _growth(self, last: Fitted, deadline: float) -> float:
        if not last.seconds:
            return _BLIND_GROWTH
        longer = _PLANNED_SHARE * max(0.0, deadline - time.monotonic()) / last.seconds
        return min(_MOST_GROWTH, longer ** (1 / self.entry.learner.spec.time_growth))

    def _on(self, n_rows: int) -> Fitted:
        job, settings, started = self.job, self.job.settings, time.monotonic()
        recipe = Recipe(
            self.entry.learner.estimator, self.entry.code, self.decoder, self.loss,
            job.metric.costs, settings.resources(), settings.random_state,
        )  # fmt: skip
        if n_rows < len(job.samples.data):
            model, converged = self._on_sample(recipe, n_rows)
        else:
            model, converged = fit_model(job.samples, recipe)
        model = rounded(model) if settings.int8 else model
        return Fitted(model, converged, n_rows, time.monotonic() - started)

    def _on_sample(self, recipe: Recipe, n_rows: int) -> tuple[Model, bool]:
        """Its support vectors are not traced to the user's rows, so it has no δ."""
        samples, code, seed = self.job.samples, self.entry.code, recipe.seed
        data, decoder = samples.observations()[0], decoder_for(code, self.decoder, self.loss)
        rows = stratified_sample(data.codewords, n_rows, np.random.default_rng([seed, 12]))
        data, groups = data.subset(rows), None if samples.groups is None else samples.groups[rows]
        groups = groups if groups is not None and np.ptp(groups) else None
        folds = decoder_folds(data.codewords, decoder.training_rows(), groups, seed)
        trainers = Trainers.on(data, folds, recipe.estimator, recipe.resources, seed)
        trained = train_code(trainers, code, f"Training on {n_rows:,} rows")
        decoding, _ = calibrated(decoder, trained.held_out, recipe.costs)
        model = replace(self.job.model_of(trained.blocks, decoding), is_int8=False)
        return model, trained.converged
