from types import SimpleNamespace

import numpy as np
import pytest

from codesearch import DataWarning, ECOCSearch
from codesearch.core import stopping
from codesearch.training.dense import contest, final_fit, fitting, ranking
from codesearch.training.dense.rivals import unsearched_code
from codesearch.training.distillation import pipeline
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings


def test_against_a_deadline_the_final_fit_grows_as_far_as_the_time_allows(blobs, monkeypatch):
    X, y = blobs(4, 2500, spread=5)
    job = prepare_run(Settings("rbf", C=1, gamma=0.1, memory="1MB"), X, y)
    clock, sizes, real = [0.0], [], fitting.train_code

    def train_code(trainers, *rest):
        sizes.append(len(trainers.data))
        clock[0] += (sizes[-1] / 1000) ** 2
        return real(trainers, *rest)

    monkeypatch.setattr(fitting, "train_code", train_code)
    for module in (final_fit, stopping):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    fit = final_fit.FinalFit(
        job, unsearched_code(job, job.plan.learners[0]), "loss-weighted", "hinge"
    )
    fitted = fit.by(40)
    assert "no time to train on all 10,000 rows" in fitted.warnings[0]
    assert sizes == sorted(sizes) and len(sizes) == 3 and 30 < clock[0] <= 40
    assert fitted.n_rows > 4000 and np.mean(fitted.model.predict(X) == y) > 0.9
    assert fit.by(1000).n_rows == 10_000


def test_against_the_clock_one_vs_one_is_checked_first(blobs, monkeypatch):
    real = contest.train_code

    def only_ovo(trainers, code, title, *rest):
        if "ovo " not in title:
            raise stopping.OutOfTime
        return real(trainers, code, title, *rest)

    monkeypatch.setattr(contest, "train_code", only_ovo)
    search = ECOCSearch("rbf", C=1, gamma=0.1, max_evaluations=20, max_time=1e4).fit(*blobs())
    assert search.best_code_ == "ovo"
    assert "no time to check a searched code" in " ".join(search.summary().split())


def test_a_student_without_time_for_all_rows_stays_as_it_was_checked(blobs, monkeypatch):
    def late(*_):
        raise stopping.OutOfTime

    monkeypatch.setattr(pipeline.Distillation, "_final", late)
    monkeypatch.setattr(ranking, "rank_finalists", lambda _, finalists: finalists[::-1])
    X, y = blobs(4, spread=5)
    with pytest.warns(DataWarning, match="no time to refit on all rows"):
        search = ECOCSearch("linear", C=1, n_columns=4, max_evaluations=5).fit(X, y)
    assert search.best_code_ == "refitted" and search.score(X, y) > 0.9
