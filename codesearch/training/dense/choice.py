"""Fits the winner on all rows, and checks that it is the model that was validated."""

import math
import time
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.learners.trainer import warn_unconverged
from codesearch.model.model import Model, with_scorer
from codesearch.objectives.metrics import column_errors, mean_and_error
from codesearch.training.dense import ranking
from codesearch.training.dense.budget import overrun
from codesearch.training.dense.final_fit import FinalFit, Fitted, merged_fit, refit_of, rises_of
from codesearch.training.dense.fitting import traced, with_profile
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import ValidatedCode
from codesearch.training.judge import BaselineRows
from codesearch.training.method import Contest, Finalist
from codesearch.training.recording import Refit

_GUARD_ROWS = 2000
# A model is broken if its own training rows go wrong so much more often than held-out ones did.
_GUARD_ERRORS, _GUARD_MARGIN = 3.0, 0.03  # standard errors, and a share of the rows on top
_TOO_LATE = (
    "There was no time to refit on all rows, so the model is the brief one that was checked. "
    "Give the run more time for a better one."
)


def choose_model(data: RunData, codes: list[ValidatedCode], deadline: float) -> Contest | None:
    """The best code that holds up on all rows, beside its rivals; None if none does."""
    models, passed_over = _FinalModels(data, deadline), list[ValidatedCode]()
    while order := ranking.rank_finalists(data, [one for one in codes if one not in passed_over]):
        if models.holds_up(winner := order[0]):
            break
        passed_over.append(winner)
    else:
        return None

    def finalist(one: ValidatedCode, model: Model) -> Finalist:
        if model.profile is None and one.named.is_searched:  # It may be saved and used.
            model = models.profiled(one, model)
        figures = _description(one, model) | {
            "chosen": one is winner,
            "fits_limits": ranking.fits_limits(one, data),
            "passed_over": one in passed_over,
        }
        # Where no choice is made on the rows, a code may be judged on all that it never saw.
        rows = (one.is_check if data.plan.can_choose else one.is_unseen) | data.is_lone
        return Finalist(figures, model, one.named.learner.estimator, one.answers(data), rows)

    best: dict[tuple[str, str], ValidatedCode] = {}  # each code, with its best decoder
    for one in order + ranking.by_score(codes):
        best.setdefault((one.named.name, one.named.learner.name), one)
    rivals = [finalist(one, models.validated(one)) for one in best.values() if one is not winner]
    contest = _contest(data, finalist(winner, models.final(winner)))
    if any(len(one.named.terms or ()) > 1 for one in order):
        points = filter(models.holds_up, ranking.front_of(order, data.plan))
        contest.front = [finalist(one, models.final(one)) for one in points]
    if not models.converged:
        warn_unconverged()
    held_out, code, rows = winner.trained.held_out, winner.named.code, contest.winner.is_judged
    if code.centres is None:
        signs = code.signs[:, held_out.classes[rows]]
        contest.column_errors = column_errors(signs, held_out.margins[:, rows])
    return replace(
        contest,
        rivals=rivals,
        baseline_rows=_baseline_rows(data, rows),
        rises=partial(rises_of, data, winner),
        optimism=ranking.optimism(data, order),
        measure=data.metric.choice_title,
        warnings=models.warnings,
    )


def fit_unchecked(data: RunData, codes: list[NamedCode], deadline: float) -> Contest:
    """The best of these codes by its objective, without any comparison."""
    settings, best = data.plan.settings, min(codes, key=lambda one: one.terms or (math.inf,))
    fitted = FinalFit(data, best, settings.first_decoder, settings.usual_loss).by(deadline)
    if excess := overrun(fitted.model, settings):
        raise InputError(
            f"No model was found within {excess}. Raise the limit, or ask for a smaller model: "
            "the linear or hmlsvm learner, fewer columns or features, or int8."
        )
    if best.code.n_columns > (settings.n_columns or settings.max_columns or math.inf):
        raise InputError(f"The code has {best.code.n_columns} columns. Raise the limit on them.")
    if not fitted.converged:
        warn_unconverged()
    figures = {"code": best.name, "learner": best.learner.name}
    winner = Finalist(figures, fitted.model, best.learner.estimator)
    return replace(_contest(data, winner), warnings=fitted.warnings)


