import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import multiclass
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.svm import SVC, LinearSVC

from codesearch import (
    HMLSVM,
    ECOCClassifier,
    InputError,
    KernelSVM,
    LinearSVM,
    OutputCodeClassifier,
    design,
)
from codesearch.codes.matrix import CodingMatrix, ColumnConfig
from codesearch.core.names import DECODERS
from codesearch.data.folds import assign_folds, stratified_sample


@pytest.mark.parametrize("rows", [20, 300])
def test_one_vs_one_has_the_margins_and_support_vectors_of_svc(rows, blobs):
    X, y = blobs(rows=rows)
    model = ECOCClassifier(KernelSVM(5, gamma=0.2), "ovo").fit(X, y)
    libsvm = SVC(C=5, gamma=0.2, decision_function_shape="ovo").fit(X, y)
    np.testing.assert_allclose(model.column_margins(X), libsvm.decision_function(X), atol=0.01)
    assert len(model.model_.scorer.column_sets[0].bank.vectors) == pytest.approx(
        len(libsvm.support_), rel=0.02
    )


def test_columns_with_their_own_gamma_match_svc(blobs):
    X, y = blobs(3, 60)
    configs = [ColumnConfig(gamma_factor=factor) for factor in (4, 1, 2)]
    code = CodingMatrix.of(design("ova", 3)).configured(configs)
    model = ECOCClassifier(KernelSVM(5, gamma=0.1), code).fit(X, y)
    svcs = [SVC(C=5, gamma=gamma).fit(X, y == c) for c, gamma in enumerate([0.4, 0.1, 0.2])]
    for rows in (X, X[:2]):
        expected = np.transpose([svc.decision_function(rows) for svc in svcs])
        np.testing.assert_allclose(model.column_margins(rows), expected, atol=0.01)


