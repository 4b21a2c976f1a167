"""Python, C and ONNX take the same text for the same category, and bound numbers alike."""

import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from codesearch import ECOCClassifier, ECOCSearch, LinearSVM
from codesearch.data.preprocessing.categories import category_places
from codesearch.exporting.c_header import _string, c_header
from codesearch.exporting.onnx_model import onnx_bytes
from codesearch.exporting.program import Program
from codesearch.exporting.running import c_compiler

MEANINGS = {
    "North": ["north", "NORTH", "  North\t", "\xa0nOrth\xa0"],
    "101": ["101.0", " 101.", "101.000"],
    "1.0": ["1", "1.00"],
    "-2.50": ["-2.5", "-2.500"],
    "True": ["TRUE", "true "],
    "Köln": ["KÖLN", "ko\u0308ln"],
    "Οδός": ["ΟΔΌΣ"],
    "a.b (c)": ["A.B (C)"],
    "Polish": [" Polish"],
    "polish": ["polish "],
    "x": [],
    "x ": [],
    None: [
        "POLISH",
        "1010",
        "10",
        "101.01",
        "2.5",
        "Koln",
        "aXb (c)",
        "nor th",
        "",
        " ",
        " x",
        ".",
    ],
}
CATEGORIES = sorted(filter(None, MEANINGS))
TEXTS = CATEGORIES + [text for texts in MEANINGS.values() for text in texts]
PLACES = [
    *range(len(CATEGORIES)),
    *(CATEGORIES.index(name) if name else -1 for name, own in MEANINGS.items() for _ in own),
]


@pytest.fixture(scope="module")
def model():
    table = pd.DataFrame({"same": "always", "kind": CATEGORIES * 5})
    return ECOCClassifier(LinearSVM(), "ova").fit(table, table["kind"]).model_


def test_python():
    assert np.maximum(category_places(pd.Series(TEXTS), CATEGORIES), -1).tolist() == PLACES
    typed = pd.Series([101.0, 1, -2.5, None, "South", " "], dtype=object)
    expected = [*map(CATEGORIES.index, ["101", "1.0", "-2.50"]), -1, -2, -1]
    assert category_places(typed, CATEGORIES).tolist() == expected


def test_c(model, gcc, tmp_path):
    (tmp_path / "model.h").write_text(c_header(Program.of(model), "m"), "utf-8")
    calls = "".join(
        f'printf("%d ", (int)m_category(1, {text}));' for text in [*map(_string, TEXTS), "0"]
    )
    main = f'#include <stdio.h>\n#include "model.h"\nint main(void) {{ {calls} return 0; }}\n'
    (tmp_path / "main.c").write_text(main)
    subprocess.run(["gcc", "-std=c99", *gcc, "main.c", "-lm"], cwd=tmp_path, check=True)
    assert list(map(int, subprocess.check_output(tmp_path / "a.out").split())) == [*PLACES, -1]


def test_onnx(model):
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(onnx_bytes(Program.of(model), "m"))
    table = pd.DataFrame({"same": "changed", "kind": [*TEXTS, None, np.nan, 101.0]}, dtype=object)
    _, found = session.run(None, {name: table[[name]].to_numpy() for name in table})
    expected = model.table(table, lambda answers: answers.probabilities)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::codesearch.DataWarning")
@pytest.mark.parametrize("form", ["array", "table", "sparse"])
def test_far_values_gaps_constants_and_unused_columns(form, blobs, assert_agrees):
    X, y = blobs(rows=60)
    X[np.flatnonzero(y == 0)[:8], 0] += 300
    X[np.flatnonzero(y == 1)[:8], 0] -= 900
    X = np.c_[np.arange(300), X, np.where(y % 2, 1, np.nan), np.full(300, 110)]
    new = np.tile(X[::5], (4, 1))
    rng = np.random.default_rng(0)
    new[np.arange(240), rng.integers(7, size=240)] = rng.choice([-9999, -40, 0, 7, 150, 65535], 240)
    make = {
        "array": np.asarray,
        "table": lambda rows: pd.DataFrame(rows).assign(side=np.where(rows[:, 2] > 0, "l", "r")),
        "sparse": sparse.csr_array,
    }[form]
    model = ECOCSearch("linear", code="ova", C=1, refit=False).fit(make(X), y).model_
    assert model.preprocessor.ignored == [0] and len(model.preprocessor.bounds.ramps)
    assert_agrees(model, make(new))


@pytest.mark.parametrize(
    ("given", "command"),
    [
        (r"C:\mingw\gcc.exe -m64", [r"C:\mingw\gcc.exe", "-m64"]),
        (r'"C:\Program Files\gcc.exe" -m64', [r"C:\Program Files\gcc.exe", "-m64"]),
        (r"C:\Program Files\gcc.exe", [r"C:\Program Files\gcc.exe"]),
    ],
)
def test_a_windows_path_in_cc_keeps_its_backslashes(given, command, monkeypatch):
    monkeypatch.setenv("CC", given)
    monkeypatch.setattr("shutil.which", lambda name: name.endswith("gcc.exe"))
    monkeypatch.setattr("sys.platform", "win32")
    assert c_compiler() == command
