"""Work that spare threads start before it is needed."""

import threading

import pytest

from codesearch import ECOCSearch, example_jobs
from codesearch.core import stopping
from codesearch.core.threads import Once, meanwhile


@pytest.mark.parametrize("n_threads", [1, 2])
def test_a_task_runs_once_and_early_only_on_a_spare_thread(n_threads):
    callers, has_run = [], threading.Event()
    task = Once(lambda: (callers.append(threading.get_ident()), has_run.set(), 7)[-1])
    with meanwhile([task], n_threads):
        assert has_run.wait(30 if n_threads > 1 else 0.05) == (n_threads > 1)
    assert (task(), task(), len(callers)) == (7, 7, 1)
    assert (callers[0] == threading.get_ident()) == (n_threads == 1)


def test_an_error_stops_the_task_and_its_caller_runs_it_again():
    started, caller = threading.Event(), threading.get_ident()

    def work():
        started.set()
        while threading.get_ident() != caller:
            stopping.check()
        return "done"

    with pytest.raises(KeyError), meanwhile([task := Once(work)], 2):
        started.wait()
        raise KeyError
    assert task() == "done"


@pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
def test_a_sparse_code_is_the_same_on_any_number_of_threads():
    rows, scheme = example_jobs()
    X, y = rows[["job"]][:1500], rows["code"][:1500]
    one, *others = (ECOCSearch(scheme=scheme, n_jobs=n).fit(X, y) for n in (1, 2, 4))
    for other in others:
        assert other.comparison_ == one.comparison_
        assert (other.predict_proba(X[:200]) == one.predict_proba(X[:200])).all()
