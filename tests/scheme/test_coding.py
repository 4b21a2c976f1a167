import json
import pickle
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from codesearch import ECOCClassifier, ECOCSearch, InputError, example_jobs, load, save

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
ROWS, SCHEME = example_jobs(3000)
TEST = example_jobs(2000, 1)[0]
UNSEEN = ["111", "234", "456", "622"]
ROWS = ROWS[~ROWS["code"].isin(UNSEEN)]


@pytest.fixture(scope="module")
def coder():
    return ECOCSearch(scheme=SCHEME).fit(ROWS[["job"]], ROWS["code"])


def numbers(n_rows, seed):
    """Three groups of four close classes."""
    rng = np.random.default_rng(seed)
    groups, own = rng.integers(3, size=n_rows), rng.integers(4, size=n_rows)
    X = np.c_[8.0 * groups, 2.0 * own] + rng.normal(size=(n_rows, 2))
    return X, np.array([f"{'abc'[g]}{k}" for g, k in zip(groups, own, strict=True)])


TREE = pd.DataFrame({"code": [*"abc", *(f"{g}{k}" for g in "abc" for k in range(4))]})
METHODS = {
    "dense": {"learner": "rbf", "max_evaluations": 5},
    "routed": {"learner": "ridge"},
    "sparse": {"learner": "sparse"},
    "device": {"device": "cortex-m0", "max_size": "4KB"},
}


@pytest.fixture(scope="module", params=METHODS)
def numeric(request):
    return ECOCSearch(scheme=TREE, **METHODS[request.param]).fit(*numbers(600, 0))


def is_under(codes, truths):
    return np.array([true.startswith(code) for code, true in zip(codes, truths, strict=True)])


def test_titles_lower_the_error_and_the_figure_still_holds(coder):
    plain = ECOCSearch().fit(ROWS[["job"]], ROWS["code"])
    errors = [1 - one.score(TEST[["job"]], TEST["code"]) for one in (coder, plain)]
    assert errors[0] < 0.95 * errors[1]
    said = coder.comparison_[0]  # On so few rows, the fits that give it are a little weaker.
    assert -2 < (said["check_score"] - errors[0]) / said["check_score_se"] < 4


def test_a_code_with_only_its_title_can_be_the_answer(coder):
    titles = SCHEME.set_index("code")["title"][UNSEEN]
    assert coder.predict(list(titles)).tolist() == UNSEEN


@pytest.mark.parametrize(
    "settings", [{}, {"learner": "ridge"}, {"learner": "linear", "code": "ova"}]
)
def test_titles_are_never_held_out(settings):
    """The record stands for the user's rows, and for no more."""
    rng, codes = np.random.default_rng(0), [f"{at:03}" for at in range(110 if not settings else 12)]
    scheme = pd.DataFrame({"code": codes, "title": [f"title {one}" for one in codes]})
    X = pd.DataFrame({"text": [" ".join(rng.choice([*"abcdefghijklmnop"], 6)) for _ in range(300)]})
    search = ECOCSearch(scheme=scheme, text=["text"], **settings).fit(
        X, rng.choice(codes[:10], 300)
    )
    record = search.model_.profile.record
    assert record.weights.sum() == pytest.approx(300)
    assert (search._record.rows.given, search.classes_.tolist()) == (300, codes)


def test_every_method_backs_off_and_keeps_the_promise(numeric):
    X, y = numbers(2000, 1)
    flat, found = numeric.answer(X, accept=0.9), numeric.answer(X, accept=0.9, back_off=True)
    assert found["accepted"].mean() > flat["accepted"].mean() + 0.3
    assert is_under(found["label"], y)[found["accepted"]].mean() > 0.9
    is_same = flat["accepted"] | ~found["accepted"]
    assert (found["label"] == flat["label"])[is_same].all()
    assert (found["level"] == found["label"].str.len()).all()


def test_a_level_has_the_summed_probabilities(numeric):
    X = numbers(200, 2)[0] + [3, 0]
    sums = numeric.predict_proba(X).reshape(200, 3, 4).sum(axis=2)
    found = numeric.answer(X, level=1, proba=True)
    assert np.abs(found[["p(a)", "p(b)", "p(c)"]].to_numpy() - sums).mean() < 0.01
    assert np.mean(found["label"] == np.array([*"abc"])[sums.argmax(axis=1)]) > 0.98


def test_an_allowed_class_wins_however_unlikely(numeric):
    X, y = numbers(300, 3)
    found = numeric.answer(X, allowed=["c", "a0"], top=6, sets=0.9, proba=True)
    assert set(found["label"]) <= {"a0", "c0", "c1", "c2", "c3"}
    assert np.mean(found["label"][np.char.startswith(y, "a")] == "a0") > 0.7
    assert found["top6"].isna().all()
    assert not found["p(b1)"].any()
    assert not found["candidates"].str.contains("b").any()
    np.testing.assert_allclose(found.filter(like="p(").sum(axis=1), 1)


