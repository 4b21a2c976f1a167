"""`partial_fit` and `codesearch update`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.naive_bayes import GaussianNB

from codesearch import (
    HMLSVM,
    DataWarning,
    ECOCClassifier,
    ECOCSearch,
    InputError,
    LinearSVM,
    design,
    load,
    save,
)
from codesearch.codes.matrix import CodingMatrix, column_keys
from codesearch.codes.transfer import with_codeword

MODELS = {
    "search": lambda: ECOCSearch(),
    "blocks": lambda: ECOCSearch("ridge"),
    "balanced blocks": lambda: ECOCClassifier(code="blocks", class_weight="balanced"),
    "learned": lambda: ECOCClassifier(LinearSVM(), "dense", decoder="learned"),
    "hmlsvm": lambda: ECOCClassifier(HMLSVM(), "ova"),
    "subclasses": lambda: ECOCClassifier(LinearSVM(), "subclass"),
    "foreign": lambda: ECOCClassifier(GaussianNB()),
}


def error(model, X, y):
    return np.mean(model.predict(X) != y)


@pytest.mark.parametrize("name", ["ovo", "ova"])
def test_a_classical_code_stays_what_it_is(name):
    for place, twin in np.ndindex(6, 5):
        longer = with_codeword(CodingMatrix.of(design(name, 5)), place, [twin, (twin + 2) % 5])
        assert sorted(column_keys(longer.signs)) == sorted(column_keys(design(name, 6).T))


def test_any_code_stays_valid_and_keeps_its_old_codewords(assert_valid):
    for seed in range(20):
        code = CodingMatrix.of(design("sparse", 6, n_columns=9, random_state=seed))
        longer = with_codeword(code, seed % 7, [seed % 6, (seed + 1) % 6]).entries
        assert_valid(longer)
        assert (np.delete(longer, seed % 7, 0)[:, :9] == code.entries).all()


@pytest.mark.parametrize("name", MODELS)
def test_an_update_is_about_as_good_as_a_new_fit(name, blobs):
    X, y = blobs(6, rows=400, n_features=5, spread=2, seed=3)
    (X, X_test), (y, y_test) = np.split(X, [600]), np.split(np.array(list("abcdef"))[y], [600])
    is_new = (y == "c") | (np.arange(600) >= 500)
    model = MODELS[name]().fit(X[~is_new], y[~is_new])
    before = pickle.dumps(model)
    model.partial_fit(X[is_new], y[is_new])
    assert model.classes_.tolist() == list("abcdef")
    assert error(model, X_test, y_test) < error(MODELS[name]().fit(X, y), X_test, y_test) + 0.02
    sets = model.predict_sets(X_test, 0.95)
    assert np.mean([one in own for one, own in zip(y_test, sets, strict=True)]) > 0.92
    assert model.unfamiliarity(X_test[y_test == "c"]).mean() < 0.75
    again = pickle.loads(before).partial_fit(X[is_new], y[is_new], old=(X[~is_new], y[~is_new]))
    assert again.predict_proba(X_test) == pytest.approx(model.predict_proba(X_test), abs=1e-3)


def test_a_dense_update_is_a_fit_on_all_rows_with_the_same_views(blobs):
    X, y = blobs()
    parts = ECOCClassifier(LinearSVM())
    for rows in np.split(np.arange(150), 3):
        parts.partial_fit(X[rows], y[rows], classes=np.arange(5))
    whole = ECOCClassifier(LinearSVM()).fit(X, y)
    assert parts.column_margins(X) == pytest.approx(whole.column_margins(X), abs=1e-6)
    search = ECOCSearch(views=["whitened"], code="ovo").fit(X[:100], y[:100])
    view = search.model_.scorer.spaces(10**6)[0]
    assert search.partial_fit(X[100:], y[100:]).model_.scorer.spaces(10**6)[0] is view
    assert "50 new rows wrong" in " ".join(search.summary().split())
    assert search.support_.max() >= 100


@pytest.fixture(scope="module")
def grid():
    """150 classes along a line, so that each touches few others."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(150), 24))
    return np.c_[y, np.sin(y), np.cos(2 * y)] + rng.normal(0, 0.3, (len(y), 3)), y


def test_only_the_blocks_that_new_rows_touch_are_trained(grid, tmp_path):
    X, y = grid
    save(ECOCClassifier(code="blocks").fit(X[y != 3], y[y != 3]), tmp_path)
    model = load(tmp_path)
    old = {one.coefficients.tobytes() for one in model.model_.scorer.routed.blocks}
    far, before = y > 100, model.predict(X[y > 100])
    code = model.partial_fit(X[y == 3], y[y == 3], old=(X[y != 3], y[y != 3])).model_.scorer.routed
    changed = [one for one in code.blocks if one.coefficients.tobytes() not in old]
    assert 1 <= len(changed) <= len(old) // 2
    assert error(model, X[y == 3], 3) < 0.2
    assert np.mean(model.predict(X[far]) == before) > 0.99
    for block in code.blocks:  # Old or new, each solves its ridge system.
        ridge, rows = code.similarities[0].ridge, code.vectors[0][block.rows]
        fitted = (code.kernel(0, block, rows) + ridge * np.eye(len(rows))) @ block.coefficients[0]
        assert fitted == pytest.approx(
            1.0 * (code.vector_classes[block.rows, None] == block.classes), abs=0.05
        )


def test_blocks_stay_small_when_the_rows_grow_tenfold(grid):
    X, y = grid
    first = np.flatnonzero(y < 30)[:360]
    model = ECOCClassifier(code="blocks").fit(X[first], y[first]).partial_fit(X[::-1], y[::-1])
    assert max(len(one.rows) for one in model.model_.scorer.routed.blocks) < 3600
    assert len(model.model_.scorer.routed.vector_classes) == 3600
    assert error(model, X + 0.05, y) < 0.1


