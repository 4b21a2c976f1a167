import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from codesearch import ECOCSearch, design, load, save

pytestmark = pytest.mark.usefixtures("no_pictures")

TUNED = "optimize --data train.npz --evaluations 60"
QUICK = f"{TUNED} --C 2 --gamma 0.3"
LINEAR = f"{TUNED} --learner linear --C 1 --decoder loss-weighted --no-refit"


@pytest.mark.parametrize("learner", ["rbf", "linear", "poly", "hmlsvm"])
def test_optimize_predict_and_evaluate_agree_with_python(learner, cli, files):
    X, y, X_test, y_test = files
    line = f"optimize --data train.npz --evaluations 20 --learner {learner} --columns 7"
    refits = learner in ("rbf", "linear")
    line += " --no-refit" * (not refits)
    record = json.loads(cli(f"{line} --test test.npz --out run --json").stdout)
    cli("predict --model run --data test.npz --out labels.csv")
    figures = json.loads(cli("evaluate --model run --data test.npz --json").stdout)
    search = ECOCSearch(learner, n_columns=7, max_evaluations=20, refit=refits)
    expected = search.fit(X, y).predict(X_test)
    assert (
        pd.read_csv("labels.csv")["label"].tolist()
        == load("run").predict(X_test).tolist()
        == expected.tolist()
    )
    assert figures["error"] == record["test_error"] == np.mean(expected != y_test)
    assert (figures["n_columns"], figures["n_samples"]) == (7, 50)
    assert pd.read_csv("run/matrix.csv", index_col=0).index.tolist() == sorted(set(y))
    assert {"settings", "seed", "versions", "history"} <= json.loads(
        Path("run/result.json").read_text()
    ).keys()


def test_test_rows_change_no_choice(cli, files):
    cli(f"{TUNED} --out without")
    cli(f"{TUNED} --out with --test test.npz")
    assert Path("with/model.json").read_text() == Path("without/model.json").read_text()


def test_the_summary_names_its_rows_and_show_the_usual_codes(cli, files):
    assert "on 50 held-out rows" in cli(f"{QUICK} --out run").stdout
    text = " ".join(cli("show run").stdout.split())
    for words in (
        "50 check rows",
        "one-vs-one",
        "one-vs-all",
        "dense random",
        "sparse random",
        "δ",
    ):
        assert words in text
    assert "test error" not in text
    assert "no test error" in cli("evaluate --model run --data train.npz").stderr
    assert cli("show run").stdout.startswith("ant  ")


def test_the_recorded_command_repeats_the_run(cli, files):
    first = json.loads(cli(f"{LINEAR} --seed 3 --weights delta=0.2 --json").stdout)
    second = json.loads(cli(first["command"].removeprefix("codesearch ") + " --json").stdout)
    assert first["run"] != second["run"]
    assert first["comparison"] == second["comparison"]


def test_a_model_saved_in_python_serves_the_command(cli, files):
    X, y, X_test, _ = files
    search = ECOCSearch("linear", C=1, code="dense").fit(X, y)
    save(search, "model")
    np.save("new.npy", X_test)
    cli("predict --model model --data new.npy --proba --top 2 --out p.csv")
    table = pd.read_csv("p.csv")
    assert table["label"].tolist() == table["top1"].tolist() == search.predict(X_test).tolist()
    np.testing.assert_allclose(table.iloc[:, 5:], search.predict_proba(X_test))
    np.testing.assert_allclose(
        table["top2_probability"], np.sort(search.predict_proba(X_test))[:, -2]
    )


def test_results_are_replaced_only_with_force(cli, files):
    cli(f"{LINEAR} --out run --pareto")
    before = Path("run/model.json").read_text()
    assert "--force" in cli(f"{QUICK} --out run", status=2).stderr
    cli("optimize --data missing.npz --out run --force", status=2)
    assert Path("run/model.json").read_text() == before
    cli(f"{QUICK} --out run --force")
    assert Path("run/model.json").read_text() != before
    assert not Path("run/front").exists()
    assert "--force" in cli("predict --model run --data test.npz --out test.npz", status=2).stderr


