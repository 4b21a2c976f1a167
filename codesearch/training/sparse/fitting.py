"""From a designed sparse code to a model of all rows, with its held-out answers."""

import math
import operator
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from codesearch.core import progress
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.threads import Once, serial_blas, thread_map
from codesearch.data.distinct import DistinctRows
from codesearch.data.preprocessing.preprocessor import Preprocessor
from codesearch.data.row_keys import RowKeys
from codesearch.exporting.sparse_tables import fixed_bytes
from codesearch.learners.sparse.encoded import with_encoded
from codesearch.learners.sparse.fit import SparseFit, SparseSettings, encoded_features
from codesearch.learners.trainer import TrainingSet
from codesearch.model.answers import Answers, ShortlistAnswers, truth_table
from codesearch.model.decisions.profile import MOST_USUAL, Familiarity, Profile
from codesearch.model.decisions.track_record import MOST_ANSWERS
from codesearch.model.model import Model
from codesearch.model.sparse.columns import Shortlists, SparseColumns, mean_columns
from codesearch.model.sparse.neighbours import Neighbours, Ranker
from codesearch.model.sparse.scorer import GivenRows, SparseScorer
from codesearch.objectives.metrics import Metric
from codesearch.training.held_out import HeldOutAnswers
from codesearch.training.importances import error_rises, rows_to_shuffle
from codesearch.training.recording import with_record
from codesearch.training.samples import Samples
from codesearch.training.sparse.candidate import SparseCandidate, calibrated, weights_read
from codesearch.training.sparse.design import SparseDesign, SparseRoles
from codesearch.training.sparse.plan import N_FOLDS
from codesearch.training.sparse.ranking import ranks_better, trained_ranker

_MOST_ENTRIES = 15_000_000  # of the training rows that a model keeps
_TITLE_LEAD = 6.0


def can_keep_rows(X: Rows) -> bool:
    """Whether they are few enough."""
    return bool(X.size <= _MOST_ENTRIES)


def fit_sparse(
    samples: Samples, costs: Array | None, decoder: Any, seed: int, n_threads: int
) -> Model:
    """The model of the better first code, without a search."""
    if decoder is not None:
        raise InputError("A sparse code has its own decoder. Give none, or use another code.")
    rng = np.random.default_rng([seed, 40])
    with serial_blas():
        roles = SparseRoles.dealt(samples, rng)
        design = SparseDesign.of(
            roles.trial_rows(Metric(), rng), samples.profile.scheme, math.inf, seed, n_threads
        )
        best = min(design.starts, key=lambda one: one.holdout.brier_score)
        keeps_rows = can_keep_rows(samples.data.X)
        final = FinalFit(roles, best, design.settings, None, keeps_rows, costs, seed, n_threads)
        return final.model


def room_for(preprocessor: Preprocessor, labels: Array, max_bytes: int | None) -> float:
    """The bytes that a limit leaves for weights and groups."""
    return math.inf if max_bytes is None else max_bytes - fixed_bytes(preprocessor, labels)


def columns_of(
    fit: SparseFit, data: TrainingSet, sharpness: float, favours_titles: bool
) -> SparseColumns:
    """A fit on these rows, with weights on any encoder's features too.

    A class with only its title has lost to the rows of all others, so it can get a lead.
    """
    leads = _TITLE_LEAD * (np.bincount(data.codewords, minlength=data.n_codewords) == 1)
    biases = (fit.biases + leads * favours_titles).astype(np.float32)
    return SparseColumns(with_encoded(fit.weights, data), fit.groups, biases, sharpness)


def neighbours_of(data: TrainingSet, profile: Profile) -> Neighbours:
    """Of rows that belong to a model with this profile."""
    return Neighbours.of(data.X, data.codewords, encoded_features(data), profile.has_titles)


def kept_rows(
    data: TrainingSet, distinct: DistinctRows, keys: RowKeys, weights: Array, profile: Profile
) -> dict[str, Any]:
    """The fields of a scorer that keeps these rows. The keys and weights are of the user's."""
    places = (one.astype(np.int32) for one in (distinct.position, distinct.rows))
    given = GivenRows(keys, (weights * (distinct.share > 0)).astype(np.float32), *places)
    return {"neighbours": neighbours_of(data, profile), "given": given}


