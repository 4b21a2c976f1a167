"""A routed code as users meet it."""

import io
import json
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier

import codesearch
from codesearch import ECOCClassifier, ECOCSearch, InputError, terms
from codesearch.api.batch.trials import BlindSearch
from codesearch.storage import work_file
from codesearch.training.routed.blocks import BlockJob

pytestmark = pytest.mark.filterwarnings("ignore::codesearch.DataWarning")


def test_the_default_beats_the_nearest_row_and_knows_its_error(searched, many):
    (X, y), (own,) = many(seed=1), searched.comparison_
    error = 1 - searched.score(X, y)
    assert error < 0.7 * (1 - KNeighborsClassifier(1).fit(*many()).score(X, y))
    assert abs(own["check_score"] - error) < 2.5 * own["check_score_se"]
    assert own["code"] == "searched"
    assert searched.best_matrix_.shape == (150, own["n_columns"])


def test_blind_blocks_cost_as_much_and_oppose_fewer_confused_classes(searched, many):
    search = BlindSearch(**searched.get_params()).fit(*many())
    (own,), (blind,) = searched.comparison_, search.comparison_
    assert blind["code"] == "blind"
    assert own["confusion_distance"] > 2 * blind["confusion_distance"]
    assert blind["cost"] == pytest.approx(own["cost"], rel=0.35)
    error = 1 - search.score(*many(seed=1))
    assert abs(blind["check_score"] - error) < 2.5 * blind["check_score_se"]


def test_compare_takes_blind_blocks_by_name(cli, forked_workers, many):
    X, y = map(np.concatenate, zip(many(), many(seed=1), strict=True))  # for several blocks
    np.savez("many.npz", X=X, y=y)
    flags = "--folds 2 --repeats 1 --jobs 1 --evaluations 2"
    cli(f"compare --data many.npz --methods searched,blind {flags} --out cmp")
    costs = pd.read_csv("cmp/scores.csv").groupby("method")["cost"].sum()
    found = codesearch.compare((X, y), ["searched", "blind"], folds=2, repeats=1, max_evaluations=2)
    assert costs["blind"] != costs["searched"]
    assert pd.DataFrame(found.scores).groupby("method")["cost"].sum().equals(costs)


def test_probabilities_are_calibrated_and_the_top_agrees_with_them(searched, many):
    X, y = many(seed=2)
    probabilities, (labels, top) = searched.predict_proba(X), searched.predict_top(X, 30)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(top, -np.sort(-probabilities)[:, :30], atol=1e-6)
    np.testing.assert_allclose(top, np.take_along_axis(probabilities, labels, 1), atol=1e-6)
    assert all(len(set(row)) == 30 for row in labels)
    assert (labels[:, 0] == searched.predict(X)).all()
    assert (searched.decision_function(X).argmax(axis=1) == labels[:, 0]).all()
    for rank in (0, 1):
        assert top[:, rank].mean() == pytest.approx(np.mean(labels[:, rank] == y), abs=0.035)


def test_saving_pickling_and_threads_change_nothing(searched, many, tmp_path, no_pictures):
    X, expected = many(seed=1)[0], searched.predict_proba(many(seed=1)[0])
    codesearch.save(searched, tmp_path)
    pickled = pickle.dumps(searched)
    assert b"codesearch." not in pickled
    for model in (
        codesearch.load(tmp_path),
        pickle.loads(pickled),
        ECOCSearch(n_jobs=3).fit(*many()),
    ):
        assert np.array_equal(model.predict_proba(X), expected)
    assert clone(codesearch.load(tmp_path)).fit(*many()).score(*many(seed=1)) > 0.8


def test_an_explanation_adds_up(searched, many):
    X, y = many()
    row = int(np.abs(searched.predict_top(X, 1)[1] - 0.8).argmin())
    found = searched.explain(X, row, top=X.shape[1])
    assert [found.runner_up_probability, found.probability] == pytest.approx(
        np.sort(searched.predict_proba(X[[row]])[0])[-2:], abs=1e-3
    )
    assert found.training_rows[0]["row"] == row and found.columns
    assert all(y[line["row"]] == line["class"] for line in found.training_rows)
    for line in found.columns:
        own = line["for" if line["margin"] >= 0 else "against"]
        assert (searched.best_matrix_[own, line["column"]].toarray() == 1).all()
    total = sum(line["effect"] for line in found.features)
    assert total == pytest.approx(found.probability - found.baseline, abs=0.005)


def test_thousands_of_tiny_classes_are_learned_without_a_table_of_rows_by_classes():
    rng = np.random.default_rng(0)
    centres, y = rng.normal(size=(4000, 8)), np.repeat(np.arange(4000), [2, 3] * 2000)
    tracemalloc.start()
    search = ECOCSearch(max_evaluations=2).fit(centres[y] + rng.normal(0, 0.1, (len(y), 8)), y)
    labels, _ = search.predict_top(centres + rng.normal(0, 0.1, centres.shape))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.mean(labels[:, 0] == np.arange(4000)) > 0.97
    assert peak < 4 * len(y) * 4000


