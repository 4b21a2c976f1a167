"""Accepted rows and candidate sets, against references and on simulated rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

from codesearch.model.decisions.track_record import (
    UNKNOWN_CLASS,
    TrackRecord,
    intraclass_correlation,
)
from codesearch.model.routed.decoder import ShortlistDecoder
from codesearch.model.routed.router import Shortlist


def record_of(confidences, is_right, groups=None, weights=None):
    n = len(confidences)
    groups = np.arange(n) if groups is None else groups
    return TrackRecord(
        confidences, confidences, is_right, np.ones(n) if weights is None else weights, groups
    )


def test_the_bound_is_clopper_and_pearsons():
    rng = np.random.default_rng(0)
    confidences = rng.uniform(0.5, 1, 300).round(2)  # with ties
    is_right = rng.random(300) < confidences
    curve = record_of(confidences, is_right).curve
    assert len(curve.thresholds) == len(set(confidences))
    for threshold, share, bound in zip(curve.thresholds, curve.shares, curve.bounds, strict=True):
        own = is_right[confidences >= threshold]
        exact = binomtest(int(own.sum()), len(own), alternative="greater").proportion_ci(0.95).low
        assert (share, bound) == pytest.approx((len(own) / 300, exact), abs=1e-6)


def test_the_threshold_keeps_its_promise_nineteen_times_in_twenty():
    rng, kept, shares = np.random.default_rng(1), [], []
    for _ in range(200):
        confidences = rng.uniform(0.8, 1, 2000)
        threshold = record_of(confidences, rng.random(2000) < confidences).curve.threshold_for(0.95)
        kept.append(threshold >= 0.9)  # Above t, the accuracy is (1 + t) / 2.
        shares.append(max(0, 1 - threshold) / 0.2)
    assert np.mean(kept) >= 0.95
    assert np.mean(shares) > 0.3  # Of the 0.5 that perfect knowledge would take.


@pytest.mark.parametrize("lowest_confidence", [0.0, 0.96])
def test_the_risk_holds_for_the_threshold_that_is_picked(lowest_confidence):
    rng = np.random.default_rng(5)
    records = (
        record_of(rng.uniform(lowest_confidence, 1, 3000), rng.random(3000) < 0.949)
        for _ in range(400)
    )
    assert np.mean([one.curve.threshold_for(0.95) < np.inf for one in records]) <= 0.05


def test_each_kind_of_row_has_its_own_thresholds():
    rng, kinds = np.random.default_rng(6), np.arange(4000) % 4 // 3
    is_right, likelihoods = rng.random(4000) < np.where(kinds, 0.9, 0.995), rng.random(4000)
    likelihoods[(kinds == 1) & (rng.random(4000) < 0.2)] = UNKNOWN_CLASS
    record = replace(record_of(rng.random(4000), is_right), likelihoods=likelihoods, kinds=kinds)
    assert np.isfinite(record.accepts_from(0.95)[:2]).tolist() == [True, False]
    is_covered = likelihoods >= record.candidates_from(0.9).clip(0)[kinds]
    assert is_covered[kinds == 1].mean() < 0.85 and 0.9 <= is_covered.mean() < 0.92


def test_a_larger_margin_never_lowers_a_probability_even_where_the_rows_say_so():
    rng, named = np.random.default_rng(7), np.tile(np.arange(5), (500, 1))
    margins, shortlist = rng.random((1, 500, 5)), Shortlist(named, named, np.zeros((500, 5)))
    classes = margins[0].argmin(axis=1)
    decoder = ShortlistDecoder.usual(1, classes, np.ones(500))
    decoder = decoder.fit(shortlist, margins, (classes, np.zeros((500, 2))), np.ones(500))
    before, after = (
        decoder.probabilities(shortlist, margins + gain * (named == 0)) for gain in (0, 0.5)
    )
    assert (after[:, 0] >= before[:, 0]).all()


def test_groups_whose_rows_fail_together_count_as_few():
    rng, groups = np.random.default_rng(2), np.arange(3000) // 100
    confidences = rng.random(3000)
    together, apart = groups >= 1, rng.permutation(groups >= 1)
    assert record_of(confidences, together, groups).curve.bounds[-1] < 0.87
    assert record_of(confidences, apart, groups).curve.bounds[-1] > 0.95
    assert record_of(confidences, groups >= 0, groups // 6).curve.bounds.max() < 0.6


def test_copies_of_a_row_are_no_more_evidence():
    confidences, is_right = np.linspace(0.5, 1, 40), np.ones(40, bool)
    once, often = (record_of(confidences, is_right, weights=np.full(40, w)) for w in (1.0, 50.0))
    assert often.curve.bounds == pytest.approx(once.curve.bounds)
    assert often.curve.threshold_for(0.95) == np.inf


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.95])
def test_the_conformal_threshold_is_the_textbook_quantile(coverage):
    likelihoods = np.random.default_rng(3).random(99)
    rank = round(100 * coverage)  # ⌈(n + 1) × coverage⌉
    found = record_of(likelihoods, likelihoods > 0).lowest_candidate(coverage)
    assert found == np.sort(likelihoods)[::-1][rank - 1]


def test_the_intraclass_correlation_is_that_of_a_beta_binomial():
    rng, groups = np.random.default_rng(4), np.arange(40_000) // 20
    kinds = rng.random(40_000) < rng.beta(1, 3, 2000)[groups]
    assert intraclass_correlation(kinds, groups) == pytest.approx(1 / (1 + 1 + 3), abs=0.02)
    assert intraclass_correlation(rng.permutation(kinds), groups) < 0.01
