"""The size limit, int8, and the taught refit."""

import json
import math
import pickle
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.base import clone

import codesearch
from codesearch import ECOCSearch, InputError
from codesearch.codes.decoders.fitted import hinges
from codesearch.codes.matrix import CodingMatrix
from codesearch.learners.trainer import TrainingSet
from codesearch.learners.views.catalog import available_views
from codesearch.model.dense.rounding import row_bytes
from codesearch.training.dense.method import _tune_and_search
from codesearch.training.distillation import teacher
from codesearch.training.distillation.network import BATCH, HingeNetwork, ScaledTransferSet
from codesearch.training.distillation.prototypes import (
    PrototypeNetwork,
    summing_decoder,
    taught_prototypes,
)
from codesearch.training.distillation.students import StudentSearch, StudentShape
from codesearch.training.method import Journal
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

QUICK = {"max_evaluations": 30}


@pytest.fixture(scope="module")
def rings():
    """Four classes that no hyperplane separates: training rows, and test rows."""
    X = np.random.default_rng(0).normal(size=(800, 3))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.76, 1.18, 1.67])
    return X[:240], y[:240], X[240:], y[240:]


@pytest.fixture(scope="module")
def taught(rings):
    return ECOCSearch("linear", max_size=900).fit(*rings[:2])


@pytest.fixture
def assert_saved_whole(tmp_path):
    def check(search, X, y):
        codesearch.save(search, tmp_path / "run")
        for copy in (codesearch.load(tmp_path / "run"), pickle.loads(pickle.dumps(search))):
            np.testing.assert_array_equal(copy.predict_proba(X), search.predict_proba(X))
        found = codesearch.stability(search, X, y)
        assert found.kind == "before-refit"
        assert found.delta == pytest.approx(search.comparison_[0]["delta"])
        assert clone(search.best_estimator_).fit(X, y).model_.scorer.support.kind == "exact"

    return check


@pytest.fixture
def plain_teacher(monkeypatch):
    """It is spared the learning of views, where they are not the subject."""
    monkeypatch.setattr(teacher, "usual_views", lambda is_pooled: available_views("none"))


def codes(search):
    return [line["code"] for line in search.comparison_]


def hinge_units(columns, X):
    return hinges(columns @ X)


def kernel_units(norm, metric, prototypes, X):
    metric = np.diag(metric[:, 0]) if metric.shape[1] == 1 else metric
    distances = cdist((metric @ prototypes).T, (metric @ X[:-1]).T, norm)
    return np.exp(-distances / (2 if norm == "sqeuclidean" else 1))


@pytest.mark.parametrize(
    ("network", "units"),
    [(partial(HingeNetwork, np.ones((2, 4)), 5), hinge_units)]
    + [
        (
            partial(PrototypeNetwork, np.ones((3, width)), np.ones((3, 4)), 5, norm == "cityblock"),
            partial(kernel_units, norm),
        )
        for norm, width in [("sqeuclidean", 1), ("sqeuclidean", 3), ("cityblock", 1)]
    ],
)
def test_the_slopes_are_those_of_the_cross_entropy(network, units):
    rng, network = np.random.default_rng(0), network()
    X = np.vstack([rng.normal(size=(3, BATCH)), np.ones(BATCH)]).astype("f4")
    targets = rng.random((5, BATCH), "f4")
    network.values[:] = rng.normal(size=len(network.values))
    network.find_slopes(X, targets)

    def loss(values):
        pieces = np.split(values, np.cumsum([part.size for part in network.parts])[:-1])
        *first, last = (a.reshape(b.shape) for a, b in zip(pieces, network.parts, strict=True))
        logits = last[:, :-1] @ units(*first, X) + last[:, -1:]
        return -(targets * log_softmax(logits, axis=0)).sum() / BATCH

    expected = approx_fprime(network.values.astype(float), loss)
    np.testing.assert_allclose(network.slopes, expected, atol=1e-4)


