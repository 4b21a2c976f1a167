"""An estimator pickles as the versioned model format, and names only public classes."""

import pickle
import re

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from codesearch import (
    HMLSVM,
    ECOCClassifier,
    ECOCSearch,
    InputError,
    KernelSVM,
    LinearSVM,
    OutputCodeClassifier,
    load,
    save,
    terms,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def squared_loss(u):
    return (1 - u) ** 2


def nearest_codeword(matrix, margins):
    return -margins @ matrix.T


class Child(ECOCClassifier):
    pass


ESTIMATORS = {
    "kernel_svm": KernelSVM(),
    "linear_svm": LinearSVM(),
    "hmlsvm": HMLSVM(n_trees=1),
    "precomputed_svm": KernelSVM(kernel="precomputed"),
    "precomputed": ECOCClassifier(KernelSVM(kernel="precomputed")),
    "subclasses": ECOCClassifier(LinearSVM(), "subclass", decoder="learned"),
    "foreign": ECOCClassifier(LogisticRegression(), decoder="lda"),
    "own_loss": ECOCClassifier(loss=squared_loss),
    "own_decoder": ECOCClassifier(decoder=nearest_codeword),
    "child": Child(HMLSVM(n_trees=1)),
    "output_code": OutputCodeClassifier(LinearSVM(), random_state=0),
    "views": ECOCSearch(views="weighted,ranked", max_evaluations=5),
    "front": ECOCSearch("linear", C=1, pareto=True, refit=False, max_evaluations=8),
}


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_pickle_names_no_internal_module_and_predicts_the_same(name, blobs):
    X, y = blobs(2 if name.endswith("svm") else 4)
    X = X @ X.T if name.startswith("precomputed") else X
    model = clone(ESTIMATORS[name]).fit(X, y)
    stored = pickle.dumps(model)
    assert not re.findall(rb"codesearch\.\w+", stored)
    copy = pickle.loads(stored)
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    assert (getattr(copy, method)(X) == getattr(model, method)(X)).all()
    assert repr(copy) == repr(model) and vars(copy).keys() == vars(model).keys() - {"_rows"}


def test_a_model_that_lacks_its_own_loss_says_so_after_pickling_too(blobs, tmp_path):
    X, y = blobs(3)
    save(ECOCClassifier(loss=squared_loss).fit(X, y), tmp_path)
    stored = pickle.dumps(load(tmp_path))
    assert b"codesearch." not in stored
    with pytest.raises(InputError, match="your own loss"):
        pickle.loads(stored).predict(X)


def test_joblib_maps_a_search_and_its_code_refits(blobs, tmp_path):
    X, y = blobs(3)
    search = clone(ESTIMATORS["views"]).fit(X, y)
    joblib.dump(search, tmp_path / "search")
    copy = joblib.load(tmp_path / "search", mmap_mode="r")
    assert copy.summary() == search.summary() and copy.model_ is copy.best_estimator_.model_
    refitted = clone(copy.best_estimator_).fit(X, y)
    assert refitted.column_views_ == search.best_estimator_.column_views_
    np.testing.assert_array_equal(copy.predict(X), search.predict(X))


def test_a_later_releases_pickle_is_refused():
    state = KernelSVM().__getstate__() | {"format_version": 99}
    with pytest.raises(InputError, match="Upgrade codesearch"):
        KernelSVM().__setstate__(state)


def test_an_objective_of_terms_names_only_their_public_module():
    stored = pickle.dumps(ECOCSearch(objective=terms.closeness * terms.cost + 1))
    assert set(re.findall(rb"codesearch\.\w+", stored)) == {b"codesearch.terms"}
    assert isinstance(pickle.loads(stored).objective, terms.Term)