@pytest.mark.parametrize("learner", [None, "ridge"])
def test_each_row_has_its_own_allowed_codes(coder, learner):
    model = (
        ECOCSearch(learner, scheme=SCHEME).fit(ROWS[["job"]], ROWS["code"]) if learner else coder
    )
    asked = pd.DataFrame({"job": "bakery manager", "may": ["65", "65|52", None, "657"]})
    labels = model.answer(asked, allowed_column="may")["label"].tolist()
    assert (labels[0][:2], labels[1][:2] in ("65", "52"), labels[2][:2], labels[3]) == (
        "65",
        True,
        "11",
        "657",
    )
    with pytest.raises(InputError, match=r"data row 2.*'99'"):
        model.answer(asked.assign(may=["1", "99", "", ""]), allowed_column="may")


def test_a_row_may_be_coded_to_a_group_and_a_leaf_may_be_shallow():
    X, y = numbers(600, 0)
    y = np.where(np.char.startswith(y, "c"), "c", np.where(np.arange(600) % 9, y, y.astype("U1")))
    search = ECOCSearch("ridge", scheme=TREE[~TREE["code"].str.match(r"c\d")]).fit(X, y)
    found = search.answer([[16.0, 2], [0, 0], [8, 3]], accept=0.95, back_off=True)
    assert [one[0] for one in found["label"]] == [*"cab"]
    assert search._record.levels[0]["error"] < 0.01 < search._record.levels[1]["error"]


def test_the_scheme_is_saved_and_pickled(coder, tmp_path):
    save(coder, tmp_path)
    wishes = {"accept": 0.9, "back_off": True, "top": 2}
    for other in (load(tmp_path), pickle.loads(pickle.dumps(coder))):
        pd.testing.assert_frame_equal(
            other.answer(TEST[:200], **wishes), coder.answer(TEST[:200], **wishes)
        )


def test_whole_numbers_stay_the_labels():
    scheme = SCHEME.astype({"code": int})
    model = ECOCClassifier(code="groups", scheme=scheme).fit(
        ROWS[["job"]], ROWS["code"].astype(int)
    )
    assert model.answer("Bakery manager") == {"label": 111, "title": "Bakery manager"}


@pytest.mark.parametrize("method", ["dense", "routed", "sparse"])
def test_each_method_moves_to_a_new_edition(method):
    X, y = numbers(600, 0)
    search = ECOCSearch(scheme=TREE, **METHODS[method]).fit(X, y)
    search.recode({"a0": "a9", "b0": "b1", "c0": None, "a3": ["a4", "a5"]})
    assert search.classes_.tolist() == [
        "a1",
        "a2",
        "a4",
        "a5",
        "a9",
        "b1",
        "b2",
        "b3",
        "c1",
        "c2",
        "c3",
    ]
    assert search.predict([[0, -1], [8, -1]]).tolist() == ["a9", "b1"]
    shares = search.predict_proba(X[y == "a3"]).mean(axis=0)[2:4]
    assert shares.min() > 0.6 * shares.max()
    assert set(search.answer(X[y == "a0"], level=1)["label"]) == {"a"}


def test_titles_and_then_rows_tell_successors_apart(coder, tmp_path):
    save(coder, tmp_path)
    new = pd.DataFrame(
        {"code": ["5181", "5182", "6381", "6382"], "parent": ["51", "51", "63", "63"]}
    )
    new["title"] = ["Forestry trainer", "Woodland tutor", "", ""]
    scheme = pd.concat([SCHEME[~SCHEME["code"].isin(["518", "638"])], new])
    model = load(tmp_path).recode({"518": ["5181", "5182"], "638": ["6381", "6382"]}, scheme=scheme)
    assert model.predict(["senior forestry trainer", "night woodland tutor"]).tolist() == [
        "5181",
        "5182",
    ]
    asked = ["junior printing instructor", "junior bindery teacher"]
    assert model.predict_top(asked, 2)[1].min() > 0.2
    model.partial_fit(["printing instructor", "bindery teacher"], ["6381", "6382"])
    assert model.predict(asked).tolist() == ["6381", "6382"]


@pytest.fixture
def run(cli, no_pictures):
    ROWS.to_csv("coded.csv", index=False)
    SCHEME.to_csv("scheme.csv", index=False)
    TEST.to_csv("test.csv", index=False)
    return lambda flags="": cli(
        f"optimize --data coded.csv --target code --scheme scheme.csv --out run {flags}"
    )


