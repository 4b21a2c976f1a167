"""`answer` for one record, a list and a table, beside the command, and behind the web service."""

import json
import subprocess
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import codesearch
from codesearch import ECOCSearch, InputError

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
ROOT = Path(__file__).parents[1]
WISHES = {"top": 3, "accept": 0.8, "sets": 0.8, "unfamiliar": True}


def table(n_rows, seed, columns):
    rng = np.random.default_rng(seed)
    y = rng.integers(6, size=n_rows)
    near = np.where(rng.random((3, n_rows)) < 0.75, y, rng.integers(6, size=(3, n_rows)))
    words = np.array(["bäcker", "маляр", "welder", "大工", "nurse", "clerk"])
    others = ["".join(rng.choice(list("abcdefg"), 5)) for _ in y]
    rows = {
        "size": (y + rng.normal(0, 0.4, n_rows)).round(3),
        "weight": np.where(rng.random(n_rows) < 0.1, np.nan, y % 2 + rng.random(n_rows)).round(3),
        "shop": np.array([*"uvwxyz"])[near[0]],
        "job": list(map(" ".join, zip(words[near[1]], others, words[near[2]], strict=True))),
    }
    return pd.DataFrame(rows)[columns], np.array([*"abcdef"])[y]


CASES = {
    "dense": (["size", "weight", "shop"], {"max_evaluations": 5}),
    "blocks": (["size", "weight"], {"learner": "ridge"}),
    "mixed": (["size", "shop", "job"], {}),
    "sparse": (["job"], {"learner": "sparse"}),
    "device": (["size", "weight"], {"device": "cortex-m0", "max_size": "2KB"}),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    columns, settings = CASES[request.param]
    folder = tmp_path_factory.mktemp("answer") / "run"
    codesearch.save(ECOCSearch(**settings).fit(*table(500, 0, columns)), folder)
    return codesearch.load(folder), table(150, 1, columns)[0], folder


def assert_alike(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(found), expected, check_dtype=False, atol=5e-3)


def test_records_and_tables_get_what_the_command_writes(case, cli):
    model, X, folder = case
    X.to_csv("new.csv", index=False)
    flags = "--top 3 --accept 0.8 --sets 0.8 --unfamiliar"
    cli(f"predict --model {folder} --data new.csv {flags} --out out.csv")
    written, records = pd.read_csv("out.csv").fillna(""), X.to_dict("records")
    written["accepted"] = written["accepted"].astype(bool)
    assert_alike(model.answer(X, **WISHES), written)
    assert_alike(model.answer(records, **WISHES), written)
    steady = ["label", "accepted", "top1_probability", "top2_probability"]
    singles = pd.DataFrame([model.answer(one, **WISHES) for one in records])
    assert_alike(singles[steady], written[steady])
    assert [model.answer(one)["label"] for one in records] == model.predict(X).tolist()
    assert (written["accepted"] == model.predict_accepted(X, 0.8)).all()


def test_threads_share_a_model(case):
    model, X, folder = case
    records, fresh = X.to_dict("records") * 4, codesearch.load(folder)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda one: fresh.answer(one, **WISHES), records))
    assert found == [model.answer(one, **WISHES) for one in records]


def test_a_record_may_have_gaps_and_further_keys_but_no_key_too_few(case):
    model, X, _ = case
    record = X.iloc[0].to_dict()
    assert model.answer({"note": 1} | record, top=2) == model.answer(record, top=2)
    assert model.answer(dict.fromkeys(record))["label"] in "abcdef"
    with pytest.raises(InputError, match=f"lacks '{X.columns[-1]}'"):
        model.answer({name: record[name] for name in X.columns[:-1]})
    if list(record) == ["job"]:
        assert model.answer(record["job"], top=2) == model.answer(record, top=2)
    else:
        with pytest.raises(InputError, match="not one string"):
            model.answer("welder")


@pytest.mark.parametrize(
    "cell",
    [[1, 2], {"a": 1}, "1,5 kg?", True, 10**400, "\ud800", ""],
    ids=lambda cell: ascii(cell)[:9],
)
def test_an_odd_cell_gets_an_answer_or_a_message(case, cell):
    model, X, _ = case
    for name in X:
        try:
            label = model.answer(X.iloc[0].to_dict() | {name: cell})["label"]
        except InputError as error:
            assert name in str(error)
        else:
            assert label in "abcdef"


def test_predicting_imports_nothing_of_training(case, tmp_path):
    _, X, folder = case
    X.to_csv(path := tmp_path / "new.csv", index=False)
    program = (
        "import sys; from codesearch.cli import main; main(sys.argv[1:], standalone_mode=False); "
        "print(*(name for name, one in sys.modules.items() if '__file__' in vars(one)))"
    )
    words = [
        "predict",
        "--model",
        folder,
        "--data",
        path,
        "--out",
        tmp_path / "out.csv",
        "--top",
        "2",
    ]
    loaded = subprocess.check_output([sys.executable, "-c", program, *words], text=True).split()
    own = ("training", "search", "objectives", "exporting", "data.survey", "storage.migrations")
    barred = ("sklearn", "deap", "networkx", "matplotlib", *(f"codesearch.{one}" for one in own))
    assert "codesearch.model.answering" in loaded
    assert not [name for name in loaded if name.startswith(barred)]


def test_clear_rows_skip_columns_and_keep_their_labels(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.integers(6, size=6000)
    X = np.exp(rng.normal(size=(6, 8))[y] + 0.8 * rng.normal(size=(6000, 8)))
    search = ECOCSearch(max_evaluations=5).fit(X[:700], y[:700])
    sets, asked = search.model_.scorer.column_sets, []
    margins = type(sets[0]).margins
    monkeypatch.setattr(
        type(sets[0]), "margins", lambda one, rows: asked.append(len(rows)) or margins(one, rows)
    )
    labels = search.predict(X[700:])
    assert len(sets) > 1 and sum(asked) < 0.8 * len(sets) * len(labels)
    assert np.mean(labels != search.decision_function(X[700:]).argmax(axis=1)) < 1e-3


def test_the_web_service_answers_a_record_and_a_list(tmp_path):
    X, y = table(400, 0, ["job", "shop"])
    codesearch.save(model := ECOCSearch("sparse").fit(X, y), tmp_path / "run")
    line = [sys.executable, ROOT / "examples/web_service.py", tmp_path / "run", "--port", "0"]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(body):
        request = urllib.request.Request(address, body, {"Content-Type": "application/json"})
        try:
            with direct.open(request, timeout=60) as reply:
                return reply.status, json.load(reply)
        except urllib.error.HTTPError as error:
            return error.code, json.load(error)

    with subprocess.Popen([*line, "--top", "2"], stdout=subprocess.PIPE, text=True) as server:
        try:
            address, records = server.stdout.readline().split()[-1], X[:20].to_dict("records")
            assert address.startswith("http://127.0.0.1:")
            for rows in (records[0], records, []):
                expected = rows and model.answer(rows, top=2)
                assert post(json.dumps(rows).encode()) == (200, expected)
            status, reply = post(b'{"job": "nurse"}')
            assert status == 400 and "'shop'" in reply["error"]
            assert [post(body)[0] for body in (b"{", b"[1]", b"null")] == [400] * 3
        finally:
            server.terminate()
