"""Codes of maximum distance, against the published optima."""

from itertools import islice, takewhile

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from codesearch.codes.algebraic import extended_bch, hadamard_matrices, lexicode, nordstrom_robinson
from codesearch.codes.optimal import hadamard_code, improve, max_distance_code, plotkin_bound
from codesearch.core.arrays import Array
from codesearch.core.errors import InputError

# (classes, columns, distance), from Brouwer's table of A(n, d).
OPTIMA = [
    *[(4, 7, 4), (8, 7, 4), (10, 10, 5), (10, 15, 8), (11, 11, 6), (12, 11, 6), (16, 8, 4)],
    *[(16, 15, 8), (20, 19, 10), (24, 12, 6), (26, 10, 4), (26, 15, 7), (32, 15, 7)],
    *[(32, 16, 8), (64, 15, 6), (100, 15, 6)],
]
# Gupta and Amin (UAI 2021), by integer programming.
PROGRAMMED = [(10, 20, 10), (13, 26, 13), (18, 36, 17), (20, 40, 19), (30, 60, 27), (50, 100, 44)]


@pytest.fixture(autouse=True)
def short_search(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("codesearch.codes.optimal._WORK_PER_START", 2_000_000)


def min_distance(code: Array) -> int:
    return round(pdist(code, "hamming").min() * code.shape[1])


def assert_valid(code: Array) -> None:
    assert code.dtype == np.int8
    assert (code.max(axis=0) == 1).all() and (code.min(axis=0) == -1).all() and code.all()
    assert len({tuple(column * column[0]) for column in code.T}) == code.shape[1]
    assert len({tuple(row) for row in code}) == len(code)


@pytest.mark.parametrize(("n_classes", "n_columns", "distance"), OPTIMA + PROGRAMMED)
def test_reaches_the_published_distance(n_classes: int, n_columns: int, distance: int) -> None:
    code = max_distance_code(n_classes, n_columns, np.random.default_rng(0))
    assert code.shape == (n_classes, n_columns)
    assert_valid(code)
    assert distance <= min_distance(code) <= plotkin_bound(n_classes, n_columns)


@pytest.mark.parametrize(
    ("n_classes", "n_columns"),
    [(2, 1), (3, 2), (3, 3), (5, 3), (5, 14), (6, 31), (9, 250), (18, 900), (256, 8), (300, 9)],
)
def test_is_valid_at_the_edges(n_classes: int, n_columns: int) -> None:
    code = max_distance_code(n_classes, n_columns, np.random.default_rng(0))
    assert code.shape == (n_classes, n_columns)
    assert_valid(code)


def test_the_seed_decides_the_code() -> None:
    first, second = (max_distance_code(21, 27, np.random.default_rng(4)) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.parametrize("n_columns", [2, 16])
def test_an_impossible_length_is_refused(n_columns: int) -> None:
    with pytest.raises(InputError, match="from 3 to 15"):
        max_distance_code(5, n_columns, np.random.default_rng(0))


def test_search_alone_improves_a_random_code() -> None:
    rng = np.random.default_rng(0)
    code, distance = improve(rng.choice(np.array([-1, 1], np.int8), (20, 40)), 40, 20_000_000, rng)
    assert_valid(code)
    assert distance == min_distance(code) >= 19


def test_plotkin_bound() -> None:
    assert [plotkin_bound(*shape) for shape in [(2, 1), (4, 7), (11, 11), (10, 20)]] == [
        1,
        4,
        6,
        11,
    ]


def test_hadamard_matrices_are_orthogonal_and_miss_only_order_92() -> None:
    matrices = list(takewhile(lambda matrix: len(matrix) <= 112, hadamard_matrices(4)))
    assert [len(matrix) for matrix in matrices] == [n for n in range(4, 113, 4) if n != 92]
    for matrix in [*matrices, *islice(hadamard_matrices(244), 1)]:
        np.testing.assert_array_equal(
            matrix @ matrix.T.astype(int), len(matrix) * np.eye(len(matrix))
        )


@pytest.mark.parametrize("n_classes", [2, 3, 4, 5, 9, 12, 26, 90])
def test_hadamard_code_is_valid_and_equidistant(n_classes: int) -> None:
    code = hadamard_code(n_classes)
    assert len(code) == n_classes
    assert_valid(code)
    assert np.ptp(pdist(code, "hamming")) == 0


def test_classical_codes_have_their_textbook_parameters() -> None:
    codes = [nordstrom_robinson(), lexicode(12, 8), extended_bch(5, 11), extended_bch(6, 10)]
    found = [(*code.shape, min_distance(code)) for code in codes if code is not None]
    assert found == [(256, 16, 6), (4096, 24, 8), (2048, 32, 12), (1024, 64, 28)]
