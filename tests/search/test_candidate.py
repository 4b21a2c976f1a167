import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix, f1_score

from codesearch import (
    HMLSVM,
    ECOCClassifier,
    KernelSVM,
    LinearSVM,
    design,
    hamming_distances,
    stability,
    terms,
)
from codesearch.codes.matrix import PLAIN, ColumnConfig
from codesearch.core.names import VIEWS
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.objectives.metrics import Metric
from codesearch.search.genes import columns_of
from codesearch.training.dense.cache import ColumnCache
from codesearch.training.dense.candidate import DenseCandidate
from codesearch.training.dense.cross_fitting import Trainers
from codesearch.training.dense.scored import Tables

IN_VIEWS = [ColumnConfig(view) for view in VIEWS]


@pytest.fixture
def problem(blobs):
    def make(learner=None, memory=2**30, configs=(PLAIN,)):
        X, y = blobs(6)
        data = TrainingSet(X[np.argsort(y)], np.sort(y), np.ones(180), 6)
        learner = learner or KernelSVM(2, gamma=0.2)
        trainers = Trainers.on(data, np.arange(180) % 3, learner, Resources(), 0)
        trainers.for_many_columns = True
        cache = ColumnCache(trainers, configs)
        cache._capacity = memory
        return Tables(cache, np.arange(6))

    return make


def mixed(signs, n_configs):
    return [column._replace(config=at % n_configs) for at, column in enumerate(columns_of(signs))]


@pytest.mark.parametrize("configs", [[PLAIN], [ColumnConfig(gamma_factor=4), PLAIN], IN_VIEWS])
def test_terms_equal_those_of_a_classifier_fitted_from_nothing(configs, problem):
    search, columns = problem(configs=configs), mixed(design("sparse", 6, 12).T, len(configs))
    candidate, data = DenseCandidate(search.scored(columns)), search.cache.data
    model = ECOCClassifier(KernelSVM(2, gamma=0.2), search.code_of(columns))
    expected = stability(model.fit(data.X, data.codewords), data.X, data.codewords)
    atol = 0.015 if configs is IN_VIEWS else 0.01
    np.testing.assert_allclose(candidate.margins, model.column_margins(data.X), atol=atol)
    np.testing.assert_allclose(
        candidate.training.class_losses, model.class_losses(data.X), atol=0.03
    )
    assert (candidate.confusion == confusion_matrix(data.codewords, model.predict(data.X))).all()
    assert candidate.training_error == pytest.approx(expected.training_error)
    assert candidate.delta == pytest.approx(expected.delta, rel=0.01)
    assert candidate.delta_normalized == pytest.approx(expected.delta_normalized, rel=0.01)
    assert candidate.cost == pytest.approx(model.cost_, rel=0.01)
    assert candidate.views == model.column_views_
    shares = candidate.column_deltas / candidate.delta
    np.testing.assert_allclose(shares, expected.column_shares, atol=0.005)
    np.testing.assert_allclose(2 * candidate.duals.sum(axis=1), expected.row_bounds, atol=0.5)
    assert (
        candidate.min_distance == hamming_distances(candidate.matrix)[np.triu_indices(6, 1)].min()
    )
    assert candidate.holdout.error > candidate.training_error


@pytest.mark.parametrize("configs", [[PLAIN], IN_VIEWS])
@pytest.mark.parametrize("learner", [KernelSVM(), LinearSVM(), HMLSVM(n_trees=1)])
def test_a_long_walk_of_changes_scores_exactly_as_from_nothing_with_no_cache(
    learner, configs, problem
):
    rng, signs = np.random.default_rng(0), design("sparse", 6, 32 // len(configs)).T
    pool = [column for config in range(len(configs)) for column in columns_of(signs, config)]
    cached, forgetful = problem(learner, configs=configs), problem(learner, 1, configs)
    scored = cached.scored(pool[:10])
    for _ in range(40):
        columns = [one for one in pool if (one in scored.column_set) != (rng.random() < 0.1)]
        candidate = DenseCandidate(scored := scored.varied(columns))
        assert 0 < candidate.smoothed_error < 1
        once = np.unique(candidate.matrix, axis=1)
        assert candidate.min_distance == hamming_distances(once)[np.triu_indices(6, 1)].min()
    fresh = DenseCandidate(forgetful.scored(columns))
    assert cached.cache.n_trained <= len(pool)
    assert candidate.smoothed_error == fresh.smoothed_error
    assert candidate.delta_normalized == fresh.delta_normalized
    assert (candidate.holdout.smoothed_confusion == fresh.holdout.smoothed_confusion).all()


def test_a_negated_column_is_not_trained_again(problem):
    search, signs = problem(), design("ova", 6).T
    search.scored(columns_of(signs))
    search.scored(columns_of(-signs))
    assert search.cache.n_trained == 6


def test_an_objective_pays_only_for_what_it_reads(problem):
    scored = problem().scored(columns_of(design("ova", 6).T))
    value = (2 * terms.n_columns - terms.min_distance + 0 * terms.holdout_error)(
        DenseCandidate(scored)
    )
    assert value == 2 * 6 - 2
    assert not scored._standings
    scored = problem(configs=IN_VIEWS).scored(columns_of(design("ova", 6).T, 1))
    assert terms.holdout_error(DenseCandidate(scored)) > 0
    assert all(column.full_fit is None for column in scored.trained.values())


def test_terms_take_all_ordinary_arithmetic(problem):
    candidate = DenseCandidate(problem().scored(columns_of(design("ova", 6).T)))
    n, d = terms.n_columns, terms.min_distance
    built = [1 - d, n / d, 12 / n, n * d, n**2, 2**d, abs(d - n), n / 4, +n]
    assert [term(candidate) for term in built] == [-1, 3, 2, 12, 36, 4, 4, 1.5, 6]


def test_the_brier_score_is_the_lowest_over_all_temperatures(problem):
    held_out = DenseCandidate(problem().scored(columns_of(design("ova", 6).T))).holdout
    losses, own = held_out.class_losses.copy(), (np.arange(180), np.repeat(np.arange(6), 30))
    leads = -losses[own]
    losses[own] = np.inf
    x = np.geomspace(0.01, 100, 500)[:, None] * (leads + losses.min(axis=1))
    lowest = ((0.5 - 0.5 * x / np.sqrt(1 + x**2)) ** 2).mean(axis=1).min()
    assert held_out.brier_score == pytest.approx(lowest, rel=0.01)


def test_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    true, answers = rng.choice(4, (2, 200), p=[0.6, 0.2, 0.15, 0.05])
    costs = rng.random((4, 4))
    expected = [
        (Metric(), np.mean(true != answers)),
        (Metric("balanced"), 1 - balanced_accuracy_score(true, answers)),
        (Metric("f1"), 1 - f1_score(true, answers, average="macro")),
        (Metric(costs=costs), costs[true, answers].mean()),
    ]
    for metric, value in expected:
        assert metric.of_confusion(confusion_matrix(true, answers) * 1.0) == pytest.approx(value)
        assert metric.row_losses(
            true, answers, np.zeros(200), np.ones(200), 4
        ).mean() == pytest.approx(value)
