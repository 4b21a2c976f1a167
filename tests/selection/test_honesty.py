"""A held-out row never helps to predict itself, and the figure describes the saved model."""

import itertools
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.datasets import load_wine
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC

from codesearch import HMLSVM, DataWarning, ECOCClassifier, ECOCSearch, InputError, KernelSVM
from codesearch.codes.decoders import lda, regression
from codesearch.codes.matrix import ColumnConfig
from codesearch.core.names import DECODERS, VIEWS
from codesearch.core.threads import serial_blas
from codesearch.data.folds import assign_folds
from codesearch.learners.trainer import TrainingSet
from codesearch.model.model import with_scorer
from codesearch.objectives.metrics import mean_and_error, wilson_widened
from codesearch.training.dense import choice
from codesearch.training.dense.columns import train_code
from codesearch.training.dense.contest import finalist_of
from codesearch.training.dense.relabelling import Relabelling
from codesearch.training.dense.rivals import unsearched_code
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

EXACT = {"tol": 1e-5}
LEARNERS = {
    "rbf": EXACT | {"gamma": 0.3},
    "poly": EXACT | {"gamma": 0.3},
    "linear": EXACT,
    "hmlsvm": {},
    "kernel": EXACT | {"gamma": 0.3},
}
CASES = [
    *[(learner, "dense", ("standard",)) for learner in ("rbf", "poly", "linear", "hmlsvm")],
    *[(learner, "ova", VIEWS) for learner in ("kernel", "linear", "hmlsvm")],
    *[("linear", code, ("standard",)) for code in ("decoc", "ecoc-one", "subclass")],
    (GaussianNB(), "ova", ("standard",)),
]


def quick(learner="rbf", **parameters):
    return ECOCSearch(learner, **{"max_evaluations": 40, "refit": False} | parameters)


def held_out_losses(job, views):
    """Each decoder's class losses on the sample's rows, with the settings fixed."""
    job = Relabelling.of(job).inner
    (learner,) = job.plan.learners
    learner.estimator.set_params(**LEARNERS.get(learner.name, {}))
    entry = unsearched_code(job, learner)
    configs = [ColumnConfig(views[at % len(views)]) for at in range(entry.code.n_columns)]
    entry = replace(entry, code=entry.code.configured(configs))
    with serial_blas():
        trained = train_code(job.sample_trainers(learner), entry.code)
        for name in DECODERS:
            one = finalist_of(job, entry, trained, name)
            yield name, one.result.class_losses - one.result.class_losses.mean(axis=0)


@pytest.mark.parametrize(("learner", "code", "views"), CASES, ids=str)
@settings(max_examples=2, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 1000))
def test_a_rows_label_and_its_fold_mates_features_leave_its_prediction_alone(
    learner, code, views, blobs, seed
):
    X, y = blobs(4, 30, spread=1, seed=seed)
    job = prepare_run(Settings(learner, code=code, views="none"), X, y)
    rows, sample = job, job.sample
    # The last row of a class can join the next class, and the rows stay sorted.
    row = np.searchsorted(sample.codewords, 1 + seed % 3) - 1
    folds, mate = rows.folds.copy(), np.flatnonzero(rows.is_check)[0]
    mate = mate if mate != row else np.flatnonzero(rows.is_check)[1]
    folds[mate], is_check = folds[row], rows.is_check | (np.arange(len(y)) == row)
    rows = replace(rows, folds=folds, is_check=is_check, searched=np.flatnonzero(~is_check))
    moved, classes = sample.X.copy(), sample.codewords.copy()
    moved[mate] += 3
    classes[row] += 1
    changed = replace(rows, sample=TrainingSet(moved, classes, sample.weights, 4))
    calls = itertools.count(1)
    with pytest.MonkeyPatch.context() as patch:  # A decoder's penalty is tuned, as C is.
        patch.setattr(regression, "_STRENGTHS", (5.0,))
        patch.setattr(regression, "calibrated_log_loss", lambda *_: -next(calls))
        patch.setattr(lda, "_RIDGES", (0.1,))
        before, after = (dict(held_out_losses(r, views)) for r in (rows, changed))
    for name in DECODERS:
        np.testing.assert_allclose(
            after[name][:, row], before[name][:, row], 0.01, 0.01, err_msg=name
        )
    assert not np.allclose(after["euclidean"], before["euclidean"], atol=0.01)


