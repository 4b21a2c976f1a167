"""Fits the winner on all rows, and checks that it is the model that was validated."""

import math
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from codesearch.api.classifier import ECOCClassifier, classifier_of
from codesearch.codes.distances import min_distance
from codesearch.codes.matrix import usable_columns
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.exporting.program import size_of
from codesearch.model.decisions.deciding import experience_of
from codesearch.model.decisions.lookups import Lookups
from codesearch.model.dense.columns import margins_of
from codesearch.model.model import Model
from codesearch.objectives.metrics import column_errors, mean_and_error
from codesearch.training.dense import ranking
from codesearch.training.dense.budget import overrun
from codesearch.training.dense.final_fit import FinalFit, Fitted, merged_fit, refit_of, rises_of
from codesearch.training.dense.fitting import traced, with_experience
from codesearch.training.dense.ranking import by_score, fits_limits
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.validation import Finalist
from codesearch.training.judge import Judge
from codesearch.training.recording import Refit
from codesearch.training.result import Choice, Rated, Validation

_GUARD_ROWS = 2000
# A model is broken if its own training rows go wrong so much more often than held-out ones did.
_GUARD_ERRORS, _GUARD_MARGIN = 3.0, 0.03  # standard errors, and a share of the rows on top
_TOO_LATE = (
    "There was no time to refit on all rows, so the model is the brief one that was checked. "
    "Give the run more time for a better one."
)


@dataclass(frozen=True)
class Scoreboard:
    """All finalists are judged with the winner's lookups, and with the `optimism` of the choice."""

    data: RunData
    winner: Finalist
    lookups: Lookups
    optimism: float
    passed_over: list[Finalist]  # whose models of all rows did not hold up
    _judges: dict[tuple[Finalist, bytes], Judge] = field(default_factory=dict)

    def one_for_each_code(self, finalists: list[Finalist], order: list[Finalist]) -> list[Finalist]:
        """Each code with its best decoder, the winner first. Of a front, only the best is kept."""
        best: dict[tuple[str, str], Finalist] = {}
        for one in order + by_score(finalists):
            best.setdefault((one.named.name, one.named.learner.name), one)
        winner, *others = best.values()
        return [
            winner,
            *sorted(others, key=lambda one: self._judge(one).score()["check_score"] or 0),
        ]

    def line(self, one: Finalist) -> dict[str, Any]:
        """All that the table shows of one finalist."""
        shared = self._rows(one) & self._rows(self.winner)
        return {
            **_description(one),
            "chosen": one is self.winner,
            "fits_limits": fits_limits(one, self.data),
            "passed_over": one in self.passed_over,
            **self._judge(one).score(),
            **self._judge(one, shared).gap(self._judge(self.winner, shared)),
            "terms": None if one.named.terms is None else list(one.named.terms),
        }

    def validation(self) -> Validation | None:
        """More about the winner; None if no row could be held out."""
        data, winner, rows = self.data, self.winner, self._rows(self.winner)
        held_out, code, errors = winner.trained.held_out, winner.named.code, None
        if code.centres is None and not data.plan.settings.device:
            errors = column_errors(code.signs[:, held_out.classes[rows]], held_out.margins[:, rows])
        every = self._judge(winner, np.ones_like(rows)).checked
        return self._judge(winner).validation(
            every, data.plan.can_choose, data.metric.choice_title, errors
        )

    def baselines(self) -> dict[str, Any] | None:
        """On the winner's rows and folds."""
        data, samples = self.data, self.data.samples
        copies = data.sample.weights * (samples.copies / samples.data.weights)[data.origins]
        places = np.flatnonzero(data.is_held_out)[self._rows(self.winner)]
        sample, folds = (
            replace(data.scaled or data.sample, weights=copies),
            (data.folds, data.folds[places]),
        )
        return self._judge(self.winner).baselines(
            sample, places, folds, folds, data.plan.settings.random_state
        )

    def _rows(self, one: Finalist) -> Array:
        """Where no choice is made on the rows, a code may be judged on all that it never saw."""
        return (one.is_check if self.data.plan.can_choose else one.is_unseen) | self.data.is_lone

    def _judge(self, one: Finalist, rows: Array | None = None) -> Judge:
        rows = self._rows(one) if rows is None else rows
        if (key := (one, rows.tobytes())) not in self._judges:
            checked = replace(one.answers(self.data), lookups=self.lookups)[rows]
            self._judges[key] = Judge(checked, self.data.metric, self.optimism)
        return self._judges[key]


def _description(one: Finalist) -> dict[str, Any]:
    """The figures that do not depend on any held-out row."""
    code, support = one.named.code, one.trained.support
    return {
        "code": one.named.name,
        "learner": one.named.learner.name,
        "decoder": one.decoder.name,
        "n_columns": code.n_columns,
        "n_ridge_columns": sum(config.is_ridge for config in code.column_configs),
        "is_pooled": code.column_weights is not None,
        "views": dict(Counter(config.view for config in code.column_configs).most_common()),
        "min_distance": int(min_distance(usable_columns(code.signs).T, code.row_classes)),
        "cost": None if math.isnan(one.cost) else round(one.cost),
        "n_support_vectors": support and int(np.count_nonzero(support.row_counts)),
        "delta": support and support.delta,
        "delta_kind": support and support.kind,
    }


