from types import SimpleNamespace

import numpy as np
import pytest

from codesearch import DataWarning
from codesearch.core import stopping
from codesearch.selection import final_fit
from codesearch.selection.baselines import stopgap_entry
from codesearch.selection.job import plan_job
from codesearch.selection.settings import Settings


def test_against_a_deadline_the_final_fit_grows_as_far_as_the_time_allows(blobs, monkeypatch):
    X, y = blobs(4, 2500, spread=5)
    job = plan_job(Settings("rbf", C=1, gamma=0.1, memory="1MB"), X, y)
    clock, sizes, real = [0.0], [], final_fit.train_code

    def train_code(trainers, *rest):
        sizes.append(len(trainers.data))
        clock[0] += (sizes[-1] / 1000) ** 2
        return real(trainers, *rest)

    monkeypatch.setattr(final_fit, "train_code", train_code)
    for module in (final_fit, stopping):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    fit = final_fit.FinalFit(job, stopgap_entry(job, job.learners[0]), "loss-weighted", "hinge")
    with pytest.warns(DataWarning, match="no time to train on all 10,000 rows"):
        fitted = fit.by(40)
    assert sizes == sorted(sizes) and len(sizes) == 3 and 30 < clock[0] <= 40
    assert fitted.n_rows > 4000 and np.mean(fitted.model.predict(X) == y) > 0.9
    assert fit.by(1000).n_rows == 10_000