def test_large_classes_are_cut_up_and_all_rows_are_kept():
    X = np.random.default_rng(0).uniform(0, 5, (6000, 2))
    y = np.floor(X).sum(axis=1) % 2
    search = ECOCSearch("ridge").fit(X[:5000], y[:5000])
    assert search.score(X[5000:], y[5000:]) > 0.93
    assert len(search.support_) == 5000
    assert max(len(block.rows) for block in search.model_.scorer.routed.blocks) <= 1600


def test_skewed_features_are_ranked_in_every_use_of_the_model(searched, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(2200) % 110
    normal = rng.normal(size=(110, 12))[y] + rng.normal(0, 0.5, (len(y), 12))
    (X, new), (y, truth) = np.split(np.exp(2 * normal).astype(np.float32), 2), np.split(y, 2)
    search, unskewed = ECOCSearch().fit(X, y), KNeighborsClassifier(1).fit(np.log(X), y)
    assert "ranks" in search.summary(details=True) and searched.model_.scorer.routed.ranks is None
    assert search.score(new, truth) > unskewed.score(np.log(new), truth)
    assert (search.error_rises_ < 0.5).all() and search.error_rises_.sum() > 0.1
    lines, model = search.best_estimator_.explain(new, 0).columns, search.model_
    margins = 2 * model.scorer.routed.margins(model.preprocessor.transform(new[:1]))[1] - 1
    assert lines and all(abs(margins - line["margin"]).min() < 1e-4 for line in lines)
    assert np.ptp([line["margin"] for line in lines]) > 0.01
    probabilities = search.predict_proba(new)
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict_proba(new), probabilities)

    onnxruntime = pytest.importorskip("onnxruntime")
    codesearch.export(search, tmp_path / "m.onnx", with_training_rows=True)
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"X": new[:50]})[1]
    np.testing.assert_allclose(found, probabilities[:50], atol=2e-3)


