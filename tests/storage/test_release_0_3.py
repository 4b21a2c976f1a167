"""What release 0.3 stored still opens, and what it began goes on."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codesearch import load, save

STORED = Path(__file__).parent / "release_0_3"
RUNS = ("pooled", "routed", "text", "updated")
pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


@pytest.mark.parametrize("name", [*RUNS, "search"])
def test_a_model_answers_as_it_did_also_after_it_is_stored_again(name, tmp_path):
    expected, X = np.load(STORED / "expected.npz"), pd.read_csv(STORED / "new.csv")
    old = load(STORED / name) if name in RUNS else pickle.loads(_pickle())
    save(old, tmp_path)
    for model in (old, load(tmp_path), pickle.loads(pickle.dumps(old))):
        np.testing.assert_allclose(
            model.predict_proba(X), expected[f"{name}/probabilities"], atol=1e-3
        )
        np.testing.assert_allclose(
            model.unfamiliarity(X), expected[f"{name}/unfamiliarity"], atol=0.05
        )
        assert np.mean(model.predict_accepted(X, 0.6) == expected[f"{name}/accepted"]) > 0.97
        sizes = list(map(len, model.predict_sets(X, 0.9)))
        gains = sizes - expected[f"{name}/set_sizes"]  # Sets now leave room for chance.
        assert gains.min() >= 0 and gains.mean() < 0.5


def _pickle():
    return (STORED / "search.pickle").read_bytes()


def test_a_pickled_search_keeps_its_summary_and_learns_on():
    search, more = pickle.loads(_pickle()), pd.read_csv(STORED / "more.csv")
    assert f"{search.comparison_[0]['check_score']:.2%}" in search.summary()
    old = pd.read_csv(STORED / "train.csv")
    assert "eel" in search.partial_fit(more, more.label, old=(old, old.label)).classes_


@pytest.mark.parametrize("name", RUNS)
def test_every_command_takes_a_stored_run(name, cli, stored, no_pictures):
    assert cli(f"show {name}").stdout
    assert cli(f"explain --model {name} --data new.csv --row 3").stdout
    cli(f"update --model {name} --data new.csv --out newer")
    for folder in (name, "newer"):
        found = json.loads(cli(f"evaluate --model {folder} --data new.csv --json").stdout)
        assert found["error"] < found["baselines"]["errors"]["commonest class"] - 0.3
    assert "eel" in found["classes"]


def test_what_was_named_as_text_stays_a_category(cli, stored):
    from codesearch.storage.run_folder import read_record

    record = json.loads((path := Path("pooled/result.json")).read_text())
    for part in ("settings", "identity"):
        record[part]["text"] = ["zip"]
    path.write_text(json.dumps(record))
    found = read_record(Path("pooled"))
    assert (found.settings.text, found.settings.category) == ((), ("zip",))
    assert (found.identity["text"], found.identity["category"]) == ([], ["zip"])


def test_a_finished_run_stays_finished_and_an_unfinished_one_goes_on(cli, stored, no_pictures):
    before = Path("pooled/model.json").read_bytes()
    cli("optimize --out pooled --resume")
    assert Path("pooled/model.json").read_bytes() == before
    record = json.loads(cli("optimize --out halfway --evaluations 40 --resume --json").stdout)
    assert (record["learner"], record["seed"], record["work"]["evaluations"]) == ("rbf", 3, 40)
