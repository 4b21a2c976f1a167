"""`evaluate` knows the training rows by what they hold, not by their file."""

import base64
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from codesearch.api.runs.row_sketch import shared_part, sketch_of
from codesearch.files.reading import read_dataset

QUICK = "optimize --learner linear --code ova --C 1 --no-refit --out run"


@pytest.fixture
def table(blobs):
    X, y = blobs(3, rows=100)
    return pd.DataFrame(X, columns=list("abcd")).assign(site=["n", "s"] * 150, label=y)


def test_the_rows_are_known_in_any_format_and_order(tmp_path, table):
    table.to_csv(tmp_path / "t.csv", index=False)
    table[::-1].to_parquet(tmp_path / "t.parquet", index=False)
    table.sample(frac=1, random_state=0).to_excel(tmp_path / "t.xlsx", index=False)
    sketches = [sketch_of(data.X, data.y) for data in map(read_dataset, tmp_path.iterdir())]
    assert sketches[0] == sketches[1] == sketches[2]


def test_a_stored_sketch_keeps_its_meaning():
    X, y = np.array([[0, 0.1], [2, np.nan]]), np.array([1, 2])
    for rows in (X, sparse.csr_array(X), pd.DataFrame(X)):
        assert sketch_of(rows, y.astype(str))["digest"].startswith("349df46a3e17efd7")


@pytest.mark.parametrize("n_rows", [500, 50_000])
def test_a_part_of_the_rows_is_measured_but_no_one_row_is_proved(n_rows):
    X, y = np.random.default_rng(0).normal(size=(2 * n_rows, 3)), np.arange(2 * n_rows) % 3
    sketch = sketch_of(X[:n_rows], y[:n_rows])
    assert shared_part(sketch, X[:100], y[:100]) == 1
    assert shared_part(sketch, X, y) == pytest.approx(0.5, abs=0.06)
    assert shared_part(sketch, X[n_rows:], y[n_rows:]) == shared_part(sketch, X[:1], y[:1]) == 0
    bits = np.unpackbits(np.frombuffer(base64.b64decode(sketch["filter"]), np.uint8))
    assert bits.mean() > 0.2 and len(json.dumps(sketch)) < 6000


@pytest.mark.parametrize("n_features", [2, 6, 9, 14])
def test_rows_that_repeat_by_chance_are_new(n_features):
    for seed in range(20):
        X = np.random.default_rng(seed).integers(2, size=(900, n_features))
        y = X[:, 0] + X[:, 1]
        assert shared_part(sketch_of(X[:300], y[:300]), X[300:], y[300:]) == 0


def test_a_run_of_an_earlier_release_tells_the_sheets_apart(cli, table, no_pictures):
    with pd.ExcelWriter("book.xlsx") as book:
        table[:200].to_excel(book, sheet_name="train", index=False)
        table[200:].to_excel(book, sheet_name="test", index=False)
    cli(f"{QUICK} --data book.xlsx --sheet train")
    record = json.loads(Path("run/result.json").read_text())
    record.pop("row_sketch", None)
    Path("run/result.json").write_text(json.dumps(record))
    line = "evaluate --model run --data book.xlsx --sheet"
    assert "trained on" not in cli(f"{line} test").stderr
    assert "trained on this file's rows" in cli(f"{line} 1").stderr


def test_a_run_knows_its_rows_in_other_files(cli, table, no_pictures):
    table[:200].to_csv("train.csv", index=False)
    table[199::-1].to_excel("same.xlsx", index=False)
    table[200:].to_csv("new.csv", index=False)
    table.to_parquet("all.parquet")
    cli(f"{QUICK} --data train.csv")
    line = "evaluate --model run --data"
    assert "trained on this file's rows" in cli(f"{line} same.xlsx").stderr
    assert "trained on about" in cli(f"{line} all.parquet").stderr
    assert "trained on" not in cli(f"{line} new.csv").stderr