def test_groups_give_the_error_on_new_groups():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(110, 5))

    def visits(count):
        y = np.tile(np.arange(110), count)
        places = (centres[y] + rng.normal(0, 0.5, (len(y), 5))).repeat(4, axis=0)
        return places + rng.normal(0, 0.02, places.shape), y.repeat(4)

    X, y = visits(6)
    search = ECOCSearch().fit(X, y, groups=np.arange(len(y)) // 4)
    line, error = search.comparison_[0], 1 - search.score(*visits(10))
    assert error > 0.3
    assert abs(line["check_score"] - error) < 2.5 * line["check_score_se"]


@pytest.mark.parametrize(
    "kind", ["lone rows", "two groups", "repeats", "constant", "one feature", "outliers", "wide"]
)
def test_odd_data(kind, many):
    (X, y), options, floor = many(20, 10), {}, 0.8
    match kind:
        case "lone rows":
            X, y = X[np.unique(y, return_index=True)[1]], np.arange(20)
        case "two groups":
            options = {"groups": np.arange(200) % 2}
        case "repeats":
            X, y = np.tile(np.column_stack([y % 5, y // 5]), (3, 1)), np.tile(y, 3)
        case "constant":
            X, floor = np.ones_like(X), 0.04
        case "one feature":
            X = y[:, None] + X[:, -1:] / 10
        case "outliers":
            X[::40] *= 1e12
        case "wide":
            X = sparse.hstack([X, sparse.eye(200), sparse.random(200, 3000, 0.003, rng=0)], "csr")
    search = ECOCSearch("ridge").fit(X, y, **options)
    again = pickle.loads(pickle.dumps(search))
    assert again.score(X, y) > floor
    np.testing.assert_allclose(again.predict_proba(X).sum(axis=1), 1)
    assert "ridge columns" in search.summary(details=True)


def test_weights_and_costs_move_the_answers():
    rng = np.random.default_rng(0)
    y = rng.choice(3, 4000, p=[0.8, 0.15, 0.05])
    X, costs = (
        rng.normal(size=(4000, 2)) + y[:, None] * 0.7,
        np.array([[0, 1, 1], [1, 0, 1], [20, 20, 0]]),
    )
    recalls = [
        np.mean(
            ECOCSearch("ridge", **one).fit(X[:1500], y[:1500]).predict(X[1500:])[y[1500:] == 2] == 2
        )
        for one in ({}, {"metric": "balanced"}, {"costs": costs})
    ]
    assert min(recalls[1:]) > recalls[0] + 0.25


def test_a_users_objective_steers_the_blocks(many):
    X, y = many(210, 9)
    lengths = [
        ECOCSearch(objective=sign * terms.n_columns + 0 * terms.holdout_error)
        .fit(X, y)
        .best_matrix_.shape[1]
        for sign in (1, -1)
    ]
    assert lengths[0] < lengths[1]

    def reading_all(candidate):
        assert candidate.matrix.shape == (210, candidate.n_columns)
        for rows in (candidate.holdout, candidate.training):
            assert 1 - rows.confusion.trace() / rows.confusion.sum() == pytest.approx(rows.error)
            assert rows.smoothed_confusion.sum() == pytest.approx(len(candidate.y))
        assert candidate.training_error < candidate.holdout.error
        margins, wanted = candidate.holdout.margins, candidate.matrix.toarray()[candidate.y]
        assert margins.shape == candidate.duals.shape == wanted.shape
        assert margins[wanted > 0].mean() > margins[(wanted < 0) & (margins != 0)].mean() + 0.5
        assert (candidate.holdout.class_losses.argmin(1) == candidate.holdout.answers).mean() > 0.99
        return candidate.cost + candidate.delta + candidate.column_errors.mean()

    assert ECOCSearch(objective=reading_all, max_evaluations=2).fit(X, y).history_


def test_what_blocks_cannot_do_is_refused_with_a_remedy(searched, many, tmp_path):
    X, y = np.zeros((4200, 1)), np.arange(4200) // 2
    refusals = {
        "max_columns. Leave them out": lambda: ECOCSearch(max_columns=50).fit(X, y),
        'code="blocks"': lambda: ECOCClassifier().fit(X, y),
        "limit is 20,000": lambda: ECOCSearch().fit(np.zeros((40_002, 1)), np.arange(40_002) // 2),
        "name another learner": lambda: codesearch.stability(searched, *many()),
        "Export it as ONNX": lambda: codesearch.export(searched, tmp_path / "m.h"),
        "--with-training-rows": lambda: codesearch.export(searched, tmp_path / "m.onnx"),
    }
    for message, attempt in refusals.items():
        with pytest.raises(InputError, match=message):
            attempt()
    assert not list(tmp_path.iterdir())


@pytest.fixture
def tables(many, tmp_path):
    for name, seed in (("train", 0), ("test", 1)):
        X, y = many(seed=seed)
        table = pd.DataFrame(X).add_prefix("x").assign(kind=np.where(y % 2, "odd", "even"))
        table.loc[::17, "x1"] = np.nan
        table.assign(label=[f"=c{one}" for one in y]).to_csv(tmp_path / f"{name}.csv", index=False)


def test_the_commands(cli, tables):
    pytest.importorskip("onnxruntime")
    assert "blocks" in cli("optimize --data train.csv --dry-run").stdout
    record = json.loads(cli("optimize --data train.csv --test test.csv --out run --json").stdout)
    top = pd.read_csv(io.StringIO(cli("predict --model run --data test.csv --top 3").stdout))
    assert (top["top1_probability"] >= top["top2_probability"]).all()
    figures = json.loads(cli("evaluate --model run --data test.csv --json").stdout)
    assert figures["error"] == record["test_error"] < 0.2
    assert "most wrong rows" in Path("run/report.html").read_text()
    assert "training rows" in cli("explain --model run --data test.csv --row 3").stdout
    assert "corner of 150 classes" in cli("show run --out matrix.npy").stdout
    lines, matrix = pd.read_csv("run/matrix.csv"), np.load("matrix.npy")
    places = {name: at for at, name in enumerate(record["classes"])}
    lines["at"], rebuilt = lines["class"].str.lstrip("'").map(places), np.zeros_like(matrix)
    for member in lines[lines["role"] == "member"].itertuples():
        rebuilt[lines["at"][lines["block"] == member.block], int(member.column) - 1] = -1
        rebuilt[member.at, int(member.column) - 1] = 1
    assert np.array_equal(rebuilt, matrix)
    line = "export --model run --out m.onnx --with-training-rows --check test.csv --json"
    check = json.loads(cli(line).stdout)["check"]
    assert check["same_labels"] >= check["n_rows"] - 2
    assert check["largest_probability_difference"] < 0.02
    assert "code of blocks" in cli("optimize --data train.csv --start-from run", status=2).stderr


def test_a_stopped_run_resumes_without_training_a_block_again(
    cli, tables, monkeypatch, no_pictures
):
    monkeypatch.setattr(work_file, "_QUIET_SECONDS", 0)
    calls, in_view, stop_at = [], BlockJob._in_view, [0]

    def counted(job, *arguments):
        calls.append(1)
        if len(calls) == stop_at[0]:
            raise KeyboardInterrupt
        return in_view(job, *arguments)

    monkeypatch.setattr(BlockJob, "_in_view", counted)
    cli("optimize --data train.csv --out whole --jobs 1")
    n_whole, stop_at[0] = len(calls), len(calls) + 30
    cli("optimize --data train.csv --out cut --jobs 1", status=130)
    cli("optimize --out cut --resume --jobs 1")
    assert len(calls) <= 2 * n_whole + 2
    assert Path("cut/model.json").read_text() == Path("whole/model.json").read_text()


def test_a_run_out_of_time_still_gives_a_model(many):
    search = ECOCSearch(max_time=1e-3).fit(*many())
    assert search.score(*many(seed=1)) > 0.5
    assert "its time was up" in " ".join(search.summary(details=True).split())
