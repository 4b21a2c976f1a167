"""Exports are searched for training rows, as someone who has only the file could do."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

import codesearch
from codesearch import ECOCClassifier, ECOCSearch, InputError, KernelSVM
from codesearch.codes.matrix import CodingMatrix
from codesearch.learners.views.linear import WeightedView
from codesearch.training.distillation.network import ScaledTransferSet
from codesearch.training.distillation.prototypes import taught_prototypes

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")

STORED = Path(__file__).parents[1] / "storage"
QUICK = {"max_evaluations": 10, "C": 10}
TABLE = re.compile(r"static const float (\w+)\[[^\]]*\] = \{(.*?)\};", re.DOTALL)
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


@pytest.fixture(scope="module")
def data(blobs):
    """Three large classes, one of two rows, and one of a single row."""
    X, y = blobs(3, rows=45, n_features=6)
    return np.vstack([X, np.random.default_rng(1).normal(0, 3, (3, 6))]), np.r_[y, 3, 3, 4]


def nearness(points, rows):
    """For each row, the distance of the nearest point over that of the nearest other row."""
    return cdist(rows, points).min(axis=1) / np.sort(cdist(rows, rows), axis=1)[:, 1]


def rows_read_back(fitted, X, path, **options):
    """How many rows some table of the header spells out, raw or in any of the model's views."""
    codesearch.export(fitted, path, overwrite=True, **options)
    tables = [np.array(NUMBER.findall(text), float) for _, text in TABLE.findall(path.read_text())]
    assert len(tables) == path.read_text().count("static const float ")
    rows, width = fitted.model_.preprocessor.transform(X), X.shape[1]
    forms = [X, rows, *(block.view(rows) for block in fitted.model_.scorer.column_sets)]
    is_found = np.zeros(X.shape[0], bool)
    for table in (table for table in tables if len(table) % width == 0):
        for points in (table.reshape(-1, width), table.reshape(width, -1).T):
            for form in forms:
                is_found |= (
                    nearness(points, form.toarray() if sparse.issparse(form) else form) < 0.1
                )
    return int(is_found.sum())


def test_support_vectors_are_exported_only_when_asked(data, tmp_path):
    search, path = ECOCSearch(**QUICK).fit(*data), tmp_path / "model.h"
    with pytest.raises(InputError, match="with_training_rows=True"):
        codesearch.export(search, path)
    assert not path.exists()
    assert rows_read_back(search, data[0], path, with_training_rows=True) > 20


@pytest.mark.parametrize("flags", ["--out m.h", "--out m.onnx", "--out m.h --int8"])
def test_the_command_names_both_remedies_and_writes_nothing(flags, data, cli):
    codesearch.save(ECOCClassifier().fit(*data), "run")
    message = cli(f"export --model run {flags}", 2).stderr
    assert "--with-training-rows" in message and "--max-size" in message
    assert [path.name for path in Path().iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("model", "status"),
    [("1/rbf", 2), ("1/front --pick 1", 0), ("2/views", 2), ("1/trees", 0), ("1/lda", 0)],
)
def test_models_of_earlier_releases_are_judged_by_their_columns(model, status, cli):
    cli(f"export --out m.h --model {(STORED / 'stored').as_posix()}/{model}", status)
    assert Path("m.h").exists() == (status == 0)


def test_an_earlier_releases_pickle_is_refused_too(tmp_path):
    old = pickle.loads((STORED / "release_0_1/pickles/gamma_factors.pickle").read_bytes())
    with pytest.raises(InputError, match="holds training rows"):
        codesearch.export(old, tmp_path / "m.h")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"refit": False},
        {"learner": "kernel", "refit": False},
        {"learner": "rbf"},
        {"learner": "poly", "max_size": None, "max_cost": 1e6},
        {"learner": "hmlsvm", "C": None},
        {"learner": KernelSVM(kernel="laplacian"), "C": None},
        {"learner": "rbf", "code": "ovo"},
        {"learner": "rbf", "subclasses": True},
        {"learner": "rbf", "objective": "literal"},
        {"learner": "rbf", "max_time": 1e-3},
        {"gamma": 0.2, "decoder": "voting"},
    ],
    ids=str,
)
def test_a_run_under_a_limit_exports_no_row(settings, data, tmp_path):
    search = ECOCSearch(**QUICK | {"max_size": "1MB"} | settings).fit(*data)
    codesearch.save(search.best_estimator_, tmp_path / "run")
    assert rows_read_back(codesearch.load(tmp_path / "run"), data[0], tmp_path / "m.h") == 0
    assert search.score(*data) > 0.8