def yes_no_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(2, size=(n_rows, 6))
    y = 2 * (X[:, 0] ^ X[:, 1]) + X[:, 2]
    return X, np.where(rng.random(n_rows) < 0.1, (y + rng.integers(1, 4, n_rows)) % 4, y)


@pytest.mark.parametrize("learner", ["kernel", "rbf", "hmlsvm"])
def test_rows_that_repeat_with_differing_labels_are_ordinary(learner):
    (X, y), new = yes_no_rows(600, 0), yes_no_rows(3000, 1)
    search = quick(learner).fit(X.astype(np.int8), y)
    assert 1 - search.score(*new) < 0.12
    assert search.comparison_[0]["check_score"] == pytest.approx(0.1, abs=0.05)


def test_a_learned_decoder_is_not_turned_round_by_repeated_rows():
    model = ECOCClassifier(KernelSVM(100, gamma=2), decoder="learned").fit(*yes_no_rows(600, 0))
    assert model.score(*yes_no_rows(3000, 1)) > 0.88


def test_large_weights_act_as_copies_and_number_types_do_not_matter():
    table, counts = np.unique(np.column_stack(yes_no_rows(900, 0)), axis=0, return_counts=True)
    X, y = table[:, :-1], table[:, -1]
    copies = quick().fit(np.repeat(X, counts, axis=0).astype(np.int8), np.repeat(y, counts))
    weighted = quick().fit(X.astype(float), y, sample_weight=counts)
    assert weighted.comparison_[0]["check_score"] == pytest.approx(
        copies.comparison_[0]["check_score"]
    )
    np.testing.assert_allclose(weighted.predict_proba(X), copies.predict_proba(X), atol=1e-3)


def test_copies_of_measurements_never_predict_each_other():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(200, 5)), np.arange(200) % 4
    search = quick().fit(X, y, sample_weight=rng.integers(1, 9, 200))
    assert search.comparison_[0]["check_score"] > 0.6


def test_wide_noise_is_reported_at_chance():
    figures = [
        quick("linear", max_evaluations=10)
        .fit(np.random.default_rng(seed).normal(size=(60, 500)), np.arange(60) % 4)
        .comparison_[0]["check_score"]
        for seed in range(4)
    ]
    assert np.mean(figures) == pytest.approx(0.75, abs=0.1)


def test_a_final_model_that_fails_on_its_own_rows_is_passed_over(blobs, monkeypatch):
    real, broken = choice._FinalModels.validated, []

    def first_one_reversed(self, one):
        model = real(self, one)
        if one in broken or not broken:
            broken.append(one)
            decoding = replace(model.scorer.decoding, costs=np.eye(4))
            return with_scorer(model, decoding=decoding)
        return model

    monkeypatch.setattr(choice._FinalModels, "validated", first_one_reversed)
    X, y = blobs(4, 40, spread=2)
    with pytest.warns(DataWarning, match="passed over for the next best"):
        assert quick().fit(X, y).score(X, y) > 0.8


def test_a_corrupt_row_is_named_and_does_no_harm(blobs):
    X, y = blobs(4, 150, spread=2)
    X[7] = 1e6
    with pytest.warns(DataWarning, match="[Rr]ow 8"):
        search = quick().fit(X[:300], y[:300])
    assert (
        search.score(X[300:], y[300:])
        > SVC().fit(X[8:300], y[8:300]).score(X[300:], y[300:]) - 0.03
    )


def test_an_interval_counts_groups():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    values = rng.normal(size=200)
    _, error = mean_and_error(values[groups], np.ones(2000), groups)
    assert error == pytest.approx(values.std(ddof=1) / 200**0.5, rel=0.02)


@pytest.mark.parametrize("n_wrong", [0, 1, 3])
def test_few_wrong_groups_get_wilsons_upper_bound(n_wrong):
    share = n_wrong / 40
    error = wilson_widened(share, (share * (1 - share) / 40) ** 0.5, 40)
    expected = binomtest(n_wrong, 40).proportion_ci(0.9545, "wilson").high
    assert share + 2 * error == pytest.approx(expected, abs=1e-4)


def test_group_folds_are_whole_and_stratified():
    rng = np.random.default_rng(0)
    groups = rng.integers(600, size=6000)
    folds = assign_folds(groups % 5, 4, rng, groups)
    assert pd.Series(folds).groupby(groups).nunique().max() == 1
    assert np.abs(pd.crosstab(folds, groups % 5, normalize="columns") - 0.25).max().max() < 0.01


