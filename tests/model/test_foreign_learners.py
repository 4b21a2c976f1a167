import threading

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tests import test_multiclass as theirs

from codesearch import ECOCClassifier, OutputCodeClassifier

THEIR_TESTS = [
    (name, *arguments)
    for name in dir(theirs)
    if name.startswith("test_ecoc")
    for arguments in (zip(theirs.CSC_CONTAINERS) if "sparse" in name else [()])
]


@pytest.mark.parametrize("case", THEIR_TESTS, ids=str)
def test_scikit_learns_own_tests_pass_with_ours_in_its_place(case, monkeypatch):
    monkeypatch.setattr(theirs, "OutputCodeClassifier", OutputCodeClassifier)
    getattr(theirs, case[0])(*case[1:])


def test_x_reaches_the_learner_untouched(blobs):
    X, y = blobs(3, spread=5)
    words = np.array(["red apple", "green pear", "blue plum"])[y]
    holed = np.where(y[:, None] == 0, np.nan, y[:, None])
    encoder = make_column_transformer((OneHotEncoder(), ["word"]))
    for learner, rows in [
        (make_pipeline(TfidfVectorizer(), LogisticRegression()), words.tolist()),
        (make_pipeline(encoder, LogisticRegression()), pd.DataFrame({"word": words})),
        (HistGradientBoostingClassifier(max_iter=10, min_samples_leaf=2), holed),
        (SVC(kernel="precomputed"), X @ X.T),
    ]:
        assert OutputCodeClassifier(learner, random_state=0).fit(rows, y).score(rows, y) == 1


def test_routed_weights_reach_the_learner(blobs):
    X, y = blobs(3)
    weights = np.where(y == 0, 20.0, 1.0)
    with sklearn.config_context(enable_metadata_routing=True):
        learner = LogisticRegression().set_fit_request(sample_weight=True)
        model = OutputCodeClassifier(learner, random_state=0).fit(X, y, sample_weight=weights)
    alone = LogisticRegression().fit(X, model.code_book_[y, 0], weights)
    np.testing.assert_allclose(model.estimators_[0].coef_, alone.coef_)


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_pipeline_takes_weights(is_routed, blobs):
    X, y = blobs(3)
    weights, last = np.where(y == 0, 20.0, 1.0), LogisticRegression()
    with sklearn.config_context(enable_metadata_routing=is_routed):
        last = last.set_fit_request(sample_weight=True) if is_routed else last
        piped, bare = (
            ECOCClassifier(learner).fit(X, y, sample_weight=weights).column_margins(X)
            for learner in (make_pipeline(FunctionTransformer(), last), last)
        )
    np.testing.assert_allclose(piped, bare)


def test_xgboost_is_a_learner(blobs):
    xgboost = pytest.importorskip("xgboost")
    X, y = blobs(3, spread=4)
    learner = xgboost.XGBClassifier(n_estimators=5, n_jobs=1)
    assert ECOCClassifier(learner, class_weight={0: 2}).fit(X, y).score(X, y) > 0.95
    assert OutputCodeClassifier(learner, random_state=0).fit(X, y).score(X, y) > 0.95


def test_class_weights_may_still_name_minus_one(blobs):
    X, y = blobs(3)
    margins = [
        ECOCClassifier(LogisticRegression(class_weight={low: 9, 1: 1})).fit(X, y).column_margins(X)
        for low in (-1, 0)
    ]
    np.testing.assert_allclose(*margins)


@pytest.mark.parametrize("wrapper", [ECOCClassifier, OutputCodeClassifier])
def test_no_n_jobs_follows_joblibs_configuration(wrapper, blobs):
    threads = set()

    class Spy(LogisticRegression):
        def fit(self, X, y):
            threads.add(threading.current_thread())
            return super().fit(X, y)

    wrapper(Spy()).fit(*blobs())
    assert threads == {threading.current_thread()}
    with joblib.parallel_config("threading", n_jobs=2):
        wrapper(Spy()).fit(*blobs())
    assert len(threads) > 1
