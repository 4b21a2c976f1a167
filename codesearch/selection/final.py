"""Fits the winner on all rows, and checks that it is the model that was validated."""

import math
from dataclasses import dataclass, field, replace

from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.exporting.program import size_of
from codesearch.model.blocks import margins_of
from codesearch.model.classifier import ECOCClassifier, classifier_of
from codesearch.model.fitting import traced
from codesearch.model.model import Model
from codesearch.scoring.metrics import mean_and_error
from codesearch.selection import ranking
from codesearch.selection.budget import overrun
from codesearch.selection.comparison import Comparison
from codesearch.selection.entry import Entry
from codesearch.selection.final_fit import FinalFit, Fitted
from codesearch.selection.job import Job
from codesearch.selection.result import Choice, Rated
from codesearch.selection.validation import Finalist

_GUARD_ROWS = 2000
# A model is broken if its own training rows go wrong so much more often than held-out ones did.
_GUARD_ERRORS, _GUARD_MARGIN = 3.0, 0.03  # standard errors, and a share of the rows on top


def chosen(job: Job, finalists: list[Finalist]) -> Choice | None:
    """The best that holds up on all rows, beside its rivals; None if none does."""
    models, passed_over = _FinalModels(job), []
    order = ranking.ranked(job, finalists)
    while order and not models.holds_up(order[0]):
        passed_over.append(order[0])
        order = ranking.ranked(job, order[1:])
    if not order:
        return None
    winner = order[0]
    comparison = Comparison(job, winner, ranking.optimism(job, order), passed_over)

    def rated(one: Finalist, model: Model) -> Rated:
        figures = comparison.line(one)
        cost = figures["cost"] and round(model.cost)
        own = {"cost": cost, "size": size_of(model)}
        return Rated(_classifier(job, one.entry, model), figures | own)

    lines = [
        rated(one, models.final(one) if one is winner else models.validated(one))
        for one in comparison.one_for_each_code(finalists, order)
    ]
    front = []
    if any(len(one.entry.terms or ()) > 1 for one in order):
        points = filter(models.holds_up, ranking.front_of(order, job.settings))
        front = [rated(one, models.final(one)) for one in points]
    own_first = sorted(lines, key=lambda r: r.figures["learner"] != winner.entry.learner.name)
    searched = [r.classifier for r in own_first if r.figures["code"] == "searched"]
    return Choice(
        lines[0].classifier, winner.entry.name, winner.entry.learner.name, models.converged,
        lines, front, next(iter(searched), None), comparison.validation(),
    )  # fmt: skip


def unchecked(job: Job, entries: list[Entry], is_hurried: bool = False) -> Choice:
    """The best of these codes by its objective, without any comparison."""
    settings, entry = job.settings, min(entries, key=lambda one: one.terms or (math.inf,))
    fit = FinalFit(job, entry, settings.first_decoder, settings.usual_loss)
    model, converged, *_ = fit.by(0 if is_hurried else job.deadline(1))
    if excess := overrun(model, settings):
        raise InputError(
            f"No model was found within {excess}. Raise the limit, or ask for a smaller model: "
            "the linear or hmlsvm learner, fewer columns or features, or int8."
        )
    if model.code.n_columns > min(settings.n_columns or math.inf, settings.max_columns or math.inf):
        raise InputError(f"The code has {model.code.n_columns} columns. Raise the limit on them.")
    classifier = _classifier(job, entry, model)
    searched = classifier if entry.is_searched else None
    return Choice(classifier, entry.name, entry.learner.name, converged, searched=searched)


@dataclass
class _FinalModels:
    job: Job
    converged: bool = True
    _known: dict[Finalist, Model] = field(default_factory=dict)

    def validated(self, one: Finalist) -> Model:
        """The model as it was trained on the sample."""
        samples, support = self.job.samples, None if self.job.is_sampled else one.trained.support
        support = support and support.for_given_rows(samples.distinct)
        return replace(self.job.model_of(one.trained.blocks, one.result.decoding), support=support)

    def final(self, one: Finalist) -> Model:
        """The model of all rows."""
        if one not in self._known:
            job, model, converged = self.job, self.validated(one), one.trained.converged
            if one.fit_on_all_rows is not None:
                try:
                    with until(job.deadline(1)):
                        model = one.fit_on_all_rows()
                except OutOfTime:
                    job.remarks.warn(
                        "There was no time to refit on all rows, so the model is the brief one "
                        "that was checked. Give the run more time for a better one."
                    )
            elif job.is_sampled:
                decoder = job.settings.decoder or one.decoder.name
                fit = FinalFit(job, one.entry, decoder, job.settings.loss or one.decoder.loss)
                known = Fitted(model, converged, len(job.rows.sample))
                model, converged, *_ = fit.by(job.deadline(1), known)
            else:
                model = traced(model, job.samples)
            self._known[one], self.converged = model, self.converged and converged
        return self._known[one]

    def holds_up(self, one: Finalist) -> bool:
        """Whether the final model is within the limits, and does about as well as estimated."""
        model, data, rows = self.final(one), self.job.samples.data, one.is_unseen
        if (excess := overrun(model, self.job.settings)) or not rows.any():
            return not excess
        held_out, own = one.trained.held_out, slice(None, None, -(-len(data) // _GUARD_ROWS))
        is_wrong = one.result.predicted[rows] != held_out.classes[rows]
        estimate, spread = mean_and_error(is_wrong, held_out.weights[rows])
        predicted = model.decoding.predicted(
            model.decoding.losses(margins_of(model.blocks, data.X[own]))
        )
        error, own_spread = mean_and_error(predicted != data.codewords[own], data.weights[own])
        if error <= estimate + _GUARD_ERRORS * math.hypot(spread, own_spread) + _GUARD_MARGIN:
            return True
        self.job.remarks.warn(
            f"The {one.entry.name} code with the {one.decoder.name} decoder was passed over for "
            f"the next best: its final model gets {error:.1%} of its own training rows wrong, "
            f"though cross-validation gave {estimate:.1%}."
        )
        return False


def _classifier(job: Job, entry: Entry, model: Model) -> ECOCClassifier:
    settings = job.settings
    same = {name: getattr(settings, name) for name in ("scale", "memory", "n_jobs", "random_state")}
    return classifier_of(
        model, entry.learner.estimator, class_weight=settings.class_weights, **same
    )
