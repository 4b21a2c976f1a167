"""Tables with text, dates and large categories, from training to export."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import codesearch
from codesearch import ECOCClassifier, ECOCSearch, InputError
from codesearch.data.preprocessing import encoder

pytestmark = [
    pytest.mark.filterwarnings("ignore::codesearch.DataWarning"),
    pytest.mark.usefixtures("no_pictures"),
]

WORDS = np.array(
    ["".join(one) for one in np.random.default_rng(0).choice(list("aeiklmnoprst"), (200, 6))]
)
MODEL = "Xenova/all-MiniLM-L6-v2"


def tickets(n_rows, seed=0):
    """The text tells the queue's tens, and the vendor its units. The other columns are noise."""
    rng = np.random.default_rng(seed)
    topics, vendors = rng.integers(4, size=n_rows), rng.integers(120, size=n_rows)
    words = WORDS[
        np.c_[5 * topics + rng.integers(5, size=n_rows), rng.integers(20, 200, (n_rows, 4))]
    ]
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700 * 24, size=n_rows), "h")
    table = pd.DataFrame(
        {
            "subject": [" ".join(row) for row in rng.permuted(words, axis=1)],
            "vendor": [f"Vendor {one}" for one in vendors],
            "opened": times.strftime("%Y-%m-%d %H:%M"),
            "due": times.strftime("%b"),
            "waited": [f"00:{one:02}:07" for one in rng.integers(60, size=n_rows)],
            "amount": rng.normal(size=n_rows),
        }
    )
    return table.mask(rng.random(table.shape) < 0.01), 10 * topics + vendors % 2


@pytest.fixture(scope="module")
def search():
    return ECOCSearch().fit(*tickets(900))


def test_text_and_a_large_category_both_count_and_the_error_is_known(search):
    line, error = search.comparison_[0], 1 - search.score(*tickets(1000, 1))
    assert error < 0.08
    assert abs(line["check_score"] - error) < 2.5 * line["check_score_se"]


def test_importances_are_the_rise_in_error_on_new_rows(search):
    (X, y), rng = tickets(1500, 1), np.random.default_rng(0)
    rises = [
        search.score(X, y) - search.score(X.assign(**{name: rng.permutation(X[name])}), y)
        for name in X
    ]
    np.testing.assert_allclose(search.error_rises_, rises, atol=0.07)
    assert search.feature_importances_[:2].sum() > 0.9


def test_a_category_shows_its_worth_in_a_dense_code():
    def rows(seed):
        rng = np.random.default_rng(seed)
        kinds, X = (
            rng.integers(12, size=500),
            pd.DataFrame(rng.normal(size=(500, 3))).add_prefix("x"),
        )
        return X.assign(kind=np.array(list("abcdefghijkl"))[kinds]), 2 * (kinds % 2) + (X["x0"] > 0)

    search = ECOCSearch(max_evaluations=100).fit(*rows(0))
    np.testing.assert_allclose(search.error_rises_, [0.48, 0, 0, 0.48], atol=0.07)


