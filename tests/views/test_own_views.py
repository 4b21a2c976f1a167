"""A user's own view, from the search to the saved model."""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone

import codesearch
from codesearch import ECOCClassifier, ECOCSearch, Evaluator, InputError, View, design
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.learners.views.catalog import available_views
from codesearch.learners.views.fold_views import FULL, FoldViews
from codesearch.training.samples import prepare_samples


class Radius:
    name = "radius"

    def fit(self, features, y, weights, rng):
        self.centre = np.average(features.numbers[:, :2], axis=0, weights=weights)
        self.notes = {"names": features.number_names[:2], "scale": 2.0}
        return self

    def transform(self, features):
        offsets = features.numbers[:, :2] - self.centre
        return self.notes["scale"] * np.linalg.norm(offsets, axis=1, keepdims=True)


class Wide(Radius):
    kernel, cost = "laplacian", 7

    def transform(self, features):
        radius, numbers = super().transform(features), features.numbers
        numbers *= 0.1  # in place
        return np.hstack([radius, numbers, -numbers])


def rings(n_rows=150, seed=0):
    rng, y = np.random.default_rng(seed), np.arange(n_rows) % 3
    turns, radii = rng.uniform(0, 2 * np.pi, n_rows), 1 + 2 * y + rng.normal(0, 0.15, n_rows)
    return np.c_[radii * np.cos(turns), radii * np.sin(turns), rng.normal(size=(n_rows, 3))], y


def classifier_in(view):
    code = CodingMatrix.of(design("ova", 3)).configured(ColumnConfig(view.name))
    return ECOCClassifier(code=code, views=[view])


def test_features_keep_their_kinds_and_names():
    table = pd.DataFrame({"side": ["r", None, "l", "r"] * 9, "age": [1.0, 2, np.nan, 3] * 9})
    table = table.assign(row=np.arange(36), shop=["x", "y", "y", "z"] * 9)
    data = prepare_samples(table, np.arange(36) % 2, scale=False).data
    features = data.without(data.codewords == 0).subset(np.arange(1, 36)).features
    given = table.iloc[features.numbers[:, 1].astype(int)]
    assert features.number_names == ["age", "row"]
    assert features.categories == {"side": ["l", "r"], "shop": ["x", "y", "z"]}
    np.testing.assert_array_equal(features.numbers[:, 0], given.age.fillna(2))
    np.testing.assert_array_equal(features.missing, given[["age", "row"]].isna())
    codes = [pd.Categorical(given[name]).codes for name in ("side", "shop")]
    np.testing.assert_array_equal(features.codes.T, codes)


@pytest.mark.parametrize("view", [Radius(), Wide()], ids=["narrower", "wider"])
@pytest.mark.parametrize("learner", ["kernel", "linear", "hmlsvm"])
def test_a_search_uses_the_view_and_its_model_can_be_kept(learner, view, tmp_path):
    (X, y), (new, truth) = rings(), rings(200, 1)
    search = ECOCSearch(learner, views=[view], max_evaluations=10, refit=False).fit(X, y)
    best, expected = search.best_estimator_, search.predict_proba(new)
    assert set(best.column_views_) == {"radius"}
    assert search.score(new, truth) > 0.95
    assert vars(view) == {}
    assert search.explain(new).label == truth[0]
    assert not hasattr(search, "coef_")
    assert search.feature_importances_.sum() == pytest.approx(1)
    assert best.model_.scorer.column_sets[0].view.cost == getattr(view, "cost", 5)
    if learner == "kernel":
        assert best.model_.scorer.column_sets[0].bank.kernel.name == getattr(view, "kernel", "rbf")
    codesearch.save(search, tmp_path)
    loaded = codesearch.load(tmp_path, views=[view])
    for copy in (loaded, pickle.loads(pickle.dumps(search))):
        np.testing.assert_array_equal(copy.predict_proba(new), expected)
    for fitted in (best, loaded):
        assert clone(fitted).fit(X, y).score(new, truth) > 0.95


