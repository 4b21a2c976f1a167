import pickle

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from codesearch import (
    HMLSVM,
    ECOCClassifier,
    ECOCSearch,
    KernelSVM,
    LinearSVM,
    OutputCodeClassifier,
    RidgeSVM,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@parametrize_with_checks(
    [
        KernelSVM(),
        LinearSVM(),
        RidgeSVM(),
        ECOCClassifier(),
        ECOCClassifier(LinearSVM(), "dense", decoder="learned", scale=True),
        ECOCClassifier(LinearSVM(), "dense", decoder="lda", scale=True),
        ECOCClassifier(HMLSVM(n_trees=1), "ova"),
        ECOCSearch(max_evaluations=20, C=1, gamma=0.5, decoder="loss-weighted", patience=1),
        OutputCodeClassifier(LogisticRegression(tol=0.01), random_state=0),
    ]
)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("estimator", "parameter"),
    [
        (ECOCClassifier(KernelSVM(), "sparse"), "ecocclassifier__estimator__C"),
        (ECOCSearch("linear", max_evaluations=30, decoder="lda", refit=False), "ecocsearch__C"),
    ],
)
def test_grid_search_pipeline_and_pickle(estimator, parameter, blobs):
    X, y = blobs(4, spread=3)
    grid = GridSearchCV(make_pipeline(StandardScaler(), estimator), {parameter: [0.5, 2]}, cv=2)
    assert grid.fit(X, y).best_score_ > 0.8
    assert (pickle.loads(pickle.dumps(grid)).predict_proba(X) == grid.predict_proba(X)).all()
