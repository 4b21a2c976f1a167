import errno
import importlib
import sys
import threading

import pytest
from threadpoolctl import threadpool_limits

from codesearch import InputError
from codesearch.core import memory, stopping, threads
from codesearch.core.compiled import compiled
from codesearch.core.threads import thread_map


def test_code_compiles_where_it_cannot_be_cached():
    names = {}
    exec("def double(x):\n    return 2 * x", names)
    assert compiled(names["double"])(21) == 42


def test_results_come_in_order_and_an_error_stops_the_other_threads():
    assert list(thread_map(abs, range(0, -50, -1), 3)) == list(range(50))
    started, left = threading.Event(), threading.Event()

    def work(number):
        if number == 0:
            started.wait(30)
            raise ValueError("first")
        try:
            started.set()
            while True:
                stopping.check()
        finally:
            left.set()

    with pytest.raises(ValueError, match="first"):
        list(thread_map(work, [0, 1], 2))
    assert left.wait(30)


def test_a_deadline_reaches_the_threads():
    with stopping.until(0), pytest.raises(stopping.OutOfTime):
        list(thread_map(abs, [1, 2], 2))


def test_memory_sizes(monkeypatch):
    assert [memory.memory_bytes(size) for size in ("2GB", "1.5 mib", 2**21)] == [
        2**31,
        3 * 2**19,
        2**21,
    ]
    with pytest.raises(InputError, match="1MB or more"):
        memory.memory_bytes("500")
    for installed, default in ((2**40, 2**30), (3 * 2**28, 2**28)):
        monkeypatch.setattr(memory, "installed_memory", lambda size=installed: size)
        assert memory.memory_bytes(None) == default


def test_overlapping_threads_give_the_blas_setting_back():
    def n_threads():
        return {library["num_threads"] for library in threads._blas().info()}

    first, second = threads.serial_blas(), threads.serial_blas()
    with threadpool_limits(2):
        before = n_threads()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert n_threads() <= {1}
        second.__exit__(None, None, None)
        assert n_threads() == before


@pytest.fixture
def double(tmp_path, monkeypatch):
    """A plain function whose compiled code is cached in the test's folder."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (tmp_path / "doubling.py").write_text("def double(x):\n    return 2 * x")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "doubling", raising=False)
    return importlib.import_module("doubling").double


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda old: old[:-30], lambda old: old[:200] + bytes(300) + old[500:]],
    ids=["empty", "cut", "zeroed"],
)
def test_a_damaged_cache_is_made_again(tmp_path, double, suffix, damage):
    compiled(double)(1)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    for n_hits in (0, 1):
        function = compiled(double)
        assert (function(21), function.stats.cache_hits.total()) == (42, n_hits)


def test_code_runs_though_its_cache_cannot_be_written(double, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    function = compiled(double)
    monkeypatch.setattr("os.replace", full)
    assert function(21) == 42
