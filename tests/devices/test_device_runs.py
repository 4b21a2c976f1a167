"""From a table to a header in integers, which the host's compiler runs."""

import json
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

import codesearch
from codesearch import ECOCSearch, InputError, load
from codesearch.exporting.exporter import raw_features
from codesearch.exporting.running import c_runner
from codesearch.training.device import method, shapes

SHAPES = {
    "cortex-m0": shapes.RBF,
    "cortex-m4": shapes.TWO_LAYERS,
    "avr": shapes.LAPLACIAN,
}
USE = """#include "model.h"
int use(const void *in, void *out) { return model_labels[model_predict(in, out)][0] + EXTRA; }
"""


@pytest.fixture(scope="module")
def models(table):
    """Their families differ, and one has weights of four bits, so all of the template runs."""
    found = {}
    for device, family in SHAPES.items():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(method, "_FIRST_SHAPES", [(family, 0.1)])
            patch.setattr(method, "_OTHER_SHARES", [])
            patch.setattr(method, "_STEPS", (600, 600))
            largest, n_bits = shapes.Room.largest, 4 if device == "cortex-m0" else 8
            patch.setattr(
                shapes.Room,
                "largest",
                lambda *own: largest(*own[:3], n_bits),  # noqa: B023
            )
            found[device] = ECOCSearch(device=device, max_size="3KB").fit(*table(700))
    return found


def header_of(model, folder):
    codesearch.export(model, folder / "model.h", overwrite=True)
    return (folder / "model.h").read_bytes()


@pytest.mark.parametrize("device", ["cortex-m0", "avr"])
def test_c_gives_pythons_integers_for_any_input(device, models, table, gcc, tmp_path):
    model, rng = models[device], np.random.default_rng(0)
    X, y = table(2000, 1)
    real = model.integer_features(X)
    wild = rng.choice([-32768, -32767, -1, 0, 1, 4, 32767], (2000, 4))
    rows = np.vstack([real, wild, rng.integers(-32768, 32768, (2000, 4))]).astype(np.int16)
    header = header_of(model, tmp_path)
    assert not re.search(rb"float|double|math\.h", header)
    assert b"/" not in re.sub(rb"(?s:/\*.*?\*/)|#include.*", b"", header)
    with c_runner(header, "model", [*gcc, "-mgeneral-regs-only"], is_integer=True) as run:
        classes, shares = run(rows)
    expected = model.predict_integers(rows)
    np.testing.assert_array_equal(classes, expected[0])
    np.testing.assert_array_equal(np.rint(255 * shares), expected[1])
    np.testing.assert_array_equal(model.classes_[classes[:2000]], model.predict(X))
    np.testing.assert_allclose(shares[:2000], model.predict_proba(X), atol=1e-6)
    assert np.mean(model.predict(X) != y) == pytest.approx(
        model.comparison_[0]["check_score"], abs=0.02
    )
    assert model.score(X, y) > 0.93


def test_the_header_and_python_give_the_same_scales(models, table, tmp_path):
    model, (X, _) = models["cortex-m0"], table(500, 1)
    header = header_of(model, tmp_path).decode()
    offsets, scales = (
        np.array(re.search(rf"MODEL_{name} {{(.*)}}", header)[1].split(","), float)
        for name in ("OFFSETS", "SCALES")
    )
    assert (offsets == model.feature_offsets_).all() and (scales == model.feature_scales_).all()
    assert scales[2] == 1 and offsets[3] > 100_000
    assert "0 for 'east', 1 for 'north'" in header
    by_hand = np.rint(
        (X.assign(site=X.site.map({"east": 0, "north": 1, "south": 2, "west": 3})) - offsets)
        * scales
    )
    assert (by_hand.fillna(-32768).to_numpy() == model.integer_features(X)).all()


