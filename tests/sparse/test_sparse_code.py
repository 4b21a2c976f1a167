"""The sparse code, on generated job titles in a hierarchy of classes."""

import json
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from codesearch import ECOCClassifier, ECOCSearch, InputError
from codesearch.core import memo
from codesearch.exporting.running import agreement, c_runner, onnx_runner
from codesearch.exporting.sparse import SparseExporter
from codesearch.exporting.sparse_tables import SparseTables
from codesearch.learners.sparse.fit import SparseFit, SparseSettings, no_groups
from codesearch.learners.sparse.loops import mark_largest
from codesearch.learners.trainer import TrainingSet
from codesearch.model.sparse.code import GroupMatrix
from codesearch.model.sparse.columns import SparseColumns
from codesearch.model.sparse.loops import KERNEL, NEAREST, SECOND, SHARED, SUM
from codesearch.model.sparse.neighbours import Neighbours
from codesearch.objectives.candidate import SearchRows
from codesearch.storage.matrix_file import read_matrix
from codesearch.storage.model_file import read_model, write_model
from codesearch.training.sparse.candidate import SparseCandidate, TrialRows, answers_by
from codesearch.training.sparse.groups import gene_of, genes_of
from codesearch.training.sparse.problem import SparseProblem

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
SCRIPTS = "abcdeéfgilmnoörstuß", "猫狗鱼鸟马牛羊山水火木金🙂🚗🔧", "абвгдежзиклмн"
ODD = [
    "",
    " ",
    None,
    "?!",
    "  É",
    "e\u0301",
    "ÖS 3-D",
    "a\0b",
    "猫a狗🙂",
    "𝒶 ﬁ",
    "АБ\tВ",
    "a" * 6000,
]


def titles(n_rows, n_classes=110, seed=0):
    """A title has a word of its family, mostly one of its class, and a common one."""
    rng = np.random.default_rng(0)
    words = [
        "".join(rng.choice(list(SCRIPTS[max(0, at % 8 - 5)]), 6))
        for at in range(3 * n_classes + 90)
    ]
    rng = np.random.default_rng(seed + 1)
    y = np.r_[np.arange(n_classes), rng.integers(n_classes, size=n_rows)][:n_rows]
    own = np.where(rng.random(n_rows) < 0.85, 90 + 3 * y + rng.integers(3, size=n_rows), 89)
    picks = np.c_[y // 5, own, rng.integers(40, 89, size=(n_rows, 2))]
    texts = [" ".join(words[at] for at in row) for row in picks]
    return pd.DataFrame({"title": texts}), np.array([f"c{one:03}" for one in y])


X, Y = titles(1800)
X_NEW, Y_NEW = titles(1500, seed=1)


def error_of(model, X=X_NEW, y=Y_NEW):
    return np.mean(model.predict(X) != y)


@pytest.fixture(scope="module")
def default():
    return ECOCSearch().fit(X, Y)


@pytest.fixture(scope="module")
def small():
    return ECOCSearch(max_size="12KB").fit(X, Y)


def random_rows(rng, n_rows, n_features):
    return sparse.random_array((n_rows, n_features), density=0.2, rng=rng, dtype="f4").tocsr()


@pytest.mark.parametrize("seed", range(5))
def test_shortlists_equal_brute_force(seed):
    rng, n_classes = np.random.default_rng(seed), 40
    groups = sparse.csc_array(rng.choice([-1, 0, 0, 0, 1], (n_classes, 7)).astype("f4"))
    weights, rows = 3 * random_rows(rng, 30, n_classes + 7), random_rows(rng, 20, 30)
    columns = SparseColumns(weights, groups, rng.normal(size=n_classes).astype("f4"), 0.7)
    code = GroupMatrix(groups).entries.toarray()
    scores = (rows @ weights).toarray() @ code.T + columns.biases
    lists = columns.shortlists(rows)
    assert (lists.named == np.argsort(-scores, axis=1)[:, :24]).all()
    expected = np.take_along_axis(softmax(0.7 * scores, axis=1), lists.named, 1)
    np.testing.assert_allclose(lists.odds()[:, :-1], expected, atol=2e-5)
    differing = (code[:, None] != code).sum(axis=2) + 99 * np.eye(n_classes)
    assert GroupMatrix(groups).min_distance == differing.min()

    classes = np.repeat(np.arange(n_classes), 3)
    kept = Neighbours.of(random_rows(rng, len(classes), 30), classes, np.arange(0), False)
    named, clues = columns.shortlists(rows, 0, kept)
    products = (rows @ kept.by_feature).toarray().reshape(20, n_classes, 3)
    has = kept.by_feature.toarray().reshape(30, n_classes, 3).any(axis=2)
    for clue, table in {
        NEAREST: products.max(axis=2),
        SECOND: np.median(products, axis=2),
        SUM: products.sum(axis=2),
        KERNEL: ((products / products.max(axis=(1, 2), keepdims=True).clip(1e-6)) ** 4).sum(axis=2),
        SHARED: rows.power(2) @ has,
    }.items():
        np.testing.assert_allclose(clues[..., clue], np.take_along_axis(table, named, 1), atol=1e-4)


def test_the_largest_of_each_row_are_those_that_sorting_finds():
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *rng.integers(30, size=50)])
    values, is_kept = rng.random(starts[-1]).astype("f4"), np.ones(starts[-1], bool)
    mark_largest(values, starts, np.empty(7, np.int64), is_kept)
    for own, marks in zip(
        np.split(values, starts[1:-1]), np.split(is_kept, starts[1:-1]), strict=True
    ):
        assert sorted(own[marks]) == sorted(own)[-7:]


