import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from codesearch import load, run_batch

pytestmark = pytest.mark.usefixtures("no_pictures", "forked_workers")

DEFAULTS = '[defaults]\nevaluations = 30\nlearner = "linear"\nC = 1\nno-refit = true\n'
DEFAULTS += 'decoder = "loss-weighted"\n'
GRID = DEFAULTS + '[grid]\ndata = ["t*.npz"]\nseed = [0, 1]\n'


def test_the_grid_runs_in_shards_and_is_skipped_when_finished(cli, files):
    Path("jobs.toml").write_text(GRID + '[[job]]\ndata = "train.npz"\nmax-columns = 3\n')
    assert len(cli("batch jobs.toml --dry-run").stdout.splitlines()) == 5
    cli("batch jobs.toml --out out --shard 2/2 --jobs 1")
    assert pd.read_csv("out/summary.csv")["status"].tolist() == ["pending", "done"] * 2 + [
        "pending"
    ]
    stamps = {path: path.stat().st_mtime_ns for path in Path("out").glob("*/result.json")}
    cli("batch jobs.toml --out out --jobs 2")
    assert stamps == {path: path.stat().st_mtime_ns for path in stamps}

    summary, ranking = pd.read_csv("out/summary.csv"), pd.read_csv("out/ranking.csv")
    assert set(summary["status"]) == {"done"}
    assert (
        summary["n_columns"].iloc[-1]
        == load(Path("out", summary["job"].iloc[-1])).code_matrix_.shape[1]
        == 3
    )
    assert ranking["mean"][0] == pytest.approx(summary["check_score"][:2].mean())
    assert ranking["std"][0] == pytest.approx(summary["check_score"][:2].std())
    assert Path("out/index.html").read_text().count("/report.html") == 5
    line = "optimize --data train.npz --evaluations 30 --learner linear --C 1 --no-refit"
    alone = json.loads(cli(f"{line} --decoder loss-weighted --json").stdout)
    assert alone["comparison"][0]["check_score"] == pytest.approx(summary["check_score"][2])


def test_failures_are_recorded_and_the_rest_go_on(cli, files):
    faults = {
        "raises": "raise KeyError('oops')",
        "hangs": "import time; time.sleep(600)",
        "killed": "import os; os.kill(os.getpid(), 9)",
    }
    text = DEFAULTS + 'data = "=train.npz"\n'
    shutil.copy("train.npz", "=train.npz")
    for name, statement in faults.items():
        Path(f"{name}.py").write_text(f"def objective(candidate):\n    {statement}\n")
        text += f'[[job]]\nobjective = "{name}.py"\n' + "timeout = 2\n" * (name == "hangs")
    Path("jobs.toml").write_text(text + "[[job]]\nseed = 1\n")
    cli("batch jobs.toml --out out --jobs 2", status=1)
    summary = pd.read_csv("out/summary.csv")
    assert summary["status"].tolist() == ["failed"] * 3 + ["done"]
    for reason, words in zip(
        summary["reason"], ["raises.py, line 2", "time limit", "killed"], strict=False
    ):
        assert words in reason
    assert set(summary["data"]) == {"'=train.npz"}

    for name in faults:
        Path(f"{name}.py").write_text("def objective(candidate):\n    return candidate.n_columns\n")
    Path("jobs.toml").write_text(Path("jobs.toml").read_text().replace("timeout = 2\n", ""))
    assert {row["status"] for row in run_batch("jobs.toml", "out", n_jobs=1)} == {"done"}


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("evaluatoins = [5]", "Did you mean 'evaluations'"),
        ('learner = ["lineer"]', "Did you mean 'linear'"),
        ('columns = ["ten"]', "whole number"),
        ("columns = [0]", "1 or more"),
        ('[[job]]\ndata = "none*.csv"', "No file matches"),
        ('[[job]]\ndata = "train.npz"\nobjective = "none.py"', "no objective"),
        ('[[job]]\ndata = "train.npz"\nseed = [1, 2]', "belong in [grid]"),
        ("[[job]]\nseed = 1", "data or example"),
        ("[jobs]", "Did you mean 'job'"),
        ("metric = f1", "line 10"),
    ],
)
def test_the_whole_file_is_checked_before_any_job(extra, message, cli, files):
    Path("jobs.toml").write_text(GRID + extra)
    assert message in cli("batch jobs.toml --out out", status=2).stderr
    assert not Path("out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_paths_start_at_the_file_however_it_is_encoded(encoding, cli, files):
    Path("sub").mkdir()
    Path("sub/jobs.toml").write_text('[[job]]\r\ndata = "../train.npz"\r\n', encoding=encoding)
    assert "--data ../train.npz" in cli("batch sub/jobs.toml --dry-run").stdout