def test_reports_have_titles_levels_and_texts(cli, run):
    record = json.loads(run("--json").stdout)
    assert [one["level"] for one in record["levels"]] == [1, 2, 3]
    page, suspect = Path("run/report.html").read_text(), record["suspects"][0]
    assert ROWS["job"].iloc[suspect["row"] - 1] in page.partition("<h2>Rows that may")[2]
    assert "holds training text" in page.partition("<h2>")[0]
    assert not suspect.get("text")
    assert record["titles"][suspect["label"]] in page
    levels = json.loads(cli("evaluate --model run --data test.csv --json").stdout)["levels"]
    for one in levels:
        cli(f"predict --model run --data test.csv --level {one['level']} --out at.csv --force")
        assert one["error"] == pytest.approx(
            1 - is_under(pd.read_csv("at.csv", dtype=str)["label"], TEST["code"]).mean()
        )
    found = json.loads(cli("explain --model run --data test.csv --row 1 --json").stdout)
    assert [one["text"] for one in found["training_rows"]] == [
        ROWS["job"].iloc[one["row"] - 1] for one in found["training_rows"]
    ]
    Path("coded.csv").unlink()
    assert found["titles"][str(found["label"])] in cli(
        "explain --model run --data test.csv --row 1"
    ).stdout.replace("\n", " ")


@pytest.mark.parametrize("flags", ["", "--max-size 30KB", "--learner ridge"])
def test_the_work_list_goes_round(cli, run, flags):
    run(flags)
    new = pd.concat([TEST[:400], pd.DataFrame({"job": ["=1+1"] * 9, "code": "111"})])
    new[["job"]].to_csv("new.csv", index=False)
    cli("predict --model run --data new.csv --accept 0.9 --out answers.csv")
    cli("review --model run --data new.csv --accept 0.9 --out coders.xlsx")
    left, listed = (
        new["job"][~pd.read_csv("answers.csv")["accepted"].to_numpy()],
        pd.read_excel("coders.xlsx"),
    )
    assert dict(zip(listed["job"], listed["count"], strict=True)) == left.value_counts().to_dict()
    assert listed["count"].is_monotonic_decreasing
    assert listed["code"].isna().all()
    book = openpyxl.load_workbook("coders.xlsx")
    sheet = book.active
    assert (sheet.freeze_panes, sheet["A2"].data_type, sheet["C2"].number_format) == (
        "A2",
        "s",
        "@",
    )
    assert "Fill some in" in cli("update --model run --data coders.xlsx", 2).output
    sheet["C3"], sheet["C5"] = "657", "65O"
    book.save("coders.xlsx")
    if "size" in flags:
        return  # A limit rules out updates.
    assert "'65O' in data row 4" in cli("update --model run --data coders.xlsx", 2).output
    sheet["C5"] = 111
    book.save("coders.xlsx")
    facts = json.loads(cli("update --model run --data coders.xlsx --out run2 --json").stdout)
    assert (facts["n_rows"], facts["test"]) == (2, None)
    records = [load(one).model_.profile.record for one in ("run", "run2")]
    np.testing.assert_array_equal(*(one.is_right for one in records))
    assert load("run2").predict(listed["job"][[1, 3]].tolist()).tolist() == [657, 111]


@pytest.mark.parametrize("flags", ["", "--learner ridge"])
def test_editions_follow_each_other_with_the_files_or_without(cli, run, flags):
    run(flags)
    Path("one.csv").write_text("old,new\n518,518A\n638,6381\n638,6382\n111,\n")
    Path("two.csv").write_text("old,new\n518A,519\n6382,6381\n")
    Path("more.csv").write_text("job,code\nprint coach,6381\n")
    cli("update --model run --recode one.csv --data more.csv --out run2")
    if not flags:
        Path("coded.csv").unlink()
    cli("update --model run2 --recode two.csv --out run3")
    model = load("run3")
    assert not {"111", "518", "518A", "638", "6382"} & set(model.classes_)
    found = model.answer(["forestry instructor", "print coach", "printing instructor"])
    assert found["label"].tolist() == ["519", "6381", "6381"]
    assert found["title"][0] == "Forestry instructor"
    cli("evaluate --model run3 --data more.csv")


def test_a_dense_model_of_text_learns_more_with_its_titles(cli, run):
    few = ROWS[ROWS["code"].str.match("5[12]")]
    few.to_csv("coded.csv", index=False)
    SCHEME[SCHEME["code"].str.match("5$|5[123]")].to_csv("scheme.csv", index=False)
    run("--learner linear --code ova --text job")
    Path("more.csv").write_text("job,code\ntree surgeon,513\n")
    Path("one.csv").write_text("old,new\n518,5181\n518,5182\n")
    cli("update --model run --data more.csv --out run2")
    cli("update --model run2 --recode one.csv --out run3")
    cli("update --model run3 --data more.csv --out run4")
    assert load("run4").predict(["Orchard manager", "tree surgeon"]).tolist() == [531, 513]
