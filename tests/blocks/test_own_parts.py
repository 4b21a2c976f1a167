"""A researcher's own parts, on the default learner for many classes."""

import pickle

import numpy as np
import pytest

import codesearch
from codesearch import ECOCSearch, InputError, design, terms
from codesearch.training.method import STEERING
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

STEERS = {
    "objective": terms.holdout_error + 1e-6 * terms.n_columns,
    "weights": {"delta": 0.5},
    "method": "genetic",
    "moves": ["oppose", "pair"],
    "population": 3,
    "patience": 2,
    "start_from": design("ova", 120),
    "max_evaluations": 3,
    "callbacks": [lambda generation: True],
}


def nearest_signs(matrix, margins):
    return -np.tanh(margins) @ matrix.T


@pytest.mark.parametrize("n_classes", [4, 120])
def test_a_setting_that_steers_the_search_never_changes_the_learner(many, n_classes):
    assert STEERS.keys() == STEERING

    def learners(**settings):
        run = prepare_run(Settings(**settings), *many(n_classes, 8))
        return run.method, [one.name for one in getattr(run.plan, "learners", ())]

    for name, value in STEERS.items():
        assert learners(**{name: value}) == learners(), name


def test_own_objective_moves_and_decoder_work_on_a_thousand_classes(many, tmp_path):
    (X, y), (new, truth), sites, scored = many(1000, 4), many(1000, 2, seed=1), [], []

    def oppose_rival(site, rng):
        sites.append((site.signs[site.first], site.margins.shape == site.codewords.shape))
        site.signs[site.second] = -1 if site.signs[site.second] == 0 else 0
        return site.signs

    def objective(candidate):
        scored.append(candidate.matrix.nnz)
        return candidate.matrix.nnz

    search = ECOCSearch(
        objective=objective, moves=[oppose_rival], decoder=nearest_signs, max_evaluations=6
    )
    line = search.fit(X, y).comparison_[0]
    assert (line["learner"], line["decoder"]) == ("ridge", "own")
    assert set(sites) == {(1, True)}
    assert search.best_matrix_.nnz == min(scored) < scored[0]
    assert search.score(new, truth) > 0.8 * ECOCSearch(max_evaluations=1).fit(X, y).score(
        new, truth
    )
    codesearch.save(search, tmp_path)
    with pytest.raises(InputError, match="your own decoder"):
        codesearch.load(tmp_path).predict(new)
    for copy in (
        codesearch.load(tmp_path, decoder=nearest_signs),
        pickle.loads(pickle.dumps(search.best_estimator_)),
    ):
        np.testing.assert_allclose(copy.predict_proba(new[:50]), search.predict_proba(new[:50]))


def test_the_own_decoder_decides_among_the_named_classes(many):
    X, y = many(120, 6)
    right, wrong = (
        ECOCSearch(decoder=lambda m, f, sign=sign: sign * nearest_signs(m, f)).fit(X, y).score(X, y)
        for sign in (1, -1)
    )
    assert right > 0.6 > 0.05 > wrong


def test_an_own_method_a_start_and_a_front(many):
    (X, y), seen = many(150, 14), []

    def method(search):
        best = search.population[0]
        search.focus(best.columns)
        matrix = best.matrix
        matrix[np.flatnonzero(matrix[:, 0] == 0)[len(seen)], 0] = -1
        seen.append(search.score_matrix(matrix))

    ECOCSearch(method=method, max_evaluations=3).fit(X, y)
    assert all(seen) and np.count_nonzero(seen[0].matrix[:, -1]) > 1
    start = design("ova", 150)
    assert ECOCSearch(start_from=start, max_evaluations=4).fit(X, y).history_[0]["evaluations"] == 4
    front = ECOCSearch(objective=(terms.holdout_error, terms.cost)).fit(X, y).front_
    errors, costs = np.array([point["terms"] for point in front]).T
    assert len(front) > 1 and (np.diff(errors) >= 0).all() and (np.diff(costs) < 0).all()
    assert front[-1]["estimator"].score(X, y) > 0.7