@dataclass(frozen=True, eq=False)
class FinalFit:
    """Trains a candidate's code again: without each check fold, and on all rows."""

    roles: SparseRoles
    candidate: SparseCandidate
    settings: SparseSettings
    max_bytes: int | None
    keeps_rows: bool
    costs: Array | None
    seed: int
    n_threads: int
    gives_model: bool = True  # False for a rival, which is only checked

    @cached_property
    def answers(self) -> HeldOutAnswers:
        """Of the check rows, by fits and a ranker that have not seen them."""
        samples, (rows, named, odds, _) = self.roles.samples, self._checked

        def of_columns(some: Array) -> ShortlistAnswers:
            return ShortlistAnswers(named[some], odds[some], len(samples.labels), self.costs)

        return HeldOutAnswers(samples, rows, samples.n_draws[rows], of_columns, samples.lookups)

    @cached_property
    def model(self) -> Model:
        """Of all rows."""
        samples, answers = self.roles.samples, self.answers
        with progress.step("Training on all rows"):
            scorer = self.fits[-1]()
            if not self.max_bytes:  # The check fits are at hand, and their mean is less noisy.
                fits = [scorer.columns, *(one.columns for _, one, _ in self._folds)]
                scorer = replace(scorer, columns=mean_columns(fits))
            if self.keeps_rows:
                own = (
                    samples.data,
                    samples.distinct,
                    samples.keys,
                    samples.sample_weights,
                    samples.profile,
                )
                scorer = replace(scorer, **kept_rows(*own), ranker=self._last_ranker)

        def refit(rows: Array) -> Callable[[Rows], Answers]:
            others = samples.data.subset(np.delete(np.arange(len(samples.data)), rows))
            return self._scorer(others).answers

        profile = with_record(samples.profile, answers, refit)
        rows, novelty = answers.rows, self._checked[3]
        is_usual = ~samples.is_lone[rows]
        if profile.lookups and "repeats" in profile.lookups.tables:  # They are familiar by that.
            is_usual &= (self.roles.folds[rows] >= 0) | (self.roles.folds < 0).all()
        usual = novelty[:, is_usual][:, :: 1 + is_usual.sum() // MOST_USUAL]
        if is_usual.any():
            profile = replace(profile, familiarity=Familiarity(usual))
        else:
            profile = replace(profile, record=None)
        return Model(samples.labels, samples.preprocessor, scorer, profile=profile)

    @cached_property
    def fits(self) -> list[Once[Any]]:
        """The ranker, then the fit without each check fold, and last that on all rows."""
        folds = [partial(self._answered, fold) for fold in self.roles.check_folds.tolist()]
        whole = partial(self._scorer, self.roles.samples.data, False)
        return [Once(self._first_ranker), *map(Once, folds), Once(whole)]

    def rises(self) -> Array | None:
        """In the error of the first check fold, for each shuffled column."""
        samples, rows = self.roles.samples, self._folds[0][0]
        if not (len(rows) and rows_to_shuffle(samples.preprocessor)):
            return None
        scorer, rng = self._folds[0][1], np.random.default_rng([self.seed, 42])
        with progress.step("Shuffling each feature"):
            own = samples.data, samples.table, rows, rng, self.n_threads
            return error_rises(lambda X: scorer.answers(X).predicted, *own)

    def _scorer(self, data: TrainingSet, ranks: bool = True) -> SparseScorer:
        samples = self.roles.samples
        room = room_for(samples.preprocessor, samples.labels, self.max_bytes)
        fit = SparseFit.of(data, self.candidate.fit.groups, self.settings, self.seed, room)
        columns = columns_of(
            fit, data, self._trial_columns.sharpness, self._favours_titles
        ).rounded(bool(self.max_bytes))
        ranker = self.fits[0]() if ranks else None
        return SparseScorer(
            columns,
            np.array(astuple(self.settings)),
            weights_read(columns, data.X),
            self.max_bytes,
            neighbours_of(data, samples.profile) if ranker else None,
            ranker=ranker,
            cost_table=self.costs,
        )

    @property
    def _favours_titles(self) -> bool:
        return self.keeps_rows and self.roles.samples.profile.has_titles

    def _examples(self, neighbours: Neighbours, lists: Shortlists) -> Array:
        """A ranker's inputs. It must not learn that a class without rows is never the truth."""
        samples, inputs = self.roles.samples, neighbours.inputs(*lists)
        has_rows = np.bincount(samples.data.codewords, samples.copies, len(samples.labels)) > 0
        inputs[:, :-1][~has_rows[lists.named]] = inputs[:, -2].mean(axis=0)
        return inputs

    @cached_property
    def _trial_columns(self) -> SparseColumns:
        """The candidate's, which the search has scored without any encoder or lead."""
        shared = self.candidate.shared
        if not (len(encoded_features(shared.training)) or self._favours_titles):
            return self.candidate.columns
        return calibrated(
            columns_of(self.candidate.fit, shared.training, 1.0, self._favours_titles),
            shared.held_out,
        )

    def _answered(self, fold: int) -> tuple[Array, SparseScorer, Shortlists]:
        roles = self.roles
        scorer = self._scorer(roles.without(roles.folds == fold))
        rows = np.flatnonzero(roles.checked_in == fold)
        rows = rows[:: 1 + len(rows) // MOST_ANSWERS]
        X = roles.samples.data.X[rows]
        return rows, scorer, scorer.columns.shortlists(X, 0, scorer.neighbours)

    @cached_property
    def _folds(self) -> list[tuple[Array, SparseScorer, Shortlists]]:
        """Each check fold's rows, the fit without them, and its shortlists."""
        tasks, found = self.fits if self.gives_model else self.fits[:-1], []
        with progress.step("Checking", len(tasks)) as step:
            for one in thread_map(operator.call, tasks, self.n_threads):
                found.append(one)
                step.advance(1)
        return found[1 : len(self.fits) - 1]

    @cached_property
    def _checked(self) -> tuple[Array, Array, Array, Array]:
        """The check rows in order, with their shortlists, their odds and their novelty."""
        answers, novelty = zip(*(one.decoded(lists) for _, one, lists in self._folds), strict=True)
        order = np.argsort(rows := np.concatenate([one[0] for one in self._folds]))
        named = np.vstack([one.named for one in answers])
        odds = np.vstack([one.odds for one in answers])
        return rows[order], named[order], odds[order], np.hstack(novelty)[:, order]

    @cached_property
    def _tuning_lists(self) -> tuple[Array, Array, Array] | None:
        """What a ranker learns from the tuning rows; None if they show that it would not help."""
        shared = self.candidate.shared
        if not (self.keeps_rows and len(rows := shared.held_out)):
            return None
        neighbours = neighbours_of(shared.training, self.roles.samples.profile)
        lists = self._trial_columns.shortlists(rows.X, 0, neighbours)
        inputs = self._examples(neighbours, lists)
        helps = ranks_better(lists.named, inputs, lists.odds(), rows.codewords, rows.weights)
        return (inputs, truth_table(lists.named, rows.codewords), rows.weights) if helps else None

    def _first_ranker(self) -> Ranker | None:
        return self._tuning_lists and trained_ranker(*self._tuning_lists)

    @property
    def _last_ranker(self) -> Ranker | None:
        """It learns from the check rows too."""
        if self._tuning_lists is None:
            return None
        data, parts = self.roles.samples.data, [self._tuning_lists]
        for rows, scorer, lists in self._folds:
            assert scorer.neighbours is not None
            weights = data.weights[rows] * np.where(
                self.roles.folds[rows] < 0, len(self._folds) / N_FOLDS, 1
            )
            truth = truth_table(lists.named, data.codewords[rows])
            parts.append((self._examples(scorer.neighbours, lists), truth, weights))
        return trained_ranker(*map(np.concatenate, zip(*parts, strict=True)))
