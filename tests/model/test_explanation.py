import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.svm import SVC

from codesearch import HMLSVM, ECOCClassifier, ECOCSearch, KernelSVM, LinearSVM, load, save


@pytest.fixture
def noisy(blobs):
    X, y = blobs(4, n_features=4, spread=2)
    return np.hstack([X, np.random.default_rng(0).normal(size=(len(X), 8))]) * 3 + 5, y


@pytest.mark.parametrize("learner", [KernelSVM(3), LinearSVM(), HMLSVM(n_trees=3), SVC()])
def test_deleting_the_top_features_moves_the_decision_more_than_random_ones(learner, noisy):
    X, y = noisy
    model, rng = ECOCClassifier(learner, scale=True).fit(X, y), np.random.default_rng(0)
    drops = []
    for row in range(15):
        found = model.explain(X, row, top=12)
        top = [int(line["feature"].split()[1]) - 1 for line in found.features if line["push"] > 0]
        rows = np.repeat(X[[row]], 3, axis=0)
        rows[1, top[:2]] = rows[2, rng.choice(12, 2, replace=False)] = np.nan
        logs = np.log(model.predict_proba(rows))
        leads = logs[:, found.label] - logs[:, found.runner_up]
        assert found.label == model.predict(rows[:1])[0]
        assert found.lead == pytest.approx(leads[0], abs=1e-3)
        drops.append(leads[0] - leads[1:])
    top_drop, random_drop = np.mean(drops, axis=0)
    assert top_drop > max(0.5, 2 * random_drop)


@pytest.mark.parametrize("code", ["ovo", "subclass"])
def test_the_influential_rows_are_the_users_rows(code, noisy, tmp_path):
    X, y = noisy
    model = ECOCClassifier(KernelSVM(10, gamma=2), code, scale=True).fit(X, y)
    save(model, tmp_path)
    for row in (3, 50):  # With so narrow a kernel, a training row rests on itself.
        first = load(tmp_path).explain(X, row).training_rows[0]
        assert (first["row"], first["class"]) == (row, y[row]) and first["push"] > 0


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
    assert "The class is 'cherry'" in text and "'colour' is 'red'" in text
    assert "says 'cherry'; not" in text
    found = json.loads(cli(f"explain --model run --data t.csv --row {row} --top 90 --json").stdout)
    assert len(found["training_rows"]) > 5
    assert all(fruit[line["row"] - 1] == line["class"] for line in found["training_rows"])
    assert "has 90 rows" in cli("explain --model run --data t.csv --row 91", 2).stderr
