import json
import pickle
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from codesearch import (
    ECOCClassifier,
    ECOCSearch,
    Evaluator,
    InputError,
    KernelSVM,
    LinearSVM,
    design,
    load,
    repair,
    run_batch,
    save,
)

EXAMPLE = Path(__file__).parents[2] / "examples/own_parts.py"
QUICK = "optimize --data train.npz --learner rbf --C 3 --gamma 0.2 --jobs 1"


def squared_distance(matrix, margins):
    return ((margins[:, None, :] - matrix) ** 2).sum(axis=2)


def hinge(u):
    return np.maximum(1 - u, 0) / 2


def broken(*arguments):
    return 1 / 0


def test_the_evaluator_agrees_with_a_classifier_trained_from_nothing(blobs):
    X, y = blobs()
    evaluator, rng = Evaluator(X, y, "rbf", C=3, gamma=0.2), np.random.default_rng(0)
    matrices = [design("sparse", 5, 12)]
    for _ in range(25):
        matrices.append(matrices[rng.integers(len(matrices))].copy())
        matrices[-1][rng.integers(5), rng.integers(12)] = rng.integers(-1, 2)
        matrices[-1] = repair(matrices[-1], random_state=rng)
    matrices.append(matrices[0][:, ::-1])
    candidates = evaluator.many(matrices)
    backwards = Evaluator(X, y, "rbf", C=3, gamma=0.2, n_jobs=2)
    for matrix, candidate in zip(matrices[::-1], candidates[::-1], strict=True):
        assert (np.abs(candidate.matrix) == np.abs(matrix)).all()
        assert evaluator.objective(candidate) == backwards.objective(backwards(matrix))
    model = ECOCClassifier(KernelSVM(3, gamma=0.2), candidates[20].matrix, scale=True).fit(X, y)
    assert candidates[20].training_error == pytest.approx(1 - model.score(X, y), abs=0.01)
    ours, theirs = np.sort(candidates[20].margins, axis=0), np.sort(model.column_margins(X), axis=0)
    np.testing.assert_allclose(ours, theirs, atol=0.06)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 1], [-1, 1], [0, 1]], "Column 2 .* lacks"),
        ([[1, -1, 1], [-1, 1, 1], [1, -1, -1]], "Columns 1 and 2 .* opposite"),
        ([[1, 1], [-1, 0], [0, -1]], "opposes the classes 1 and 2"),
        ([[1, 1], [-1, 0]], "2 rows, and there are 3"),
        ([[1, 1], [-1, 0], [np.nan, -1]], "Row 3, column 1"),
    ],
)
def test_the_evaluator_says_what_is_wrong_with_a_matrix(matrix, message, blobs):
    with pytest.raises(InputError, match=message):
        Evaluator(*blobs(3), "linear", C=1)(matrix)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(arrays("i1", st.tuples(st.integers(4, 8), st.integers(3, 12)), elements=st.integers(-1, 1)))
def test_repair_makes_any_matrix_valid_and_leaves_a_valid_one(assert_valid, matrix):
    assert_valid(mended := repair(matrix))
    assert mended.shape == matrix.shape
    assert (repair(mended, random_state=1) == mended).all()


def test_repair_keeps_good_columns_in_their_places():
    matrix = design("ovo", 4)
    spoilt = np.insert(matrix, 1, -matrix[:, 0], axis=1)
    assert (np.delete(repair(spoilt), 1, axis=1) == matrix).all()


@pytest.mark.parametrize(
    ("own", "named"),
    [
        ({"decoder": squared_distance}, {"decoder": "euclidean"}),
        ({"loss": hinge, "decoder": "learned"}, {"loss": "hinge", "decoder": "learned"}),
        ({"code": lambda X, y, rng: design("ova", y.max() + 1)}, {"code": "ova"}),
    ],
)
def test_own_parts_act_as_ours_do_and_are_saved_without_code(own, named, blobs, tmp_path):
    X, y = blobs()
    theirs = ECOCClassifier(LinearSVM(), **named).fit(X, y).predict_proba(X)
    model = ECOCClassifier(LinearSVM(), **own).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), theirs, atol=1e-3)
    save(model, tmp_path)
    parts = {kind: own[kind] for kind in ("decoder", "loss") if callable(own.get(kind))}
    assert (load(tmp_path, **parts).predict_proba(X) == model.predict_proba(X)).all()
    for kind in parts:
        with pytest.raises(InputError, match=f"never holds code.*--{kind} FILE.py"):
            load(tmp_path).predict(X)


