"""An update learns what it is told, and harms nothing else."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCSearch, load
from codesearch.storage import run_folder

pytestmark = [
    pytest.mark.filterwarnings("ignore::codesearch.DataWarning"),
    pytest.mark.usefixtures("no_pictures"),
]

_LETTERS = np.random.default_rng(0).choice(list("abdegiklmnoprstu"), (400, 7))
WORDS = np.array(list(map("".join, _LETTERS)))
LEARNERS = ["ridge", "linear"]


def jobs():
    rng = np.random.default_rng(0)
    y = rng.integers(8, size=500)
    words = WORDS[20 * y[:, None] + rng.integers(20, size=(500, 3))]
    table = pd.DataFrame({"title": list(map(" ".join, words)), "industry": "", "code": y})
    table.loc[::3, "industry"] = WORDS[200 + y[::3]]
    special = [("banker", "", 0)] + [("clerk", "", 1)] * 6
    return pd.concat([table, pd.DataFrame(special, columns=table.columns)], ignore_index=True)


def write(name, *rows):
    pd.DataFrame(rows, columns=["title", "industry", "code"]).to_csv(name, index=False)


def answers(folder, *rows):
    return load(folder).predict(pd.DataFrame(rows, columns=["title", "industry"])).tolist()


@pytest.fixture(params=LEARNERS)
def run(request, cli):
    jobs().to_csv("train.csv", index=False)
    cli(f"optimize --data train.csv --target code --learner {request.param} --out run")


def test_only_a_row_that_is_equal_in_all_columns_is_corrected_and_it_is_listed(run, cli):
    write("other.csv", ("banker", "(stone working)", 2))
    cli("update --model run --data other.csv --out other")
    assert not Path("other/corrected.csv").exists()
    assert answers("other", ("banker", ""), ("banker", "(stone working)")) == [0, 2]
    write("same.csv", ("banker", "", 2))
    cli("update --model run --data same.csv --out same")
    assert pd.read_csv("same/corrected.csv").to_numpy().tolist() == [[1, 501, 0, 2]]
    assert answers("same", ("banker", "")) == [2]


def test_a_correction_of_a_repeated_row_is_listed_as_lost_unless_it_overrides(run, cli):
    write("new.csv", ("clerk", "", 3))
    said = cli("update --model run --data new.csv --out vote").stdout
    assert answers("vote", ("clerk", "")) == [1]
    assert len(pd.read_csv("vote/still_wrong.csv")) == 1 and "--override" in said
    cli("update --model run --data new.csv --override --out order")
    assert answers("order", ("clerk", "")) == [3]
    assert len(pd.read_csv("order/corrected.csv")) == 6
    assert not Path("order/still_wrong.csv").exists()
    write("more.csv", (WORDS[0], "", 0))
    cli("update --model order --data more.csv --out later")
    assert answers("later", ("clerk", "")) == [3]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_new_class_takes_its_own_new_words_and_no_other_unknown_text(learner):
    table, rng = jobs(), np.random.default_rng(1)
    model = ECOCSearch(learner).fit(table[["title", "industry"]], table.code)

    def rows(first, count):
        words = WORDS[first + rng.integers(10, size=(count, 3))]
        return pd.DataFrame({"title": list(map(" ".join, words)), "industry": ""})

    model.partial_fit(rows(300, 20), [8] * 20)
    assert np.mean(model.predict(rows(300, 100)) == 8) > 0.95
    assert model.predict_proba(rows(350, 100))[:, 8].mean() < 0.5
    assert not model.predict_accepted(rows(350, 100)).any()
    assert model.score(table[["title", "industry"]], table.code) > 0.99


@pytest.mark.parametrize("learner", ["ridge", "linear", "rbf"])
def test_a_new_value_of_a_category_is_learned(learner):
    rng = np.random.default_rng(0)

    def rows(vendors):
        return pd.DataFrame({"vendor": WORDS[vendors], "amount": rng.normal(size=len(vendors))})

    vendors, new = rng.integers(12, size=400), np.repeat([12, 13], 8)
    model = ECOCSearch(learner).fit(rows(vendors), vendors % 4)
    model.partial_fit(rows(new), new % 4)
    assert model.score(rows(new), new % 4) > 0.9
    assert model.score(rows(vendors), vendors % 4) > 0.99


@pytest.mark.parametrize("is_replacing", [False, True])
def test_an_update_that_is_stopped_leaves_no_model_without_its_result(
    is_replacing, cli, blobs, monkeypatch
):
    X, y = blobs()
    np.savez("old", X=X[:100], y=y[:100])
    np.savez("new", X=X[100:], y=y[100:])
    cli("optimize --data old.npz --learner linear --C 1 --code ovo --out run")
    if is_replacing:
        shutil.copytree("run", "out")

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(run_folder, "write_record", stop)
        cli("update --model run --data new.npz --out out --force", 130)
    assert Path("out/model.json").exists() == Path("out/result.json").exists() == is_replacing
    assert not list(Path().glob(".*.tmp"))
    cli("update --model run --data new.npz --out out --force")
    assert len(json.loads(Path("out/result.json").read_text())["updates"]) == 1
