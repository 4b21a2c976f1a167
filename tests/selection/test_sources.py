"""Default runs on generated sources, whose truth is known. `benchmarks/honesty.py` has more."""

import honesty
import pytest
from sources import COLUMNS, DEPENDENCE, QUIRKS, REPEATS, Traits


@pytest.fixture(scope="module")
def runs():
    return [honesty.generated(seed, 600, ("lookup",)) for seed in range(500, 524)]


def test_the_seeds_cross_every_trait():
    drawn = list(map(Traits.drawn, range(1000, 1200)))
    names = {name for traits in drawn for name in traits.names()}
    assert names >= {*COLUMNS, *REPEATS, *DEPENDENCE}
    assert {traits.quirk for traits in drawn} == {None, *QUIRKS}
    assert {traits.n_classes for traits in drawn} >= {4, 2000}


def test_the_reported_intervals_hold_the_true_errors(runs):
    assert sum(map(honesty.is_within, runs)) >= 20
    assert max(map(honesty.optimism, runs)) < 4


def test_the_promises_are_kept_and_are_of_use(runs):
    assert sum(map(honesty.breaks_acceptance, runs)) <= 1
    assert sum(run["accepted"] > 0.3 for run in runs) >= 5
    assert sum(not honesty.keeps_coverage(run) for run in runs if run["covered"]) <= 2


def test_no_model_is_clearly_behind_a_lookup(runs):
    assert [run["traits"] for run in runs if honesty.is_behind(run, "lookup")] == []
