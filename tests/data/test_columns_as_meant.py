"""Columns of strings give their value and their terms, and the user can say what each is."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCClassifier, ECOCSearch, InputError, export, load
from codesearch.data.preprocessing.letters import words_in

pytestmark = [
    pytest.mark.filterwarnings("ignore::codesearch.DataWarning"),
    pytest.mark.usefixtures("no_pictures"),
]


def vocabulary(letters, length=6, count=400):
    return np.array(
        list(map("".join, np.random.default_rng(0).choice(list(letters), (count, length))))
    )


LATIN = vocabulary("abdegiklmnoprstu")
DAYS = pd.Series(pd.date_range("2022-01-01", periods=760, freq="23h"))


def errors(source, n_rows=300, **settings):
    rng = np.random.default_rng(0)
    return 1 - ECOCSearch(**settings).fit(*source(rng, n_rows)).score(*source(rng, 1000))


def test_words_keep_their_marks_and_chinese_characters_stand_alone():
    assert words_in("पैसा नहीं, a_b/c 猫狗 한국어🙂") == [
        *["पैसा", "नहीं", "a", "b", "c", "猫", "狗", "한국어", "🙂"]
    ]


@pytest.mark.parametrize(
    ("words", "between"),
    [
        (vocabulary([c + v for c in "कगचजतदनपबमरलस" for v in "ािीुेो"], 2), " "),
        (np.array([chr(0x4E00 + 7 * n) for n in range(400)]), ""),
        (np.arange(100, 500).astype(str), " "),
        (LATIN, "/"),
        (LATIN, "_"),
    ],
    ids=["hindi", "chinese", "numbers", "paths", "snake case"],
)
@pytest.mark.parametrize("name", ["remark", "item_id"])
def test_any_script_is_text_under_any_name(words, between, name):
    def source(rng, n):
        y = rng.integers(3, size=n)
        cells = words[rng.permuted(np.c_[y, rng.integers(3, 300, (n, 5))], axis=1)]
        return pd.DataFrame({name: list(map(between.join, cells)), "z": rng.normal(size=n)}), y

    assert errors(source) < 0.05


def test_short_columns_do_no_worse_than_their_joined_text():
    def source(rng, n):
        y = rng.integers(40, size=n)
        own = np.c_[5 * y + rng.integers(5, size=n), rng.integers(200, 400, (n, 2))]
        title, industry, more = LATIN[rng.permuted(own, axis=1)].T
        is_apart = rng.random(n) < 0.2
        industry = np.where(is_apart, industry, industry + " " + more)
        return pd.DataFrame({"a": title, "b": industry, "c": np.where(is_apart, more, "")}), y

    def joined(rng, n):
        X, y = source(rng, n)
        return (X.a + " " + X.b + " " + X.c).to_frame("all"), y

    assert errors(source, 500) <= errors(joined, 500) + 0.02
    rises = ECOCSearch().fit(*source(np.random.default_rng(1), 1000)).error_rises_
    assert rises[1] > rises[0] > rises[2] > 0  # by how often each has the word that tells


def test_a_column_gives_its_value_beside_its_terms():
    rng = np.random.default_rng(0)
    shops = rng.integers(150, size=900)
    names = LATIN[shops % 30] + " " + LATIN[100 + shops]
    notes = LATIN[rng.integers(30, size=900)] + " " + LATIN[rng.integers(100, 250, size=900)]
    model = ECOCSearch().fit(X := pd.DataFrame({"note": notes, "shop": names}), shops % 30 % 6)
    preprocessor = model.model_.preprocessor
    assert list(preprocessor.categories) == [1]
    assert {one.position for one in preprocessor.derived} == {0, 1}
    assert model.feature_importances_[1] > 0.95
    assert model.predict(X[:1].assign(shop=f"{LATIN[4]} unheard")).tolist() == [4]
    assert model.explain(X).features[0]["feature"] == "shop"


def test_half_an_emoji_is_no_fault():
    model = ECOCSearch().fit(
        [f"{LATIN[n % 3]} {LATIN[9 + n]}" for n in range(60)], np.arange(60) % 3
    )
    assert model.predict([f"{LATIN[1]} \ud83d"]).tolist() == [1]


def test_a_name_alone_drops_nothing():
    def source(rng, n):
        x = np.sort(rng.lognormal(3, 1, n).round(2))
        return pd.DataFrame({"response_time": x, "z": rng.normal(size=n)}), np.digitize(x, [10, 30])

    assert errors(source) < 0.05


@pytest.mark.parametrize("kind", [ECOCSearch, ECOCClassifier])
def test_a_column_that_was_empty_has_no_effect(kind, blobs):
    X, y = blobs()
    model = kind().fit(X := pd.DataFrame(X).assign(remark=np.nan), y)
    assert np.array_equal(model.predict_proba(X.assign(remark="urgent")), model.predict_proba(X))


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=200)
    columns = {"kind": LATIN[y], "zip": 10 + y, "z": rng.normal(size=200), "leak": y}
    return pd.DataFrame(columns).assign(label=y)


def test_the_user_can_say_what_a_column_is(table, cli):
    table.to_csv("t.csv", index=False, sep="^")
    roles = {"number": ["z"], "category": ["zip"], "text": ["kind"], "left out": ["leak"]}
    flags = "--text kind --category zip --use kind,zip,z --separator ^"
    assert (
        json.loads(cli(f"optimize --data t.csv {flags} --out run --json").stdout)["columns"]
        == roles
    )
    Path("jobs.toml").write_text(
        '[[job]]\ndata = "t.csv"\ntext = "kind"\ncategory = "zip"\nuse = ["z"]\nseparator = "^"\n'
    )
    cli("batch jobs.toml --out out --jobs 1")
    assert json.loads(next(Path("out").glob("*/result.json")).read_text())["columns"] == roles
    search = ECOCSearch(text=["kind"], category=["zip"], use=["z"]).fit(
        table.iloc[:, :4], table.label
    )
    new = table[["kind", "zip", "z"]]
    assert search.predict_proba(new) == pytest.approx(load("run").predict_proba(new), abs=1e-3)
    assert (
        "Choose one" in cli("optimize --data t.csv --separator ^ --text z --category z", 2).stderr
    )
    assert "cannot take text" in cli(f"optimize --data t.csv {flags} --max-cost 800", 2).stderr


def test_use_holds_where_its_columns_are_named_again_or_are_no_features(table, cli):
    table.to_csv("t.csv", index=False)
    cli("optimize --data t.csv --use kind --text kind --out run")
    assert load("run").feature_names_in_.tolist() == ["kind"]
    assert "names no column" in cli("optimize --data t.csv --use label", 2).stderr


def test_columns_of_an_array_can_be_chosen_and_be_categories(table, cli):
    np.savez("t", X=(X := table[["zip", "z", "leak"]].to_numpy()), y=table.label)
    cli("optimize --data t.npz --category 1 --use 2 --learner linear --out run")
    for model in load("run"), ECOCSearch("linear", category=[0], use=[1]).fit(X, table.label):
        assert model.model_.preprocessor.categories == {0: ["10", "11", "12"]}
        assert model.score(X * [1, 1, 0], table.label) == 1


def test_a_column_that_is_not_used_still_shows_the_groups():
    rng = np.random.default_rng(0)
    patients = rng.permutation(np.repeat(np.arange(100), 4))
    X = pd.DataFrame(rng.normal(size=(100, 3))[patients]).add_prefix("x") + rng.normal(
        0, 0.01, (400, 3)
    )
    search = ECOCSearch(use=list(X)).fit(X.assign(patient_id=patients + 500), patients % 2)
    assert search.comparison_[0]["check_score"] > 0.25


@pytest.mark.parametrize("mark", "|;")
def test_marks_within_texts_do_not_split_a_file(mark, cli):
    texts = [mark.join(["SEPA", str(n), str(n % 7), LATIN[n % 3]]) for n in range(90)]
    pd.DataFrame({"text": texts, "label": np.arange(90) % 3}).to_csv("t.csv", index=False)
    assert "90 rows" in cli("optimize --data t.csv --target label --dry-run").stdout


@pytest.mark.parametrize(
    "written",
    [
        lambda days: days.dt.strftime("%b %d, %Y %H:%M"),
        lambda days: days.dt.strftime("%A, %d %B %Y %H:%M:%S +0100"),
        lambda days: days.dt.strftime("%Y-%m-%d %H:%M:%S GMT"),
        lambda days: days.dt.strftime("%m/%d/%Y, %I:%M:%S\u202f%p"),
        lambda days: days.dt.tz_localize("Asia/Tokyo").astype(
            "timestamp[ns, tz=Asia/Tokyo][pyarrow]"
        ),
    ],
)
def test_dates_in_any_form_are_read_as_iso_dates_are(written):
    y = DAYS.dt.day_of_week // 3
    iso, other = (
        ECOCClassifier(code="ova").fit(one.to_frame("a"), y) for one in (DAYS, written(DAYS))
    )
    expected = iso.predict_proba(DAYS.to_frame("a"))
    assert other.predict_proba(written(DAYS).to_frame("a")) == pytest.approx(expected)


def test_arrow_dates_are_dates():
    X, y = DAYS.dt.date.astype("date32[pyarrow]").to_frame("a"), DAYS.dt.day_of_week // 3
    assert ECOCClassifier().fit(X, y).score(X, y) == 1


def test_a_file_in_the_other_date_order_is_refused_and_leaves_no_answers(cli):
    pd.DataFrame({"a": DAYS.dt.strftime("%m/%d/%Y"), "y": DAYS.dt.quarter}).to_csv(
        "t.csv", index=False
    )
    DAYS.dt.strftime("%d/%m/%Y").to_frame("a").to_csv("new.csv", index=False)
    cli("optimize --data t.csv --learner linear --C 1 --code ova --groups none --out run")
    assert "year first" in cli("predict --model run --data new.csv --out p.csv", 2).stderr
    assert not Path("p.csv").exists()


def test_onnx_reads_a_month_with_any_space_round_it(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    X, y = DAYS.dt.strftime("%B").to_frame("month"), DAYS.dt.quarter
    export(ECOCSearch("linear", code="ova").fit(X, y, groups="none"), tmp_path / "m.onnx")
    feed = {"month": (X + "\xa0").to_numpy(object)}
    assert (runtime.InferenceSession(tmp_path / "m.onnx").run(None, feed)[0] == y).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_rows_answer_depends_on_that_row_alone(seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(4, size=len(DAYS))
    days = DAYS.sample(frac=1, random_state=seed, ignore_index=True)
    columns = {
        "number": (y + rng.normal(size=len(y)), [1e9, -3]),
        "category": (LATIN[y + rng.integers(2, size=len(y))], [LATIN[0].upper(), "new"]),
        "code": (1000 + 37 * (y + 4 * rng.integers(8, size=len(y))), [7, 1037.0]),
        "text": (LATIN[y] + " " + rng.choice(LATIN, len(y)), ["猫", " "]),
        "more": (rng.choice(LATIN, len(y)) + " " + LATIN[9 + y], ["?", "x" * 9000]),
        "date": (days.dt.strftime("%m/%d/%Y"), ["28/06/2024", "soon"]),
        "month": (days.dt.strftime("%b"), ["SEPT.", "13"]),
        "duration": ([f"0{one}:{rng.integers(10, 60)}" for one in y], ["3 days 1:00", "long"]),
    }
    X = pd.DataFrame({name: usual for name, (usual, _) in columns.items()})
    model = ECOCSearch().fit(X, y, groups="none")
    assert {one.kind for one in model.model_.preprocessor.derived} == {
        "text",
        "date",
        "month",
        "duration",
    }
    new = X[:40].astype(object).mask(rng.random((40, len(columns))) < 0.1)
    for name, (_, odd) in columns.items():
        new.loc[rng.choice(40, 2, False), name] = odd
    alone = np.vstack([model.predict_proba(new[at : at + 1]) for at in range(40)])
    order = rng.permutation(40)
    assert model.predict_proba(new.iloc[order]) == pytest.approx(alone[order], abs=2e-3)


def test_settings_that_only_steer_a_search_keep_the_blocks_and_others_are_named(blobs):
    X, y = blobs(210, rows=3, spread=9)
    for settings in ({"callbacks": []}, {"population": 12}):
        assert ECOCSearch(**settings).fit(X, y).comparison_[0]["learner"] == "ridge"
    said = " ".join(ECOCSearch(code="ova", C=1).fit(X, y).summary().split())
    assert "A code of blocks cannot follow these settings: C, code." in said


def test_compare_says_where_the_learners_differ(blobs):
    from codesearch import compare

    methods = {name: ECOCSearch(name, code="ova", C=1) for name in ("linear", "rbf")}
    found = compare({"a": blobs()}, methods, folds=2, repeats=1)
    assert "linear has linear and rbf has rbf" in " ".join(found.verdict)


def test_a_fitted_model_lists_its_attributes(blobs):
    for code in ("ova", "blocks"):
        assert "predict" in dir(ECOCClassifier(code=code).fit(*blobs()))


def test_too_many_classes_for_an_avr_blame_its_stack(blobs):
    with pytest.raises(InputError, match=r"150 classes takes .* bytes of stack"):
        ECOCSearch(device="avr", max_size="24KB").fit(*blobs(150, rows=3))
