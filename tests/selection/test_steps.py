"""Tuning and ranking, each by itself; and a learner that is only a spec."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from codesearch import ECOCSearch, load, save
from codesearch.codes.matrix import CodingMatrix
from codesearch.core.stopping import until
from codesearch.learners.catalog import SPECS
from codesearch.learners.linear.trainer import LinearBank
from codesearch.learners.spec import Axis, LearnerSpec
from codesearch.learners.trainer import RefittingTrainer
from codesearch.objectives.metrics import Metric
from codesearch.training.dense.plan import make_plan
from codesearch.training.dense.ranking import optimism, rank_finalists
from codesearch.training.dense.rivals import NamedCode
from codesearch.training.dense.tuning import Tuning
from codesearch.training.dense.validation import ValidatedCode
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings
from codesearch.training.shape import DataShape


def tuned(X, y, **settings):
    job = prepare_run(Settings(**settings), X, y)
    return Tuning.of(job, job.plan.learners[0]).run()


def chequered(n_rows, n_noise=0):
    X = np.random.default_rng(0).uniform(-2, 2, (n_rows, 2 + n_noise))
    return X, (np.floor(X[:, 0]) % 2 * 2 + np.floor(X[:, 1]) % 2).astype(int)


def test_tuning_does_as_well_as_a_grid_search_of_libsvm():
    X, y = chequered(400)
    X /= X.std(axis=0)
    grid = [SVC(C=C, gamma=gamma) for C in (1, 100) for gamma in (0.1, 1, 5, 25)]
    best = max(cross_val_score(svc, X, y).mean() for svc in grid)
    ours = SVC(**tuned(X, y, learner="rbf")["standard"])
    assert cross_val_score(ours, X, y).mean() > best - 0.02


def test_tuning_keeps_what_is_given_and_drops_hopeless_views():
    X, y = chequered(400, n_noise=3)
    assert tuned(X, y, learner="rbf", C=2.0)["standard"].keys() == {"gamma"}
    assert "standard" not in tuned(X, y)
    assert next(iter(tuned(X, y))) in ("weighted", "ranked")


def test_tuning_follows_the_costs():
    rng = np.random.default_rng(0)
    # Classes 0 and 1 need a narrow kernel; 2 and 3 overlap, and need a wide one.
    fine, broad = rng.uniform(0, 1, (300, 2)), rng.normal(2, 0.3, (600, 2))
    broad[300:] += 0.3
    X, y = np.vstack([fine, broad]), np.r_[np.floor(4 * fine[:, 0]) % 2, [2] * 300, [3] * 300]
    found = [
        tuned(X, y, learner="rbf", costs=(1 - np.eye(4)) * np.array(stakes)[:, None])["standard"]
        for stakes in ([1, 1, 0, 0], [0, 0, 1, 1])
    ]
    assert found[0]["gamma"] > 4 * found[1]["gamma"]


def test_tuning_without_time_gives_its_fallback(blobs):
    with until(0):
        assert [own.keys() for own in tuned(*blobs()).values()] == [{"C", "gamma"}]


IS_CHECK = np.arange(300) < 100


def finalist(name, scores, cost=100.0, n_columns=5, wrong=None):
    """Unless `wrong` marks rows, all make the same mistakes, and only their scores differ."""
    losses = np.zeros(300) if wrong is None else 1.0 * wrong
    code, terms = CodingMatrix.of(np.ones((4, n_columns))), (0.1,) if name == "searched" else None
    decoder = SimpleNamespace(cost=cost, state=dict)
    result = SimpleNamespace(
        losses=losses, selection_losses=scores, decoding=SimpleNamespace(decoder=decoder)
    )
    held_out = SimpleNamespace(weights=np.ones(300), classes=np.zeros(300, int))
    trained = SimpleNamespace(column_sets=(), held_out=held_out)
    return ValidatedCode(NamedCode(name, None, code, terms), trained, result, IS_CHECK)


def job_of(can_choose=True, **settings):
    shape = DataShape(300, 5, 4, 300, n_groups=None if can_choose else 10)
    return SimpleNamespace(
        plan=make_plan(Settings(**settings), shape),
        groups_of=lambda _: None,
        metric=Metric(),
        model_of=lambda _, decoding: SimpleNamespace(scorer=decoding.decoder),
    )


def names(finalists, **settings):
    return [one.named.name for one in rank_finalists(job_of(**settings), finalists)]


def test_each_side_is_picked_on_the_searchs_rows_and_they_meet_on_the_others():
    flattered = finalist("searched", np.where(IS_CHECK, 0.3, 0.0))
    lucky = finalist("ova", np.where(IS_CHECK, 0.1, 0.4))
    steady = finalist("ovo", np.full(300, 0.2))
    assert names([flattered, lucky, steady]) == ["ovo", "searched", "ova"]
    assert names([finalist("searched", np.full(300, 0.19)), lucky, steady])[0] == "searched"
    assert names([flattered, steady], objective="literal") == ["searched"]


def test_ranking_prefers_the_cheaper_equal_and_obeys_limits_and_caution():
    dear = finalist("ovo", np.full(300, 0.2), cost=1000, n_columns=6)
    near, far = (finalist("ova", np.full(300, loss)) for loss in (0.201, 0.3))
    assert (names([dear, near])[0], names([dear, far])[0]) == ("ova", "ovo")
    assert names([dear, far], max_cost=500) == names([dear, far], max_columns=5) == ["ova"]
    assert names([dear, near], can_choose=False)[0] == "ovo"


@pytest.mark.parametrize(("n_fewer", "winner"), [(4, "ovo"), (8, "ova")])
def test_clearly_fewer_mistakes_win_whatever_the_scores(n_fewer, winner):
    rows = np.arange(300)
    best = [finalist(name, np.full(300, 0.1), wrong=rows < 15) for name in ("searched", "ovo")]
    unlikely = finalist("ova", np.full(300, 0.2), wrong=rows < 15 - n_fewer)
    assert names([*best, unlikely])[0] == winner


def test_the_luck_of_the_best_among_equals_is_added_back():
    rng, figures = np.random.default_rng(0), []
    for _ in range(60):
        equals = [finalist("searched", 1.0 * own, wrong=own) for own in rng.random((10, 300)) < 0.5]
        order = rank_finalists(job_of(), equals)
        figures.append([order[0].result.losses[:100].mean(), optimism(job_of(), order)])
    raw, lift = np.mean(figures, axis=0)
    assert raw < 0.44
    assert raw + lift == pytest.approx(0.5, abs=0.025)
    clear = [finalist("searched", np.zeros(300)), *equals]
    assert optimism(job_of(), rank_finalists(job_of(), clear)) == 0


class Ridge(ClassifierMixin, BaseEstimator):
    def __init__(self, penalty=1.0):
        self.penalty = penalty


class RidgeTrainer(RefittingTrainer):
    support = None

    def _fit(self, rows, y, seed):
        X = np.c_[self.data.X[rows], np.ones(len(rows))]
        return np.linalg.solve(X.T @ X + self.penalty * np.eye(X.shape[1]), X.T @ y)

    def _margins(self, model, X):
        return X @ model[:-1] + model[-1]

    def _describe(self, model, rows, fits, column):
        fits.costs.append(len(model) - 1)

    def bank(self, models):
        return LinearBank(np.array(models)[:, :-1], np.array(models)[:, -1])


@dataclass(frozen=True)
class RidgeSpec(LearnerSpec):
    def estimator_type(self):
        return Ridge

    def trainer(self, estimator, data, resources, seed):
        trainer = RidgeTrainer(data, resources, seed)
        trainer.penalty = estimator.penalty
        return trainer

    def bank_state(self, bank):
        return {}, vars(bank)

    def load_bank(self, settings, arrays, n_features):
        return LinearBank(**arrays)


@pytest.mark.parametrize("views", ["none", "standard,ranked"])
def test_a_new_learner_needs_only_its_spec(views, blobs, monkeypatch, tmp_path):
    spec = RidgeSpec("ridge", grid={"penalty": Axis(10, (1,), -2, 4)}, has_support=False)
    monkeypatch.setitem(SPECS, "ridge", spec)
    X, y = blobs(5, spread=3)
    search = ECOCSearch("ridge", views=views, max_evaluations=60).fit(X, y)
    save(search, tmp_path)
    loaded = load(tmp_path)
    assert search.score(X, y) > 0.85
    assert loaded.estimator.penalty == search.best_estimator_.estimator.penalty
    assert np.array_equal(loaded.predict_proba(X), search.predict_proba(X))
