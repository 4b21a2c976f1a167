"""A whole run: each learner's search, the comparison, and the final model."""

import math
import time
from collections import Counter
from dataclasses import replace
from itertools import chain

import numpy as np

from codesearch.core import progress
from codesearch.core.errors import InputError
from codesearch.core.stopping import OutOfTime, until
from codesearch.core.threads import serial_blas
from codesearch.decoders.costs import cost_table
from codesearch.learners.registry import trainer_for
from codesearch.learners.trainer import warn_unconverged
from codesearch.model.classifier import ECOCClassifier
from codesearch.model.samples import Samples
from codesearch.scoring.metrics import Metric, confusion_matrix
from codesearch.scoring.objectives import ObjectiveError
from codesearch.selection import ranking as choice
from codesearch.selection.finalists import (
    Entry,
    Finalist,
    classical_entries,
    finalists_of,
    with_learned_decoders,
)
from codesearch.selection.result import Rated, SearchResult
from codesearch.selection.searching import Job, Journal, Stage, TrainerMaker
from codesearch.selection.settings import Settings
from codesearch.selection.splits import plan_limits, plan_rows

_SEARCH_SHARE = 0.65  # of the time limit; the comparison gets the rest


class Run:
    """Ctrl-C or a failing objective ends it early, with the best matrix so far as the model."""

    def __init__(self, samples: Samples, settings: Settings) -> None:
        self._samples, self._settings, self._started = samples, settings, time.monotonic()
        self._learners = settings.learners(samples.preprocessor.is_sparse)
        if not settings.subclasses:
            plan_limits(settings, len(samples.labels), 1, 1)
        rows = plan_rows(samples, settings, self._learners)
        metric = Metric(settings.metric, cost_table(settings.costs, samples.labels))
        self._job = Job(settings, samples.labels, len(samples.data), rows, metric)
        self._is_sampled = len(rows.sample) < len(samples.data)
        self._stages: list[Stage] = []
        self._notes: list[str] = []
        self._fitted: dict[Finalist, ECOCClassifier] = {}
        self._converged = True

    def result(
        self, journal: Journal | None = None, new_trainer: TrainerMaker = trainer_for
    ) -> SearchResult:
        """Do the run. `new_trainer` may train the columns elsewhere."""
        self._job = replace(self._job, journal=journal or Journal(), new_trainer=new_trainer)
        with serial_blas():
            return self._result_or_best_so_far()

    def _result_or_best_so_far(self) -> SearchResult:
        if self._is_sampled:
            self._note(
                f"The search and the comparison use a stratified sample of "
                f"{len(self._job.rows.sample):,} rows. The final model is trained on all."
            )
        try:
            self._search()
            result = self._chosen(self._compare())
        except (KeyboardInterrupt, ObjectiveError) as failure:
            scored = [stage for stage in self._stages if stage.state.population]
            if not scored:
                raise
            progress.say("Stopping. Training the best matrix so far; Ctrl-C again skips that.")
            stopped = (
                "interrupted" if isinstance(failure, KeyboardInterrupt) else "objective failed"
            )
            result = replace(self._unchecked(scored), stopped=stopped, failure=failure)
        if not self._converged:
            warn_unconverged()
        result.work["seconds"] = time.monotonic() - self._started
        return result

    def _search(self) -> None:
        share = _SEARCH_SHARE * (self._settings.max_time or math.inf) / len(self._learners)
        for number, learner in enumerate(self._learners, 1):
            self._stages.append(stage := Stage(self._job, learner))
            stage.search(self._started + number * share)
            if not stage.has_delta:
                self._note(f"δ is left out: {learner.name} has no support vectors.")

    def _compare(self) -> list[Finalist]:
        job, settings = self._job, self._settings
        finalists: list[Finalist] = []
        try:
            with until(self._started + (settings.max_time or math.inf)):
                for stage in self._stages:
                    designer = job.designer(stage.learner, job.rows.sample)
                    classical = classical_entries(stage.learner, designer, settings, self._note)
                    for entry in chain(stage.entries(), stage.refined, classical):
                        finalists += finalists_of(entry, designer, job.rows, job.metric)
                n_threads = settings.resources().n_threads
                finalists.extend(with_learned_decoders(list(finalists), job.metric, n_threads))
        except OutOfTime:
            self._note("The time ran out before every code and decoder was compared.")
        for stage in self._stages:
            finalists = stage.decided(finalists)
        return finalists

    def _chosen(self, finalists: list[Finalist]) -> SearchResult:
        settings = self._settings
        order = choice.ranked(finalists, settings)
        while order and not self._is_affordable(self._final_model(order[0])):
            order.pop(0)
        if not order:
            return self._unchecked(self._stages)
        winner = order[0]
        result = self._result(self._final_model(winner), winner.entry)

        def rated(one: Finalist, model: ECOCClassifier) -> Rated:
            figures = choice.table_row(one, winner, settings)
            return Rated(model, figures | {"cost": figures["cost"] and round(model.cost_)})

        result.comparison = [
            rated(one, result.model if one is winner else self._sample_model(one))
            for one in choice.one_for_each_code(finalists, order)
        ]
        if any(len(one.entry.terms or ()) > 1 for one in order):
            front = [rated(one, self._final_model(one)) for one in choice.front_of(order, settings)]
            result.front = [point for point in front if self._is_affordable(point.model)]
        rows, is_check = winner.trained.held_out, winner.is_check
        classes, counts = rows.classes[is_check], np.ones(is_check.sum())
        result.check_confusion = confusion_matrix(
            classes, winner.trial.answers[is_check], counts, len(self._samples.labels)
        )
        if winner.entry.code.centres is None:
            wanted = winner.entry.code.signs[:, classes]
            wrong = (wanted * rows.margins[:, is_check] < 0).sum(axis=1)
            result.column_errors = wrong / np.maximum(np.count_nonzero(wanted, axis=1), 1)
        return result

    def _unchecked(self, stages: list[Stage]) -> SearchResult:
        """The best searched code with the default decoder, without any comparison."""
        entry = min(
            (stage.entries()[0] for stage in stages), key=lambda one: one.terms or (math.inf,)
        )
        model = self._classifier(entry, "loss-weighted", "squareplus")
        self._converged &= model._fit_samples(self._samples)
        if not self._is_affordable(model):
            raise InputError(
                f"No model was found within {self._settings.max_cost:,.0f} multiply-adds; the "
                f"search's best needs {model.cost_:,.0f}. Raise the cost limit, or use the linear "
                "or hmlsvm learner."
            )
        return self._result(model, entry)

    def _result(self, model: ECOCClassifier, entry: Entry) -> SearchResult:
        job, work = self._job, Counter[str]()
        for stage in self._stages:
            work.update(stage.work)
        stage = next(one for one in self._stages if one.learner.name == entry.learner.name)
        history = [
            {"learner": one.learner.name, **line}
            for one in self._stages
            for line in one.state.history
        ]
        rows = {
            "given": len(self._samples.distinct.position),
            "distinct": job.n_samples,
            "sample": len(job.rows.sample),
            "search": len(job.rows.searched),
            "check": int((job.rows.is_check & (job.rows.folds >= 0)).sum()),
        }
        return SearchResult(
            model, entry.name, entry.learner.name, stage.entries()[0].code.entries, stage.stopped,
            history, dict(work), rows, job.metric.title, self._notes,
        )  # fmt: skip

    def _final_model(self, finalist: Finalist) -> ECOCClassifier:
        if finalist not in self._fitted:
            model = self._fitted[finalist] = self._sample_model(finalist)
            converged = finalist.trained.converged
            self._converged &= model._fit_samples(self._samples) if self._is_sampled else converged
        return self._fitted[finalist]

    def _sample_model(self, finalist: Finalist) -> ECOCClassifier:
        samples, decoder, trained = self._samples, finalist.trial.decoder, finalist.trained
        model = self._classifier(finalist.entry, decoder.name, decoder.loss)
        support = None if self._is_sampled else trained.support
        model._assemble(
            samples.labels, samples.preprocessor, trained.bank, decoder, self._job.metric.costs,
            support and support.for_given_rows(samples.distinct),
        )  # fmt: skip
        return model

    def _classifier(self, entry: Entry, decoder: str, loss: str) -> ECOCClassifier:
        settings, code = self._settings, entry.code
        return ECOCClassifier(
            entry.learner.estimator, code.as_parameter,
            decoder=decoder, loss=loss, scale=settings.scale, class_weight=settings.class_weight,
            costs=self._job.metric.costs, memory=settings.memory, n_jobs=settings.n_jobs,
            random_state=settings.random_state,
        )  # fmt: skip

    def _is_affordable(self, model: ECOCClassifier) -> bool:
        return not model.cost_ > (self._settings.max_cost or math.inf)

    def _note(self, message: str) -> None:
        if message not in self._notes:
            self._notes.append(message)
            progress.say(message)
