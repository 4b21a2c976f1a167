"""The Python methods and the flags of `predict`, for every kind of model."""

import io
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

from codesearch import (
    HMLSVM,
    DataWarning,
    ECOCClassifier,
    ECOCSearch,
    InputError,
    KernelSVM,
    LinearSVM,
    load,
    save,
)

QUICK = "optimize --learner linear --C 1 --code ovo"
MODELS = {
    "search": lambda: ECOCSearch(),
    "blocks": lambda: ECOCSearch("ridge"),
    "student": lambda: ECOCSearch("linear", max_size=600, int8=True),
    "linear": lambda: ECOCClassifier(LinearSVM(), decoder="learned"),
    "hmlsvm": lambda: ECOCClassifier(HMLSVM(), "ova"),
    "subclasses": lambda: ECOCClassifier(LinearSVM(), "subclass"),
    "foreign": lambda: ECOCClassifier(GaussianNB()),
}


@pytest.fixture(scope="module")
def rows(blobs):
    X, y = blobs(6, rows=1000, n_features=6, spread=1.6)
    known = y < 5
    return X[known][:900], y[known][:900], X[known][900:], y[known][900:], X[~known]


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_model_keeps_its_promises(name, rows):
    X, y, X_new, y_new, X_unknown = rows
    model = pickle.loads(pickle.dumps(MODELS[name]().fit(X, y)))
    accuracy = 0.92 if name == "hmlsvm" else 0.95  # Its 225 held-out rows support no more.
    is_right, is_accepted = model.predict(X_new) == y_new, model.predict_accepted(X_new, accuracy)
    assert is_right.mean() < 0.92
    assert is_right[is_accepted].mean() > accuracy - 0.01  # One run in twenty may fall short.
    assert is_accepted.mean() > 0.4
    sets = model.predict_sets(X_new, 0.95)
    assert np.mean([y in own for y, own in zip(y_new, sets, strict=True)]) == pytest.approx(
        0.95, abs=0.03
    )
    assert all(
        own[0] == label for own, label in zip(sets, model.predict(X_new), strict=True) if len(own)
    )
    usual, odd = model.unfamiliarity(X_new), model.unfamiliarity(X_unknown)
    assert np.quantile(usual, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.12)
    assert roc_auc_score(np.arange(len(usual) + len(odd)) >= len(usual), np.r_[usual, odd]) > 0.65
    assert model.drifted_features(X_new) == []
    assert model.drifted_features(X_new * [1, 1, 3, 1, 1, 1]) == ["x2"]


@pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
@pytest.mark.parametrize("scale", [False, True])
def test_a_far_row_is_never_accepted_however_sure_the_model_is(rows, scale):
    X, y, X_new, *_ = rows
    model, far = (
        ECOCClassifier(LinearSVM(), scale=scale).fit(X, y),
        X_new[:200] * [1, 1, 1, 1, 1, 1e4],
    )
    assert model.predict_proba(far).max(axis=1).mean() > 0.8
    assert model.unfamiliarity(far).mean() > 0.99
    assert model.predict_accepted(far, 0.8).mean() < 0.01


def test_a_code_for_a_missing_value_that_training_had_is_familiar(rows):
    X, y, X_new, *_ = rows
    X, X_new = X.copy(), X_new.copy()
    X[::50, 0] = X_new[::50, 0] = -9999
    model = ECOCClassifier(LinearSVM(), scale=True).fit(X, y)
    assert model.unfamiliarity(X_new)[::50].mean() < 0.8


def test_sparse_rows_and_a_precomputed_kernel(rows):
    X, y, X_new, y_new, _ = rows
    for model, new in (
        (ECOCClassifier(LinearSVM()).fit(sparse.csr_matrix(X), y), sparse.csr_matrix(X_new)),
        (ECOCClassifier(KernelSVM(kernel="precomputed")).fit(X @ X.T, y), X_new @ X.T),
    ):
        assert (model.predict(new) == y_new)[model.predict_accepted(new)].mean() >= 0.95
        assert model.unfamiliarity(new).mean() == pytest.approx(0.5, abs=0.1)
        assert model.drifted_features(new) == []


def test_few_rows_accept_none_and_say_what_can_be_had(blobs):
    X, y = blobs(3, rows=10, spread=9)
    model = ECOCClassifier().fit(X, y)
    with pytest.warns(DataWarning, match=r"30 held-out rows.*support is 0\.9, for about 100%"):
        assert not model.predict_accepted(X, 0.95).any()
    assert model.predict_accepted(X, 0.9).mean() > 0.9
    with pytest.raises(InputError, match=r"Ask for 0\.96 at most"):
        model.predict_sets(X, 0.99)
    for level in (95, 0, 1, "0.9", np.nan):
        with pytest.raises(InputError, match="between 0 and 1"):
            model.predict_accepted(X, level)
    with pytest.raises(InputError, match="No training row could be held out"):
        ECOCClassifier().fit(X[:3], [0, 1, 2]).unfamiliarity(X)


