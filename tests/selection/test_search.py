import itertools
import random

import numpy as np
import pandas as pd
import pytest
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestCentroid

from codesearch import DataWarning, ECOCSearch, InputError, design, hamming_distances, terms
from codesearch.core.names import METHODS, METRICS
from codesearch.search.genes import columns_of
from codesearch.training.preparation import prepare_run
from codesearch.training.run import run_planned
from codesearch.training.settings import Settings


def whole(learner="linear", **settings):
    return ECOCSearch(learner, **{"max_evaluations": 300, "refit": False} | settings)


def quick(learner="linear", **settings):
    """With no tuning of C and no choice of decoder."""
    fixed = {"C": None if learner == "hmlsvm" else 1, "decoder": "loss-weighted"}
    return whole(learner, **fixed | settings)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_scores_only_valid_distinct_matrices_and_improves(method, blobs, assert_valid):
    seen = []

    def objective(candidate):
        seen.append(candidate.matrix)
        return candidate.smoothed_error

    search = quick(n_columns=9, objective=objective, method=method, max_evaluations=700).fit(
        *blobs(8)
    )
    for matrix in seen[::7]:
        assert_valid(matrix)
    assert {matrix.shape for matrix in [*seen, search.best_matrix_]} == {(8, 9)}
    assert search.history_[-1]["evaluations"] == 700
    assert len({frozenset(columns_of(matrix.T)) for matrix in seen}) == 700
    scores = [line["best_score"] for line in search.history_]
    assert scores == sorted(scores, reverse=True)
    assert scores[-1] < scores[0] or method == "random"


def test_the_search_finds_the_optimum_that_brute_force_does(blobs):
    target = np.array([0, 3, 1, 2, 2, 1])

    def gap(matrix):
        return float(np.abs(hamming_distances(matrix)[np.triu_indices(4, 1)] - target - 1).sum())

    columns = design("ternary-complete", 4).T
    matrices = (np.transpose(chosen) for chosen in itertools.combinations(columns, 4))
    best = min(gap(m) for m in matrices if hamming_distances(m)[np.triu_indices(4, 1)].min() > 0)
    search = quick(n_columns=4, objective=lambda c: gap(c.matrix), max_evaluations=2000)
    assert gap(search.fit(*blobs(4)).best_matrix_) == best


@pytest.mark.parametrize("learner", ["kernel", "rbf", "linear", "poly", "hmlsvm"])
def test_one_seed_gives_one_result_and_global_generators_are_untouched(learner, blobs):
    X, y = blobs(5, 9, n_features=3)
    one = whole(learner, max_evaluations=100).fit(X, y)
    random.random(), np.random.random()  # noqa: NPY002
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    two = whole(learner, max_evaluations=100, n_jobs=2).fit(X, y)
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    assert np.array_equal(one.searched_matrix_, two.searched_matrix_)
    assert np.array_equal(one.predict_proba(X), two.predict_proba(X))
    seeded = (
        quick(learner, views="none", objective="literal", max_evaluations=20, random_state=seed)
        for seed in (0, 1)
    )
    assert not np.array_equal(*(search.fit(X, y).searched_matrix_ for search in seeded))


def test_a_local_objective_gives_the_same_result_in_fresh_processes(blobs):
    X, y = blobs()
    search = quick(objective=lambda c: c.smoothed_error + c.n_columns / 100, n_jobs=2)
    for other in Parallel(2)(delayed(search.fit)(X, y) for _ in range(2)):
        assert np.array_equal(other.best_matrix_, search.fit(X, y).best_matrix_)


def test_check_figures_stay_at_chance_on_noise_that_the_search_overfits():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 20)), np.arange(600) % 6
    search = quick(objective=lambda c: c.holdout.error, n_columns=12, max_evaluations=3000).fit(
        X, y
    )
    assert search.history_[-1]["best_score"] < 0.78
    assert search.comparison_[0]["check_score"] > 0.78


