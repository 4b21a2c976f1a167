import gc
import itertools
import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import forked
import numpy as np
import pytest
from click.testing import CliRunner
from threadpoolctl import threadpool_limits

import codesearch
from codesearch.cli import main


def pytest_configure():
    """The workers fill the cores already, so a test gets threads only by asking for them."""
    for name in ("LOKY_MAX_CPU_COUNT", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"
    threadpool_limits(1)
    # Without bytecode, each child process would parse every module again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_collection_finish():
    gc.freeze()  # The collector need not walk the libraries and the tests again and again.


@pytest.fixture(scope="session", autouse=True)
def _shared_compiling(tmp_path_factory):
    """Each worker compiles other learners into the cache, where all would compile the same."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        return
    X, y = np.random.default_rng(0).normal(size=(60, 3)), np.arange(60) % 3
    learners = {
        "single": lambda: codesearch.ECOCClassifier(scale=True).fit(X, y).predict(X),
        "hmlsvm": lambda: codesearch.HMLSVM().fit(X, y > 0).predict(X),
        "linear": lambda: codesearch.ECOCSearch("linear", code="dense", C=1).fit(X, y),
        "search": lambda: (
            codesearch.Evaluator(X, y, "linear", C=1)(2 * np.eye(3) - 1).holdout.error
        ),
    }
    for name, fit in learners.items():
        with suppress(FileExistsError):
            (tmp_path_factory.getbasetemp().parent / f"compiling-{name}").mkdir()
            fit()


@pytest.fixture
def forked_workers(monkeypatch):
    """For a batch whose subject is not how its processes start."""
    if forked.CAN_FORK:
        monkeypatch.setattr("codesearch.api.batch.processes._start", forked.batch_worker)


@pytest.fixture
def no_pictures(monkeypatch):
    """For a test that never looks at a report: drawing takes longer than a small run."""
    monkeypatch.setattr("codesearch.report.page.drawn", lambda *_, **__: b"")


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


STRICT = (
    "-Wall",
    "-Wextra",
    "-Werror",
    "-pedantic",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-fsanitize=address,undefined",
    "-fno-sanitize-recover=all",
)


@pytest.fixture
def gcc(monkeypatch):
    """The flags of a strict build."""
    if not (sys.platform == "linux" and shutil.which("gcc") and shutil.which("g++")):
        pytest.skip("it needs gcc and its sanitisers")
    monkeypatch.setenv("CC", "gcc")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # It needs ptrace, and nothing allocates.
    return (*STRICT, *["-fuse-ld=gold"] * bool(shutil.which("ld.gold")))  # It links far sooner.
