import threading

import pytest

from codesearch import InputError
from codesearch.core import memory, stopping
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