class OnlyPredicts(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.inner_ = NearestCentroid().fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict(X)


@pytest.mark.parametrize(
    "learner",
    [
        SVC(),
        LinearSVC(),
        GaussianNB(),
        OnlyPredicts(),
        HMLSVM(),
        KernelSVM(class_weight="balanced"),
    ],
)
def test_any_classifier_can_be_the_learner(learner, blobs):
    X, y = blobs(spread=4)
    one, two = (ECOCClassifier(learner, n_jobs=n).fit(X, y) for n in (1, 2))
    assert one.score(X, y) > 0.9
    assert (one.column_margins(X) == two.column_margins(X)).all()


def test_weights_that_the_learner_cannot_take_are_refused(blobs):
    with pytest.raises(InputError, match="takes no sample weights"):
        ECOCClassifier(KNeighborsClassifier(), class_weight={0: 2}).fit(*blobs())


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("kind", ["triangle", "two rows each", "noise", "a lone row"])
def test_predict_is_the_arg_max_of_scores_and_probabilities(decoder, kind):
    rng = np.random.default_rng(0)
    y = {"two rows each": np.arange(6) % 3, "a lone row": np.repeat([0, 1, 2], [20, 20, 1])}.get(
        kind, np.arange(99) % 3
    )
    X = rng.normal(0, 0.4, (len(y), 2)) + np.array([[0, 1], [-1, -0.6], [1, -0.6]])[y] * (
        kind != "noise"
    )
    model = ECOCClassifier(LinearSVM(), decoder=decoder).fit(X, np.array(["x", "y", "z"])[y])
    grid = np.mgrid[-0.5:0.5:60j, -0.5:0.5:60j].reshape(2, -1).T
    chances, answers = model.predict_proba(grid), model.predict(grid)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    assert (model.classes_[chances.argmax(axis=1)] == answers).all()
    assert (model.classes_[model.decision_function(grid).argmax(axis=1)] == answers).all()
    assert (model.classes_[model.class_losses(grid).argmin(axis=1)] == answers).all()


@pytest.mark.parametrize("labels", [[-5, 7, 100], ["2", "10", "1"], [1.0, 2.0, 3.0]])
def test_labels_come_back_as_they_went_in(labels, blobs):
    X, y = blobs(3, spread=20)
    y = np.array(labels)[y]
    answers = ECOCClassifier().fit(X, y).predict(X)
    assert answers.dtype == y.dtype
    assert (answers == y).all()


def test_two_classes_have_one_score_that_is_positive_for_the_second(blobs):
    X, y = blobs(2, spread=20)
    assert ((ECOCClassifier().fit(X, y).decision_function(X) > 0) == (y == 1)).all()


@pytest.mark.parametrize("learner", [KernelSVM, SVC])
def test_a_precomputed_kernel_gives_the_built_in_result(learner, blobs):
    X, y = blobs()
    given = cross_val_score(
        ECOCClassifier(learner(kernel="precomputed"), "sparse"), rbf_kernel(X, gamma=0.2), y
    )
    assert (given == cross_val_score(ECOCClassifier(learner(gamma=0.2), "sparse"), X, y)).all()


def test_class_weights_by_label_reach_the_columns(blobs):
    X, y = blobs(3, 100, spread=0.5)
    names, kept = np.array(["a", "b", "rare"])[y], (y < 2) | (np.cumsum(y == 2) <= 5)
    model = ECOCClassifier(KernelSVM(gamma=0.1), class_weight={"rare": 20}).fit(
        X[kept], names[kept]
    )
    libsvm = SVC(gamma=0.1, class_weight={"rare": 20}, decision_function_shape="ovo")
    expected = libsvm.fit(X[kept], names[kept]).decision_function(X)
    np.testing.assert_allclose(model.column_margins(X), expected, atol=0.01)


def test_costs_give_the_answer_of_least_expected_cost(blobs):
    X, y = blobs(3, spread=0.7)
    costs = np.array([[0, 1, 1], [9, 0, 9], [1, 1, 0]])
    named = pd.DataFrame(costs, list("012"), list("012")).iloc[::-1]
    model = ECOCClassifier(costs=named).fit(X, y)
    assert (model.predict(X) == np.argmin(model.predict_proba(X) @ costs, axis=1)).all()
    assert (model.predict(X) == 1).sum() > (ECOCClassifier().fit(X, y).predict(X) == 1).sum()


def test_the_learned_decoder_rescues_a_random_linear_code(blobs):
    X, y = blobs(12, 100, n_features=3, spread=3)
    plain, learned = (
        ECOCClassifier(LinearSVM(), "dense", decoder=name, scale=True)
        .fit(X[:800], y[:800])
        .score(X[800:], y[800:])
        for name in ("loss-weighted", "learned")
    )
    assert learned > plain + 0.1


def test_the_lda_decoder_refuses_a_code_that_is_too_long(blobs):
    with pytest.raises(InputError, match="at most 2,000 columns"):
        ECOCClassifier(LinearSVM(), "ovo", decoder="lda").fit(*blobs(70, 3))


def test_held_out_margins_do_not_give_the_class_away():
    # On noise, a decoder that could tell which fit had answered would seem far better than chance.
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.choice(6, 600, p=[0.4, 0.3, 0.15, 0.1, 0.03, 0.02])
    model = ECOCClassifier(KernelSVM(0.1, gamma=0.001), decoder="learned").fit(X, y)
    assert model.predict_proba(X).max() < 0.7


def test_prediction_memory_does_not_grow_with_rows_times_columns(blobs):
    model, rows = ECOCClassifier().fit(*blobs(10, 5)), np.zeros((1_000_000, 4), np.float32)
    model.predict(rows[:1000])
    tracemalloc.start()
    answers = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(answers) == len(rows)
    assert peak < 40e6  # All margins at once would be 180 MB.


def test_frames_are_matched_by_name(blobs):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=np.where(y < 2, "low", "high"))
    model = ECOCClassifier(scale=True).fit(frame, y)
    assert model.feature_names_in_.tolist() == [*"abcd", "kind"]
    assert (model.predict(frame.iloc[:, ::-1]) == model.predict(frame)).all()


def test_folds_keep_groups_whole_and_samples_keep_rare_classes():
    rng, classes = np.random.default_rng(0), np.repeat([0, 1, 2], [5000, 990, 10])
    groups = rng.integers(20, size=6000)
    folds = assign_folds(classes, 5, rng, groups)
    assert all(len(set(folds[groups == group])) == 1 for group in range(20))
    sample = stratified_sample(classes, 300, rng)
    assert 290 < len(sample) <= 300
    assert (classes[sample] == 2).sum() == 10


@pytest.mark.parametrize("learner", [LinearSVC(), GaussianNB(), LinearSVM()])
def test_the_replacement_has_the_attributes_of_scikit_learns(learner, blobs, assert_valid):
    X, y = blobs(8, spread=4)
    theirs = multiclass.OutputCodeClassifier(learner, random_state=0).fit(X, y)
    ours = OutputCodeClassifier(learner, random_state=0).fit(X, y)
    assert ours.get_params().keys() == theirs.get_params().keys()
    assert {name for name in vars(theirs) if name.endswith("_")} <= vars(ours).keys()
    assert ours.code_book_.shape == theirs.code_book_.shape == (8, len(ours.estimators_))
    assert set(ours.code_book_.flat) == set(theirs.code_book_.flat)
    assert_valid(np.where(ours.code_book_ > 0, 1, -1))
    assert (ours.predict_proba(X).argmax(axis=1) == ours.predict(X)).all()


def test_output_code_fills_missing_values_for_a_learner_that_refuses_them(blobs):
    X, y = blobs(4, spread=4)
    X[::7, 0] = np.nan
    assert OutputCodeClassifier(SVC(), random_state=0).fit(X, y).score(X, y) > 0.9
