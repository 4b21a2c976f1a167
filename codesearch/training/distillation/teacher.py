"""A kernel model as the teacher of a small one, and the rows that it labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.neighbors import NearestNeighbors

from codesearch.codes.decoders.decoding import Decoding, calibrated
from codesearch.codes.decoders.fixed import FixedDecoder
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.codes.named import FIXED_LENGTH
from codesearch.core.arrays import Array
from codesearch.data.folds import stratified_sample
from codesearch.learners.catalog import DEFAULT, SPECS
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import usual_views
from codesearch.learners.views.fold_views import FULL
from codesearch.learners.views.ranked import RankedView, plain_ranks
from codesearch.learners.views.view import BaseView, StandardView
from codesearch.model.dense.columns import ColumnSet
from codesearch.training.dense.columns import held_out_margins, train_code
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.learner_plans import LearnerPlan
from codesearch.training.dense.run_data import RunData
from codesearch.training.dense.tuning import Tuning, TuningRows
from codesearch.training.distillation.network import ScaledTransferSet

_NEIGHBOURS, _KNOTS, _FEW_VALUES = 20, 33, 20
# Each kind in turn: whether it is made among ranks, whether its neighbours are the teacher's, and
# its noise in standard deviations.
_KINDS = (False, False, 0.3), (True, False, 0.3), (False, True, 0.05), (True, True, 0.1)
_SWAPPED, _REDRAWN = 0.25, 0.05  # of the categories: from the neighbour, and from any row
_VOTES = 4  # that the views share
_MOST_ROWS, _HELD_OUT_ROWS = 6000, 800  # that it learns from, and that it is tuned on
_MADE_UP, _MOST_MADE_UP, _MOST_CELLS = 20, 40_000, 2**23  # for each real row, and in all
_REAL_SHARE = 0.35  # real rows for each made-up one, at least
_CHUNK = 4096


def made_up_rows(
    data: TrainingSet, viewed: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Each lies between a row and one of its neighbours. Also gives those rows.

    `viewed` has the rows as the teacher sees them. Numbers stay within their range, and take only
    values that occur if those are few. Categories and gaps stay whole.
    """
    assert data.preprocessor is not None
    X = data.X
    origins = data.preprocessor.feature_of_output
    n_numbers = len(data.preprocessor.means)
    ranks, own = plain_ranks(X, data.weights, _KNOTS), rng.integers(len(X), size=count)
    rows, others = np.empty((count, X.shape[1]), X.dtype), np.empty(count, np.intp)
    neighbours = _neighbours(X / spreads_of(X)), _neighbours(viewed)
    for some, (is_ranked, is_viewed, noise) in zip(
        np.array_split(np.arange(count), len(_KINDS)), _KINDS, strict=True
    ):
        points, near = ranks(X) if is_ranked else X, neighbours[is_viewed]
        others[some] = near[own[some], rng.integers(near.shape[1], size=len(some))]
        start = points[own[some]]
        mixed = start + rng.uniform(0, 0.5, (len(some), 1)) * (points[others[some]] - start)
        mixed = (mixed + noise * points.std(axis=0) * rng.normal(size=mixed.shape)).astype(X.dtype)
        rows[some] = (
            replace(ranks, knots=ranks.levels, levels=ranks.knots)(mixed) if is_ranked else mixed
        )
    rows.clip(X.min(axis=0), X.max(axis=0), out=rows)
    for place in range(n_numbers):
        if len(values := np.unique(X[:, place])) <= _FEW_VALUES:
            rows[:, place] = values[np.searchsorted((values[1:] + values[:-1]) / 2, rows[:, place])]
    for position in np.unique(origins[n_numbers:]):
        lots, places = rng.random(count), np.flatnonzero(origins == position)
        donors = np.where(
            lots < _REDRAWN,
            rng.integers(len(X), size=count),
            np.where(lots < _SWAPPED, others, own),
        )
        whole = X[np.ix_(donors, places)]
        if places[0] < n_numbers:  # a number, and its flag
            whole[:, 0] = np.where(
                whole[:, 1] + X[own, places[1]] > 0, whole[:, 0], rows[:, places[0]]
            )
        rows[:, places] = whole
    return rows, own


def spreads_of(X: Array) -> Array:
    """A rare feature is not blown up: its weight would dwarf the others in bytes."""
    deviations = X.std(axis=0, dtype=np.float64)
    return np.maximum(deviations, deviations.mean() / 4 or 1.0)


def _neighbours(points: Array) -> Array:
    finder = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(points) - 1), algorithm="brute")
    return finder.fit(points).kneighbors(return_distance=False)


