"""A run's choice, its figures and its sentences agree."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from codesearch import ECOCSearch, terms
from codesearch.objectives.metrics import CLEAR_GAP, Metric, gap_errors
from codesearch.report import sentences, terminal
from codesearch.report.wording.kinds import wording_of
from codesearch.storage.run_folder import read_record
from codesearch.training.dense import choice, ranking

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")

QUICK = {"C": 1, "max_evaluations": 20}


def said(search):
    return " ".join(wording_of(search._record).on_the_code())


def clearly_better(search):
    return [
        line
        for line in search.comparison_
        if line["difference"] < -CLEAR_GAP * line["difference_se"]
    ]


@pytest.fixture
def bands():
    """Linear one-vs-all cannot tell the middle class, and one-vs-one can."""
    X = np.random.default_rng(0).uniform(size=(600, 2))
    return X, (5 * X[:, 0]).astype(int)


@pytest.mark.parametrize(("wins", "losses"), [(4, 0), (5, 0), (6, 0), (7, 1), (8, 1), (20, 5)])
def test_a_gap_is_clear_where_the_sign_test_says_so(wins, losses):
    rows = np.arange(200)
    wrong = np.array([rows < 30 + wins, (rows < 30) | (rows >= 200 - losses)]) / 200
    is_clear = (wins - losses) / 200 > CLEAR_GAP * gap_errors(wrong, 1 / 200)[0, 1]
    assert is_clear == (binomtest(wins, wins + losses).pvalue < 0.05)


@pytest.mark.parametrize("groups", [None, np.arange(600) // 4], ids=["rows", "groups"])
def test_no_price_or_score_keeps_a_code_that_is_clearly_beaten(groups, bands, monkeypatch):
    monkeypatch.setattr(ranking, "_price", lambda one: 1e-6 if one.named.name == "ova" else 1)
    search = ECOCSearch("linear", decoder="voting", **QUICK).fit(*bands, groups=groups)
    assert search.best_code_ != "ova"
    assert not clearly_better(search)
    assert "By error on the same rows" in said(search)


def test_the_measure_that_decides_among_equals_is_named(blobs):
    assert "a difference within chance." in said(ECOCSearch(**QUICK).fit(*blobs()))
    text = said(ECOCSearch(decoder="loss-weighted", **QUICK).fit(*blobs()))
    assert "within chance, so the choice went by the prediction cost and the Brier score" in text
    assert not re.search("rival(,| is) searched", text)


def test_a_rival_outside_the_limits_is_said_to_be(bands):
    search = ECOCSearch("linear", decoder="voting", max_columns=3, **QUICK).fit(*bands)
    assert {line["fits_limits"] for line in clearly_better(search)} == {False}
    assert "but it is outside your limits" in said(search)
    assert "clearly better" not in said(search)


def test_a_code_that_fails_the_last_check_is_no_rival(bands, monkeypatch):
    monkeypatch.setattr(choice._FinalModels, "holds_up", lambda _, one: one.named.name == "ova")
    search = ECOCSearch("linear", decoder="voting", **QUICK).fit(*bands)
    assert {line["passed_over"] for line in clearly_better(search)} == {True}
    assert "failed the last check" in said(search)


def test_an_own_objective_is_named_as_the_measure(bands):
    search = ECOCSearch("linear", objective=terms.n_columns, decoder="voting", **QUICK).fit(*bands)
    assert "Your objective chose it" in said(search)
    assert "clearly" not in said(search)


@pytest.mark.parametrize("n_wrong", [0, 1, 2, 10])
def test_two_standard_errors_reach_the_exact_upper_bound(n_wrong):
    share, resolution = n_wrong / 3000, Metric().resolution(np.zeros(3000, int), np.ones(3000))
    upper = share + 2 * resolution.widened(share, (share * (1 - share) / 3000) ** 0.5)
    assert 0.01 < binom.cdf(n_wrong, 3000, upper) < 0.03


@pytest.mark.parametrize(
    ("settings", "given", "least"),
    [
        ({}, {}, 3 / 200),
        ({}, {"groups": np.arange(600) // 6}, 3 / 40),
        ({}, {"sample_weight": np.where(np.arange(600) % 20, 0.01, 1)}, 3 / 30),
        ({"metric": "f1"}, {}, 3 / 200),
        ({"costs": 50 * (1 - np.eye(3))}, {}, 50 * 3 / 200),
    ],
    ids=["rows", "groups", "weights", "f1", "costs"],
)
def test_a_run_without_mistakes_gives_an_upper_end(settings, given, least, blobs):
    search = ECOCSearch("linear", code="ova", C=1, **settings)
    line = search.fit(*blobs(3, rows=200, spread=30), **given).comparison_[0]
    assert line["check_score"] == pytest.approx(0)
    assert least < 2 * line["check_score_se"] < 3 * least
    assert not re.search(r"± 0\.0+\b", terminal.details(search._record))


def test_the_grouping_follows_the_check_figure(blobs):
    record = ECOCSearch("linear", code="ova", C=1).fit(*blobs())._record
    figure, after, *_ = sentences.answer(replace(record, grouping="Patients were held out whole."))
    assert "check rows" in figure and after == "Patients were held out whole."


def test_an_earlier_releases_record_gets_no_empty_interval(tmp_path):
    stored = json.loads(
        (Path(__file__).parents[1] / "storage/stored/1/run/result.json").read_bytes()
    )
    stored["comparison"][0] |= {"check_score": 0.0003, "check_score_se": 0.0}
    (tmp_path / "result.json").write_text(json.dumps(stored))
    assert "0.03% ± 0.00%" not in (text := terminal.details(read_record(tmp_path)))
    assert "0.03% ± " in text
