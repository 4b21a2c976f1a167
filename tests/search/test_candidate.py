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
from codesearch.learners.registry import trainer_for
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.scoring.cache import ColumnCache, keys_of
from codesearch.scoring.candidate import Problem
from codesearch.scoring.metrics import Metric


@pytest.fixture
def problem(blobs):
    def make(learner=None, memory=2**30):
        X, y = blobs(6)
        data = TrainingSet(X[np.argsort(y)], np.sort(y), np.ones(180), 6)
        trainer = trainer_for(learner or KernelSVM(2, gamma=0.2), data, Resources(), 0)
        trainer.prepare()
        return Problem(ColumnCache(trainer, np.arange(180) % 3, memory), np.arange(6), np.arange(6))

    return make


def test_terms_equal_those_of_a_classifier_fitted_from_nothing(problem):
    search = problem()
    candidate, data = (
        search.candidate(keys_of(design("sparse", 6, 12).T)),
        search.cache.trainer.data,
    )
    model = ECOCClassifier(KernelSVM(2, gamma=0.2), candidate.matrix).fit(data.X, data.codewords)
    expected = stability(model, data.X, data.codewords)
    np.testing.assert_allclose(candidate.margins, model.column_margins(data.X), atol=0.01)
    np.testing.assert_allclose(
        candidate.training.class_losses, model.class_losses(data.X), atol=0.03
    )
    assert (candidate.confusion == confusion_matrix(data.codewords, model.predict(data.X))).all()
    assert candidate.training_error == pytest.approx(expected.training_error)
    assert candidate.delta == pytest.approx(expected.delta, rel=0.01)
    assert candidate.delta_normalized == pytest.approx(expected.delta_normalized, rel=0.01)
    assert candidate.cost == pytest.approx(model.cost_, rel=0.01)
    assert (
        candidate.min_distance == hamming_distances(candidate.matrix)[np.triu_indices(6, 1)].min()
    )
    assert candidate.holdout.error > candidate.training_error


@pytest.mark.parametrize("learner", [KernelSVM(), LinearSVM(), HMLSVM(n_trees=1)])
def test_a_long_walk_of_changes_scores_exactly_as_from_nothing_with_no_cache(learner, problem):
    rng, pool = np.random.default_rng(0), keys_of(design("sparse", 6, 30).T)
    cached, forgetful = problem(learner), problem(learner, memory=1)
    candidate = cached.candidate(pool[:10])
    for _ in range(40):
        keys = [key for key in pool if (key in candidate._columns) != (rng.random() < 0.1)]
        candidate = candidate._varied(keys)
        assert 0 < candidate.smoothed_error < 1
    fresh = forgetful.candidate(keys)
    assert cached.cache.n_trained <= len(pool)
    assert (candidate.smoothed_error, candidate.min_distance) == (
        fresh.smoothed_error,
        fresh.min_distance,
    )
    assert (candidate.holdout.smoothed_confusion == fresh.holdout.smoothed_confusion).all()


def test_a_negated_column_is_not_trained_again(problem):
    search, signs = problem(), design("ova", 6).T
    search.candidate(keys_of(signs))
    search.candidate(keys_of(-signs))
    assert search.cache.n_trained == 6


def test_an_objective_pays_only_for_what_it_reads(problem):
    candidate = problem().candidate(keys_of(design("ova", 6).T))
    value = (2 * terms.n_columns - terms.min_distance + 0 * terms.holdout_error)(candidate)
    assert value == 2 * 6 - 2
    assert not candidate._leads
    assert all(column.holdout is None for column in candidate._columns.values())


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
            true, answers, np.zeros((4, 200)), np.ones(200)
        ).mean() == pytest.approx(value)
