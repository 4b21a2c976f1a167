"""Weights and groups reach wrapped estimators as they do in scikit-learn."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from codesearch import ECOCClassifier, InputError, compare

WRAPPERS = {
    "search": lambda inner: GridSearchCV(inner, {}, cv=2),
    "search of a pipeline": lambda inner: GridSearchCV(make_pipeline(inner), {}, cv=2),
    "pipeline of a search": lambda inner: make_pipeline(GridSearchCV(inner, {}, cv=2)),
    "voting": lambda inner: VotingClassifier([("a", inner), ("b", "drop")], voting="soft"),
    "stacking": lambda inner: StackingClassifier([("a", inner)], cv=2),
    "elimination": RFE,
}


class Spy(ClassifierMixin, BaseEstimator):
    """Its only feature is the row's group."""

    def fit(self, X, y, groups=None, sample_weight=None):
        self.classes_, self.groups_, self.weights_ = np.unique(y), groups, sample_weight
        assert groups is None or np.array_equal(groups, X[:, 0])
        return self

    def predict(self, X):
        """Right only if it had groups."""
        return X[:, 0].astype(int) % 2 ^ (self.groups_ is None)


def scores(data, method, **settings):
    found = compare(data, {"method": method}, folds=2, repeats=1, **settings)
    return [line["score"] for line in found.scores]


@pytest.fixture
def weighted(blobs):
    X, y = blobs(3, spread=0.5)
    return X, y, np.where(y == 0, 50.0, 1.0)


@pytest.mark.filterwarnings("error:.*sample_weight")
@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=list(WRAPPERS))
def test_a_wrapper_takes_weights_if_its_classifier_does(weighted, wrap):
    X, y, weights = weighted
    model = ECOCClassifier(wrap(LogisticRegression()), "ova")
    plain, heavy = (
        np.mean(model.fit(X, y, sample_weight=w).predict(X) == 0) for w in (None, weights)
    )
    assert heavy > plain + 0.2
    with pytest.raises(InputError, match="takes no sample weights"):
        ECOCClassifier(wrap(KNeighborsClassifier())).fit(X, y, sample_weight=weights)


@pytest.mark.filterwarnings("ignore:Since Pipeline does not")
def test_a_calibrated_pipeline_is_itself_weighted(weighted):
    X, y, weights = weighted
    piped, bare = (
        ECOCClassifier(CalibratedClassifierCV(inner, cv=2), "ova").fit(X, y, sample_weight=weights)
        for inner in (make_pipeline(LogisticRegression()), LogisticRegression())
    )
    np.testing.assert_allclose(*(model.column_margins(X) for model in (piped, bare)))


def test_routing_decides_where_it_is_on(weighted):
    X, y, weights = weighted

    def margins(learner):
        return ECOCClassifier(learner, "ova").fit(X, y, sample_weight=weights).column_margins(X)

    with config_context(enable_metadata_routing=True):
        asks = LogisticRegression().set_fit_request(sample_weight=True)
        np.testing.assert_allclose(margins(OneVsRestClassifier(asks)), margins(asks))
        declines = clone(asks).set_fit_request(sample_weight=False)
        for learner in (declines, make_pipeline(declines), OneVsRestClassifier(declines)):
            with pytest.raises(InputError, match="takes no sample weights"):
                margins(learner)
        with pytest.raises(InputError, match=r"StandardScaler\.set_fit_request"):
            margins(make_pipeline(StandardScaler(), asks))


@pytest.mark.filterwarnings("error:The groups parameter")
@pytest.mark.parametrize("is_routed", [False, True])
def test_groups_reach_the_parts_that_use_them(is_routed):
    groups = np.arange(120) // 5
    data = groups[:, None].astype(float), groups % 2, groups
    with config_context(enable_metadata_routing=is_routed):
        spy = Spy().set_fit_request(groups=True) if is_routed else Spy()
        for method in (
            Spy(),
            make_pipeline("passthrough", spy),
            GridSearchCV(make_pipeline(spy), {}, cv=GroupKFold(2)),
            GridSearchCV(make_pipeline(spy), {}, cv=KFold(2)),
        ):
            assert scores(data, method) == [0, 0]
        # A splitter of groups raises without them.
        data, linear = (np.eye(2)[data[1]], *data[1:]), LogisticRegression()
        for method in (
            make_pipeline(StandardScaler(), GridSearchCV(linear, {}, cv=GroupKFold(2))),
            RFECV(linear, cv=GroupKFold(2)),
            make_pipeline(StandardScaler(), linear),
        ):
            assert scores(data, method) == [0, 0]


def test_a_baseline_is_weighted_whatever_the_routing(blobs):
    X, y = blobs(3)
    data = X[20:], y[20:]
    with config_context(enable_metadata_routing=True):
        routed = scores(data, "svc", metric="balanced")
    assert routed == scores(data, "svc", metric="balanced")


def test_a_precomputed_kernel_is_cut_both_ways(blobs):
    X, y = blobs(3)
    kernel = SVC(kernel="precomputed")
    for method in (kernel, GridSearchCV(kernel, {}, cv=2)):
        assert scores((X @ X.T, y), method) == scores((X, y), SVC(kernel="linear"))
    with pytest.raises(InputError, match="square matrix"):
        scores((X, y), kernel)