def test_an_explanation_names_the_word_that_counted():
    X, y = tickets(200)
    search = ECOCSearch().fit(X, y // 10)
    found = [search.explain(tickets(20, 2)[0].dropna(), row) for row in range(8)]
    words = [next(line["word"] for line in one.features if line["word"]) for one in found]
    assert set(words) <= set(WORDS[:20]) and f"has {words[0]!r}" in str(found[0])


def test_it_is_saved_as_plain_data_and_its_export_is_refused(search, tmp_path):
    X = tickets(50, 1)[0]
    codesearch.save(search, tmp_path / "run")
    for model in (codesearch.load(tmp_path / "run"), pickle.loads(pickle.dumps(search))):
        assert np.array_equal(model.predict_proba(X), search.predict_proba(X))
    with pytest.raises(InputError, match="'subject' is text"):
        codesearch.export(search, tmp_path / "m.onnx")


def test_a_list_of_strings_does_as_well_as_a_linear_pipeline():
    (X, y), (new, truth) = (
        (table["subject"].fillna("").tolist(), y // 10)
        for table, y in (tickets(200), tickets(500, 1))
    )
    peer = make_pipeline(TfidfVectorizer(), LinearSVC()).fit(X, y).score(new, truth)
    assert ECOCSearch().fit(X, y).score(new, truth) > peer - 0.02
    assert ECOCClassifier().fit(X, y).score(new, truth) > 0.7


def test_a_file_of_one_text_column_is_not_cut_at_its_spaces_or_commas(cli):
    table, y = tickets(120)
    table = table.assign(queue=y // 10)[["subject", "queue"]].dropna()
    table.to_csv("train.csv", index=False)
    cli("optimize --data train.csv --target queue --out run")
    texts = table["subject"].tolist()
    uneven = [text + " the" * (row % 4) for row, text in enumerate(texts)]
    commas = [text.replace(" ", ", ", 1) for text in texts]
    for lines, header in (
        (["subject", *texts], "yes"),
        (["subject", *commas], "yes"),
        (uneven, "no"),
    ):
        Path("new.csv").write_text("\n".join(lines))
        cli(f"predict --model run --data new.csv --header {header} --out labels.csv --force")
        assert np.mean(pd.read_csv("labels.csv")["label"] == table["queue"].to_numpy()) > 0.95


@pytest.mark.parametrize("dropped", ["subject", "subject,vendor"])
def test_onnx_covers_dates_and_categories(cli, dropped):
    pytest.importorskip("onnxruntime")
    for name, seed in (("train", 0), ("new", 1)):
        X, y = tickets(500, seed)
        X.assign(label=y % 2 + 2 * (X["due"] < "J")).to_csv(f"{name}.csv", index=False)
    cli(f"optimize --data train.csv --drop {dropped} --evaluations 20 --out run")
    summary = cli("show run").stdout
    assert all(f"\n{kind} " in summary for kind in ("date", "month", "duration", "left out"))
    line = "export --model run --with-training-rows --out"
    check = json.loads(cli(f"{line} m.onnx --check new.csv --json").stdout)["check"]
    assert check["same_labels"] >= 498
    assert check["largest_probability_difference"] < 0.02
    assert "Export" in cli(f"{line} m.h", status=2).stderr


def test_a_small_model_takes_no_text_or_dates_and_exports(cli):
    X, y = tickets(300)
    X.assign(label=y % 2).to_csv("train.csv", index=False)
    cli("optimize --data train.csv --learner linear --no-refit --C 1 --max-size 16KB --out run")
    assert set(json.loads(Path("run/result.json").read_text())["columns"]["left out"]) == {
        "subject",
        "opened",
    }
    cli("export --model run --out m.h")


@pytest.fixture(scope="module")
def encoder_folder(tmp_path_factory):
    for name in ("onnxruntime", "tokenizers", "huggingface_hub"):
        pytest.importorskip(name)
    try:
        fetched = encoder.fetched(MODEL, None)
    except InputError:
        pytest.skip("the encoder cannot be fetched here")
    return shutil.copytree(fetched, tmp_path_factory.mktemp("encoder") / "copy")


def sentences(things):
    forms = "I would like the {}.", "Where is my {}?", "The {} was nice.", "We saw a {} today."
    return pd.DataFrame(
        [
            (form.format(one), kind)
            for kind, own in things.items()
            for one in own.split()
            for form in forms
        ],
        columns=["text", "label"],
    )


def test_an_encoder_knows_words_that_training_never_saw(encoder_folder, cli, monkeypatch):
    sentences(
        {
            "animal": "dog horse cow sheep lion rabbit wolf",
            "fruit": "apple pear plum melon grape cherry lemon",
            "vehicle": "car bus truck train van scooter tram",
        }
    ).to_csv("train.csv", index=False)
    sentences({"animal": "tiger goat", "fruit": "banana mango", "vehicle": "bicycle taxi"}).to_csv(
        "new.csv", index=False
    )
    encoded, vectors = [], encoder._Network.vectors
    monkeypatch.setattr(
        encoder._Network,
        "vectors",
        lambda self, texts, recipe: encoded.extend(texts) or vectors(self, texts, recipe),
    )
    with monkeypatch.context() as stopped:
        stopped.setattr(
            "codesearch.api.runs.optimize.run_planned",
            lambda *_: (_ for _ in ()).throw(KeyboardInterrupt),
        )
        cli(f"optimize --data train.csv --test new.csv --encoder {MODEL} --out run", status=130)
    record = json.loads(cli("optimize --out run --resume --json").stdout)
    assert len([text for text in encoded if " " in text]) == 84 + 24
    assert record["test_error"] < 0.15
    assert (len(record["encoder"]["revision"]), len(record["encoder"]["sha256"])) == (40, 64)
    assert not list(Path("run").glob("*.sqlite"))
    assert len(cli("predict --model run --data new.csv").stdout.split()) == 25


def test_a_changed_or_missing_encoder_is_refused(encoder_folder, tmp_path):
    X, y = tickets(60)
    codesearch.save(ECOCClassifier(encoder=str(encoder_folder)).fit(X, y), tmp_path)
    with (encoder_folder / "tokenizer.json").open("a") as stream:
        stream.write("\n")
    for message in ("files have changed", "is missing"):
        encoder._Network.load.cache_clear()
        with pytest.raises(InputError, match=message):
            codesearch.load(tmp_path).predict(X)
        (encoder_folder / "tokenizer.json").unlink(missing_ok=True)
    with pytest.raises(InputError, match="needs a column of text"):
        ECOCSearch(encoder=MODEL).fit(X[["amount"]], y)
