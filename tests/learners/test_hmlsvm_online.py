"""HMLSVM.partial_fit."""

import pickle
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from sklearn.datasets import make_moons

from codesearch import HMLSVM
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError
from codesearch.learners.hmlsvm.forest import LEAF, MIN_SHARE, Tree
from codesearch.learners.hmlsvm.online import RowStore


def checkerboard(n: int, seed: int) -> tuple[Array, Array]:
    X = np.random.default_rng(seed).uniform(0, 3, (n, 2))
    return X, X.astype(int).sum(axis=1) % 2


TEST = checkerboard(4000, 99)


def fed(model: HMLSVM, X: Array, y: Array, n_parts: int) -> HMLSVM:
    for part in np.array_split(np.arange(len(y)), n_parts):
        model.partial_fit(X[part], y[part], classes=np.unique(y))
    return model


@pytest.mark.parametrize("order", ["shuffled", "by class", "by feature"])
def test_parts_come_close_to_one_fit(order: str) -> None:
    X, y = checkerboard(2000, 0)
    rows = np.argsort({"shuffled": np.arange(2000), "by class": y, "by feature": X[:, 0]}[order])
    online = fed(HMLSVM(max_stored_rows=800), X[rows], y[rows], 20)
    assert online.score(*TEST) > HMLSVM().fit(X, y).score(*TEST) - 0.01


def test_single_rows_with_text_labels_and_odd_units() -> None:
    X, y = make_moons(1300, noise=0.1, random_state=0)
    X = np.column_stack([X * [1e-6, 1e4] + [0, 1e12], np.full(len(X), 0.1)])
    y = np.array(["no", "yes"])[y]
    assert fed(HMLSVM(n_trees=2), X[:300], y[:300], 300).score(X[300:], y[300:]) > 0.97


def test_one_class_is_predicted_until_the_other_comes() -> None:
    model = HMLSVM(class_weight="balanced").partial_fit([[0.0]], ["b"], classes=["b", "a"])
    assert model.predict([[0], [9]]).tolist() == ["b", "b"]
    assert model.partial_fit([[9.0]], ["a"]).predict([[0], [9]]).tolist() == ["b", "a"]


def test_a_linear_stream_keeps_one_hyperplane() -> None:
    rng, y = np.random.default_rng(0), np.arange(2000) % 2
    X = rng.normal(size=(2000, 20)) + 0.7 * y[:, None]
    assert fed(HMLSVM(), X, y, 10).n_planes_ == 1


def test_a_long_stream_stays_small_and_keeps_a_rare_early_class() -> None:
    rng, model = np.random.default_rng(0), HMLSVM(n_trees=2, max_stored_rows=100)
    rare = rng.normal(6, 0.3, (10, 2))
    model.partial_fit(rare, np.ones(10, int), classes=[0, 1])
    for _ in range(100):
        model.partial_fit(rng.normal(size=(100, 2)), np.zeros(100, int))
        assert model.n_stored_rows_ <= 100
        assert len(pickle.dumps(model)) < 8000
    assert model.predict([[6, 6], [0, 0]]).tolist() == [1, 0]


def test_noise_cannot_grow_a_tree_past_its_bound() -> None:
    rng, model = np.random.default_rng(0), HMLSVM(n_trees=2, plane_cost=0, max_stored_rows=100)
    X, y = checkerboard(6000, 0)
    model.partial_fit(*make_moons(100, noise=0.05, random_state=0))
    fed(model, X, y ^ (rng.random(6000) < 0.2), 6)
    assert 1 < model.forest_.tree_sizes.max() <= 25


