"""The header as a C programmer meets it, the command, and what is refused."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier

import codesearch
from codesearch import ECOCClassifier, InputError, KernelSVM, LinearSVM
from codesearch.exporting import program
from codesearch.exporting.exporter import raw_features
from codesearch.model.dense.rounding import feature_bytes, row_bytes

NAMES = ['"; */ #error', "/* ??/", "back\\", "line\nbreak", "猫\u202e%s{{"]


def build(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.fixture
def fitted(blobs):
    return ECOCClassifier(LinearSVM(), "ova").fit(*blobs())


@pytest.mark.parametrize("compiler", ["gcc -std=c99", "g++ -x c++"])
def test_names_stay_text_in_a_header_that_two_files_include(compiler, gcc, blobs, cli):
    X, y = blobs(n_features=5, spread=5)
    classifier = ECOCClassifier(code="ova").fit(pd.DataFrame(X, columns=NAMES), np.array(NAMES)[y])
    codesearch.export(classifier, "pet.h", name="pet", with_training_rows=True)
    codesearch.export(classifier, "small.h", name="small", int8=True, with_training_rows=True)
    Path("other.c").write_text(
        '#include "pet.h"\nint other(const float *x) { return pet_predict(x, 0); }\n'
    )
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "pet.h"\n#include "pet.h"\n#include "small.h"\n'
        "int other(const float *x);\nint main(void) {\n"
        f"  float x[PET_N_FEATURES] = {{{', '.join(f'{value}f' for value in X[0])}}};\n"
        '  for (int i = 0; i < PET_N_CLASSES; i++) printf("%s|", pet_labels[i]);\n'
        '  printf("%d|%d", other(x), small_predict(x, 0));\n'
        "  x[0] = INFINITY; x[1] = -3e38f; x[2] = NAN;\n"
        "  return pet_predict(x, 0) >= PET_N_CLASSES;\n}\n"
    )
    build(*compiler.split(), "-O1", *gcc, "main.c", "other.c", "-o", "main", "-lm")
    answer = str(sorted(NAMES).index(NAMES[y[0]]))
    assert build("./main").split("|") == [*sorted(NAMES), answer, answer]
    assert re.findall("#include (.*)", Path("pet.h").read_text("utf-8")) == [
        "<math.h>",
        "<stdint.h>",
    ]


@pytest.mark.parametrize("int8", [False, True])
def test_the_stated_size_and_stack_are_the_compilers(int8, gcc, blobs, cli):
    classifier = ECOCClassifier(KernelSVM(), scale=True).fit(*blobs(rows=80, n_features=12))
    size = codesearch.export(classifier, "model.h", int8=int8, with_training_rows=True)
    Path("use.c").write_text(
        '#include "model.h"\n'
        "const char *use(const float *x, float *p) { return model_labels[model_predict(x, p)]; }\n"
    )
    build("gcc", "-Os", "-fstack-usage", "-c", "use.c")
    symbols = [line.split() for line in build("nm", "-S", "use.o").splitlines() if "model_" in line]
    assert size == pytest.approx(
        sum(int(one[1], 16) for one in symbols if one[2] in "rd"), rel=0.02
    )
    header = Path("model.h").read_text("utf-8")
    assert f"{size} bytes" in header
    stated = int(re.search(r"Stack: about (\d+)", header)[1])
    assert int(Path("use.su").read_text().split()[-2]) < 1.25 * stated


def test_the_exponential_has_single_precision(fitted, gcc, cli):
    codesearch.export(fitted, "model.h")
    Path("main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) {\n'
        '  for (int i = 0; i <= 3840; i++) printf("%.9g ", (double)model_half_to((float)i / 64));\n'
        "  return 0;\n}\n"
    )
    build("gcc", *gcc, "main.c", "-o", "main", "-lm")
    found = np.array(build("./main").split(), float)
    np.testing.assert_allclose(found, 0.5 ** (np.arange(3841) / 64), rtol=2e-7)


@pytest.mark.parametrize("out", ["model.h", "model.onnx"])
def test_the_command_checks_its_file(out, gcc, files, cli, monkeypatch):
    pytest.importorskip("onnxruntime")
    codesearch.save(ECOCClassifier(scale=True).fit(*files[:2]), "run")
    line = f"export --model run --out {out} --with-training-rows"
    assert "missing.npz" in cli(f"{line} --check missing.npz", 2).output
    line += " --check test.npz"
    figures = json.loads(cli(f"{line} --json").stdout)
    assert figures["check"]["same_labels"] == figures["check"]["n_rows"] == 50
    assert figures["check"]["largest_probability_difference"] < 1e-3
    assert "--force" in cli(line, 2).output
    assert "same int8 weights" in cli(f"{line} --force --int8").output
    # The check must notice a model that answers otherwise.
    monkeypatch.setattr(
        "codesearch.exporting.exporter.raw_features", lambda *given: -raw_features(*given)
    )
    assert json.loads(cli(f"{line} --force --json").stdout)["check"]["same_labels"] < 25


def test_a_missing_compiler_is_named(fitted, files, cli, monkeypatch):
    codesearch.save(fitted, "run")
    monkeypatch.setenv("CC", "no-such-compiler")
    assert "C compiler" in cli("export --model run --out m.h --check test.npz", 2).output


def test_what_cannot_be_exported_is_refused_with_the_reason(fitted, blobs, tmp_path, monkeypatch):
    X, y = blobs()

    def refused(model, reason, path="model.h", **options):
        with pytest.raises(InputError, match=reason):
            codesearch.export(model, tmp_path / path, **options)
        assert not list(tmp_path.iterdir())

    refused(ECOCClassifier(DecisionTreeClassifier()).fit(X, y), "another library", int8=True)
    with pytest.raises(InputError, match="cannot be rounded"):
        codesearch.ECOCSearch(DecisionTreeClassifier(), int8=True).fit(X, y)
    refused(ECOCClassifier(KernelSVM(kernel="precomputed")).fit(X @ X.T, y), "precomputed")
    for unit in (1e-60, 1e60):
        refused(
            ECOCClassifier(scale=True).fit(X * unit, y), "single precision", with_training_rows=True
        )
    refused(ECOCClassifier(), "Pass a fitted")
    refused(fitted, "letter first", name="2 x")
    refused(fitted, "unclear", "model.txt")
    monkeypatch.setattr(program, "MAX_EXPORTED_BYTES", 100)
    refused(fitted, "--max-size")
    for own in ({"decoder": lambda matrix, f: -f @ matrix.T}, {"loss": lambda u: -u}):
        refused(ECOCClassifier(**own).fit(X, y), "your own Python code")
        with pytest.raises(InputError, match="has no size"):
            codesearch.ECOCSearch(max_size="4KB", **own).fit(X, y)


def test_a_file_is_replaced_only_when_asked(fitted, tmp_path):
    (path := tmp_path / "model.h").write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        codesearch.export(fitted, path)
    assert path.read_text() == "mine"
    codesearch.export(fitted, path, overwrite=True)
    assert "model_predict" in path.read_text("utf-8")


@settings(derandomize=True, deadline=None, database=None, max_examples=30)
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(1, 6), st.integers(-8, 8))
def test_rounding_is_within_half_a_step_and_stays_put(seed, n_rows, n_columns, power):
    table = np.random.default_rng(seed).normal(size=(n_rows, n_columns)) * 10.0**power
    steps, scales = row_bytes(table)
    assert (np.abs(steps * scales[:, None] - table) <= 0.5001 * scales[:, None]).all()
    np.testing.assert_array_equal(row_bytes(steps * scales[:, None])[0], steps)
    steps, scales, middles = feature_bytes(table)
    assert (np.abs(middles + steps * scales - table) <= 0.5001 * scales).all()
    np.testing.assert_array_equal(feature_bytes(middles + steps * scales)[0], steps)
