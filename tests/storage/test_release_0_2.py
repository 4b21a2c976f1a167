"""What release 0.2 stored still opens, and what it began goes on."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import codesearch
from codesearch import load, save

STORED = Path(__file__).parent / "release_0_2"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_a_search_with_clipping_gaps_and_categories_is_whole(tmp_path):
    search, X = (
        pickle.loads((STORED / "search.pickle").read_bytes()),
        pd.read_json(STORED / "expected.json"),
    )
    save(search, tmp_path)
    for model in (search, pickle.loads(pickle.dumps(search)), load(tmp_path)):
        np.testing.assert_allclose(model.predict_proba(X), X[["p0", "p1", "p2"]], atol=1e-4)
    assert "check rows" in search.summary(details=True) and clone(search).keep == ()


FRESH = """
import pickle, sys
model = pickle.load(open(sys.argv[1], "rb"))
assert not [hook for hook in sys.meta_path if "codesearch" in type(hook).__module__]
print(type(model).__module__, len(model.classes_))
"""
# What pickles of release 0.2 can name. A module that moves goes into `storage/old_modules.py`.
NAMED = {
    "codes.configs": "ColumnConfig",
    "codes.matrix": "CodingMatrix",
    "core.own_parts": "MissingPart",
    "data.preprocessing.preprocessor": "Preprocessor",
    "data.preprocessing.wild_values": "WildValues",
    "decoders.decoding": "Decoding",
    "decoders.fitted": "LdaDecoder LearnedDecoder",
    "decoders.fixed": "EuclideanDecoder FixedDecoder",
    "decoders.own": "OwnDecoder",
    "learners.adapter": "EstimatorBank FittedColumn",
    "learners.hmlsvm.estimator": "HMLSVM",
    "learners.hmlsvm.forest": "Forest",
    "learners.hmlsvm.trainer": "ForestBank",
    "learners.kernel.bank": "KernelBank PrecomputedBank",
    "learners.kernel.kernels": "Kernel Points",
    "learners.linear.trainer": "LinearBank",
    "learners.svm": "KernelSVM LinearSVM",
    "model.blocks": "Block",
    "model.classifier": "ECOCClassifier",
    "model.model": "Model",
    "model.output_code": "OutputCodeClassifier",
    "model.support": "Support",
    "runs.estimator": "ECOCSearch",
    "scoring.objectives": "Term _Operation _closeness _constant",
    "views.view": "View",
}


@pytest.mark.parametrize("module", NAMED)
def test_pickle_finds_all_that_the_release_could_name(module):
    for name in NAMED[module].split():
        found = pickle.loads(f"ccodesearch.{module}\n{name}\n.".encode())
        assert callable(found)
        if isinstance(found, type):
            assert vars(found.__new__(found)) == {}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(STORED.glob("pickles/*.pickle")), ids=lambda p: p.stem)
def test_a_pickled_estimator_predicts_as_it_did_and_pickles_again(path):
    expected = np.load(STORED / "pickles/expected.npz")
    X = expected["X"]
    if path.stem == "frame":
        X = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(X[:, 0] > 0, "a", "b"))
    elif path.stem.startswith("precomputed"):
        X = X @ X.T
    again = pickle.dumps(old := pickle.loads(path.read_bytes()))
    assert b"codesearch." not in again
    for model in (old, pickle.loads(again)):
        method = getattr(model, "predict_proba", None) or model.decision_function
        np.testing.assert_allclose(method(X), expected[path.stem], atol=1e-4)


@pytest.mark.parametrize(
    "name", ["release_0_1/pickles/search.pickle", "release_0_2/pickles/views.pickle"]
)
def test_a_fresh_process_needs_only_pickle(name):
    command = [sys.executable, "-c", FRESH, STORED.parent / name]
    home = Path(codesearch.__file__).parents[1]
    assert subprocess.check_output(command, cwd=home, text=True).split() == ["codesearch", "5"]


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copy(STORED.parent / "release_0_1/train.npz", tmp_path)


def test_a_finished_batch_and_its_runs_stay_finished(cli, stored):
    before = {path: path.read_bytes() for path in Path().rglob("*.json")}
    jobs = json.loads(cli("batch batch.toml --out batch --json").stdout)["jobs"]
    assert [(job["status"], job["learner"]) for job in jobs] == [
        ("done", "kernel"),
        ("done", "rbf"),
    ]
    for job in jobs:
        record = json.loads(cli(f"optimize --out batch/{job['job']} --resume --json").stdout)
        assert "C" not in record and job["chosen_C"] == next(iter(record["tuned"].values()))["C"]
        assert "check rows" in cli(f"show batch/{job['job']}").stdout
    assert before == {path: path.read_bytes() for path in Path().rglob("*.json")}


def test_a_checkpoint_goes_on_with_its_own_settings(cli, stored, no_pictures):
    line = "optimize --data train.npz --evaluations 40 --out halfway --resume --json"
    record = json.loads(cli(line).stdout)
    assert (record["learner"], record["seed"], record["settings"]["no_refit"]) == (
        "linear",
        3,
        True,
    )
    assert record["work"]["evaluations"] == 40
