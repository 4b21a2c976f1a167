"""What release 0.1 stored still opens, and what it began goes on with its own defaults."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from codesearch import load, save, stability
from codesearch.search.state import SearchState, matrix_mark

STORED = Path(__file__).parent / "release_0_1"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def unpickled(name):
    return pickle.loads((STORED / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", sorted(path.stem for path in STORED.glob("pickles/*.pickle")))
def test_a_pickled_estimator_predicts_as_it_did_and_pickles_again(name):
    expected = np.load(STORED / "pickles" / "expected.npz")
    for model in (old := unpickled(name), pickle.loads(pickle.dumps(old))):
        method = getattr(model, "predict_proba", None) or model.decision_function
        np.testing.assert_allclose(method(expected["X"]), expected[name], atol=1e-4)
        np.testing.assert_allclose(
            method(np.tile(expected["X"], (20, 1)))[:12], expected[name], atol=2e-3
        )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_pickled_search_is_whole(tmp_path):
    search, (X, y) = unpickled("search"), np.load(STORED / "train.npz").values()
    assert search.comparison_[0]["code"] == search.best_code_
    assert stability(search, X, y).delta == pytest.approx(search.comparison_[0]["delta"])
    assert (clone(search).learner, clone(search).views) == ("rbf", "none")
    assert unpickled("gamma_factors").gamma_factors_.tolist() == [1, 1, 4, 4, 4]
    save(search, tmp_path)
    assert (load(tmp_path).predict(X) == search.predict(X)).all()
    assert (clone(search.best_estimator_).fit(X, y).predict(X) == search.predict(X)).all()
    assert unpickled("search_front").front_[0]["estimator"].score(X, y) > 0.5


def test_a_checkpoint_goes_on_from_its_matrices_which_are_scored_again(cli, stored):
    def stage():
        return json.loads(Path("halfway/checkpoint.json").read_text())["stages"]["rbf"]

    tuned, state = stage()
    old = SearchState.from_json(state).population
    line = "optimize --data train.npz --evaluations 900 --out halfway --resume --json"
    record = json.loads(cli(line).stdout)
    assert old and {matrix_mark(one.columns) for one in old} <= set(stage()[1]["seen"])
    assert record["history"][0]["best_score"] not in [one["best_score"] for one in state["history"]]
    assert record["objective"]["formula"].startswith("(held-out")
    assert (record["tuned"], record["work"]["evaluations"]) == ({"standard": tuned}, 900)
    assert (record["learner"], set(record["column_views"])) == ("rbf", {"standard"})
    assert json.loads(cli(line).stdout)["work"] == record["work"]
    assert "was rbf, and is now kernel" in cli(f"{line} --learner kernel", 2).stderr


def test_a_finished_run_or_batch_stays_finished(cli, stored):
    shutil.copytree(STORED.parent / "stored/1/front", "front")
    before = {path: path.read_bytes() for path in Path().rglob("*.json")}
    cli(
        "optimize --data train.npz --learner linear --pareto --evaluations 150 --out front --resume"
    )
    (job,) = json.loads(cli("batch batch.toml --out batch --json").stdout)["jobs"]
    assert (job["status"], job["learner"]) == ("done", "rbf")
    assert before == {path: path.read_bytes() for path in Path().rglob("*.json")}
    expected = np.load("front/expected.npz")
    np.savez("new.npz", X=expected["X"])
    lines = cli("predict --model front --pick 1 --data new.npz --proba").stdout.splitlines()
    found = np.array([line.split(",")[1:] for line in lines[1:]], dtype=float)
    np.testing.assert_allclose(found, expected["first_of_front"], atol=1e-4)