def trial_rows(n_rows, n_classes):
    X, y = titles(n_rows + 1500, n_classes)
    rows = sparse.csr_array(TfidfVectorizer(dtype=np.float32).fit_transform(X.title))
    labels, classes = np.unique(y, return_inverse=True)
    every = TrainingSet(rows, classes, np.ones(len(y)), n_classes)
    seen, unseen = every.subset(np.arange(n_rows)), every.subset(np.arange(n_rows, len(y)))
    searched = (SearchRows(labels, one.codewords, one.weights) for one in (unseen, seen))
    return TrialRows(seen, unseen, seen, *searched)


@pytest.mark.parametrize("settings", [SparseSettings(), SparseSettings(0.3, 0, 0.5, 1)])
def test_the_estimate_of_delta_is_near_that_of_real_retraining(settings):
    shared = trial_rows(200, 25)
    data = shared.training
    candidate = SparseCandidate(shared, SparseFit.of(data, no_groups(25), settings, 0))

    def without(row):
        fit = SparseFit.of(data.subset(np.delete(np.arange(200), row)), no_groups(25), settings, 0)
        columns = replace(candidate.columns, weights=fit.weights, biases=fit.biases)
        return answers_by(columns, data.X[[row]]).probability_of(data.codewords[[row]])[0]

    real = np.mean(abs(1 - candidate.training.misses - [without(row) for row in range(200)]))
    assert real > 0.1
    assert candidate.delta == pytest.approx(real, rel=0.2)