@pytest.mark.parametrize("name", ["search", "blocks"])
def test_a_corrected_training_row_loses_its_old_label(name, blobs):
    X, y = blobs(spread=5)
    wrong = np.where((y == 0) & (np.arange(150) < 120), 1, y)
    model, is_fixed = MODELS[name]().fit(X, wrong), wrong != y
    assert error(model, X[y == 0], 0) > 0.3
    assert error(model.partial_fit(X[is_fixed], y[is_fixed]), X[y == 0], 0) == 0
    with pytest.raises(InputError, match="every row of '2' another label"):
        model.partial_fit(X[y == 2], y[y == 2] + 1)
    assert error(model, X, y) < 0.05


def test_a_row_that_repeats_by_chance_is_one_more_vote():
    X, y = np.tile(np.eye(3), (40, 1)), np.tile([0, 1, 2], 40)
    for model in (ECOCClassifier(), ECOCClassifier(code="blocks")):
        assert model.fit(X, y).partial_fit(X[:1], [2]).predict(X[:3]).tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["search", "blocks"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_new_class_may_lie_far_outside_the_old_range(name, form, blobs):
    X, y = blobs(spread=4)
    far = X[y == 0] + [0, 500, 0, 0]
    model = MODELS[name]().fit(form(X), y).partial_fit(form(far[:20]), np.full(20, 9))
    assert error(model, form(far[20:]), 9) == 0
    assert error(model, form(X), y) < 0.05


def test_text_learns_a_new_class():
    rng, words = np.random.default_rng(0), np.array(["card", "loan", "cash", "rate", "fee", "app"])
    pairs = np.array([(0, 1), (2, 3), (4, 5), (0, 3), (2, 5)])
    y = np.arange(600) % 5
    X = pd.DataFrame(
        {"text": [f"my {a} and {b} since {rng.integers(999)}" for a, b in words[pairs[y]]]}
    )
    model = ECOCSearch().fit(X[y < 4], y[y < 4]).partial_fit(X[y == 4][:20], y[y == 4][:20])
    assert error(model, X, y) < 0.02


def test_what_cannot_be_updated_is_refused_and_left_alone(blobs):
    X, y = blobs()
    model = ECOCClassifier(code=design("ovo", 4)).fit(X[y < 4], y[y < 4])
    stored = pickle.loads(pickle.dumps(model))
    cases = {
        "old=": lambda: stored.partial_fit(X, y),
        "not the 120": lambda: stored.partial_fit(X, y, old=(X[:9], y[:9] % 4)),
        "another type": lambda: model.partial_fit(X[:1], ["new"]),
        "weight of zero": lambda: model.partial_fit(X, y, sample_weight=0),
        "costs say nothing": lambda: (
            clone(model).set_params(costs=1 - np.eye(4)).fit(X[y < 4], y[y < 4]).partial_fit(X, y)
        ),
        "max cost": lambda: (
            ECOCSearch("linear", max_cost=500, refit=False).fit(X, y).partial_fit(X, y)
        ),
    }
    for message, action in cases.items():
        with pytest.raises(InputError, match=message):
            action()
    assert model.predict_proba(X) == pytest.approx(stored.predict_proba(X))
    assert clone(model.partial_fit(X, y)).fit(X, y).code_matrix_.shape == (5, 10)
    with pytest.warns(DataWarning, match="'A' is spelled nearly as the class 'a'"):
        ECOCClassifier().fit(X, np.array(list("abcde"))[y]).partial_fit(X[:4] + 1, ["A"] * 4)


def test_the_command_finds_the_old_rows_by_their_fingerprint(cli, blobs, no_pictures):
    X, y = blobs(rows=80, spread=3)
    table = pd.DataFrame(X).add_prefix("v").assign(w=1 + y % 2, label=np.array(list("abcde"))[y])
    old, first, second = (
        table[:200].query("label < 'd'"),
        table[200:300].query("label < 'e'"),
        table[300:].query("label == 'e'"),
    )
    for name, rows in {"old": old, "first": first, "second": second, "all": table}.items():
        rows.to_csv(f"{name}.csv", index=False)
    cli("optimize --learner rbf --code ovo --data old.csv --row-weights w --out run")
    before = {path: path.read_bytes() for path in Path("run").iterdir() if path.is_file()}
    facts = json.loads(cli("update --model run --data first.csv --out run2 --json").stdout)
    known = first.query("label < 'd'")
    assert facts["test"]["error"] == np.mean(load("run").predict(known) != known.label)
    assert facts["new_classes"] == {"d": len(first) - len(known)}
    assert "earlier model gets" in Path("run2/report.html").read_text("utf-8")
    assert "earlier model gets" in cli("show run2").stdout
    assert "no test error" in cli("evaluate --model run2 --data first.csv").stderr
    assert "already holds" in cli("update --model run --data first.csv --out run2", 2).stderr
    assert (
        "another folder" in cli("update --model run --data first.csv --out run --force", 2).stderr
    )

    old.iloc[::-1, ::-1].to_csv("moved.tsv", sep="\t", index=False)
    old[1:].to_csv("old.csv", index=False)
    again = "update --model run2 --data second.csv --out run3"
    assert "old.csv, which has other rows now" in cli(again, 2).stderr
    assert "no file of --with" in cli(f"{again} --with all.csv", 2).stderr
    assert not Path("run3").exists()
    assert "none of the new rows" in cli(f"{again} --with moved.tsv").stdout
    assert json.loads(cli("evaluate --model run3 --data all.csv --json").stdout)["error"] < 0.1
    assert before == {path: path.read_bytes() for path in before}
