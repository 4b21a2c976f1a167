import itertools
import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from codesearch.cli import main


@pytest.fixture(scope="session")
def shared():
    """The folder of public data sets and files. Tests that need it skip when it is absent."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("CODESEARCH_SHARED", default))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder


@pytest.fixture(scope="session")
def blobs():
    """Makes overlapping Gaussian classes, in shuffled order."""

    def make(n_classes=5, rows=30, n_features=4, spread=1.5, seed=0):
        rng = np.random.default_rng(seed)
        y = rng.permutation(np.repeat(np.arange(n_classes), rows))
        centres = rng.normal(scale=spread, size=(n_classes, n_features))
        return centres[y] + rng.normal(size=(len(y), n_features)), y

    return make


@pytest.fixture(scope="session")
def assert_valid():
    """Checks what every generated matrix promises, by brute force."""

    def check(matrix):
        assert set(np.unique(matrix)) <= {-1, 0, 1}
        assert all(1 in column and -1 in column for column in matrix.T)
        signed = {tuple(sign * column) for column in matrix.T for sign in (1, -1)}
        assert len(signed) == 2 * matrix.shape[1]
        assert all((a * b < 0).any() for a, b in itertools.combinations(matrix, 2))

    return check


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs the command line in this process, inside an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def files(tmp_path, blobs):
    """train.npz and test.npz in the test's folder, with five named classes."""
    X, y = blobs(rows=40)
    y = np.array(["ant", "bee", "cat", "dog", "eel"])[y]
    np.savez(tmp_path / "train.npz", X=X[:150], y=y[:150])
    np.savez(tmp_path / "test.npz", X=X[150:], y=y[150:])
    return X[:150], y[:150], X[150:], y[150:]
