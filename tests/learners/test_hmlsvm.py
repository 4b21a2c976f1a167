"""HMLSVM as a classifier."""

import json
from dataclasses import asdict
from typing import Any

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.svm import SVC, LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from codesearch import HMLSVM
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm.settings import TreeSettings

ALGORITHMS = ["refined", "paper"]


def checkerboard(n: int, seed: int) -> tuple[Array, Array]:
    X = np.random.default_rng(seed).uniform(0, 3, (n, 2))
    return X, X.astype(int).sum(axis=1) % 2


def two_gaussians(n: int, seed: int, flipped: float) -> tuple[Array, Array]:
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    return rng.normal(size=(n, 20)) + 0.9 * y[:, None], y ^ (rng.random(n) < flipped)


@parametrize_with_checks([HMLSVM(), HMLSVM("paper")])
def test_estimator_checks(estimator: HMLSVM, check: Any) -> None:
    check(estimator)


@pytest.mark.parametrize(("model", "slack"), [(HMLSVM(), 0.01), (HMLSVM("paper", C=32), 0.03)])
def test_comes_close_to_a_kernel_machine(model: HMLSVM, slack: float) -> None:
    train, test = checkerboard(2000, 0), checkerboard(4000, 1)
    assert model.fit(*train).score(*test) > SVC(C=100, gamma=2).fit(*train).score(*test) - slack


def test_stays_at_the_root_on_noisy_linear_data() -> None:
    train, test = two_gaussians(3000, 0, flipped=0.15), two_gaussians(5000, 1, flipped=0)
    model = HMLSVM().fit(*train)
    assert model.n_planes_ == 1
    assert (model.planes_met(test[0]) == 1).all()
    assert model.score(*test) > LinearSVC().fit(*train).score(*test) - 0.01


@pytest.mark.parametrize(
    ("algorithm", "name"), [("refined", "plane_cost"), ("paper", "bound_weight")]
)
def test_a_higher_price_buys_a_cheaper_model(algorithm: str, name: str) -> None:
    X, y = checkerboard(1500, 0)
    full, small = (HMLSVM(algorithm).set_params(**{name: price}).fit(X, y) for price in (0.5, 30))
    assert small.n_planes_ < full.n_planes_ / 2
    assert small.planes_met(X).mean() < full.planes_met(X).mean()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_units_offsets_and_constant_features_do_no_harm(algorithm: str) -> None:
    X, y = make_moons(1200, noise=0.1, random_state=0)
    X = np.column_stack([X * [1e-6, 1e4] + [0, 1e12], np.full(len(X), 0.1)])
    assert HMLSVM(algorithm, C=4).fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.97


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_class_weight_moves_the_boundary(algorithm: str) -> None:
    X, y = make_moons(1000, noise=0.5, random_state=0)
    low, high = (HMLSVM(algorithm, class_weight={1: w}).fit(X, y).predict(X) for w in (0.1, 10))
    assert high.mean() > low.mean() + 0.15


def test_support_names_the_given_rows_near_the_boundary() -> None:
    X, y = make_moons(400, noise=0.3, random_state=0)
    model = HMLSVM().fit(X, y)
    near = np.flatnonzero((2 * y - 1) * model.decision_function(X) < 0.75)
    np.testing.assert_array_equal(model.support_, near)


@pytest.mark.parametrize(
    "bad",
    [
        {"algorithm": "best"},
        {"n_trees": 0},
        {"n_neighbors": 2.5},
        {"plane_cost": -1},
        {"C": 0},
        {"bound_weight": float("nan")},
    ],
)
def test_bad_settings_are_named(bad: dict[str, Any]) -> None:
    with pytest.raises(InputError, match=next(iter(bad))):
        HMLSVM(**bad).fit(*checkerboard(20, 0))


def test_settings_survive_json() -> None:
    settings = HMLSVM().set_params(n_trees=np.int64(2), C=np.float32(2)).settings()
    for each in (settings, settings.cheap()):
        assert TreeSettings(**json.loads(json.dumps(asdict(each)))) == each