def test_what_needs_the_code_says_so(tmp_path):
    X, y = rings()
    fitted = classifier_in(Radius()).fit(X, y)
    codesearch.save(fitted, tmp_path)
    with pytest.raises(InputError, match=r"never holds code.*views=\.\.\."):
        codesearch.load(tmp_path).predict(X)
    with pytest.raises(InputError, match="needs your view 'radius'"):
        codesearch.load(tmp_path, views=["ranked"])
    with pytest.raises(InputError, match="needs your view 'radius'"):
        ECOCClassifier(code=fitted.code).fit(X, y)
    with pytest.raises(InputError, match="your own view"):
        codesearch.export(codesearch.load(tmp_path), tmp_path / "model.h", int8=True)
    with pytest.raises(InputError, match="has no size"):
        ECOCSearch(views=[Radius()], max_size="4KB").fit(X, y)


def test_a_view_never_learns_from_the_fold_that_it_scores():
    class Remembering(Radius):
        def fit(self, features, y, weights, rng):
            self.rows = features.numbers
            return super().fit(features, y, weights, rng)

    data, folds = prepare_samples(*rings(), scale=True).data, np.arange(150) % 3
    views = FoldViews(data, folds, 0, available_views([Remembering()]))
    for fold in (FULL, 0, 1, 2):
        np.testing.assert_array_equal(views.get("radius", fold).fitted.rows, data.X[folds != fold])


def test_an_evaluator_takes_it_beside_ours():
    evaluator = Evaluator(*rings(), "linear", views=["ranked", Radius()])
    assert evaluator.views[0] == "radius"
    assert evaluator(design("ovo", 3), "radius").holdout.error < 0.05


def test_sparse_rows_reach_it_as_they_are(tmp_path):
    class Squares(View):
        name = "squares"

        def fit(self, features, y, weights, rng):
            return self

        def transform(self, features):
            return features.numbers[:, :2].power(2).toarray()

    X, y = rings()
    fitted = classifier_in(Squares()).fit(sparse.csr_array(X), y)
    assert fitted.score(X, y) > 0.9


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda self, f: 1 / 0, "raised ZeroDivisionError"),
        (lambda self, f: None, r"the shape \(\)"),
        (lambda self, f: f.numbers[1:], "one for each sample"),
        (lambda self, f: f.numbers[:, : 1 + (len(f.numbers) < 9)], "of 1 features"),
        (lambda self, f: f.numbers * np.nan, "NaN"),
        (lambda self, f: sparse.csr_array(f.numbers), "a dense array"),
    ],
)
def test_a_fault_names_its_file_and_line(transform, message):
    view, (X, y) = type("Faulty", (Radius,), {"transform": transform})(), rings()
    with pytest.raises(InputError, match=message) as caught:
        classifier_in(view).fit(X, y).predict(X[:2])
    assert f"{__file__}, line {transform.__code__.co_firstlineno}" in str(caught.value)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([Radius], "not its class"),
        (3, "with a name, fit and transform"),
        ([type("Half", (View,), {"name": "half", "fit": Radius.fit})()], "fit and transform"),
        ([Radius(), Wide()], "is taken"),
        ([type("Ranked", (Radius,), {"name": "ranked"})()], "is taken"),
        ([type("Odd", (Radius,), {"kernel": "cosine"})()], "kernel of the view"),
        (["auto", "ranked"], "A view"),
    ],
)
def test_what_is_no_view_is_refused(views, message):
    with pytest.raises(InputError, match=message):
        ECOCSearch(views=views).fit(*rings())


def test_the_command_line_takes_a_file_of_views(cli):
    X, y = rings()
    pd.DataFrame(X, columns=list("abcde")).assign(label=y).to_csv("train.csv", index=False)
    source = f"import numpy as np\n{inspect.getsource(Radius)}\nviews = ['ranked', Radius()]\n"
    Path("mine.py").write_text(source)
    optimize = "optimize --data train.csv --learner linear --no-refit --evaluations 10"
    cli(f"{optimize} --views mine.py --out run")
    assert "R radius" in cli("show run").stdout
    use = "--model run --data train.csv"
    assert json.loads(cli(f"evaluate {use} --views mine.py --json").stdout)["error"] < 0.05
    assert "\na  " in cli(f"explain {use} --views mine.py --row 3").stdout
    assert "--views FILE.py" in cli(f"predict {use}", status=2).output
    assert "one file alone" in cli(f"{optimize} --views ranked,mine.py", status=2).output
    Path("mine.py").write_text(source.replace("2.0}", "2.0, 'code': len}"))
    assert "'notes' is no plain" in cli(f"{optimize} --views mine.py --out bad", status=2).output
    assert not Path("bad").exists()