def test_a_search_gives_its_decoder_to_every_rival(blobs):
    X, y = blobs()
    search = ECOCSearch("linear", C=1, decoder=squared_distance, max_evaluations=20).fit(X, y)
    assert {line["decoder"] for line in search.comparison_} == {"own"}
    assert search.best_estimator_.decoder is squared_distance
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


def test_only_decoders_that_use_a_given_loss_compete(blobs):
    search = ECOCSearch("linear", C=1, loss=hinge, max_evaluations=20).fit(*blobs())
    assert {line["decoder"] for line in search.comparison_} <= {"loss-weighted", "learned"}
    assert search.best_estimator_.loss is hinge


@pytest.mark.parametrize("kind", ["moves", "method", "decoder", "loss", "code"])
def test_a_part_that_raises_is_located(kind, blobs):
    search = ECOCSearch("linear", C=1, **{kind: [broken] if kind == "moves" else broken})
    line = broken.__code__.co_firstlineno + 1
    start = {"moves": "move", "code": "design"}.get(kind, kind)
    with pytest.raises(InputError, match=f"^The {start} raised ZeroDiv.*parts.py, line {line}"):
        search.fit(*blobs())


@pytest.mark.parametrize("kind", ["moves", "decoder", "loss", "code"])
def test_a_part_that_returns_nonsense_is_located(kind, blobs):
    def nothing(*arguments):
        return None

    search = ECOCSearch("linear", C=1, **{kind: [nothing] if kind == "moves" else nothing})
    with pytest.raises(InputError, match=r"test_own_parts.py, line \d+ returned"):
        search.fit(*blobs())


@pytest.mark.parametrize("flag", ["--moves", "--method"])
def test_parts_from_a_file_are_seeded_and_resumable(flag, cli, files, no_pictures):
    shutil.copy(EXAMPLE, "parts.py")
    line = f"{QUICK} {flag} parts.py --decoder parts.py --population 4 --json --resume --out"
    cli(f"{line} twice --evaluations 30")
    records = [json.loads(cli(f"{line} {out} --evaluations 70").stdout) for out in ("twice", "one")]
    assert records[0]["comparison"] == records[1]["comparison"]
    assert records[0]["work"]["evaluations"] == 70
    assert Path("one/searched.csv").read_text() == Path("twice/searched.csv").read_text()

    assert "--decoder FILE.py" in cli("predict --model one --data test.npz", 2).stderr
    labels = cli("predict --model one --data test.npz --decoder parts.py").stdout.split()[1:]
    model = load("one", decoder=runpy.run_path("parts.py")["decoder"])
    assert labels == model.predict(files[2]).tolist()
    assert " own" in cli("score --matrix one --data train.npz --decoder parts.py").stdout
    Path("parts.py").write_text(EXAMPLE.read_text() + "# changed\n")
    assert "other contents" in cli(f"{line} one --evaluations 80", 2).stderr
    assert "not the file" in cli("evaluate --model one --data test.npz --decoder parts.py").stderr


def test_a_batch_takes_codes_decoders_and_files(cli, files, forked_workers):
    Path("mine.py").write_text(
        "import numpy as np\ndef design(X, y, rng):\n    return 2 * np.eye(y.max() + 1) - 1\n"
    )
    cli("design --classes 5 --columns 7 --out given.mat")
    Path("jobs.toml").write_text(
        '[defaults]\ndata = "train.npz"\nlearner = "linear"\nC = 1\ndecoder = "loss-based"\n'
        'loss = "hinge"\n[grid]\ncode = ["ovo", "given.mat", "mine.py"]\n'
    )
    rows = run_batch("jobs.toml", "out", n_jobs=1)
    assert [(row["given_code"], row["n_columns"], row["decoder"]) for row in rows] == [
        ("ovo", 10, "loss-based"),
        ("given.mat", 7, "loss-based"),
        ("mine.py", 5, "loss-based"),
    ]
    assert {row["matrices_scored"] for row in rows} == {0}
    assert "Did you mean 'genetic'" in cli(f"{QUICK} --method genetc", 2).stderr
    assert "Define `def method(search):`" in cli(f"{QUICK} --method mine.py", 2).stderr
