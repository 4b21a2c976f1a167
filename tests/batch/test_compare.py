import json
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import make_moons
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import ExtraTreeClassifier

from codesearch import InputError, compare, design
from codesearch.report import significance
from codesearch.report.comparison_files import latex_table, markdown_table


def test_the_corrected_t_test_matches_scikit_learns_worked_example():
    # "Statistical comparison of models using grid search" finds a one-sided p of 0.227.
    X, y = make_moons(noise=0.352, random_state=1, n_samples=100)
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    rbf, linear = (
        cross_val_score(SVC(kernel=kernel), X, y, scoring="roc_auc", cv=folds)
        for kernel in ("rbf", "linear")
    )
    assert significance.corrected_t(rbf - linear, 10)["p"] / 2 == pytest.approx(0.227, abs=5e-4)


def test_equal_gaps_on_a_few_folds_prove_nothing():
    assert significance.corrected_t(np.full(3, 0.1), 3)["p"] == 0.25


@pytest.mark.parametrize("seed", range(5))
def test_holm_is_the_closure_of_bonferroni(seed):
    p = np.random.default_rng(seed).random(6).round(1) ** 3
    subsets = [list(s) for size in range(1, 7) for s in combinations(range(6), size)]
    closed = [max(min(1, len(s) * p[s].min()) for s in subsets if i in s) for i in range(6)]
    assert significance.holm(p) == pytest.approx(closed)


def test_ranks_over_sets_by_hand():
    means = np.arange(1, 15)[:, None] * np.array([0.03, 0.01, 0.02, 0.02])
    means[::2, 3] += 0.001
    means[1::2, 3] -= 0.001
    found = significance.over_sets(means, list("abcd"))
    assert found["ranks"] == {"a": 4, "b": 1, "c": 2.5, "d": 2.5}
    assert found["friedman"]["statistic"] == pytest.approx(12 * 14 / 20 * (1.5**2 + 1.5**2))
    assert found["pairs"][0]["p"] == pytest.approx(2 / 2**14)
    assert found["critical_difference"] == pytest.approx(2.569 * np.sqrt(20 / 84), abs=1e-3)
    assert significance.alike_runs(found["order"], found["pairs"]) == [(1, 2)]
    assert not any(p["differs"] for p in significance.over_sets(0 * means, "abcd")["pairs"])


def test_a_seed_alone_is_seldom_called_a_difference(blobs):
    methods = {name: ExtraTreeClassifier(random_state=seed) for seed, name in enumerate("ab")}
    found = [
        compare(blobs(3, rows=15, seed=seed), methods, folds=3, repeats=1).by_set["the data"]
        for seed in range(30)
    ]
    assert sum(one["pairs"][0]["mean"] > 0 for one in found) > 20
    assert sum(one["pairs"][0]["differs"] for one in found) <= 3


def test_every_method_gets_the_same_folds_with_groups_whole(blobs, tmp_path):
    (X, y), groups, calls = blobs(3), np.arange(90) // 3, []

    class Spy(ClassifierMixin, BaseEstimator):
        def fit(self, X, y, groups):
            self.inner_, self.seen_ = GaussianNB().fit(X[:, 1:], y), set(groups)
            return self

        def predict(self, X):
            rows, answers = X[:, 0].astype(int), self.inner_.predict(X[:, 1:])
            assert self.seen_.isdisjoint(groups[rows])
            calls.append((rows.tolist(), 1 - balanced_accuracy_score(y[rows], answers)))
            return answers

    def run(data, **more):
        return compare(data, {"a": Spy(), "b": Spy()}, folds=3, metric="balanced", **more)

    data = np.column_stack([np.arange(90), X]), y, groups
    assert len(run(data, out=tmp_path, shard="2/2").unfinished) == 6
    run(data, out=tmp_path), run(data, out=tmp_path)
    assert len(calls) == 12
    calls.clear()
    found = run(data)
    assert calls[:6] == calls[6:] and calls[:3] != calls[3:6]
    assert sorted(row for rows, _ in calls[:3] for row in rows) == list(range(90))
    assert [line["score"] for line in found.scores] == pytest.approx([c[1] for c in calls])
    assert "a and b share the lowest balanced error" in found.verdict[0]
    with pytest.raises(InputError, match="only 2 of the 3 folds"):
        run((data[0], y, groups % 2))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_baselines_learn_from_text_and_gaps(blobs):
    X, y = blobs(3, rows=30, spread=4)
    X[0, 0] = np.nan
    frame = pd.DataFrame(X).add_prefix("x").assign(word=["p", "q"] * 45)
    methods = {name: name for name in ("svc", "boosting", "random-forest", "mlp")}
    found = compare(
        (frame, y),
        methods | {"mine": design("ova", 3)},
        folds=2,
        repeats=1,
        metric="mae",
        learner="linear",
        C=1,
    )
    assert max(line["score"] for line in found.scores) < 0.4