def test_pick_takes_a_model_from_the_front(cli, files):
    line = f"{TUNED} --learner auto --C 2 --views none --decoder loss-weighted --no-refit"
    front = json.loads(cli(f"{line} --pareto --out run --json").stdout)["front"]
    for number, point in enumerate(front, 1):
        figures = json.loads(
            cli(f"evaluate --model run --data test.npz --pick {number} --json").stdout
        )
        assert (figures["cost"], figures["n_columns"]) == (point["cost"], point["n_columns"])
    assert (
        f"--pick 1 to {len(front)}"
        in cli("predict --model run --data test.npz --pick 99", 2).stderr
    )


def test_a_table_with_text_gaps_and_an_id(cli, files):
    X, y, *_ = files
    table = pd.DataFrame(X, columns=list("abcd")).assign(
        id=range(1, 151), site=["n", "s", "w"] * 50, species=y
    )
    table.loc[3, "a"] = None
    table.to_csv("data.csv", index=False, sep=";", decimal=",")
    assert "id" in cli("optimize --data data.csv --C 2 --evaluations 30 --out run").stderr
    table.assign(site="never seen").drop(columns="species").iloc[:, ::-1].to_csv(
        "new.csv", index=False
    )
    answers = cli("predict --model run --data new.csv").stdout.split()[1:]
    assert np.mean(np.array(answers) == y) > 0.7


def test_costs_and_class_weights_are_matched_by_name(cli, files):
    names = ["eel", "dog", "cat", "bee", "ant"]
    pd.DataFrame((1 - np.eye(5)) * [[9], [1], [1], [1], [1]], names, names).to_csv("costs.csv")
    cli(f"{QUICK} --costs costs.csv --class-weight bee=3 --out run")
    assert load("run").costs[4].tolist() == [9, 9, 9, 9, 0]
    assert load("run").class_weight == {"bee": 3}
    assert "mean cost" in cli("evaluate --model run --data test.npz").stdout


def test_a_failing_objective_gives_its_line_and_saves_the_best_so_far(cli, files):
    Path("own.py").write_text(
        "calls = []\ndef objective(c):\n    calls.append(1)\n    print('chatter')\n"
        "    return 1 / (20 - len(calls))\n"
    )
    result = cli(f"{QUICK} --objective own.py --out run --json", status=2)
    assert "ZeroDivisionError at own.py, line 5" in result.stderr
    assert json.loads(result.stdout)["status"] == "objective failed"
    assert len(load("run").predict(files[2])) == 50


X9, Y9 = np.arange(18.0).reshape(9, 2), np.arange(9) % 3


@pytest.mark.parametrize(
    ("arrays", "flags", "cause"),
    [
        (None, "", "bad.npz"),
        ({"X": X9}, "", "label"),
        ({"X": X9, "y": Y9[:8]}, "", "8"),
        ({"X": X9, "y": 0 * Y9}, "", "one class"),
        ({"X": np.where(X9 == 3, np.inf, X9), "y": Y9}, "", "infinity"),
        ({"X": X9, "y": np.arange(9) / 7}, "", "continuous"),
        ({"X": X9, "y": Y9}, "--columns 1", "at least 2"),
        ({"X": X9, "y": Y9}, "--columns 7", "6 at most"),
        ({"X": X9, "y": Y9}, "--C nan", "C is nan"),
        ({"X": X9, "y": Y9}, "--learner linear --gamma 1", "does not apply"),
        ({"X": X9, "y": Y9}, "--objective stabilty", "Did you mean 'stability'"),
        ({"X": X9, "y": Y9}, "--weights detla=1", "Did you mean 'delta'"),
        ({"X": X9, "y": Y9}, "--class-weight 7=2", "no class"),
        ({"X": X9, "y": Y9}, "--memory lots", "500MB"),
        ({"X": X9, "y": Y9}, "--seed -1", "0 or more"),
        ({"X": X9, "y": Y9}, "--test train.npz", "features"),
        ({"X": X9, "y": Y9}, "--out train.npz/run", "Cannot write"),
    ],
)
def test_bad_input_gives_one_message_and_leaves_nothing(arrays, flags, cause, cli, files):
    if arrays is not None:
        np.savez("bad.npz", **arrays)
    result = cli(f"optimize --data bad.npz {flags}", status=2)
    assert result.stderr.count("Error:") == 1
    assert cause in result.stderr
    assert not result.stdout
    assert not list(Path().glob("run*"))