def test_few_groups_keep_the_safe_code_and_widen_the_interval(cli, no_pictures):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(30), 10)
    X = rng.normal(size=(30, 5))[groups] + rng.normal(0, 0.01, (300, 5))
    np.savez("near.npz", X=X, y=groups % 4, site=groups)
    text = cli("optimize --data near.npz --groups site --evaluations 40 --out run").stdout
    line = json.loads(Path("run/result.json").read_text())["comparison"][0]
    assert "too few groups to choose" in " ".join(text.split())
    assert line["code"] in ("ova-views", "ovo+ova")
    assert line["check_score_se"] > 0.05
    assert abs(line["check_score"] - 0.75) < 2 * line["check_score_se"]


def test_groups_that_cannot_be_held_out_are_named(blobs):
    X, y = blobs(4, 60, spread=4)
    groups = np.where(y == 0, -1, np.arange(240) // 2)
    with pytest.warns(DataWarning, match="wholly in one group each: '0'"):
        line = quick().fit(X, y, groups=groups).comparison_[0]
    assert 0.25 <= line["check_score"] < 0.35  # The class of one group counts as wrong.
    with pytest.warns(DataWarning, match="no error can be estimated"):
        search = quick("kernel").fit(X, y, groups=y)
    assert search.comparison_[0]["check_score"] is None
    assert search.score(X, y) > 0.9
    with pytest.warns(DataWarning, match="own group"):
        quick().fit(X, y, groups=np.arange(240))


def test_the_summary_tells_what_a_colleague_would(cli, blobs):
    X, y = blobs(3, 60, spread=3)
    y[:6] = 3  # A class that no feature tells.
    table = pd.DataFrame(X, columns=list("abcd")).assign(weight=1.5 + (y == 0), label=y)
    table.to_csv("train.csv", index=False)
    flags = "--learner rbf --evaluations 40 --row-weights weight --test train.csv --out run"
    summary = " ".join(cli(f"optimize --data train.csv {flags}").stdout.split())
    text = " ".join(cli("show run").stdout.split())
    record = json.loads(Path("run/result.json").read_text())
    shares = table.groupby("label").weight.sum() / table.weight.sum()
    assert f"commonest class would give {1 - shares.max():.2%}" in text
    assert "The model's weighted error is" in text
    assert record["validation"]["is_weighted"]
    assert record["n_features"] == 4
    assert "never predicted: 3" in text
    assert "training rows too" in text
    assert "No choice was made" not in text
    assert "the best rival" in text
    assert f"has a weighted error of {1 - shares.max():.2%}" in summary
    assert all(words in summary for words in ("never predicted: 3", "are the training rows"))


def test_a_feature_that_is_the_label_is_named(blobs):
    X, y = blobs()
    with pytest.warns(DataWarning, match="'kind'"):
        quick().fit(pd.DataFrame(X, columns=list("abcd")).assign(kind=10 * y), y)


def test_hmlsvm_columns_scale_the_features_and_follow_their_own_seed():
    X, y = load_wine(return_X_y=True)
    one, two = (ECOCClassifier(HMLSVM(random_state=seed)).fit(X[::2], y[::2]) for seed in (0, 1))
    assert one.score(X[1::2], y[1::2]) > 0.9
    assert not np.array_equal(one.column_margins(X), two.column_margins(X))


def test_a_cost_limit_is_held_or_refused_for_foreign_learners(blobs):
    X, y = blobs(3, spread=3)
    assert quick(SVC(), max_cost=900).fit(X, y).best_estimator_.cost_ <= 900
    with pytest.raises(InputError, match="No model was found"):
        quick(SVC(), max_cost=5).fit(X, y)
    with pytest.raises(InputError, match="cost of GaussianNB is unknown"):
        quick(GaussianNB(), max_cost=5).fit(X, y)


def test_an_objective_that_is_always_infinite_is_an_error(blobs):
    with pytest.raises(InputError, match="infinite for all"):
        quick(objective=lambda candidate: np.inf).fit(*blobs())


def test_score_uses_a_runs_own_settings(cli, files, no_pictures):
    run = json.loads(
        cli(
            "optimize --data train.npz --learner linear --no-refit --code ova --out run --json"
        ).stdout
    )
    terms = json.loads(cli("score --data train.npz --matrix run --json").stdout)
    assert terms["learner"].startswith("LinearSVM")
    assert terms["decoder"] == run["decoder"]
    assert terms["delta"] == pytest.approx(run["comparison"][0]["delta"], rel=0.05)