def test_names_stay_text():
    table = ["data", r"\input{x}_1 & 5%"], [["[a]|<b>--", "1.0%"]]
    latex, markdown = (write(table, {(0, 1)}, "") for write in (latex_table, markdown_table))
    assert r"data & \textbackslash{}input\{x\}\_1 \& 5\% \\" in latex
    assert r"{[}a]\textbar{}\textless{}b\textgreater{}{-}- & \textbf{1.0\%} \\" in latex
    assert r"| \[a\]\|\<b\>-- | **1.0%** |" in markdown


def test_the_command_shards_resumes_and_writes_the_tables(cli, files, forked_workers):
    Path("mine.toml").write_text('["<b>short"]\nmax_columns = 3\nevaluations = 10\n')
    cli("design --classes 5 --columns 7 --out code.npy")
    line = (
        "compare --data train.npz --data test.npz --settings mine.toml --learner rbf --C 1 "
        "--gamma 0.2 --folds 2 --repeats 1 --jobs 1 --out cmp --methods 'ovo,code.npy,<b>short'"
    )
    assert "6 have not run" in " ".join(cli(f"{line} --shard 1/2").stdout.split())
    early = {path: path.stat().st_mtime_ns for path in Path("cmp").glob("trials/*/score.json")}
    found = json.loads(cli(f"{line} --json").stdout)
    assert len(early) == 6 and all(path.stat().st_mtime_ns == early[path] for path in early)
    scores = pd.read_csv("cmp/scores.csv")
    assert list(scores) == [
        "data",
        "method",
        "repeat",
        "fold",
        "score",
        "columns",
        "cost",
        "seconds",
        "learner",
    ]
    assert scores["columns"].tolist() == [10, 10, 7, 7, 3, 3] * 2
    same = compare(files[:2], ["ovo"], folds=2, repeats=1, learner="rbf", C=1, gamma=0.2)
    assert [line["score"] for line in same.scores] == pytest.approx(scores["score"][:2].tolist())
    page = Path("cmp/index.html").read_text("utf-8")
    assert "<b>short" not in page and page.index("Over 2 data sets") < page.index("<table>")
    assert f"{found['overall']['ranks']['ovo']:.2f}" in Path("cmp/table.tex").read_text("utf-8")
    assert Path("cmp/diagram.pdf").read_bytes().startswith(b"%PDF")


def test_faults_show_before_any_trial(cli, files):
    line = "compare --data train.npz --out cmp --methods"
    assert "Did you mean 'boosting'" in cli(f"{line} boostng", 2).stderr
    assert "only once" in cli(f"{line} ovo,ovo", 2).stderr
    assert "--order" in cli(f"{line} ovo --metric mae", 2).stderr
    Path("mine.toml").write_text('[a]\ngroups = "x"\n')
    assert "same for every method" in cli(f"{line} a --settings mine.toml", 2).stderr
    assert not Path("cmp").exists()
    Path("cmp").mkdir()
    Path("cmp/table.tex").touch()
    assert "no comparison's" in cli(f"{line} ovo", 2).stderr
