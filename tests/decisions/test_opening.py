"""What the report and `evaluate` open with."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from codesearch import ECOCSearch, load
from codesearch.learners.trainer import TrainingSet
from codesearch.training.baselines import baseline_answers


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_the_baselines_answer_as_scikit_learns_do(blobs, form):
    X, y = blobs(8, rows=800, n_features=10, spread=0.8)
    data, apart = (
        TrainingSet(form(X[:5000]), y[:5000], np.ones(5000), 8),
        (np.zeros(5000), np.ones(1400)),
    )
    found = baseline_answers(data, form(X[5000:]), apart, apart)
    nearest, logistic = (
        one.fit(X[:5000], y[:5000]).predict(X[5000:])
        for one in (KNeighborsClassifier(1), LogisticRegression())
    )
    assert np.mean(found["nearest row"] == nearest) > 0.995
    assert np.mean(found["logistic regression"] != y[5000:]) < np.mean(logistic != y[5000:]) + 0.02


@pytest.mark.parametrize("learner", ["rbf", "ridge"])
def test_no_baseline_learns_a_row_or_its_group(learner):
    rng, groups = np.random.default_rng(0), np.arange(1200) // 4
    X, y = (
        rng.normal(size=(300, 150))[groups] + rng.normal(0, 0.01, (1200, 150)),
        rng.integers(4, size=300)[groups],
    )
    errors = ECOCSearch(learner).fit(X, y, groups=groups)._record.baselines.errors
    assert len(errors) == 4
    assert min(errors.values()) > 0.55


def test_the_report_and_evaluate_open_with_what_a_decision_needs(cli, blobs):
    X, y = blobs(rows=200, spread=2.5)
    ids = [f"<{number:04}>" for number in np.random.default_rng(0).permutation(1000)]
    table = pd.DataFrame(X).add_prefix("v").assign(ticket_id=ids, label=y)
    surest = ECOCSearch("rbf", code="ovo").fit(X, y).predict_proba(X).max(axis=1)
    wrong = [surest[:500].argmax(), 500 + surest[500:].argmax()]
    table.loc[wrong, "label"] = (y[wrong] + 1) % 5
    table[:500].to_csv("train.csv", index=False)
    table[500:].to_csv("test.csv", index=False)
    cli("optimize --learner rbf --code ovo --data train.csv --out run")
    found = json.loads(cli("evaluate --model run --data test.csv --out test.html --json").stdout)
    for page, row in zip(("run/report.html", "test.html"), wrong, strict=True):
        text = Path(page).read_text("utf-8")
        titles = [
            "plain baselines",
            ">logistic regression</td>",
            "take alone</h2>",
            "get confused",
            "mislabelled",
            f"&lt;{ids[row][1:-1]}&gt;",
            "Each class",
        ]
        assert (places := list(map(text.index, titles))) == sorted(places)
    model, test = load("run"), table[500:]
    is_accepted, level = model.predict_accepted(test), found["acceptance"]["levels"][2]
    assert level["share"] == pytest.approx(is_accepted.mean())
    assert level["right"] == pytest.approx((model.predict(test) == test.label)[is_accepted].mean())
    assert found["acceptance"]["curve"][-1] == pytest.approx([1, found["error"]])
    assert found["baselines"]["errors"]["model"] == pytest.approx(found["error"])
    assert "exists" in cli("evaluate --model run --data test.csv --out test.html", 2).stderr
    Path("train.csv").rename("moved.csv")
    assert "No baselines" in cli("evaluate --model run --data test.csv").stderr
    assert "nearest row" in cli("evaluate --model run --data test.csv --with moved.csv").stdout