def test_a_move_changes_only_the_columns_that_it_touches():
    shared, settings = trial_rows(600, 30), SparseSettings()
    groups = sparse.csc_array((np.arange(30)[:, None] // 5 == np.arange(6)).astype("f4"))
    fit = SparseFit.of(shared.training, groups, settings, 0)
    problem = SparseProblem([SparseCandidate(shared, fit)], np.eye(30), settings, np.inf, False)
    moved = problem.candidate((*genes_of(groups)[:-1], gene_of(np.r_[3, 25:30]))).fit
    assert np.flatnonzero(abs(moved.weights - fit.weights).sum(axis=0)).tolist() == [3, 35]


def test_the_default_beats_a_linear_model_and_says_its_error(default):
    peer = make_pipeline(TfidfVectorizer(), LogisticRegression(C=30)).fit(X.title, Y)
    said, error = default.comparison_[0], error_of(default)
    assert default.model_.scorer.kind == "sparse"
    assert error <= error_of(peer, X_NEW.title) + 0.01
    assert abs(said["check_score"] - error) < 3 * said["check_score_se"]
    assert default.predict_proba(X_NEW).max(axis=1).mean() == pytest.approx(1 - error, abs=0.04)
    assert "with the training rows" in default.summary()


def test_one_seed_gives_one_model_on_any_number_of_cores(default):
    again = ECOCSearch(n_jobs=1).fit(X, Y)
    np.testing.assert_array_equal(again.predict_proba(X_NEW), default.predict_proba(X_NEW))


@pytest.mark.parametrize("which", ["default", "small"])
def test_a_saved_or_pickled_model_answers_alike_and_shows_no_word(which, request, tmp_path):
    search = request.getfixturevalue(which)
    write_model(search.model_, tmp_path, {})
    expected = search.predict_proba(X_NEW)
    loaded = read_model(tmp_path)[0].table(X_NEW, lambda answers: answers.probabilities)
    np.testing.assert_array_equal(loaded, expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X_NEW), expected)
    arrays = np.load(next(tmp_path.glob("*.npz"))).values()
    stored = b"".join(one.tobytes() for one in arrays) + (tmp_path / "model.json").read_bytes()
    words = set(" ".join(X.title).split())
    spellings = (
        str.encode,
        lambda one: one.encode("utf-32-le"),
        lambda w: json.dumps(w)[1:-1].encode(),
    )
    assert not [word for word in words if any(spell(word) in stored for spell in spellings)]
    entries, names = read_matrix(tmp_path / "matrix.csv")
    assert names == search.classes_.tolist()
    np.testing.assert_array_equal(entries, search.model_.scorer.code.entries.toarray())


def test_a_text_that_is_also_a_category_is_not_stored_in_clear(tmp_path):
    rows = np.random.default_rng(0).integers(300, size=900)
    table = X.iloc[rows].assign(size=np.arange(900) % 7 * 0.5)
    model = ECOCClassifier(code="groups").fit(table, Y[rows]).model_
    write_model(model, tmp_path, {})
    assert len(model.preprocessor.categories[0]) == table.title.nunique()
    stored = str(json.loads((tmp_path / "model.json").read_text("utf-8")))
    assert not any(word in stored for word in " ".join(table.title).split())
    marks = read_model(tmp_path)[0].preprocessor.transform(table)[:, model.preprocessor.marks_of(0)]
    assert (marks.sum(axis=1) == 1).all()


def test_a_small_model_fits_its_limit_and_has_nothing_of_rare_terms(small):
    exporter = SparseExporter(small.model_)
    tables = sum(one.nbytes for one in vars(SparseTables.of(small.model_)).values())
    alphabet = small.model_.preprocessor.derived[0].alphabet.nbytes
    assert tables + alphabet + 110 * len("c000\0") + 8 == exporter.size
    assert 0.95 * 12 * 1024 < exporter.size <= 12 * 1024
    assert error_of(small) < 0.2
    assert "no training rows" in small.summary()
    assert all(one.counts.min() >= 3 for one in small.model_.preprocessor.derived)
    assert {"searched", "blind-groups"} <= {line["code"] for line in small.comparison_}
    explanation = small.explain(X_NEW, 0)
    assert explanation.features[0]["word"] in X_NEW.title[0].casefold()
    assert not explanation.training_rows


def check_exports(model, table):
    exporter = SparseExporter(model)
    flags = "-O1", "-Wall", "-Wextra", "-Werror", "-pedantic"
    with c_runner(exporter.content("c", "m"), "m", flags, texts=exporter.text_positions) as in_c:
        for run in (in_c, onnx_runner(exporter.content("onnx", "m"), model)):
            for some in (table, table[-1:], table[:1]):
                found = agreement(run, exporter, model, [some])
                assert found["same_labels"] == len(some)
                assert found["largest_probability_difference"] < 0.01


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_and_onnx_give_pythons_labels_in_any_script(small):
    pytest.importorskip("onnxruntime")
    texts = [*ODD, *X_NEW.title[:200], *X_NEW.title[:100].str.upper()]
    check_exports(small.model_, pd.DataFrame({"title": texts}))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
@pytest.mark.parametrize("has_text", [True, False])
def test_numbers_categories_and_joined_texts_are_exported_too(has_text):
    pytest.importorskip("onnxruntime")
    rng, classes = np.random.default_rng(0), np.unique(Y, return_inverse=True)[1]
    table = pd.DataFrame({"pay": classes + rng.normal(size=len(Y)), "site": list("abc" * 600)})
    table.loc[::9, "pay"] = np.nan
    if has_text:
        words = [rng.permutation(one.split()) for one in X.title]
        table = table.assign(a=[" ".join(w[:2]) for w in words], b=[" ".join(w[2:]) for w in words])
    model = ECOCSearch("sparse", max_size="20KB", max_evaluations=2).fit(table, Y).model_
    assert bool(model.preprocessor.joined) == has_text
    check_exports(model, table[:200])


def test_what_cannot_be_had_is_refused_with_the_remedy(default):
    with pytest.raises(InputError, match="--max-size"):
        SparseExporter.of(default.model_, "c", False)
    with pytest.raises(InputError, match=r"Give a size limit of [\d,]+ bytes or more"):
        ECOCSearch(max_size=1500).fit(X, Y)
    with pytest.raises(InputError, match="cannot follow these settings: gamma"):
        ECOCSearch("sparse", gamma=1.0).fit(X, Y)


def test_a_front_trades_size_for_error():
    front = ECOCSearch(max_size="16KB", pareto=True, max_evaluations=2).fit(X, Y).front_
    sizes = [line["size"] for line in front]
    assert len(sizes) >= 3
    assert sizes == sorted(sizes, reverse=True)
    assert front[-1]["check_score"] > front[0]["check_score"]


@pytest.mark.parametrize("method", ["hybrid", "local", "genetic", "random"])
def test_own_objectives_and_moves_steer_the_search(method):
    def pair(site, rng):
        site.replaces, signs = False, np.zeros_like(site.signs)
        signs[site.first], signs[site.second] = 1, -1
        return signs

    def opposed(candidate):
        assert 0 <= candidate.delta <= 1
        assert candidate.distance >= 2
        return -float((candidate.matrix < 0).sum())

    settings = {"objective": opposed, "moves": [pair], "method": method, "max_evaluations": 12}
    search = ECOCSearch("sparse", **settings).fit(X, Y)
    assert (search.model_.scorer.code.entries < 0).sum() > 0
    assert not search.model_.scorer.holds_rows


@pytest.mark.parametrize("settings", [{}, {"max_size": "12KB"}, {"learner": "sparse"}])
def test_an_update_learns_a_new_class_and_keeps_the_old(settings):
    is_old, is_asked = Y != "c007", Y_NEW == "c007"
    model = ECOCSearch(max_evaluations=2, **settings).fit(X[is_old], Y[is_old]).best_estimator_
    before = error_of(model, X_NEW[~is_asked], Y_NEW[~is_asked])
    model.partial_fit(X[~is_old], Y[~is_old])
    assert error_of(model, X_NEW[is_asked], Y_NEW[is_asked]) < 0.4
    assert error_of(model, X_NEW[~is_asked], Y_NEW[~is_asked]) < before + 0.02
    assert (SparseExporter.size_of(model.model_) or 0) <= 12 * 1024
    assert error_of(clone(model).fit(X, Y)) < 0.2


def test_a_resumed_run_trains_no_fit_again(monkeypatch):
    class Keeper(dict):
        is_in_use = True

    with memo.kept_by(Keeper()):
        first = ECOCSearch("sparse", max_evaluations=2).fit(X, Y)
        monkeypatch.delattr(SparseFit, "untrained")
        again = ECOCSearch("sparse", max_evaluations=2).fit(X, Y)
    np.testing.assert_array_equal(first.predict_proba(X_NEW), again.predict_proba(X_NEW))


@pytest.mark.parametrize("case", ["two rows", "all repeat", "three groups", "all lone", "numbers"])
def test_odd_tables_get_a_model_that_knows_their_rows(case):
    rows = {"two rows": [0, 1], "all repeat": [*range(20)] * 4, "all lone": range(15)}
    rows = list(rows.get(case, range(400)))
    table = pd.get_dummies(Y[rows]).to_numpy(float) if case == "numbers" else X.iloc[rows]
    groups = np.arange(400) % 3 if case == "three groups" else None
    search = ECOCSearch("sparse", text=() if case == "numbers" else ["title"])
    assert error_of(search.fit(table, Y[rows], groups=groups), table, Y[rows]) < 0.1
    assert search.summary()


def test_the_commands_train_correct_and_show_a_sparse_code(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "codesearch", *words]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stderr
        return done.stdout

    X.assign(label=Y).to_csv(tmp_path / "train.csv", index=False)
    X[:1].assign(label="c050").to_csv(tmp_path / "new.csv", index=False)
    run("optimize", "--data", "train.csv", "--target", "label", "--out", "run")
    (tmp_path / "train.csv").unlink()
    assert "matrix_groups" in json.loads(run("show", "run", "--json"))
    run("update", "--model", "run", "--data", "new.csv", "--out", "second")
    assert read_model(tmp_path / "second")[0].predict(X[:1]).tolist() == ["c050"]
