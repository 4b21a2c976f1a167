"""What a plain `ECOCSearch()` gives, with nothing fixed."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from codesearch import ECOCSearch, load, save
from codesearch.files.examples import example_dataset

SETS = {
    "digits": lambda: [part[:900] for part in load_digits(return_X_y=True)],
    "wine": lambda: load_wine(return_X_y=True, as_frame=True),
    "pumps": lambda: [(data := example_dataset("pumps")).X, data.y],
}


@pytest.fixture(scope="module", params=SETS)
def fitted(request):
    X, y = SETS[request.param]()
    X, X_new, y, y_new = train_test_split(X, y, test_size=0.5, stratify=y, random_state=0)
    return ECOCSearch().fit(X, y), X, y, X_new, np.asarray(y_new)


def test_it_is_within_a_point_of_a_tuned_svc_or_better(fitted):
    search, X, y, X_new, y_new = fitted
    grid = {"svc__C": [1, 10, 100], "svc__gamma": np.array([0.25, 1, 4]) / X.shape[1]}
    peer = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid).fit(X, y)
    ours, theirs = (np.count_nonzero(one.predict(X_new) != y_new) for one in (search, peer))
    assert ours <= theirs + 0.01 * len(y_new)


def test_its_figure_and_its_probabilities_hold_on_new_rows(fitted):
    search, _, _, X_new, y_new = fitted
    line, error = search.comparison_[0], 1 - search.score(X_new, y_new)
    spread = np.hypot(line["check_score_se"], np.sqrt(error * (1 - error) / len(y_new)))
    assert abs(line["check_score"] - error) <= 2 * spread
    assert search.predict_proba(X_new).max(axis=1).mean() == pytest.approx(1 - error, abs=0.06)


def test_it_is_the_same_on_threads_saved_and_pickled(fitted, tmp_path):
    search, X, y, X_new, _ = fitted
    save(search, tmp_path)
    copies = load(tmp_path), pickle.loads(pickle.dumps(search))
    for other in (*copies, clone(search).set_params(n_jobs=2).fit(X, y)):
        np.testing.assert_allclose(
            other.predict_proba(X_new), search.predict_proba(X_new), atol=1e-6
        )
