import os
import re
import subprocess
import sys
from unittest.mock import patch

from sklearn.naive_bayes import GaussianNB

from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings


def test_the_forecast_follows_the_rows_the_budget_and_the_limit(blobs):
    def planned(rows, **settings):
        return prepare_run(Settings(**settings), *blobs(rows=rows)).plan

    small = planned(100).expected_seconds()
    assert planned(100, n_jobs=4).expected_seconds() < small
    assert planned(100, max_evaluations=10**6).expected_seconds() > 10 * small
    assert re.fullmatch(r"This should take \d+ s to \d+ s\.", planned(100).forecast())
    assert re.search(r"\d min\.$", planned(10_000, learner="kernel").forecast())
    assert planned(10_000).expected_seconds() < planned(10_000, learner="kernel").expected_seconds()
    assert planned(10_000, max_time=20).forecast() == "This should take at most 20 s."
    assert planned(100, learner=GaussianNB()).forecast() is None


def test_a_first_run_counts_the_compiler(blobs, tmp_path):
    script = (
        "import numpy as np; from codesearch.core.compiled import is_compiled\n"
        "from codesearch.codes.decoders import losses, fixed\n"
        "from codesearch.codes.matrix import CodingMatrix\n"
        "print(is_compiled(losses))\n"
        "fixed.FixedDecoder(CodingMatrix.of(np.array([[1], [-1]]))).losses(np.ones((1, 3)))"
    )
    cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    told = [subprocess.check_output([sys.executable, "-c", script], env=cache) for _ in range(2)]
    assert [one.strip() for one in told] == [b"False", b"True"]
    plan = prepare_run(Settings(), *blobs()).plan
    with patch("codesearch.training.dense.plan.is_compiled", side_effect=[False, True]):
        first, later = (int(plan.forecast().split()[-2]) for _ in range(2))
    assert first > 2 * later


def test_a_run_starts_with_it(cli, files, no_pictures):
    told = cli("optimize --data train.npz --learner rbf --C 1 --gamma 1 --code ova").stderr
    assert told.startswith("This should take ")
