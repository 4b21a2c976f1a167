"""What a comparison says, against SciPy and against counting."""

from itertools import permutations, product

import numpy as np
import pytest
from scipy import stats
from sklearn.dummy import DummyClassifier
from sklearn.naive_bayes import GaussianNB

from codesearch import compare
from codesearch.api.batch.summary import ranking
from codesearch.report import significance
from codesearch.report.comparison import Comparison


def comparison_of(means):
    """From sets × methods, with two equal folds."""
    methods = list("ABCDE"[: len(means[0])])
    sizes = {"columns": None, "cost": None, "seconds": 0}
    scores = [
        {"data": f"set{number}", "method": method, "score": score} | sizes
        for number, row in enumerate(means)
        for method, score in zip(methods, row, strict=True)
        for _ in range(2)
    ]
    return Comparison.of(scores, [], "error", methods, 2, 1)


@pytest.mark.parametrize("seed", range(8))
def test_wilcoxons_p_is_that_of_all_sign_flips(seed):
    gaps = np.random.default_rng(seed).integers(-2, 5, size=12)
    ranks = stats.rankdata(np.abs(gaps[gaps != 0]))
    sums = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
    lead, p = significance.signed_rank(gaps)
    assert lead == np.sign(gaps[gaps != 0]) @ ranks
    assert p == pytest.approx(np.mean(np.abs(sums) >= abs(lead)))


def test_without_ties_it_is_scipys_exact_p():
    gaps = np.random.default_rng(0).normal(0.3, size=40)
    expected = stats.wilcoxon(gaps, method="exact").pvalue
    assert significance.signed_rank(gaps)[1] == pytest.approx(expected)


def test_ties_are_no_evidence():
    found = comparison_of([[0.1, 0.2]] * 4 + [[0.1, 0.1]] * 10)
    assert found.pair_table()[1] == [["A", "B", "4", "0", "10", "0.125", "0.125"]]
    assert "A cannot be told from B" in found.verdict[1]
    assert "6 sets or more, not counting those where they tie" in found.verdict[2]


def test_friedmans_p_is_that_of_all_orders():
    means = np.array([[0.1, 0.2, 0.2]] * 2 + [[0.1, 0.3, 0.2]] + [[0.1, 0.1, 0.1]] * 9)
    orders = product(*(permutations(row) for row in stats.rankdata(means[:3], axis=1)))
    spreads = np.square(np.sum(list(orders), axis=1)).sum(axis=1)
    assert significance.friedman(means)["p"] == pytest.approx(np.mean(spreads >= spreads[0]))
    assert significance.friedman(means[2:])["p"] == 1


def test_a_difference_is_stated_in_the_direction_of_its_test():
    # B is just ahead of A on most sets. On the others, every method lies between them.
    means = [[0.12, 0.1, 0.3, 0.3, 0.3]] * 28 + [[0.1, 0.104, 0.101, 0.102, 0.103]] * 8
    found = comparison_of(means)
    assert found.overall["order"][:2] == ["A", "B"]
    assert found.pair_table()[1][0][:4] == ["B", "A", "28", "8"]
    assert "A beats C, D and E." in found.verdict[1]
    assert "B beats A by more than chance" in found.verdict[2]
    runs = significance.alike_runs(found.overall["order"], found.overall["pairs"])
    assert all(first > 0 for first, _ in runs)


def test_a_batch_ranks_only_figures_that_measure_the_same():
    job = {"status": "done", "data": "a.csv", "learner": "rbf", "metric": "error", "code": "ova"}
    rows = [
        job | {"test_error": None, "check_score": score, "groups": groups}
        for score, groups in ((0.3, "patient"), (0.01, None))
    ]
    assert [(line["figure"], line["rank"]) for line in ranking(rows)] == [
        ("check error groups=patient", 1),
        ("check error", 1),
    ]


@pytest.mark.parametrize("n_groups", [None, 15])
def test_no_mistake_still_gets_an_upper_end(n_groups, blobs):
    groups = n_groups and np.arange(150) % n_groups
    methods = {"a": GaussianNB(), "b": GaussianNB(), "guess": DummyClassifier()}
    found = compare((*blobs(3, rows=50, spread=30), groups), methods, repeats=1)
    own = found.by_set["the data"]
    assert own["means"]["a"]["mean"] == 0
    assert (
        own["means"]["a"]["high"] >= stats.binomtest(0, n_groups or 150).proportion_ci().high * 0.95
    )
    assert [pair["differs"] for pair in own["pairs"]] == [False, True, True]
    assert [pair["low"] > 0 for pair in own["pairs"]] == [False, True, True]
    assert own["pairs"][0]["high"] > 0
    assert found.main_table()[1] == {(0, 1), (1, 1)}
