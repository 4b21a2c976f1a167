import itertools
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC

from codesearch import HMLSVM, ECOCClassifier, ECOCSearch, KernelSVM, LinearSVM, load, save
from codesearch.model.explanation.explaining import explanation_of


@pytest.fixture
def noisy(blobs):
    X, y = blobs(4, n_features=4, spread=2)
    return np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 8))]) * 3 + 5, y


def effects(found):
    return {line["word"] or line["feature"]: line["effect"] for line in found.features}


def exact_effects(model, row, starts, label):
    """Shapley values by their definition: the mean over every start and every order."""
    orders = np.array(list(itertools.permutations(range(len(row)))))
    is_in = orders[:, None] < np.arange(len(row) + 1)[:, None]
    total = np.zeros(len(row))
    for start in starts:
        walks = model.predict_proba(np.where(is_in, row, start).reshape(-1, len(row)))[:, label]
        total += np.take_along_axis(np.diff(walks.reshape(len(orders), -1)), orders, 1).mean(axis=0)
    return total / len(starts)


@pytest.mark.parametrize(
    ("learner", "form"),
    [(one, np.asarray) for one in (KernelSVM(3), LinearSVM(), HMLSVM(n_trees=3), SVC())]
    + [(KernelSVM(3), sparse.csr_array)],
)
def test_effects_are_shapley_values_against_the_other_classes(learner, form, blobs):
    X, y = blobs(4, n_features=4, spread=2)
    X, y = (X + 5)[np.argsort(y)], np.sort(y)
    model = ECOCClassifier(learner, scale=True).fit(form(X), y)
    row = np.r_[X[0, :3], np.nan if form is np.asarray else 0]
    found = model.explain(form(row[None]))
    assert sorted([found.label, *found.compared_with]) == [0, 1, 2, 3]
    medians = np.array([np.quantile(X[y == c], 0.5, axis=0, method="higher") for c in range(4)])
    exact = exact_effects(model, row, medians[found.compared_with], found.label)
    sampled = [effects(found).get(f"feature {at + 1}", 0) for at in range(4)]
    np.testing.assert_allclose(sampled, exact, atol=0.015)
    assert sum(sampled) == pytest.approx(found.probability - found.baseline, abs=0.002)
    for line in found.features:
        own = medians[[found.label, found.runner_up], int(line["feature"].split()[1]) - 1]
        assert [line["typical"], line["runner_up_typical"]] == pytest.approx(own, rel=1e-6)
    assert found == model.explain(form(row[None]))


def test_features_that_repeat_each_other_share_the_effect_on_a_sure_answer():
    rng, y = np.random.default_rng(0), np.arange(200) % 2
    X = rng.normal(size=(200, 120))
    X[:, 70:75] = 10 * y[:, None] + rng.normal(size=(200, 1))
    model = ECOCClassifier(LinearSVM(), scale=True).fit(X, y)
    found, without_one = model.explain(X, 1), np.where(np.arange(120) == 70, np.nan, X[[1]])
    assert model.predict_proba(without_one)[0, 1] > 0.95
    assert effects(found) == pytest.approx({f"feature {n}": 0.2 for n in range(71, 76)}, abs=0.05)


def test_words_dates_and_gaps_add_up_with_the_other_features():
    rng, y = np.random.default_rng(0), np.arange(240) % 3
    filler = rng.choice(["please", "help", "today", "thanks", "again", "soon", "now"], (240, 4))
    words = np.array(["Refund", "password", "parcel"])[y]
    X = pd.DataFrame({"note": [" ".join(one) for one in np.c_[words, filler]]})
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * np.arange(240) + 2 * y, "D")
    X["amount"] = np.where(y == 0, np.nan, rng.normal(size=240))
    X["desk"] = np.array(["a\x1b[2J", "b", "c"])[y]
    found = ECOCClassifier(LinearSVM(), scale=True).fit(X, y).explain(X, top=20)
    assert all(effects(found)[part] > 0.01 for part in ("refund", "day", "amount", "desk"))
    gain = found.probability - found.baseline
    assert sum(effects(found).values()) == pytest.approx(gain, abs=0.003)
    assert all(part in str(found) for part in ("has 'refund'", "(missing)", "2024-01-01"))
    assert "\x1b" not in str(found) and json.dumps(vars(found))