def test_a_classical_code_wins_over_a_bad_search_unless_the_objective_is_the_users():
    X, y = (part[:900] for part in load_digits(return_X_y=True))
    misled = quick(weights={"error": 0, "delta": 0, "distance": 1}).fit(X, y)
    assert misled.best_code_ not in ("searched", "refined")
    assert {"searched", "ovo", "ova", "dense", "sparse"} <= {
        line["code"] for line in misled.comparison_
    }
    own = quick(objective=terms.n_columns).fit(X, y)
    assert (own.best_code_, own.best_matrix_.shape) == ("searched", (10, 4))
    assert own.comparison_[1]["difference"] < -2 * own.comparison_[1]["difference_se"]


@pytest.mark.parametrize(("learner", "cost"), [("linear", 45), ("rbf", 900), ("hmlsvm", 120)])
def test_limits_are_hard(learner, cost, blobs):
    X, y = blobs(6, 8 if learner == "hmlsvm" else 30, spread=3)
    assert quick(learner, max_columns=4, decoder=None).fit(X, y).best_matrix_.shape[1] <= 4
    assert quick(learner, max_cost=cost, decoder=None).fit(X, y).best_estimator_.cost_ <= cost
    with pytest.raises(InputError, match="No model was found within 5 multiply-adds"):
        quick(learner, max_cost=5).fit(X, y)


def test_the_front_trades_error_for_cost(blobs):
    search = quick("auto", views="none", pareto=True, max_evaluations=100)
    front = search.fit(*blobs(6, 30, n_features=6, spread=1)).front_
    assert len(front) > 1
    for cheap, dear in itertools.pairwise(front):
        assert cheap["estimator"].cost_ < dear["estimator"].cost_
        assert cheap["check_score"] > dear["check_score"]


def test_a_tuple_of_terms_asks_for_a_front_of_those_terms(blobs):
    front = quick(objective=(terms.smoothed_error, terms.n_columns)).fit(*blobs(8)).front_
    assert len(front) > 1
    for better, shorter in itertools.pairwise(front):
        assert better["terms"][0] < shorter["terms"][0]
        assert better["n_columns"] == better["terms"][1] > shorter["terms"][1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError at"),
        (lambda: np.nan, "returned nan"),
        (lambda: None, "returned None"),
    ],
)
def test_a_failing_objective_is_located_and_the_best_so_far_is_kept(fault, message, blobs):
    calls = itertools.count()
    search = quick(objective=lambda c: c.smoothed_error if next(calls) < 50 else fault())
    X, y = blobs(spread=4)
    with pytest.raises(InputError, match=message) as caught:
        search.fit(X, y)
    assert "test_search.py, line" in str(caught.value)
    assert search.history_[-1]["evaluations"] == 50
    assert search.score(X, y) > 0.9


def test_a_callback_watches_and_stops(blobs):
    seen = []
    search = quick(callbacks=[seen.append, lambda g: g.number == 1], max_evaluations=10**6)
    assert len(search.fit(*blobs(8)).history_) == len(seen) == 2
    assert np.array_equal(seen[-1].best_matrix, search.searched_matrix_)


@pytest.mark.parametrize("seconds", [1e-9, 0.3])
def test_a_time_limit_ends_an_endless_budget_with_a_working_model(seconds, blobs):
    X, y = blobs(12, spread=5)
    assert whole("rbf", max_time=seconds, max_evaluations=10**9).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("memory", [None, "2MB"])
def test_without_time_for_all_rows_the_model_learns_from_fewer(memory, blobs):
    X, y = blobs(4, 2500, spread=5)
    with pytest.warns(DataWarning, match="no time to train on all 10,000 rows"):
        search = whole("rbf", max_time=1e-9, memory=memory).fit(X, y)
    assert search.score(X, y) > 0.9


def test_a_learner_without_support_vectors_has_no_delta(blobs):
    result = run_planned(prepare_run(Settings(GaussianNB(), max_evaluations=10), *blobs(3)))
    assert "δ is left out" in result.run.plan.notes[0]
    assert result.contest.comparison[0].figures["delta"] is None


@pytest.mark.parametrize("n_classes", [2, 3])
def test_two_and_three_classes_stop_by_themselves(n_classes, blobs):
    X, y = blobs(n_classes, spread=5)
    assert ECOCSearch().fit(X, y).score(X, y) > 0.95


