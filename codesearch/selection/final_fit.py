"""Fits a code on all rows or, against a deadline, on as many as there is time for."""

import math
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from codesearch.core import stopping
from codesearch.core.stopping import OutOfTime, until
from codesearch.model.fitting import Recipe, fit_model, traced
from codesearch.model.model import Model
from codesearch.model.rounding import rounded
from codesearch.model.trainers import Trainers
from codesearch.model.training import train_code
from codesearch.selection.rivals import NamedCode
from codesearch.selection.run_data import RunData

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
    trainers.views.fitted = checked.model.views
    trained = train_code(trainers, named.code)
    support = trained.support and trained.support.for_given_rows(samples.distinct)
    model = replace(checked.model, blocks=trained.blocks, support=support)
    return replace(checked, model=traced(model, samples), converged=trained.converged)