def test_thinning_keeps_the_expected_weights() -> None:
    rng = np.random.default_rng(0)
    rows = RowStore(np.arange(20.0)[:, None], np.arange(20) // 10, rng.uniform(1, 2, 20))
    totals = np.zeros(20)
    for _ in range(2000):
        kept = rows.thinned(10, np.r_[100, 50, np.linspace(1, 3, 18)], rng)
        assert len(kept) == 10
        totals[kept.X[:, 0].astype(int)] += kept.weights
    np.testing.assert_allclose(totals / 2000, rows.weights, rtol=0.15)


def subtree(tree: Tree, node: int) -> Any:
    if node == LEAF:
        return None
    below = [subtree(tree, child) for child in tree.children[node]]
    return tree.planes[node].tobytes(), tree.values[node].tobytes(), below


def count_unreached(old: Tree, new: Tree, rows: Array, shares: Array, at: tuple[int, int]) -> int:
    """Walks both trees from the nodes `at`, and checks each subtree that the rows miss."""
    if at[0] == LEAF:
        return 0
    if shares.max() <= MIN_SHARE:
        assert subtree(old, at[0]) == subtree(new, at[1])
        return 1
    plane = old.planes[at[0]]
    p = np.clip((1 + rows @ plane[:-1] + plane[-1]) / 2, 0, 1)
    children = new.children[at[1]] if at[1] != LEAF else (LEAF, LEAF)
    return sum(
        count_unreached(old, new, rows, shares * share, pair)
        for share, pair in zip(
            (1 - p, p), zip(old.children[at[0]], children, strict=True), strict=True
        )
    )


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_nodes_that_no_new_row_reaches_stay_as_they_were(start: str) -> None:
    model = getattr(HMLSVM(), start)(*checkerboard(1500, 0))
    before, corner = deepcopy(model), np.random.default_rng(0).uniform(0, 0.3, (60, 2))
    model.partial_fit(corner, np.ones(60, int))
    assert (before.predict([[0.15, 0.15]]), model.predict([[0.15, 0.15]])) == (0, 1)
    assert model.score(*TEST) > before.score(*TEST) - 0.03
    np.testing.assert_array_equal([model.mean_, model.scale_], [before.mean_, before.scale_])
    rows = (corner - model.mean_) / model.scale_
    for old, new in zip(before.forest_.trees(), model.forest_.trees(), strict=True):
        assert count_unreached(old, new, rows, np.ones(60), (0, 0)) > 0


def test_parts_of_one_class_after_fit_do_not_erase_the_other() -> None:
    model, (X, y) = HMLSVM().fit(*checkerboard(1500, 0)), checkerboard(1500, 1)
    for part in np.array_split(X[y == 1], 5):
        model.partial_fit(part, np.ones(len(part), int))
    assert model.score(*TEST) > 0.95


def test_fit_stores_no_rows_and_forgets_the_parts() -> None:
    X, y = checkerboard(500, 0)
    model = HMLSVM().partial_fit(*checkerboard(500, 1)).fit(X, y)
    assert model.n_stored_rows_ == 0
    assert X[0].tobytes() not in pickle.dumps(model)
    assert len(pickle.dumps(model)) == len(pickle.dumps(HMLSVM().fit(X, y)))
    np.testing.assert_array_equal(model.forest_.planes, HMLSVM().fit(X, y).forest_.planes)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_one_seed_gives_one_result_through_pickles(start: str) -> None:
    models = [HMLSVM(max_stored_rows=200, random_state=seed) for seed in (0, 0, 1)]
    for number, method in enumerate([start, "partial_fit", "partial_fit"]):
        for model in models:
            getattr(model, method)(*checkerboard(300, number))
        pickled = pickle.dumps(models[1])
        assert b"RowStore" not in pickled
        models[1] = pickle.loads(pickled)
    first, same, other = (model.decision_function(TEST[0]) for model in models)
    np.testing.assert_array_equal(first, same)
    assert (first != other).any()


@pytest.mark.parametrize("release", ["release_0_1", "release_0_2"])
def test_a_pickle_of_an_earlier_release_learns_on(release: str) -> None:
    path = Path(__file__).parents[1] / "storage" / release / "pickles" / "hmlsvm.pickle"
    model = pickle.loads(path.read_bytes())
    X = model.mean_ + model.scale_ * np.random.default_rng(0).normal(size=(300, len(model.mean_)))
    before = model.predict(X)
    assert model.partial_fit(X[:20], before[:20]).score(X, before) > 0.85
    assert model.n_stored_rows_ > 20


def test_weights_move_the_boundary_and_zero_weights_do_nothing() -> None:
    X, y = make_moons(1000, noise=0.5, random_state=0)
    plain, by_class = (fed(HMLSVM(class_weight=w), X, y, 4) for w in (None, {1: 10}))
    by_row = HMLSVM().partial_fit(X[y == 0], y[y == 0], [0, 1])
    by_row.partial_fit(X[y == 1], y[y == 1], sample_weight=10)
    for model in (by_class, by_row):
        assert model.predict(X).mean() > plain.predict(X).mean() + 0.1
    before = plain.decision_function(X)
    plain.partial_fit(X, 1 - y, sample_weight=np.zeros(1000))
    np.testing.assert_array_equal(plain.decision_function(X), before)


@pytest.mark.parametrize(
    ("settings", "call", "message"),
    [
        ({}, {"y": [0, 2]}, r"y holds \[2\]"),
        ({}, {"classes": [1, 2]}, "the model has"),
        ({}, {"sample_weight": [1, -1]}, "not negative"),
        ({}, {"X": [[1e300, 0], [0, 0]]}, "too large"),
        ({"n_trees": 2}, {}, "Set it back"),
        ({"max_stored_rows": 5}, {}, "max_stored_rows"),
        ({"class_weight": {0: 0}}, {}, "Only one class has a weight"),
        ({"algorithm": "paper"}, {}, "Use algorithm='refined'"),
    ],
)
def test_a_refused_part_changes_nothing(
    settings: dict[str, Any], call: dict[str, Any], message: str
) -> None:
    model = HMLSVM().partial_fit(*checkerboard(300, 0)).set_params(**settings)
    before = pickle.dumps(model)
    with pytest.raises(InputError, match=message):
        model.partial_fit(**{"X": [[0, 0], [1, 1]], "y": [0, 1]} | call)
    assert pickle.dumps(model) == before


def test_a_start_that_cannot_work_is_refused() -> None:
    X, y = checkerboard(50, 0)
    with pytest.raises(InputError, match="Name both"):
        HMLSVM().partial_fit(X, np.zeros(50))
    with pytest.raises(InputError, match="Only binary"):
        HMLSVM().partial_fit(X, y, classes=[0, 1, 2])
    with pytest.raises(InputError, match="weights are zero"):
        HMLSVM().partial_fit(X, y, sample_weight=0)
    with pytest.raises(InputError, match="fitted with algorithm='paper'"):
        HMLSVM("paper").fit(X, y).set_params(algorithm="refined").partial_fit(X, y)