@dataclass
class _FinalModels:
    data: RunData
    deadline: float
    converged: bool = True
    warnings: list[str] = field(default_factory=list)
    _known: dict[ValidatedCode, Model] = field(default_factory=dict)

    def validated(self, one: ValidatedCode) -> Model:
        """The model as it was trained on the sample."""
        support = None if self.data.is_sampled else one.trained.support
        support = support and support.for_given_rows(self.data.samples.distinct)
        more = {"support": support, "is_distilled": one.fit_on_all_rows is not None}
        return self.data.model_of(one.trained.column_sets, one.result.decoding, **more)

    def final(self, one: ValidatedCode) -> Model:
        """The model of all rows."""
        if one not in self._known:
            fitted = self._fit(
                one, Fitted(self.validated(one), one.trained.converged, len(self.data.sample))
            )
            model, n_all = fitted.model, len(self.data.samples.data)
            # A refit's own held-out rows are fewer, but tell more if the sample was smaller.
            if model.profile is None or len(self.data.sample) >= n_all:
                if model.profile is not None:  # Its thresholds need the finalist's temperature.
                    model = with_scorer(model, decoding=one.result.decoding)
                is_late = time.monotonic() > self.deadline
                model = self.profiled(one, model, None if is_late else refit_of(self.data, one))
            self._known[one], self.converged = model, self.converged and fitted.converged
            self.warnings += fitted.warnings
        return self._known[one]

    def profiled(self, one: ValidatedCode, model: Model, refit: Refit | None = None) -> Model:
        """With the finalist's answers on the rows that did not shape it."""
        data = self.data
        rows = one.is_unseen | data.is_lone | (one.named.code.column_weights is not None)
        folds, seed = data.folds[data.is_held_out][rows], data.plan.settings.random_state
        return with_profile(model, one.answers(data)[rows], folds, seed, refit)

    def holds_up(self, one: ValidatedCode) -> bool:
        """Whether the final model is within the limits, and does about as well as estimated."""
        model, rows, is_unseen = self.final(one), self.data.samples.data, one.is_unseen
        if (excess := overrun(model, self.data.plan.settings)) or not is_unseen.any():
            return not excess
        held_out, own = one.trained.held_out, slice(None, None, -(-len(rows) // _GUARD_ROWS))
        is_wrong = one.result.predicted != held_out.classes
        estimate, spread = mean_and_error(is_wrong[is_unseen], held_out.weights[is_unseen])
        is_wrong = model.scorer.answers(rows.X[own]).predicted != rows.codewords[own]
        error, own_spread = mean_and_error(is_wrong, rows.weights[own])
        if error <= estimate + _GUARD_ERRORS * math.hypot(spread, own_spread) + _GUARD_MARGIN:
            return True
        self.warnings.append(
            f"The {one.named.name} code with the {one.decoder.name} decoder was passed over for "
            f"the next best: its final model gets {error:.1%} of its own training rows wrong, "
            f"though cross-validation gave {estimate:.1%}."
        )
        return False

    def _fit(self, one: ValidatedCode, checked: Fitted) -> Fitted:
        data, settings = self.data, self.data.plan.settings
        if one.fit_on_all_rows is not None:
            try:
                with until(self.deadline):
                    return replace(checked, model=one.fit_on_all_rows())
            except OutOfTime:
                return replace(checked, warnings=[_TOO_LATE])
        if not data.is_sampled:
            return replace(checked, model=traced(checked.model, data.samples))
        if (
            len(data.sample) == len(data.samples.observations.rows)
            and one.named.code.centres is None
        ):
            return merged_fit(data, one.named, checked)
        decoder, loss = settings.decoder or one.decoder.name, settings.loss or one.decoder.loss
        return FinalFit(data, one.named, decoder, loss).by(self.deadline, checked)


def _contest(data: RunData, winner: Finalist) -> Contest:
    return Contest(winner, (len(data.sample), len(data.searched)))


def _baseline_rows(data: RunData, is_judged: Array) -> BaselineRows:
    samples, places = data.samples, np.flatnonzero(data.is_held_out)[is_judged]
    copies = data.sample.weights * (samples.copies / samples.data.weights)[data.origins]
    folds = data.folds, data.folds[places]
    return BaselineRows(replace(data.scaled or data.sample, weights=copies), places, folds, folds)


def _description(one: ValidatedCode, model: Model) -> dict[str, Any]:
    """The figures that do not depend on any held-out row."""
    code, support = one.named.code, one.trained.support
    return {
        "code": one.named.name,
        "learner": one.named.learner.name,
        "decoder": one.decoder.name,
        "n_columns": code.n_columns,
        "is_pooled": code.column_weights is not None,
        "views": dict(Counter(config.view for config in code.column_configs).most_common()),
        "min_distance": int(min_distance(usable_columns(code.signs).T, code.row_classes)),
        "cost": None if math.isnan(one.cost) else round(model.scorer.cost),
        "n_support_vectors": support and int(np.count_nonzero(support.row_counts)),
        "delta": support and support.delta,
        "terms": None if one.named.terms is None else list(one.named.terms),
        "delta_kind": support and support.kind,
    }