def table_of(n_rows, seed):
    rng = np.random.default_rng(seed)
    y, words = rng.integers(3, size=n_rows), np.array(["red apple", "green pear", "blue plum"])
    columns = {
        "price": np.exp(rng.normal(y, 2)),
        "refund": rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.1),
        "floor": rng.integers(4, size=n_rows) / 10,
        "shop": [f"s{one}" for one in 3 * rng.zipf(1.3, n_rows).clip(max=10**4) + y],
        "day": pd.Timestamp("2020-01-01")
        + pd.to_timedelta(400 * seed + rng.integers(365, size=n_rows), "D"),
        "note": [f"one {word} for w{rng.integers(10**5)}x please" for word in words[y]],
    }
    return pd.DataFrame(columns), y


@pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
def test_drift_names_the_columns_of_any_kind_and_no_others():
    model, (new, _) = (
        ECOCClassifier(LinearSVM(), scale=True).fit(*table_of(1500, 0)),
        table_of(3000, 1),
    )
    files = [new[start : start + size] for size in (1, 5, 20, 100) for start in range(0, 2500, 100)]
    assert not any(map(model.drifted_features, [*files, new, new.astype({"floor": "f4"})]))
    changes = {
        "price": new.price * 100,
        "refund": new.refund * 100,
        "floor": new.floor.where(new.index % 2 == 0),
        "shop": "x" + new.shop,
        "note": "bitte einen Apfel",
    }
    for name, column in changes.items():
        assert model.drifted_features(new.assign(**{name: column})) == [name]


def test_new_groups_that_differ_as_the_old_ones_do_have_not_drifted():
    rng, groups, y = np.random.default_rng(0), np.arange(8000) // 200, np.arange(8000) % 2
    X = rng.normal(size=(8000, 5)) + rng.normal(size=(40, 5))[groups] + y[:, None]
    told, untold = (
        ECOCClassifier(LinearSVM()).fit(X[:4000], y[:4000], groups=one)
        for one in (groups[:4000], None)
    )
    files = np.split(X[4000:], 10)
    assert sum(bool(told.drifted_features(one)) for one in files) == 0
    assert sum(bool(untold.drifted_features(one)) for one in files) > 7
    assert told.drifted_features(files[0] + [0, 50, 0, 0, 0]) == ["x1"]


def test_a_linear_model_keeps_no_training_row(rows, tmp_path):
    X, y = rows[0].astype("f4"), np.r_[5, rows[1][1:]]  # The first is alone in its class.
    model = ECOCClassifier(LinearSVM()).fit(X, y)
    save(model, tmp_path)
    with np.load(next(tmp_path.glob("*.npz"))) as stored:
        tables = [one for one in stored.values() if one.shape[1:] == (6,)]
    assert len(np.vstack(tables)) > 100
    assert not (np.vstack(tables)[:, None].astype("f4") == X).all(axis=2).any()
    assert X[0].tobytes() not in pickle.dumps(model)


def test_the_columns_of_predict_are_those_of_python(cli, rows, no_pictures):
    X, y, X_new, *_ = rows
    names = np.array(["a|b", "=c", 'd "e"', "f", "g"])
    pd.DataFrame(X).add_prefix("v").assign(label=names[y]).to_csv("train.csv", index=False)
    new = pd.DataFrame(X_new).add_prefix("v")
    new.to_csv("new.csv", index=False)
    cli(f"{QUICK} --data train.csv --out run")
    result = cli(
        "predict --model run --data new.csv --accept 0.95 --sets 0.97 --unfamiliar --top 1 "
        "--out o.parquet"
    )
    found, model = pd.read_parquet("o.parquet"), load("run")
    assert list(found)[:5] == ["label", "accepted", "candidates", "unfamiliar", "top1"]
    assert found.accepted.tolist() == model.predict_accepted(new).tolist()
    assert found.unfamiliar.to_numpy() == pytest.approx(model.unfamiliarity(new), abs=2e-3)
    for text, own in list(zip(found.candidates, model.predict_sets(new, 0.97), strict=True))[:50]:
        assert pd.read_csv(io.StringIO(text), sep="|", header=None).iloc[0].tolist() == own.tolist()
    assert f"Accepted {found.accepted.sum():,} of" in result.stderr
    assert "drifted" not in result.stderr
    new.assign(v3=new.v3 + 2).to_csv("new.csv", index=False)
    (line,) = cli("predict --model run --data new.csv").stderr.splitlines()[-1:]
    assert "drifted from the training rows in 'v3'," in line
    assert "between 0 and 1" in cli("predict --model run --data new.csv --sets 90", 2).stderr


def test_an_older_model_predicts_but_is_refused_decisions(cli):
    stored = Path(__file__).parents[1] / "storage/release_0_1"
    shutil.copytree(next(stored.glob("batch/train-*")), "old")
    asked = f"--model old --data '{stored / 'train.npz'}'"
    assert len(cli(f"predict {asked}").stdout.splitlines()) > 10
    assert json.loads(cli(f"evaluate {asked} --json").stdout)["acceptance"]["levels"] == []
    for line in ("predict --accept 0.9", "predict --sets 0.9", "predict --unfamiliar", "update"):
        result = cli(f"{line} {asked}", 2)
        assert "Train it again" in result.stderr
        assert not result.stdout


def test_a_view_that_learns_its_few_wide_rows_makes_no_new_row_unfamiliar(blobs):
    X, y = blobs(4, rows=100, n_features=300)
    model = ECOCSearch("rbf", code="ova", views="whitened").fit(X[:200], y[:200])
    assert np.mean(model.unfamiliarity(X[200:]) >= 0.99) < 0.1
