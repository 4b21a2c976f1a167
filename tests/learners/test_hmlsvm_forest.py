"""Columns of trees: growth, the compiled walk against a plain one, and stored arrays."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from codesearch.core.arrays import Array
from codesearch.learners.hmlsvm.forest import MIN_SHARE, Forest
from codesearch.learners.hmlsvm.growth import fit_plane, nearest
from codesearch.learners.hmlsvm.refit import prune
from codesearch.learners.hmlsvm.settings import TreeSettings
from codesearch.learners.hmlsvm.trainer import grow_column

X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
SIGNS = np.where(X[:, 0] * X[:, 1] + 0.3 * X[:, 2] > 0, 1, -1)
SETTINGS = [TreeSettings(), TreeSettings("paper", C=8), TreeSettings(n_trees=2).cheap()]


def column(settings: TreeSettings, seed: int = 0) -> Forest:
    return grow_column(X, np.arange(len(X)), SIGNS, np.ones(len(X)), settings, seed)[0]


def soft_walk(forest: Forest, root: int, node: int, x: Array, share: float) -> tuple[float, int]:
    p = np.clip((1 + forest.planes[node] @ np.append(x, 1)) / 2, 0, 1)
    margin, met = 0.0, 1
    for side, part in enumerate([share * (1 - p), share * p]):
        child = forest.children[node, side]
        if child >= 0 and part > MIN_SHARE:
            below = soft_walk(forest, root, root + child, x, part)
            margin, met = margin + below[0], met + below[1]
        else:
            margin += part * forest.values[node, side]
    return margin, met


def min_max_walk(forest: Forest, x: Array) -> tuple[float, int]:
    outputs = forest.planes @ np.append(x, 1)
    node, value, met = 0, outputs[0], 1
    while (node := forest.children[node, int(value >= 0)]) >= 0:
        value, met = (min if value >= 0 else max)(value, outputs[node]), met + 1
    return np.clip(value, -1, 1), met


def plain_walk(forest: Forest, x: Array) -> tuple[float, int]:
    if forest.is_min_max[0]:
        return min_max_walk(forest, x)
    roots = np.cumsum(forest.tree_sizes) - forest.tree_sizes
    margins, met = zip(*(soft_walk(forest, root, root, x, 1) for root in roots), strict=True)
    return float(np.mean(margins)), sum(met)


@pytest.mark.parametrize("n_samples", [0, 1, 64, 150])
def test_joined_columns_match_a_plain_walk(n_samples: int) -> None:
    columns = [column(settings) for settings in [*SETTINGS, TreeSettings(n_trees=3)]]
    forest = Forest.join(columns)
    assert (forest.n_columns, forest.n_planes) == (4, sum(one.n_planes for one in columns))
    rows = np.random.default_rng(1).normal(size=(n_samples, 3)).astype(np.float32)
    expected = np.reshape([[plain_walk(one, x) for one in columns] for x in rows], (-1, 4, 2))
    assert forest.margins(rows).dtype == np.float32
    np.testing.assert_allclose(forest.margins(rows), expected[..., 0], atol=1e-4)
    np.testing.assert_array_equal(forest.planes_met(rows), expected[..., 1])


def test_a_margin_does_not_depend_on_the_other_rows() -> None:
    forest = column(TreeSettings())
    np.testing.assert_array_equal(forest.margins(X)[::-7], forest.margins(X[::-7]))


def test_local_svm_matches_liblinear() -> None:
    signs = np.where(X[:, 0] + np.sin(9 * X[:, 1]) > 0.4, 1, -1).astype(np.float32)
    bounds = np.random.default_rng(0).uniform(0.02, 0.1, len(X)).astype(np.float32)
    plane = np.empty(4, np.float32)
    fit_plane(X, signs, np.arange(len(X)), bounds, plane, np.zeros(len(X), bool))
    Z = X - np.average(X, axis=0, weights=bounds)
    Z /= np.sqrt(np.average(np.square(Z).sum(axis=1), weights=bounds))
    reference = LinearSVC(loss="hinge", random_state=0).fit(Z, signs, sample_weight=bounds)
    error = X @ plane[:3] + plane[3] - reference.decision_function(Z)
    assert np.abs(error).mean() < 0.05


def test_nearest_matches_a_sort() -> None:
    rows, found = np.arange(100, 400), np.empty(9, np.int64)
    assert nearest(X, rows, 5, 9, found, np.empty(9, np.float32)) == 9
    np.testing.assert_array_equal(found, rows[np.square(X[rows] - X[5]).sum(axis=1).argsort()[:9]])


def test_pruning_worked_by_hand() -> None:
    # Node 1 saves one error, node 2 saves three.
    children = np.array([[1, 2], [3, 4], [5, 6], *[[-1, -1]] * 4])
    totals = np.array([[11, 8], [8, 1], [3, 7], [8, 0], [0, 1], [3, 0], [0, 7]], np.float32)
    kept, links, values = prune(children, totals, 1.0)
    assert (kept.tolist(), links.tolist()) == ([0, 2], [[-1, 1], [-1, -1]])
    np.testing.assert_allclose(values, [[-7 / 10, 4 / 11], [-3 / 4, 7 / 8]], rtol=1e-6)


@pytest.mark.parametrize("settings", SETTINGS)
def test_the_arguments_alone_decide_the_result(settings: TreeSettings) -> None:
    with ThreadPoolExecutor(2) as pool:
        *same, other = pool.map(lambda seed: column(settings, seed).margins(X), [1, 1, 1, 2])
    assert all(np.array_equal(same[0], margins) for margins in same)
    assert not np.array_equal(same[0], other)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize(
    ("rows", "signs", "expected"),
    [
        ([], [], []),
        ([3], [1], [1]),
        ([3, 4], [-1, -1], [-1, -1]),
        ([3, 4], [1, -1], [1, -1]),
        ([3] * 50 + [4] * 50, [1] * 50 + [-1] * 50, [1] * 50 + [-1] * 50),
        ([3] * 60, [1] * 50 + [-1] * 10, [1] * 60),
    ],
)
def test_degenerate_columns(settings: TreeSettings, rows: Any, signs: Any, expected: Any) -> None:
    rows = np.array(rows, np.int64)
    forest, is_support = grow_column(X, rows, np.array(signs), np.ones(len(rows)), settings, 0)
    assert is_support.shape == rows.shape
    assert np.sign(forest.margins(X[rows])[:, 0]).tolist() == expected
    Forest.from_arrays(forest.to_arrays(), 3)


def test_rows_of_weight_zero_are_ignored() -> None:
    rows, is_kept = np.arange(len(X)), np.arange(len(X)) % 3 > 0
    weighted = grow_column(X, rows, SIGNS, 1.0 * is_kept, TreeSettings(), 0)
    sliced = grow_column(X, rows[is_kept], SIGNS[is_kept], np.ones(400), TreeSettings(), 0)
    np.testing.assert_array_equal(weighted[0].planes, sliced[0].planes)
    np.testing.assert_array_equal(rows[weighted[1]], rows[is_kept][sliced[1]])


def test_arrays_round_trip() -> None:
    forest = Forest.join([column(settings) for settings in SETTINGS])
    restored = Forest.from_arrays(forest.to_arrays(), 3)
    np.testing.assert_array_equal(restored.margins(X), forest.margins(X))
    with pytest.raises(ValueError, match="3 features"):
        restored.margins(X[:, :2])


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("planes", lambda a: a[:, 1:]),
        ("planes", lambda a: a * np.float32("nan")),
        ("planes", lambda a: a.astype(np.float64)),
        ("children", lambda a: a[1:]),
        ("children", np.zeros_like),
        ("children", lambda a: a - 5),
        ("children", lambda a: np.where(a > 0, a + 1, a)),
        ("children", lambda a: np.maximum(a, a[:, ::-1])),
        ("values", lambda a: a + 3),
        ("tree_sizes", lambda a: a + 1),
        ("tree_sizes", lambda a: np.array([a.sum() + 1, -1])),
        ("column_sizes", lambda a: a[:0]),
        ("column_sizes", lambda a: a.sum()),
        ("is_min_max", lambda a: a[:0]),
    ],
)
def test_damaged_arrays_are_refused(name: str, damage: Any) -> None:
    arrays = column(TreeSettings(n_trees=2)).to_arrays()
    with pytest.raises(ValueError, match="damaged"):
        Forest.from_arrays({**arrays, name: damage(arrays[name])}, 3)
    del arrays[name]
    with pytest.raises(ValueError, match="missing"):
        Forest.from_arrays(arrays, 3)
