import io
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import precision_recall_fscore_support
from sklearn.naive_bayes import GaussianNB

from codesearch import DataWarning, ECOCClassifier, ECOCSearch, InputError, LinearSVM, load, save

QUICK = "optimize --learner linear --C 1 --code ovo"


@pytest.fixture
def table(cli, blobs):
    X, y = blobs(3, rows=40, spread=4)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(label=np.array(["x", "y", "z"])[y])
    frame.insert(0, "id", [f"{number:05}" for number in range(len(y))])
    frame.to_csv("rows.csv", index=False)
    return frame


def test_predictions_join_back_to_their_rows(cli, table, no_pictures):
    cli(f"{QUICK} --data rows.csv --out run")
    expected = load("run").predict(table).tolist()
    table.loc[5, list("abcd")] = np.nan
    table.to_csv("new.csv", index=False)

    def output(flags):
        text = cli(f"predict --model run --data new.csv {flags}").stdout
        return pd.read_csv(io.StringIO(text), dtype=str)

    joined, whole = output("--id id --top 1"), output("--all-columns")
    assert list(joined) == ["id", "label", "top1", "top1_probability"]
    assert joined["id"].tolist() == table["id"].tolist()
    assert joined["label"].tolist()[6:] == expected[6:]
    assert list(whole) == ["id", *"abcd", "input_label", "label"]
    assert whole["input_label"].tolist() == table["label"].tolist()
    assert "--id" in cli("predict --model run --data new.csv --id name", 2).stderr

    program = (
        "import sys; from codesearch.cli import main\n"
        "for words in (['predict', '--id', 'id'], ['explain', '--row', '1']):\n"
        "    main([*words, '--model', 'run', '--data', 'new.csv'], standalone_mode=False)\n"
        "assert not {'sklearn', 'deap', 'networkx', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_the_report_and_evaluate_describe_the_data(cli, table):
    table.loc[2, "label"] = None
    table.loc[40, "label"] = "x" if table.loc[40, "label"] != "x" else "y"
    table.to_csv("rows.csv", index=False)
    record = json.loads(cli(f"{QUICK} --data rows.csv --out run --json").stdout)
    assert record["suspects"][0]["row"] == 41
    page = Path("run/report.html").read_text("utf-8")
    places = map(page.index, ["mislabelled", "recall", "Left out", ">The code<", "coding matrix"])
    assert (places := list(places)) == sorted(places)

    figures = json.loads(cli("evaluate --model run --data rows.csv --json").stdout)["by_class"]
    known = table.dropna()
    expected = precision_recall_fscore_support(known["label"], load("run").predict(known))
    for key, values in zip(("precision", "recall"), expected, strict=False):
        assert [line[key] for line in figures] == pytest.approx(values)


def test_a_folder_of_parquet_parts_is_one_input(cli, table, no_pictures):
    Path("parts").mkdir()
    table[:60].to_parquet("parts/0.parquet")
    table[60:].to_parquet("parts/1.parquet")
    cli(line := f"{QUICK} --data parts --out run --resume")
    Path("parts/_SUCCESS").touch()
    assert "trained on this file" in cli("evaluate --model run --data parts").stderr
    table[61:].to_parquet("parts/1.parquet")
    assert "--data has other contents" in cli(line, 2).stderr


def test_a_table_fits_a_model_that_dropped_unused_sparse_features(cli, blobs):
    X, y = blobs(3, rows=10, spread=4)
    X = np.hstack([np.zeros((30, 1100)), X])
    model = ECOCClassifier(LinearSVM(), scale=True).fit(sparse.csr_array(X), y)
    save(model, "run")
    np.savetxt("rows.csv", np.column_stack([X, y]), "%g", ",")
    answers = cli("predict --model run --data rows.csv").stdout.split()[1:]
    assert list(map(int, answers)) == model.predict(X).tolist()


@pytest.mark.parametrize("model", [ECOCClassifier(LinearSVM()), ECOCSearch("linear", code="ovo")])
def test_python_warns_of_a_row_number(model, table):
    X = table.drop(columns="label").assign(id=np.arange(120))
    with pytest.warns(DataWarning, match="'id': it only counts"):
        assert model.fit(X, table["label"]).n_features_in_ == 5


@pytest.mark.parametrize("learner", ["linear", GaussianNB()])
def test_a_fitted_search_describes_itself(learner, blobs, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("codesearch.report.display._LOG_EVERY", 0)
    search = ECOCSearch(learner, max_evaluations=10, refit=False, verbose=True).fit(*blobs(3))
    assert "Searching" in capsys.readouterr().err
    assert f"{search.comparison_[0]['check_score']:.2%}" in search.summary()
    assert pickle.loads(pickle.dumps(search)).summary() == search.summary()
    if learner == "linear":
        save(search, tmp_path)
    else:
        search.report(tmp_path / "report.html")
    assert "ECOCSearch(" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="overwrite=True"):
        search.report(tmp_path / "report.html")
