"""Ordinary tables and no flags: the reported error covers the truth, and new rows are met well."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from codesearch import DataWarning, ECOCSearch, InputError, load

pytestmark = pytest.mark.usefixtures("no_pictures")
N = 240


def rows_of(y, noise, strength=1.0):
    table = pd.DataFrame(strength * np.eye(4, noise.shape[1])[y % 4] + noise).add_prefix("x")
    return table.assign(label=np.array(list("abcdef"))[y])


def plain_rows(strength=4.0):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=2 * N)
    return rows_of(y, rng.normal(size=(2 * N, 4)), strength), y


def run(cli, table, flags=""):
    table[:N].to_csv("train.csv", index=False)
    table[N:].to_csv("new.csv", index=False)
    return json.loads(cli(f"optimize --data train.csv --out run --json {flags}").stdout)


def error_on(cli, path="new.csv"):
    return json.loads(cli(f"evaluate --model run --data {path} --json").stdout)["error"]


def recording():
    rng = np.random.default_rng(0)
    drift = lfilter([0.4], [1, -0.95], rng.normal(size=(8 * N, 8)), axis=0)
    return rows_of(np.arange(8 * N) // 12 % 4, drift, 2.5)


def patients():
    rng = np.random.default_rng(0)
    who = np.r_[rng.permutation(N), N : 8 * N] // 6
    noise = rng.normal(size=(8 * N, 8))[who] + 0.1 * rng.normal(size=(8 * N, 8))
    return rows_of(who % 4, noise, 2).assign(animal=[f"cow {number}" for number in who])


@pytest.mark.parametrize(("make", "word"), [(recording, "stretches"), (patients, "'animal'")])
def test_rows_that_belong_together_are_held_out_together(make, word, cli):
    record, error = run(cli, table := make()), error_on(cli)
    line = record["comparison"][0]
    assert abs(error - line["check_score"]) < 2 * line["check_score_se"]
    assert word in record["grouping"] and word in " ".join(cli("show run").stdout.split())

    independent = run(cli, table, "--groups none --force")
    assert independent["grouping"] is None
    assert independent["comparison"][0]["check_score"] < error / 2


@pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
@pytest.mark.parametrize("make", [recording, patients])
def test_python_does_the_same(make):
    X = make()[:N]
    y = X.pop("label")
    search = ECOCSearch().fit(X, y)
    assert (
        "held out" in " ".join(search.summary().split())
        and search.comparison_[0]["check_score"] > 0.3
    )
    assert search.fit(X, y, groups="none").comparison_[0]["check_score"] < 0.2


def test_compare_holds_them_out_together_too(cli, forked_workers):
    patients()[:N].to_csv("train.csv", index=False)
    cli("compare --data train.csv --methods ova,random-forest --folds 3 --repeats 1 --out out")
    scores = [json.loads(path.read_text())["score"] for path in Path("out").rglob("score.json")]
    assert len(scores) == 6 and min(scores) > 0.25


def test_a_clock_changes_nothing_and_need_not_be_given_again(cli):
    table, _ = plain_rows(1.5)
    table = pd.concat([table[:N].sort_values("label"), table[N:]])
    without = run(cli, table)["comparison"][0]["check_score"], error_on(cli)
    record = run(cli, table.assign(km=np.arange(2 * N) * 11.3), "--force")
    assert (record["comparison"][0]["check_score"], error_on(cli)) == without

    X, y = table.drop(columns="label"), table["label"]
    with pytest.warns(DataWarning, match="Left out 'km': it only counts time"):
        search = ECOCSearch().fit(X[:N].assign(km=np.arange(N) * 11.3), y[:N])
    assert 1 - search.score(X[N:], y[N:]) == pytest.approx(without[1], abs=0.03)
    assert search.feature_importances_[-1] == 0


def test_a_clock_in_an_array_is_ignored_unless_kept(cli):
    table, y = plain_rows(1.5)
    np.savez("rows.npz", X=np.c_[np.arange(2 * N), table.iloc[np.argsort(y), :4]], y=np.sort(y))
    line = "optimize --data rows.npz --code ova --out run --force --json"
    records = [json.loads(cli(f"{line} {flag}").stdout) for flag in ("", "--keep 1")]
    ignored, kept = (record["comparison"][0]["check_score"] for record in records)
    assert kept < 0.1 < 0.2 < ignored and "Left out feature 1" in records[0]["notes"][0]
    assert "from 1 to 5" in cli(f"{line} --keep clock", 2).stderr


def test_ticks_spikes_and_a_measurement_called_no_are_learned(cli):
    rng = np.random.default_rng(0)
    y = np.r_[np.tile([4, 5], N // 30), rng.integers(4, size=N - N // 15)]
    y = np.r_[rng.permutation(y), rng.permutation(y)]
    table = rows_of(y, rng.normal(size=(2 * N, 3)), 0)
    table["x0"] += np.select([y == 4, y == 5], [300, 600])
    table["NO"] = (80 + 60 * (y % 4 // 2) + rng.normal(0, 6, 2 * N)).round()
    run(cli, table.assign(urgent=np.where((y == 1) | (y == 3), 1, np.nan)))
    assert error_on(cli) < 0.01


def test_odd_cells_in_new_rows_are_missing_ones_and_are_counted(cli):
    table, y = plain_rows()
    table = table.assign(firmware=110, site="main", region=np.array(["North", "101"])[y % 2])
    run(cli, table)

    def answers(**cells):
        table[N:].assign(**cells).to_csv("changed.csv", index=False)
        return cli("predict --model run --data changed.csv --proba")

    plain, every = answers(), np.arange(N) % 4 == 1
    assert "rows had" not in plain.stderr
    assert answers(firmware=240, site="annex").stdout == plain.stdout
    respelt = answers(region=np.array([" NORTH", "101.0"])[y[N:] % 2])
    assert respelt.stdout == plain.stdout and "rows had" not in respelt.stderr

    far, gap = (answers(x2=table["x2"][N:].mask(every, value)) for value in (-9999, np.nan))
    assert far.stdout == gap.stdout
    assert "60 of 240 rows had a number far" in far.stderr
    assert "60 in 'x2'. The first is row 2." in " ".join(far.stderr.split())
    unseen = answers(region=table["region"][N:].mask(every, "South"))
    assert "60 in 'region' (such as 'South')" in " ".join(unseen.stderr.split())


def test_python_warns_of_them():
    table, y = plain_rows()
    search = ECOCSearch(code="ova").fit(X := table.drop(columns="label"), y)
    with pytest.warns(DataWarning, match="1 of 3 rows had a number far .* 1 in 'x1'"):
        search.predict(X[:3].assign(x1=[0, 65535, 0]))


def test_kept_free_text_does_no_harm(cli):
    table, _ = plain_rows(2)
    run(cli, table)
    without, table = error_on(cli), table.assign(words=[f"call {n // 1.1}" for n in range(2 * N)])
    run(cli, table, "--keep words --force")
    assert error_on(cli) == pytest.approx(without, abs=0.02)
    pd.DataFrame({"code": [f"A{n}" for n in range(N)], "label": table["label"][:N]}).to_csv(
        "codes.csv", index=False
    )
    assert "'code'" in cli("optimize --data codes.csv --out other", 2).stderr


def test_a_closing_total_gets_no_label_unless_it_is_a_category(cli):
    table, y = plain_rows()
    table.insert(0, "brand", np.array(["Shell", "Total"])[y % 2])
    run(cli, table, "--code ova")
    rows = table[y % 2 == 0][:7]
    for last, n_answers in (("Sum", 7), ("Total", 8)):
        pd.concat([rows, rows[:1].assign(brand=last)]).to_csv("closed.csv", index=False)
        for flag in ("", "--all-columns"):
            result = cli(f"predict --model run --data closed.csv {flag}")
            assert len(result.stdout.splitlines()) == 1 + n_answers
            assert ("as a summary" in result.stderr) == (last == "Sum")


def test_a_search_starts_from_a_run_folder(cli, tmp_path):
    table, _ = plain_rows()
    run(cli, table, "--code dense --learner linear")
    X, y = table.drop(columns="label"), table["label"]
    for start in ("run", tmp_path / "run" / "matrix.csv"):
        search = ECOCSearch("rbf", start_from=start, max_evaluations=1).fit(X, y)
        assert search.searched_matrix_.shape == load("run").code_matrix_.shape
    with pytest.raises(InputError, match="nowhere"):
        ECOCSearch(start_from="nowhere").fit(X, y)