@dataclass(frozen=True)
class Teacher:
    """The mean of one-vs-all's probabilities in some views."""

    run: RunData
    learner: LearnerPlan
    parts: dict[ColumnConfig, tuple[float, Decoding]]  # each with its share

    @classmethod
    def of(cls, run: RunData) -> "Teacher":
        """Tuned and mixed on the search's rows alone."""
        spec, features = SPECS[DEFAULT], run.sample.features
        views = {
            name: view for name, view in usual_views(is_pooled=True).items() if view.suits(features)
        }
        learner = LearnerPlan(spec, spec.estimator(), views)
        inner = run.search_trainers(learner)
        rows = TuningRows(inner, run.metric, _HELD_OUT_ROWS if run.groups is None else None)
        learner = learner.with_settings(Tuning(learner, rows).run())
        trainers = run.search_trainers(learner)
        code = CodingMatrix.of(FIXED_LENGTH["ova"](inner.data.n_codewords))
        decodings, errors = [], []
        for config in learner.configs:
            held_out = held_out_margins(trainers, code.signs, config)
            decoding, losses = calibrated(FixedDecoder(code), held_out, None)
            truth = np.arange(len(losses))[:, None] == held_out.classes
            decodings.append(decoding)
            errors.append(
                ((decoding.probabilities(losses) - truth) * held_out.weights**0.5).ravel()
            )
        table, votes = np.array(errors), np.zeros(len(errors))
        for _ in range(_VOTES):  # Each goes where it lowers the Brier score the most.
            votes[np.argmin(np.square(votes @ table + table).sum(axis=1))] += 1
        parts = zip(learner.configs, votes / _VOTES, decodings, strict=True)
        return cls(run, learner, {config: (share, own) for config, share, own in parts if share})

    @property
    def uses_ranks(self) -> bool:
        """Whether any of its views does."""
        return any(isinstance(self.learner.views[one.view], RankedView) for one in self.parts)

    def transfer_set(self, data: TrainingSet, as_taught: TrainingSet) -> "TransferSet":
        """The set of a teacher that has learned these rows, and no others."""
        settings = self.run.plan.settings
        rng = np.random.default_rng([settings.random_state, 8])
        own = data.subset(stratified_sample(data.codewords, _MOST_ROWS, rng))
        trainers = Trainers.on(
            own, None, self.learner.estimator, settings.resources(), settings.random_state
        )
        names = [config.view for config in self.parts]
        trainers.views.learn(names, [FULL], trainers.resources.n_threads)  # all at once
        members = [
            (
                share,
                train_code(trainers, decoding.decoder.code.configured(config)).column_sets[0],
                decoding,
            )
            for config, (share, decoding) in self.parts.items()
        ]
        return TransferSet(data, as_taught.X, own, members, settings.random_state)


@dataclass(frozen=True, eq=False)
class TransferSet:
    """Training rows, and a teacher that has learned from the `known` ones."""

    data: TrainingSet
    X: Array  # the same rows, as a student takes them
    known: TrainingSet
    members: list[tuple[float, ColumnSet, Decoding]]
    seed: int

    @cached_property
    def made_up(self) -> tuple[Array, Array]:
        """Rows between the known ones, and the weight of each."""
        known, rng = self.known, np.random.default_rng([self.seed, 10])
        count = min(_MADE_UP * len(self.data), _MOST_MADE_UP, _MOST_CELLS // known.X.shape[1])
        viewed = max(self.members, key=lambda member: member[0])[1].view(known.X)
        rows, own = made_up_rows(known, viewed, count, rng)
        return rows, known.weights[own]

    def rows_with(self, real: Array, made_up: Array) -> Array:
        """The real rows, as often as gives them their share, and then the made-up ones."""
        return np.vstack([*[real] * max(1, round(_REAL_SHARE * len(made_up) / len(real))), made_up])

    @cached_property
    def targets(self) -> Array:
        """For `rows_with`: the labels, and then the teacher's probabilities."""
        data, (rows, weights) = self.data, self.made_up
        soft = [self._probabilities(rows[at : at + _CHUNK]) for at in range(0, len(rows), _CHUNK)]
        hard = np.eye(data.n_codewords)[data.codewords] * data.weights[:, None]
        targets = self.rows_with(hard, np.vstack(soft) * weights[:, None]) / data.weights.mean()
        return np.ascontiguousarray(targets, "f4")

    def scaled_set(self, view: BaseView) -> ScaledTransferSet:
        """As ranks, if the view has any."""
        view = view if isinstance(view, RankedView) else StandardView()
        real = view(self.data.X)
        centre, spreads = real.mean(axis=0, dtype=np.float64), spreads_of(real)
        X = (self.rows_with(real, view(self.made_up[0])) - centre) / spreads
        return ScaledTransferSet(
            np.ascontiguousarray(X, "f4"), self.targets, centre, spreads, len(real)
        )

    def _probabilities(self, X: Array) -> Array:
        shares = [
            share * decoding.probabilities(decoding.losses(column_set.margins(X)))
            for share, column_set, decoding in self.members
        ]
        return np.sum(shares, axis=0).T
