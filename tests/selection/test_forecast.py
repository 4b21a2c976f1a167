import re

from sklearn.naive_bayes import GaussianNB

from codesearch.config.checked import Settings
from codesearch.selection.forecast import expected_seconds, forecast
from codesearch.selection.preparation import prepare_run


def test_the_forecast_follows_the_rows_the_budget_and_the_limit(blobs):
    def planned(rows, **settings):
        return prepare_run(Settings(**settings), *blobs(rows=rows)).plan

    small = expected_seconds(planned(100))
    assert expected_seconds(planned(100, n_jobs=4)) < small
    assert expected_seconds(planned(100, max_evaluations=10**6)) > 10 * small
    assert re.fullmatch(r"This should take \d+ s to \d+ s\.", forecast(planned(100)))
    assert re.search(r"\d min\.$", forecast(planned(10_000, learner="kernel")))
    assert expected_seconds(planned(10_000)) < expected_seconds(planned(10_000, learner="kernel"))
    assert forecast(planned(10_000, max_time=20)) == "This should take at most 20 s."
    assert forecast(planned(100, learner=GaussianNB())) is None


def test_a_run_starts_with_it(cli, files, no_pictures):
    told = cli("optimize --data train.npz --learner rbf --C 1 --gamma 1 --code ova").stderr
    assert told.startswith("This should take ")