def test_predict_names_a_wrong_width_and_a_missing_model(cli, files):
    cli(f"{QUICK} --out run")
    np.savez("wide.npz", X=np.zeros((3, 9)))
    assert "9 features" in cli("predict --model run --data wide.npz --out x.csv", 2).stderr
    assert not Path("x.csv").exists()
    assert "no model in nowhere" in cli("predict --model nowhere --data test.npz", 2).stderr


def test_score_reads_named_and_unnamed_matrix_files(cli, files):
    def score(matrix):
        return json.loads(
            cli(
                f"score --data train.npz --matrix {matrix} --C 2 --gamma 0.3 --no-scale --json"
            ).stdout
        )

    np.savetxt("plain.csv", design("ovo", 5), "%d", ",")
    pd.DataFrame(design("ovo", 5), ["ant", "bee", "cat", "dog", "eel"])[::-1].to_csv("named.csv")
    terms = score("ovo")
    assert terms == score("plain.csv") == score("named.csv")
    assert (terms["min_distance"], terms["min_distance_half"]) == (1, 5.5)
    assert terms["delta"] == pytest.approx(2 * 2 * 10 * terms["delta_normalized"])
    assert "stand-in" in cli("score --data train.npz --matrix ova --learner hmlsvm").stdout


def test_tune_picks_the_lowest_sum_and_draws_it(cli, files):
    result = json.loads(
        cli("tune --data train.npz --sigma 0.1,2,50 --C 10 --cv --plot t.png --json").stdout
    )
    assert (result["sigma"], result["gamma"], result["by_cv"]["sigma"] > 0.1) == (2, 0.25, True)
    assert result["settings"][0]["delta_normalized"] == 1
    assert Path("t.png").read_bytes().startswith(b"\x89PNG")
    assert "Stability picks σ" in cli("tune --data train.npz").stdout


def test_design_reaches_the_bound(cli):
    result = json.loads(cli("design --classes 12 --columns 11 --json").stdout)
    assert (result["min_distance"], result["plotkin_bound"], np.shape(result["matrix"])) == (
        6,
        6,
        (12, 11),
    )
    assert "at least 7" in cli("design --classes 100 --columns 6", 2).stderr


@pytest.mark.parametrize(
    "arguments", ["--help", "optimize --help", "optimize", "optimize --learner x"]
)
def test_help_and_usage_errors_import_no_numpy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "codesearch", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert "Usage:" in result.stdout + result.stderr
    assert "numpy" not in result.stderr


def test_a_dry_run_prints_the_plan_that_the_run_then_records(cli, files, no_pictures):
    line = "optimize --data train.npz --max-columns 8 --time 60 --out run"
    text = " ".join(cli(f"{line} --dry-run").stdout.split())
    assert "150 different rows, 4 features, 5 classes" in text and "Learner: kernel." in text
    plan = json.loads(cli(f"{line} --dry-run --json").stdout)["plan"]
    assert not Path("run").exists()
    record = json.loads(cli(f"{line} --json").stdout)
    assert record["plan"] == plan == json.loads(Path("run/result.json").read_text())["plan"]
    (learner,) = plan["learners"]
    assert {one["code"] for one in record["comparison"]} == {"searched", *learner["rivals"]}
    assert record["rows"]["sample"] == plan["rows"]["sample"]