def test_without_typical_values_the_row_is_compared_with_the_mean(noisy):
    X, y = noisy
    old = replace(ECOCClassifier(LinearSVM()).fit(X, y).model_, profile=None)
    found = explanation_of(old, X, 0, 5)
    at_mean = next(old.answers(X.mean(axis=0)[None]))[1].probabilities[0, found.label]
    assert found.baseline == pytest.approx(at_mean, abs=1e-4)
    assert "a blank row" in str(found) and "typical" not in str(found)


def test_a_precomputed_kernel_is_explained_by_training_rows(noisy):
    X, y = noisy
    kernel = rbf_kernel(X, gamma=0.05)
    found = ECOCClassifier(KernelSVM(10, kernel="precomputed")).fit(kernel, y).explain(kernel, 3)
    assert found.features[0]["feature"] == "kernel with training row 4"


@pytest.mark.parametrize("code", ["ovo", "subclass"])
def test_the_similar_rows_are_the_users_rows(code, noisy, tmp_path):
    X, y = noisy
    model = ECOCClassifier(KernelSVM(10, gamma=2), code, scale=True).fit(X, y)
    save(model, tmp_path)
    for row in (3, 50):  # With so narrow a kernel, the model keeps every row.
        assert load(tmp_path).explain(X, row).training_rows[0] == {"row": row, "class": y[row]}


def test_support_and_coefficients(noisy):
    X, y = noisy
    kernel = ECOCClassifier(KernelSVM(1, gamma=0.005)).fit(X, y)
    assert len(set(kernel.support_) ^ set(SVC(gamma=0.005).fit(X, y).support_)) <= 2
    assert not hasattr(kernel, "coef_")
    thin = sparse.hstack([sparse.csr_array((len(X), 2000)), sparse.csr_array(X)], format="csr")
    for rows, linear in [
        (X, ECOCClassifier(LinearSVM(), scale=True)),
        (thin, ECOCClassifier(LinearSVM(), scale=True)),
        (X, ECOCSearch("linear", views="whitened", C=1, code="ova").fit(X, y).best_estimator_),
    ]:
        margins = linear.fit(rows, y).column_margins(rows)
        np.testing.assert_allclose(rows @ linear.coef_.T + linear.intercept_, margins, atol=1e-3)
        assert not hasattr(linear, "support_")
        assert int(linear.explain(rows).features[0]["feature"].split()[1]) > rows.shape[1] - 12


def test_the_command_speaks_the_files_words(cli):
    rng = np.random.default_rng(0)
    colour, size = rng.choice(["red", "green"], 90), rng.normal(size=90).round(3)
    fruit = np.where(colour == "red", "cherry", np.where(size > 0, "melon", "lime")).astype(object)
    fruit[[0, 7, 8]] = None
    pd.DataFrame({"colour": colour, "size": size, "label": fruit}).to_csv("t.csv", index=False)
    cli("optimize --data t.csv --C 10 --gamma 3 --code ovo --decoder voting --out run")
    row = np.flatnonzero(fruit == "cherry")[-1] + 1
    text = cli(f"explain --model run --data t.csv --row {row}").stdout
    assert "The answer is 'cherry'" in text
    assert ["colour", "red", "red", "green"] in [line.split()[:4] for line in text.splitlines()]
    found = json.loads(cli(f"explain --model run --data t.csv --row {row} --top 90 --json").stdout)
    assert len(found["training_rows"]) > 5
    assert [(one["for"], one["against"]) for one in found["columns"]] == [
        (["cherry"], [found["runner_up"]])
    ]
    assert all(fruit[line["row"] - 1] == line["class"] for line in found["training_rows"])
    assert "has 90 rows" in cli("explain --model run --data t.csv --row 91", 2).stderr