def test_a_cortex_m4_takes_raw_floats(models, table, gcc, tmp_path):
    model, (X, _) = models["cortex-m4"], table(2000, 1)
    X.loc[:3, "pascal"], X.loc[4:6, "site"] = [1e30, -1e30, np.nan, 0], "unknown"
    with (
        c_runner(header_of(model, tmp_path), "model", gcc) as run,
        pytest.warns(codesearch.DataWarning),
    ):
        classes, shares = run(raw_features(model.model_.preprocessor, X))
        np.testing.assert_array_equal(classes, model.predict(X))
        np.testing.assert_allclose(shares, model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("kind", ["avr", "floats"])
def test_the_self_test_notices_a_fault_and_costs_nothing_unless_called(
    kind, models, table, gcc, tmp_path
):
    model = models.get(kind) or codesearch.ECOCClassifier(codesearch.LinearSVM(), scale=True).fit(
        *table(300)
    )
    header, sizes = header_of(model, tmp_path), []
    broken = b"sum += (int32_t)(int8_t)" if kind == "avr" else b"out[i] +="
    assert broken in header
    with (
        pytest.raises(InputError, match="fails its self test"),
        c_runner(
            header.replace(broken, broken.replace(b"+", b"-")), "model", is_integer=kind == "avr"
        ) as run,
    ):
        run(np.zeros((1, 4), np.int16 if kind == "avr" else np.float32))
    without = header[: header.index(b"static inline int model_self_test")] + b"#endif"
    for text, extra in ((header, "0"), (without, "0"), (header, "model_self_test()")):
        (tmp_path / "model.h").write_bytes(text)
        (tmp_path / "use.c").write_text(USE.replace("EXTRA", extra))
        subprocess.run(["gcc", "-Os", "-c", "use.c"], cwd=tmp_path, check=True)
        sizes.append((tmp_path / "use.o").stat().st_size)
    assert sizes[0] == sizes[1] < sizes[2]
    (tmp_path / "twice.cpp").write_text('#include "model.h"\n#include "model.h"\n')
    subprocess.run(
        ["g++", "-Wall", "-Wextra", "-Werror", "-c", "twice.cpp"], cwd=tmp_path, check=True
    )


@pytest.mark.parametrize("device", SHAPES)
def test_the_linked_flash_is_within_the_stated_one(device, models, tmp_path, monkeypatch):
    if not shutil.which("avr-gcc" if device == "avr" else "arm-none-eabi-gcc"):
        pytest.skip("it needs a cross compiler")
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from boards import added_flash

    stated = codesearch.export(models[device], tmp_path / "model.h")
    header = (tmp_path / "model.h").read_text("utf-8")
    ways = [(), ("-mfloat-abi=soft",)] if device == "cortex-m4" else [()]
    assert 0.9 * stated < max(added_flash(header, device, *flags) for flags in ways) <= stated


def test_without_a_floating_point_unit_the_header_gives_the_same_bits(models, gcc, tmp_path):
    codesearch.export(models["cortex-m4"], tmp_path / "model.h")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "model.h"\nint main(void) { float row[3];\n'
        'for (int b = 0; b < 256; b++) printf("%a\\n", model_share((uint8_t)b));\n'
        'while (fread(row, 4, 3, stdin)) printf("%d\\n", model_scaled(row[0], row + 1));\n}'
    )
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200_000, 3)) * 10 ** rng.uniform(-3, 5, (200_000, 3))
    rows[::3, 0] = rows[::3, 1] + (rng.integers(-999, 999, len(rows[::3])) + 0.5) / rows[::3, 2]
    rows[:6, 0], rows[:, 2] = [np.nan, np.inf, -np.inf, 0, 1e-42, 3e38], abs(rows[:, 2])
    outputs = []
    for flags in ([], ["-D__SOFTFP__"]):
        subprocess.run(["gcc", *flags, "main.c"], cwd=tmp_path, check=True)
        given = rows.astype(np.float32).tobytes()
        outputs.append(subprocess.check_output(tmp_path / "a.out", input=given).split())
    assert len(outputs[0]) == 200_256 and outputs[0] == outputs[1]


def test_a_model_for_a_device_is_stored_whole_and_makes_decisions(models, table, tmp_path):
    model, (X, y) = models["avr"], table(5000, 1)
    codesearch.save(model, tmp_path / "run")
    for copy in (load(tmp_path / "run"), pickle.loads(pickle.dumps(model))):
        assert header_of(copy, tmp_path) == header_of(model, tmp_path)
        np.testing.assert_array_equal(copy.predict_proba(X), model.predict_proba(X))
    is_right, is_accepted = model.predict(X) == y, model.predict_accepted(X, 0.97)
    assert is_right[is_accepted].mean() > 0.97 > is_right.mean()  # New rows are a sample too.
    assert model.unfamiliarity(X).mean() == pytest.approx(0.5, abs=0.12)
    assert model.unfamiliarity(X.assign(pascal=0)).min() > 0.99
    assert "site" in str(model.explain(X, 0))


def test_the_commands_keep_to_the_limit_and_say_what_it_takes(cli, table, gcc):
    X, y = table(150)
    X.assign(label=np.array(["ok", "worn", 'bad "x"'])[y]).to_csv("sensors.csv", index=False)
    start = "optimize --data sensors.csv --device cortex-m0"
    assert "within 16,384 bytes" in cli(f"{start} --dry-run").stdout
    assert re.search(r"takes \d+ bytes of flash", cli(f"{start} --max-size 300", 2).stderr)
    record = json.loads(cli(f"{start} --max-size 1KB --out run --json").stdout)
    assert record["size"] == record["device"]["flash"] <= 1024
    assert record["rows"]["check"] == 150
    assert "instructions for a row" in Path("run/report.html").read_text("utf-8")
    assert "bytes of RAM" in " ".join(cli("show run").stdout.split())
    said = cli("export --model run --format c --out model.h --check sensors.csv").stdout
    assert "150 of 150 rows (100.00%). Every probability is equal." in said
    tested = json.loads(cli("evaluate --model run --data sensors.csv --json").stdout)
    assert max(sorted(tested["baselines"]["errors"].values())[:3]) < 0.15
    assert "written as C" in cli("export --model run --out model.onnx", 2).stderr
    assert "taught as a whole" in cli("update --model run --data sensors.csv", 2).stderr


def test_what_a_device_cannot_follow_is_refused(blobs):
    X, y = blobs()
    for name, value in {
        "learner": "rbf",
        "costs": 1 - np.eye(5),
        "metric": "mae",
        "pareto": True,
    }.items():
        with pytest.raises(InputError, match=f"these settings: {name}"):
            ECOCSearch(device="avr", **{name: value}).fit(X, y)
    with pytest.raises(InputError, match="Did you mean 'cortex-m"):
        ECOCSearch(device="cortex-m3").fit(X, y)
    with pytest.raises(InputError, match="dense rows"):
        ECOCSearch(device="avr").fit(sparse.csr_matrix(X), y)
    with pytest.raises(InputError, match="at most 200 classes"):
        ECOCSearch(device="avr").fit(*blobs(201, 3))
    with pytest.raises(InputError, match="floating point"):
        codesearch.ECOCClassifier().fit(X, y).integer_features(X)
