import itertools

import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCClassifier, InputError, LinearSVM, design, hamming_distances
from codesearch.codes.graph_cuts import cut_columns, likeness_graph
from codesearch.codes.matrix import min_columns, ternary_columns, user_matrix
from codesearch.codes.repair import random_signs, repaired
from codesearch.codes.transfer import transferred
from codesearch.codes.trees import ClassGeometry, best_split

LENGTHS = {
    "ova": 6,
    "ovo": 15,
    "ordinal": 5,
    "minimal": 3,
    "exhaustive": 31,
    "ternary-complete": 301,
    "dense": 26,
    "sparse": 39,
}


@pytest.mark.parametrize("name", [*LENGTHS, "hadamard", "max-distance"])
def test_designs_are_valid_and_of_their_known_length(name, assert_valid):
    for n_classes in range(2, 9):
        assert_valid(design(name, n_classes))
    assert name not in LENGTHS or design(name, 6).shape == (6, LENGTHS[name])


def test_small_designs_by_hand():
    assert design("ovo", 3).tolist() == [[1, 1, 0], [-1, 0, 1], [0, -1, -1]]
    assert design("ova", 3).tolist() == [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]
    assert design("ordinal", 3).tolist() == [[-1, -1], [1, -1], [1, 1]]


@pytest.mark.parametrize("name", ["dense", "sparse"])
def test_random_designs_of_few_classes_are_always_valid(name, assert_valid):
    for seed in range(1000):
        n_classes = 3 + seed % 3
        assert_valid(design(name, n_classes, n_classes - seed % 2, random_state=seed))


def test_repair_makes_any_matrix_valid_at_any_possible_length(assert_valid):
    rng = np.random.default_rng(0)
    for _ in range(200):
        n_classes, zeros = int(rng.integers(2, 20)), rng.choice([0, 0.5, 0.9])
        length = int(rng.integers(min_columns(n_classes), min(ternary_columns(n_classes), 30) + 1))
        matrix = repaired(random_signs((n_classes, 5), zeros, rng), length, rng, zeros)
        assert matrix.shape == (n_classes, length)
        assert_valid(matrix)


def test_oversized_designs_are_refused_with_their_size():
    with pytest.raises(InputError, match="536,870,911 columns"):
        design("exhaustive", 30)
    with pytest.raises(InputError, match="over 10\\^476"):
        design("ternary-complete", 1000)


def test_both_distances_by_hand():
    matrix = np.array([[1, 1, 0, 0], [-1, 1, 1, 0], [-1, -1, -1, 1]])
    assert hamming_distances(matrix).tolist() == [[0, 1, 2], [1, 0, 2], [2, 2, 0]]
    half = hamming_distances(matrix, zeros_count_half=True)
    assert [half[0, 1], half[0, 2], half[1, 2]] == [2, 3, 2.5]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 1], [-1, 1], [0, 1]], "Column 2"),
        ([[1, 1], [-1, -1], [0, 0]], "Row 3.*'c'.*all zero"),
        ([[1, 1], [-1, -1], [1, 1]], "Rows 1 and 3"),
        ([[1, 2], [-1, 1], [0, -1]], "Row 1, column 2.*holds 2"),
        ([[1, 0], [0, 1], [0, 0]], "write -1 for 0"),
        ([[1, -1, 0], [1, 0, -1]], r"\(2, 3\).*\(3, n_columns\).*Transpose"),
    ],
)
def test_a_matrix_that_cannot_work_is_refused_by_place(matrix, message):
    with pytest.raises(InputError, match=message):
        user_matrix(matrix, np.array(["a", "b", "c"]))


def test_a_matrix_with_repeated_columns_or_unopposed_pairs_is_accepted():
    matrix = [[1, 1, 0], [-1, -1, 1], [0, 0, -1]]
    assert user_matrix(matrix, np.arange(3)).entries.tolist() == matrix


def test_rows_are_matched_by_name():
    named = pd.DataFrame(design("ovo", 3), index=["10", "2", "1"])
    assert (user_matrix(named, np.array([1, 2, 10])).entries == design("ovo", 3)[::-1]).all()
    with pytest.raises(InputError, match=r"data: \['3'\].*matrix: \['10'\]"):
        user_matrix(named, np.array([1, 2, 3]))


def test_a_new_class_takes_the_row_of_its_nearest_old_one():
    named = pd.DataFrame(design("ova", 3), index=["gone", "a", "b"])
    distances = np.abs(np.subtract.outer([0, 9, 8], [0, 9, 8]))
    rows = transferred(named, np.array(["a", "b", "new"]), distances)
    assert (rows == design("ova", 3)[[1, 2, 2]]).all()


def test_the_tree_split_is_the_best_by_brute_force(blobs):
    geometry, group = ClassGeometry.of(*blobs(7), 7), np.arange(7)
    Q, shares = geometry.explained(group)

    def explained(side):
        return side @ Q @ side / (shares @ side * (1 - shares @ side))

    best = max(
        explained(np.array(side)) for side in list(itertools.product([0, 1], repeat=7))[1:-1]
    )
    assert explained((best_split(geometry, group) > 0) * 1.0) == pytest.approx(best)


def test_the_first_graph_cut_separates_two_clusters_of_classes():
    places = np.array([0, 50, 1, 51, 2, 52])
    graph = likeness_graph(np.abs(np.subtract.outer(places, places)))
    first = cut_columns(graph, 5, np.random.default_rng(0))[0]
    assert (first * first[0]).tolist() == [1, -1, 1, -1, 1, -1]


@pytest.mark.parametrize(
    ("name", "lengths"), [("decoc", (7, 7)), ("forest", (8, 21)), ("ecoc-one", (8, 15))]
)
def test_designs_from_data(name, lengths, blobs, assert_valid):
    matrix = ECOCClassifier(LinearSVM(), name).fit(*blobs(8, n_features=2, spread=3)).code_matrix_
    assert_valid(matrix)
    assert lengths[0] <= matrix.shape[1] <= lengths[1]


def test_subclasses_let_linear_columns_learn_xor():
    rng = np.random.default_rng(0)
    corner = rng.integers(4, size=400)
    X = 4 * np.array([[0, 0], [1, 1], [0, 1], [1, 0]])[corner] + rng.normal(0, 0.4, (400, 2))
    y = np.array(["a", "a", "b", "b"])[corner]
    model = ECOCClassifier(LinearSVM(), "subclass", scale=True).fit(X[:300], y[:300])
    assert len(model.row_classes_) > 2
    assert model.score(X[300:], y[300:]) > 0.97
    assert ECOCClassifier(LinearSVM(), "decoc").fit(X, y).score(X, y) < 0.8