def test_the_refit_wins_within_the_same_size(taught, rings, tmp_path):
    plain = ECOCSearch("linear", max_size=900, refit=False, **QUICK).fit(*rings[:2])
    assert taught.best_code_ == "refitted"
    assert "refitted" not in codes(plain)
    assert 1 - taught.score(*rings[2:]) < 0.6 * (1 - plain.score(*rings[2:]))
    for number, search in enumerate([taught, plain]):
        size = codesearch.export(search, tmp_path / f"{number}.h")
        assert size == search.comparison_[0]["size"] <= 900


def test_a_refitted_model_is_stored_whole_with_its_earlier_delta(taught, rings, assert_saved_whole):
    assert_saved_whole(taught, *rings[:2])


def test_no_row_judges_a_student_or_teacher_that_saw_it(rings):
    X, y = rings[:2]
    settings = Settings("linear", n_columns=6, C=1, **QUICK)
    job = prepare_run(settings, X, y, groups=np.arange(len(y)) // 2)

    def students(job):
        search = StudentSearch(
            job, _tune_and_search(job, job.plan.learners[0], Journal(), math.inf)
        )
        return search.halves, next(search.finalists()).trained.held_out.margins

    halves, margins = students(job)
    assert set(job.groups[halves == 0]).isdisjoint(job.groups[halves != 0])
    # One row of the first half moves. That changes the other half's student, and not its own.
    moved, rows = np.flatnonzero(halves == 0)[0], job.sample.X.copy()
    rows[moved] += 3
    sample = replace(job.sample, X=rows)
    is_same = (students(replace(job, sample=sample))[1] == margins).all(0)
    assert is_same[halves == 0].sum() == (halves == 0).sum() - 1
    assert not is_same[halves == 1].any()


@pytest.mark.parametrize(
    "settings",
    [
        {"views": "none"},
        {"learner": "linear", "objective": "literal"},
        {"learner": "linear", "objective": lambda candidate: candidate.training_error},
        {"learner": "linear", "decoder": "voting"},
        {"learner": "linear", "code": "ova"},
    ],
)
def test_no_teacher_is_trained_where_none_is_wanted(settings, rings, monkeypatch):
    monkeypatch.delattr(teacher.Teacher, "of")
    search = ECOCSearch(**settings, C=1, max_columns=4, **QUICK).fit(rings[0][:130], rings[1][:130])
    assert "refitted" not in codes(search)


def test_a_front_gets_students_of_several_lengths_whatever_the_threads(rings, plain_teacher):
    fronts = [
        ECOCSearch("linear", pareto=True, n_jobs=n_jobs, C=1, decoder="learned", **QUICK).fit(
            rings[0][:130], rings[1][:130]
        )
        for n_jobs in (1, 2)
    ]
    assert len({p["n_columns"] for p in fronts[0].front_ if p["code"] == "refitted"}) > 1
    assert fronts[0].comparison_ == fronts[1].comparison_


def test_skewed_features_get_a_small_ranked_view(rings):
    search = ECOCSearch("linear", max_size="2KB").fit(np.exp(4 * rings[0]), rings[1])
    assert (search.best_code_, set(search.best_estimator_.column_views_)) == (
        "refitted",
        {"ranked"},
    )
    assert search.comparison_[0]["size"] <= 2048
    assert search.score(np.exp(4 * rings[2]), rings[3]) > 0.75


def test_prototypes_win_where_few_classes_allow_few_columns(assert_saved_whole, plain_teacher):
    X = np.random.default_rng(0).uniform(-1, 1, size=(900, 2))
    y = np.digitize(np.sin(5 * X[:, 0]) * np.sin(5 * X[:, 1]), [-0.2, 0.2])
    search = ECOCSearch(max_size=1000).fit(X[:300], y[:300])
    assert search.best_code_ == "prototypes"
    assert search.comparison_[0]["size"] <= 1000
    assert search.score(X[300:], y[300:]) > 0.75
    assert_saved_whole(search, X[:300], y[:300])
    # On few rows all of them judge, so no searched code competes. Each cheap learner does.
    lines = {(line["code"], line["learner"]) for line in search.comparison_}
    assert lines >= {("ova", "hmlsvm"), ("ova", "linear"), ("refitted", "linear")}
    assert not lines & {("dense", "linear"), ("searched", "linear")}


@pytest.mark.parametrize("view", ["weighted", "whitened", "ranked"])
def test_kernel_columns_answer_as_the_network_that_was_trained(view, monkeypatch):
    rng, networks = np.random.default_rng(0), []
    X = (rng.normal(size=(BATCH, 3)) * [1, 5, 0.2] + 2).astype("f4")
    first = StudentShape(7, view, 9 * (view == "ranked")).first_view(
        TrainingSet(X, np.zeros(BATCH, int), np.ones(BATCH), 1)
    )
    rows, targets = first(X), np.eye(4, dtype="f4")[np.digitize(X[:, 0], [1, 2, 3])]
    centre, spreads = rows.mean(axis=0), rows.std(axis=0)
    scaled_set = ScaledTransferSet((rows - centre) / spreads, targets, centre, spreads)
    code = CodingMatrix.of(np.array([[1, 1, 0], [1, -1, 1], [1, -1, -1], [-1, 0, 0]]))
    learn = PrototypeNetwork.learn
    monkeypatch.setattr(
        PrototypeNetwork, "learn", lambda *a, **k: (learn(*a, **k), networks.append(a[0]))
    )
    learned, bank = taught_prototypes(first, np.arange(7), code, scaled_set, 50, rng)
    metric, prototypes, output = networks[0].parts
    norm = "cityblock" if view == "ranked" else "sqeuclidean"
    units = kernel_units(norm, metric, prototypes, np.vstack([scaled_set.X.T, np.ones(BATCH)]))
    losses = summing_decoder(code).losses(bank.margins(learned(X)))
    np.testing.assert_allclose(
        log_softmax(-2 * code.n_columns * losses, axis=0),
        log_softmax(output[:, :-1] @ units + output[:, -1:], axis=0),
        atol=1e-3,
    )


def test_the_search_itself_keeps_to_the_size(blobs):
    X, y = blobs(n_classes=8, rows=14, n_features=10)
    free, limited = (
        ECOCSearch("linear", decoder="voting", max_size=size, max_evaluations=100).fit(X, y)
        for size in (None, 500)
    )
    sizes = [{line["code"]: line["size"] for line in one.comparison_} for one in (free, limited)]
    assert sizes[1]["searched"] <= 500 < sizes[0]["searched"]
    assert all(line["fits_limits"] == (line["size"] <= 500) for line in limited.comparison_)


def test_an_int8_run_reports_and_exports_the_rounded_model(files, cli, plain_teacher):
    line = "optimize --data train.npz --test test.npz --max-size 1KB --int8"
    record = json.loads(cli(f"{line} --views none --jobs 1 --out run --json").stdout)
    assert len({one["learner"] for one in record["comparison"]}) > 1
    assert record["size"] == json.loads(cli("export --model run --out m.h --json").stdout)["size"]
    assert record["int8"] and record["size"] <= 1024
    assert record["test_error"] == pytest.approx(1 - codesearch.load("run").score(*files[2:]))
    assert "int8 weights" in cli("show run").output


def test_int8_scores_come_from_rounded_weights(blobs):
    X, y = blobs(rows=20)
    searches = [
        ECOCSearch("linear", code="ova", decoder="lda", metric="log-loss", int8=int8).fit(X, y)
        for int8 in (False, True)
    ]
    exact, coarse = (one.comparison_[0]["check_score"] for one in searches)
    assert 0 < abs(coarse - exact) < 0.05
    model = searches[1].model_
    for weights in (
        model.scorer.column_sets[0].bank.weights,
        model.scorer.decoding.decoder.weights,
    ):
        steps, scales = row_bytes(weights)
        np.testing.assert_allclose(steps * scales[:, None], weights)


@pytest.mark.parametrize(("size", "reason"), [("lots", "16KB"), (-5, "16KB"), (60, "60 bytes")])
def test_an_impossible_size_is_refused(size, reason, blobs):
    with pytest.raises(InputError, match=reason):
        ECOCSearch(max_size=size, **QUICK).fit(*blobs(rows=10))
