"""A whole search with HMLSVM columns, beside a tuned SVC: error, size and prediction time."""

import pickle
import timeit
from functools import partial

from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from codesearch import ECOCSearch

X, y = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)

grid = {"svc__C": [1, 10, 100], "svc__gamma": [0.001, 0.004, 0.016]}
searches = {
    "HMLSVM code": ECOCSearch("hmlsvm", max_columns=20),
    "tuned SVC": GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid),
}
for name, search in searches.items():
    model = search.fit(X, y).best_estimator_
    seconds = min(timeit.repeat(partial(model.predict, X), number=1, repeat=5))
    print(
        f"{name:12} test error {1 - model.score(X_test, y_test):.2%}, "
        f"{len(pickle.dumps(model)) / 1000:.0f} kB, {1e6 * seconds / len(X):.1f} µs for a row"
    )