def choose_model(data: RunData, finalists: list[Finalist], deadline: float) -> Choice | None:
    """The best that holds up on all rows, beside its rivals; None if none does."""
    models, passed_over = _FinalModels(data, deadline), list[Finalist]()
    while order := ranking.rank_finalists(
        data, [one for one in finalists if one not in passed_over]
    ):
        if models.holds_up(winner := order[0]):
            break
        passed_over.append(winner)
    else:
        return None
    lookups = experience_of(final := models.final(winner)).lookups
    assert lookups is not None
    board = Scoreboard(data, winner, lookups, ranking.optimism(data, order), passed_over)

    def rated(one: Finalist, model: Model) -> Rated:
        figures = board.line(one)
        if model.experience is None and one.named.is_searched:  # It may be saved and used.
            model = models.experienced(one, model)
        own = {"cost": figures["cost"] and round(model.cost), "size": size_of(model)}
        return Rated(_classifier(data, one.named, model), figures | own)

    baselines = None
    with suppress(OutOfTime), until(deadline):
        baselines = board.baselines()
        final = replace(final, rises=rises_of(data, winner))
    lines = [
        rated(one, final if one is winner else models.validated(one))
        for one in board.one_for_each_code(finalists, order)
    ]
    front = []
    if any(len(one.named.terms or ()) > 1 for one in order):
        points = filter(models.holds_up, ranking.front_of(order, data.plan))
        front = [rated(one, models.final(one)) for one in points]
    own_first = sorted(lines, key=lambda line: line.figures["learner"] != winner.named.learner.name)
    return Choice(
        classifier=cast(ECOCClassifier, lines[0].classifier),
        code=winner.named.name,
        learner=winner.named.learner.name,
        converged=models.converged,
        warnings=models.warnings,
        searched=next(
            (one.classifier for one in own_first if one.figures["code"] == "searched"), None
        ),
        comparison=lines,
        front=front,
        validation=board.validation(),
        baselines=baselines,
    )


def fit_unchecked(data: RunData, codes: list[NamedCode], deadline: float) -> Choice:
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
    classifier = _classifier(data, best, fitted.model)
    searched = classifier if best.is_searched else None
    return Choice(
        classifier, best.name, best.learner.name, fitted.converged, fitted.warnings, searched
    )


@dataclass
class _FinalModels:
    data: RunData
    deadline: float
    converged: bool = True
    warnings: list[str] = field(default_factory=list)
    _known: dict[Finalist, Model] = field(default_factory=dict)

    def validated(self, one: Finalist) -> Model:
        """The model as it was trained on the sample."""
        support = None if self.data.is_sampled else one.trained.support
        support = support and support.for_given_rows(self.data.samples.distinct)
        return replace(self.data.model_of(one.trained.blocks, one.result.decoding), support=support)

    def final(self, one: Finalist) -> Model:
        """The model of all rows."""
        if one not in self._known:
            fitted = self._fit(
                one, Fitted(self.validated(one), one.trained.converged, len(self.data.sample))
            )
            model, n_all = fitted.model, len(self.data.samples.data)
            # A refit's own held-out rows are fewer, but tell more if the sample was smaller.
            if model.experience is None or len(self.data.sample) >= n_all:
                if model.experience is not None:  # Its thresholds need the finalist's temperature.
                    model = replace(model, decoding=one.result.decoding)
                is_late = time.monotonic() > self.deadline
                model = self.experienced(one, model, None if is_late else refit_of(self.data, one))
            self._known[one], self.converged = model, self.converged and fitted.converged
            self.warnings += fitted.warnings
        return self._known[one]

    def experienced(self, one: Finalist, model: Model, refit: Refit | None = None) -> Model:
        """With the finalist's answers on the rows that did not shape it."""
        data = self.data
        rows = one.is_unseen | data.is_lone | (one.named.code.column_weights is not None)
        folds, seed = data.folds[data.is_held_out][rows], data.plan.settings.random_state
        return with_experience(model, one.answers(data)[rows], folds, seed, refit)

    def holds_up(self, one: Finalist) -> bool:
        """Whether the final model is within the limits, and does about as well as estimated."""
        model, rows, is_unseen = self.final(one), self.data.samples.data, one.is_unseen
        if (excess := overrun(model, self.data.plan.settings)) or not is_unseen.any():
            return not excess
        held_out, own = one.trained.held_out, slice(None, None, -(-len(rows) // _GUARD_ROWS))
        is_wrong = one.result.predicted != held_out.classes
        estimate, spread = mean_and_error(is_wrong[is_unseen], held_out.weights[is_unseen])
        losses = model.decoding.losses(margins_of(model.blocks, rows.X[own]))
        is_wrong = model.decoding.predicted(losses) != rows.codewords[own]
        error, own_spread = mean_and_error(is_wrong, rows.weights[own])
        if error <= estimate + _GUARD_ERRORS * math.hypot(spread, own_spread) + _GUARD_MARGIN:
            return True
        self.warnings.append(
            f"The {one.named.name} code with the {one.decoder.name} decoder was passed over for "
            f"the next best: its final model gets {error:.1%} of its own training rows wrong, "
            f"though cross-validation gave {estimate:.1%}."
        )
        return False

    def _fit(self, one: Finalist, checked: Fitted) -> Fitted:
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


def _classifier(data: RunData, named: NamedCode, model: Model) -> ECOCClassifier:
    settings = data.plan.settings
    same = {name: getattr(settings, name) for name in ("scale", "memory", "n_jobs", "random_state")}
    return classifier_of(
        model, named.learner.estimator, class_weight=settings.class_weights, **same
    )