@pytest.mark.parametrize("metric", METRICS)
def test_a_class_of_one_row_is_named_and_breaks_nothing(metric, blobs):
    X, y = blobs(2, 20)
    X, y = np.vstack([X, [[9] * 4]]), np.append(y, 7)
    with pytest.warns(DataWarning, match="fewer than 3.*: '7'"):
        search = whole("rbf", objective="holdout", metric=metric).fit(X, y)
    assert search.predict_proba(X).shape == (41, 3)
    assert np.isfinite([*search.predict_proba(X).flat, search.history_[-1]["best_score"]]).all()


def test_a_hundred_classes_need_seven_columns(blobs, assert_valid):
    X, y = blobs(100, 3)
    assert_valid(quick(n_columns=7, max_evaluations=20).fit(X, y).best_matrix_)
    with pytest.raises(InputError, match="at least 7"):
        quick(n_columns=6).fit(X, y)


def test_class_weights_reach_the_objective(blobs):
    X, y = blobs(3, 30)
    totals = []

    def objective(candidate):
        totals.append(candidate.confusion.sum(axis=1) / np.bincount(candidate.y))
        return 0

    quick(objective=objective, class_weight={"c": 20}).fit(X, np.array(["a", "b", "c"])[y])
    assert totals[0].tolist() == [1, 1, 20]


def test_costs_and_the_balanced_metric_protect_a_rare_class(blobs):
    X, y = blobs(4, 400, spread=0.8)
    kept = (y > 0) | (np.cumsum(y == 0) <= 25)
    costs = (1 - np.eye(4)) * [[30], [1], [1], [1]]
    plain, costly, balanced = (
        np.mean(quick(**settings).fit(X[kept], y[kept]).predict(X[~kept]) == 0)
        for settings in ({}, {"costs": costs}, {"metric": "balanced"})
    )
    assert min(costly, balanced) > plain + 0.2


def test_groups_never_straddle_a_split():
    # Each group is a tight cluster with an arbitrary label, so only a leak can beat chance.
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    X, y = rng.normal(size=(60, 5))[groups] + rng.normal(0, 0.01, (360, 5)), groups % 4
    leaky, whole = (
        quick("rbf").fit(X, y, groups=given).comparison_[0]["check_score"]
        for given in ("none", groups)
    )
    assert leaky < 0.1 < 0.4 < whole


def test_too_little_memory_samples_the_rows_but_trains_on_all(blobs):
    X, y = blobs(4, 400, spread=3)
    result = run_planned(prepare_run(Settings("rbf", memory="1MB", max_evaluations=300), X, y))
    assert result.rows["sample"] ** 2 * 4 <= 2**20
    assert "stratified sample" in result.run.plan.notes[0]
    assert len(result.model.scorer.support.row_counts) == 1600


def test_sparse_rows_and_subclasses(blobs):
    X, y = blobs(6, 60, spread=5)
    assert quick().fit(sparse.csr_array(X), y).score(X, y) > 0.9
    corners = 8 * np.array([[0, 0], [1, 1], [0, 1], [1, 0], [3, 3], [3, 4]])[y] + X[:, :2] % 1
    search = quick(subclasses=True, objective="literal").fit(corners, y // 2)
    assert len(search.best_matrix_) > 3
    assert search.score(corners, y // 2) > 0.95


def test_an_earlier_matrix_is_scored_first_even_with_other_classes(blobs, assert_valid):
    X, y = blobs(6)
    earlier = design("sparse", 6, 11, random_state=5)
    search = quick(start_from=earlier, max_evaluations=1, objective="literal").fit(X, y)
    assert columns_of(search.best_matrix_.T) == columns_of(earlier.T)
    search.set_params(start_from=pd.DataFrame(earlier, index=list("123459")))
    assert_valid(search.fit(X, y).best_matrix_)


def test_many_small_classes_are_learned_as_well_as_their_means_allow():
    rng, y = np.random.default_rng(0), np.arange(1000) % 50
    X = rng.normal(size=(1000, 12)) + rng.normal(0, 1.1, (50, 12))[y]
    search = ECOCSearch("linear", C=0.1, max_columns=16, max_evaluations=20).fit(X[500:], y[500:])
    best = NearestCentroid().fit(X[500:], y[500:]).score(X[:500], y[:500])
    assert search.score(X[:500], y[:500]) > best - 0.03