def test_nor_with_few_groups_sparse_rows_a_front_or_ctrl_c(data, tmp_path):
    (X, y), path = data, tmp_path / "m.h"

    def limited(**more):
        return ECOCSearch("rbf", max_size="1MB", refit=False, **QUICK, **more)

    def interrupt(generation):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        (stopped := limited(callbacks=[interrupt]).set_params(max_evaluations=200)).fit(X, y)
    grouped = limited().fit(X, y, groups=np.arange(len(y)) % 6)
    points = [point["estimator"] for point in limited(pareto=True).fit(X, y).front_]
    assert {rows_read_back(one, X, path) for one in (stopped, grouped, *points)} == {0}
    X = sparse.csr_array(X)
    assert rows_read_back(limited().fit(X, y), X, path) == 0


def test_a_limit_on_a_foreign_learner_says_what_it_keeps(data, capsys):
    ECOCSearch(SVC(), max_cost=1e6, code="ova", verbose=True).fit(*data)
    assert "SVC columns keep training rows" in capsys.readouterr().err


def test_merged_vectors_cost_less_and_answer_much_alike(blobs):
    X, y = blobs(4, rows=150)
    plain, merged = (
        ECOCClassifier(KernelSVM(merge_vectors=merges), "ova").fit(X[:300], y[:300])
        for merges in (False, True)
    )
    assert merged.cost_ < plain.cost_ / 2
    assert np.mean(merged.predict(X[300:]) == plain.predict(X[300:])) > 0.97


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly"])
def test_sparse_rows_are_merged_as_dense_ones_are(kernel, blobs):
    X, y = blobs(2, n_features=8)
    X[np.abs(X) < 0.7] = 0
    dense, packed = (
        KernelSVM(kernel=kernel, gamma=0.1, tol=1e-6, merge_vectors=True)
        .fit(rows, y)
        .decision_function(rows)
        for rows in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(packed, dense, atol=1e-2)


def test_prototypes_do_not_settle_on_the_rows_of_tiny_classes():
    rng, classes = np.random.default_rng(0), np.r_[np.arange(60) % 2, 2]
    X = (rng.normal(size=(61, 4)) + 2 * np.eye(4)[classes]).astype("f4")
    scaled_set = ScaledTransferSet(X, np.eye(3, dtype="f4")[classes], np.zeros(4), np.ones(4))
    code = CodingMatrix.of(np.array([[1, 1], [1, -1], [-1, 0]]))
    for n_steps in (20, 2000):  # too few to leave their starts, and enough to come back
        start = WeightedView(np.ones(4, "f4"))
        view, bank = taught_prototypes(start, np.arange(51, 61), code, scaled_set, n_steps, rng)
        assert nearness(bank.vectors, view(X)).min() > 0.15
        assert not bank.exports_rows


def test_the_ranked_view_spells_out_no_row_of_features_that_rise_together(tmp_path):
    sizes = np.random.default_rng(0).lognormal(size=90)
    X, y = sizes[:, None] ** [1, 2, 0.5], np.digitize(sizes, [0.6, 1.5])
    search = ECOCSearch("hmlsvm", views="ranked", code="ova").fit(X, y)
    knots, rows = (
        search.model_.scorer.column_sets[0].view.knots,
        search.model_.preprocessor.transform(X),
    )
    assert cdist(knots.T, rows).min() > 1e-5
    assert codesearch.export(search, tmp_path / "m.h") > 0


@pytest.mark.parametrize("more", [{}, {"max_size": "2KB"}, {"pareto": True}], ids=str)
@pytest.mark.parametrize(("learner", "bank"), [("hmlsvm", "ForestBank"), ("rbf", "KernelBank")])
def test_the_learner_that_is_named_is_the_only_one(learner, bank, more, blobs):
    search = ECOCSearch(learner, max_evaluations=10, **more).fit(*blobs(3, rows=45))
    front = search.front_ or []
    assert {line["learner"] for line in [*search.comparison_, *front]} == {learner}
    for fitted in (search, *(point["estimator"] for point in front)):
        assert {type(block.bank).__name__ for block in fitted.model_.scorer.column_sets} == {bank}
