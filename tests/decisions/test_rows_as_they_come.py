"""Figures and promises on tables that repeat themselves, have a long tail, or bring new values."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from codesearch import ECOCClassifier, ECOCSearch, InputError, LinearSVM, export, load

pytestmark = [
    pytest.mark.filterwarnings("ignore::codesearch.DataWarning"),
    pytest.mark.usefixtures("no_pictures"),
]

_LETTERS = np.random.default_rng(0).choice(list("abdegiklmnoprstu"), (3000, 7))
WORDS = np.array(list(map("".join, _LETTERS)))


def zipf(rng, count, n):
    odds = 1 / np.arange(1, count + 1)
    return rng.choice(count, n, p=odds / odds.sum())


def texts(rng, y, length=5):
    own = 200 + 3 * y[:, None] + rng.integers(3, size=(len(y), length))
    words = np.where(rng.random(own.shape) < 0.75, own, rng.integers(200, size=own.shape))
    return pd.DataFrame({"text": list(map(" ".join, WORDS[words]))})


def fitted(source, n_rows=1200, **settings):
    """A model whose figure and accepted rows hold, with new rows and their labels."""
    rng = np.random.default_rng(1)
    model, (X, y) = ECOCSearch(**settings).fit(*source(rng, n_rows)), source(rng, 3000)
    line, is_right = model.comparison_[0], model.predict(X) == y
    assert abs(1 - is_right.mean() - line["check_score"]) < 3 * line["check_score_se"]
    is_taken = model.predict_accepted(X, 0.95)
    assert is_taken.mean() > 0.3 and is_right[is_taken].mean() > 0.945
    return model, X, y


def coverage(model, X, y):
    return np.mean([one in own for one, own in zip(y, model.predict_sets(X, 0.9), strict=True)])


def summary(model):
    return " ".join(model.summary(details=True).split())


@pytest.mark.parametrize("with_amount", [False, True])
def test_vendors_that_decide_are_looked_up_and_unknown_ones_are_not_accepted(with_amount):
    def source(rng, n):
        vendors = zipf(rng, 1000, n)
        X = pd.DataFrame({"vendor": WORDS[vendors], "amount": rng.lognormal(4, 1, n).round(2)})
        return X if with_amount else X[["vendor"]], vendors * 7 % 30

    model, X, y = fitted(source, 3000)
    is_known = X.vendor.isin(source(np.random.default_rng(1), 3000)[0].vendor)
    assert model.score(X[is_known], y[is_known]) > 0.99
    assert not model.predict_accepted(X[~is_known]).any()
    assert re.search(
        r"(9\d|100)\.\d% on rows with a new or empty value of 'vendor'", summary(model)
    )


@pytest.mark.parametrize("learner", [None, "linear"])
@pytest.mark.parametrize("phrase", ["card payment thank you", ""])
def test_a_stock_phrase_counts_and_gets_the_shares_of_its_labels(phrase, learner):
    def source(rng, n):
        X, is_stock = texts(rng, y := rng.integers(10, size=n)), rng.random(n) < 0.3
        X.loc[is_stock, "text"] = phrase
        return X, np.where(is_stock, rng.choice(3, n, p=[0.5, 0.3, 0.2]), y)

    model, X, y = fitted(source, learner=learner, max_evaluations=30)
    model = pickle.loads(pickle.dumps(model))
    assert model.predict_proba([phrase])[0, :3] == pytest.approx([0.5, 0.3, 0.2], abs=0.06)
    assert coverage(model, X, y) > 0.88
    assert model.explain([phrase]).label == 0


def test_classes_of_one_row_count_as_errors_and_limit_the_sets():
    def source(rng, n):
        return texts(rng, y := zipf(rng, 600, n)), y

    model, X, y = fitted(source, 1000)
    assert re.search(r"counts 1\d\.\d% of the rows as errors", summary(model))
    with pytest.raises(InputError, match=r"classes that the model lacks.*Ask for 0\.8\d at most"):
        model.predict_sets(X, 0.9)
    assert np.mean([a in own for a, own in zip(y, model.predict_sets(X, 0.8), strict=True)]) > 0.78


@pytest.mark.parametrize("settings", [{}, {"max_size": "8KB"}, {"device": "cortex-m0"}], ids=str)
def test_classes_of_one_row_count_for_dense_codes_students_and_devices(settings, blobs):
    X, y = blobs(4, 50, spread=9)
    far = np.random.default_rng(1).normal(0, 9, (20, 4))
    line = ECOCSearch(**settings).fit(np.r_[X, far], np.r_[y, 4:24]).comparison_[0]
    assert line["check_score"] == pytest.approx(20 / 220, abs=0.03)


def test_a_perfect_model_of_categories_takes_its_rows_and_fills_its_sets():
    def source(rng, n):
        return pd.DataFrame({"vendor": WORDS[vendors := rng.integers(30, size=n)]}), vendors % 6

    model, X, y = fitted(source, 600)
    assert model.predict_accepted(X).mean() > 0.9 and coverage(model, X, y) == 1
    assert model.predict_proba(pd.DataFrame({"vendor": ["unheard"]})).max() < 0.25


@pytest.mark.parametrize(
    "names", [WORDS[:120], 10**9 + 7919 * np.arange(120)], ids=["name", "number"]
)
def test_a_vendor_with_usual_amounts_is_used_and_new_vendors_get_their_own_error(names):
    def source(rng, n):
        vendors = rng.integers(120, size=n)
        amounts = np.exp(vendors * 37 % 120 / 30 + rng.normal(0, 0.3, n)).round(2)
        return pd.DataFrame({"vendor": names[vendors], "amount": amounts}), vendors % 10

    model, X, y = fitted(source)
    assert model.score(X, y) > 0.99
    assert re.search(r"(100|[7-9]\d)\.\d% on rows with a new or empty value", summary(model))


def test_the_summary_is_a_few_labelled_lines_whose_top_five_holds():
    def source(rng, n):
        return texts(rng, y := zipf(rng, 300, n), length=2), y

    model, X, y = fitted(source, 2500)
    lines = model.summary().splitlines()
    labels = [line.split("  ")[0] for line in lines]
    assert {"error", "top five", "baselines", "accepted", "size"} <= set(labels)
    assert len(lines) <= 20 and "δ" not in model.summary() and "δ" in model.summary(details=True)
    said = float(re.search(r"([\d.]+)%", lines[labels.index("top five")])[1]) / 100
    assert said == pytest.approx((model.predict_top(X, 5)[0] == y[:, None]).any(1).mean(), abs=0.03)


def test_short_phrases_that_repeat_do_as_well_as_a_linear_model():
    rng = np.random.default_rng(0)
    pool = texts(rng, labels := rng.integers(40, size=6000), 2)

    def source(rng, n):
        return pool.iloc[rows := zipf(rng, 6000, n)], labels[rows]

    model, X, y = fitted(source, 3000)
    old, old_labels = source(np.random.default_rng(1), 3000)
    peer = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(old.text, old_labels)
    assert model.score(X, y) > peer.score(X.text, y) - 0.01


def test_a_row_without_evidence_gets_the_shares_of_the_classes(blobs):
    rng = np.random.default_rng(0)
    y = rng.choice(3, 400, p=[0.2, 0.6, 0.2])
    model, odd = ECOCSearch().fit(texts(rng, y), y), ["", "zzzz qqqq", "退款还没到账"]
    assert model.predict_proba(odd) == pytest.approx(np.tile(np.bincount(y) / 400, (3, 1)))
    assert not model.predict_accepted(odd, 0.8).any()
    model = ECOCClassifier(LinearSVM()).fit(*blobs(4, 30, spread=5))
    assert model.predict_proba(np.full((1, 4), np.nan)) == pytest.approx(0.25)


def patients(rng, ids, visits, n_classes=4):
    """Each has a diagnosis, and measurements that tell much about them and little about it."""
    own = np.array([np.random.default_rng(one).normal(size=5) for one in ids]).repeat(visits, 0)
    y = ids.repeat(visits) % n_classes
    X = pd.DataFrame(own + rng.normal(size=own.shape) + np.eye(5)[y % 5]).add_prefix("x")
    order = rng.permutation(len(y))
    return X.assign(patient_id=[f"P{one}" for one in ids.repeat(visits)]).iloc[order], y[order]


@pytest.mark.parametrize("learner", [None, "ridge"])
def test_a_subjects_id_is_used_when_known_and_the_headline_is_for_new_ones(learner):
    rng = np.random.default_rng(0)
    model = ECOCSearch(learner).fit(*patients(rng, np.arange(150), 6))
    known, new = patients(rng, np.arange(150), 4), patients(rng, np.arange(1000, 1600), 1)
    line = model.comparison_[0]
    assert abs(1 - model.score(*new) - line["check_score"]) < 2.5 * line["check_score_se"]
    assert line["check_score"] > 0.4 and model.score(*known) > 0.99
    assert "0.0% on rows with a known 'patient_id', and" in summary(model)
    assert (
        model.predict_accepted(known[0]).mean() > 0.9 > 0.05 > model.predict_accepted(new[0]).mean()
    )
    assert min(coverage(model, *known), coverage(model, *new)) > 0.87
    assert (model.predict(new[0].drop(columns="patient_id")) == model.predict(new[0])).all()
    assert "patient_id" in [one["feature"] for one in model.explain(known[0]).features]


def test_commands_take_a_subjects_id_where_a_file_has_it_and_exports_leave_it_out(cli):
    rng = np.random.default_rng(0)
    for name, visits in (("train", 6), ("new", 2)):
        X, y = patients(rng, np.arange(100), visits)
        X[["patient_id", *X.columns[:-1]]].assign(label=y).to_csv(f"{name}.csv", index=False)
    pd.read_csv("new.csv").drop(columns="patient_id").to_csv("bare.csv", index=False)
    cli("optimize --data train.csv --target label --learner rbf --evaluations 20 --out run")
    cli("update --model run --data bare.csv --out run2")
    cli("update --model run2 --data new.csv --out run3")

    def error(line):
        return json.loads(cli(f"evaluate --model {line} --json").stdout)["error"]

    assert error("run --data new.csv") == error("run3 --data new.csv") == 0
    assert error("run --data bare.csv") > 0.2
    assert "trained on this file" in cli("evaluate --model run --data train.csv").stderr
    with pytest.warns(UserWarning, match="does not look up 'patient_id'"):
        export(load("run"), "m.h", with_training_rows=True)
    assert "MODEL_N_FEATURES 5" in Path("m.h").read_text()


def test_evaluate_says_when_a_promise_has_failed(cli, blobs):
    X, y = blobs(4, 500, spread=3)
    for name, rows in (("train", np.s_[:1000]), ("same", np.s_[1000:])):
        np.savez(name, X=X[rows], y=y[rows])
    np.savez("other", X=X[1000:], y=np.where(np.arange(1000) % 5, y[1000:], 0))
    cli("optimize --data train.npz --learner linear --C 1 --code ovo --out run")
    assert "promise" not in cli("evaluate --model run --data same.npz").stderr
    said = " ".join(cli("evaluate --model run --data other.npz").stderr.split())
    assert "a promise has failed" in said and "--accept 0.95" in said and "--sets 0.95" in said


@pytest.mark.parametrize("format", ["c", "onnx"])
def test_an_export_agrees_on_unknown_values_and_on_rows_without_evidence(format, cli, gcc):
    pytest.importorskip("onnxruntime")
    rng = np.random.default_rng(0)
    vendors = rng.integers(30, size=400)
    table = pd.DataFrame({"vendor": WORDS[vendors], "amount": rng.normal(vendors % 3)})
    table.assign(label=vendors % 3).to_csv("train.csv", index=False)
    odd = {"id": range(6), "vendor": ["unheard", "", WORDS[0]] * 2, "amount": [1] * 3 + [None] * 3}
    pd.DataFrame(odd).to_csv("odd.csv", index=False)
    cli("optimize --data train.csv --target label --learner rbf --code ova --out run")
    line = f"export --model run --with-training-rows --format {format} --out m --check odd.csv"
    check = json.loads(cli(f"{line} --json").stdout)["check"]
    assert check["same_labels"] == 6 and check["largest_probability_difference"] < 1e-3
