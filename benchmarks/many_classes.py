"""Many classes and many rows: the default run of the command line, beside its peers.

--glyphs is an .npz file with X and y of 10,000 printed characters, 40 rows each; smaller sets are
its first characters. Everything runs on one core, but for the case "cores". A peer gets the best of
several scalings by its test error, which favours it.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from protocol import RESULTS, Store, parser, print_table, seconds
from scipy import sparse
from sklearn.covariance import LedoitWolf
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import pairwise_distances
from sklearn.model_selection import train_test_split
from sklearn.multiclass import OutputCodeClassifier
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

import codesearch

Rows = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]  # X, test X, y, test y
Figures = dict[str, Any]
CASES = ("rooms", "glyphs", "growth", "cores", "step", "million", "embeddings", "skewed")


def rooms(folder: Path) -> Rows:
    table = pd.read_csv(folder / "tables" / "wifi_rooms.csv.gz")
    y = np.unique(table.pop("label"), return_inverse=True)[1]
    sizes = {"train_size": 13_934, "test_size": 3000}
    return tuple(
        train_test_split(table.to_numpy(np.float32), y, **sizes, stratify=y, random_state=100)
    )


def glyphs(path: Path, n_classes: int) -> Rows:
    """The last 5,000 rows are the test, or the last quarter."""
    with np.load(path) as stored:
        y = np.unique(stored["y"], return_inverse=True)[1]
        X, y = stored["X"][y < n_classes], y[y < n_classes]
    cut = len(y) - min(5000, len(y) // 4)
    return X[:cut], X[cut:], y[:cut], y[cut:]


def million() -> Rows:
    """Ten classes by a random network of 8 of the 20 features."""
    rng = np.random.default_rng(7)
    X = rng.standard_normal((1_020_000, 20), np.float32)
    hidden = rng.standard_normal((8, 40), np.float32)
    out = rng.standard_normal((40, 10), np.float32)
    y = (np.tanh(X[:, :8] @ hidden) @ out).argmax(axis=1)
    return X[20_000:], X[:20_000], y[20_000:], y[:20_000]


def embeddings() -> Rows:
    """1,500 classes of 8 rows, as unit vectors of 512 correlated features."""
    rng, y, axes = np.random.default_rng(8), np.arange(15_000) % 1500, np.arange(512)
    centres = rng.normal(0, 0.45, (1500, 512)) / np.sqrt(1 + axes / 200)
    mixing = np.linalg.qr(rng.normal(size=(512, 512)))[0] / np.sqrt(1 + axes / 10)[:, None]
    X = normalize((centres[y] + rng.normal(size=(len(y), 512))) @ mixing).astype(np.float32)
    return X[3000:], X[:3000], y[3000:], y[:3000]


def skewed() -> Rows:
    """300 classes of 20 rows, in 20 log-normal features."""
    rng, y = np.random.default_rng(9), np.arange(9000) % 300
    X = np.exp(rng.normal(0, 1.5, (300, 20))[y] + rng.normal(size=(len(y), 20)))
    return X[3000:], X[:3000], y[3000:], y[:3000]


def suited_peers(rows: Rows) -> Figures:
    """Discriminants suit the embeddings, and trees the skewed features."""
    X, test, y, _ = rows
    means = np.array([X[y == own].mean(axis=0) for own in range(y.max() + 1)])
    whitening = np.linalg.cholesky(LedoitWolf().fit(X - means[y]).precision_)
    nearest = pairwise_distances(test @ whitening, means @ whitening).argmin(axis=1)
    trees = ExtraTreesClassifier(100, min_samples_leaf=3, random_state=0).fit(X, y)
    return {
        "discriminants error": error(nearest, rows),
        "extra trees error": error(trees.predict(test), rows),
    }


def run(rows: Rows, *flags: str, then: Callable[[Any], Figures] = lambda _: {}) -> Figures:
    """From the start of the process to its end, with reading, saving and the report."""
    with tempfile.TemporaryDirectory() as place:
        np.savez(f"{place}/train.npz", X=rows[0], y=rows[2])
        command = [sys.executable, "-m", "codesearch", "optimize", "--data", f"{place}/train.npz"]
        command += ["--groups", "none", "--out", f"{place}/run", "--jobs", "1", *flags]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        peak = peak_megabytes(process)
        figures = {"seconds": time.perf_counter() - started, "MB": peak}
        record = json.loads(Path(place, "run/result.json").read_text())
        model = codesearch.load(f"{place}/run")
    figures["error"] = error(model.predict(rows[1]), rows)
    for line in record["comparison"] if record["blocks"] else ():
        figures[f"{line['code']} check error"] = 100 * line["check_score"]
    return figures | then(model)


def peak_megabytes(process: subprocess.Popen) -> float:
    """Linux's own high-water mark. That of `wait4` would include this process's, by the fork."""
    peak = 0.0
    while process.poll() is None:
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            peak = int(line.split()[1]) / 1024 if line.startswith("VmHWM") else peak
        time.sleep(0.05)
    return peak


def error(answers: np.ndarray, rows: Rows) -> float:
    return 100 * float(np.mean(answers != rows[3]))


def scalings(rows: Rows) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """In the features' common unit, standardised, and along 100 discriminants."""
    X, test = (one.astype(np.float32) for one in rows[:2])
    yield (X - X.mean(axis=0)) / X.std(), (test - X.mean(axis=0)) / X.std()
    for scaler in (StandardScaler(), LinearDiscriminantAnalysis(n_components=100)):
        scaler.fit(X, rows[2])
        yield tuple(scaler.transform(one).astype(np.float32) for one in (X, test))


def peers(rows: Rows) -> Figures:
    """The nearest row by faiss's exact search, a label tree, and a random code of 300 columns."""
    import faiss
    from napkinxc.models import PLT

    faiss.omp_set_num_threads(1)
    y, found = rows[2], {"nearest row": [], "napkinXC": [], "OutputCodeClassifier": []}
    for X, test in scalings(rows):
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(np.ascontiguousarray(X))
        found["nearest row"].append(error(y[index.search(test, 1)[1][:, 0]], rows))
        with tempfile.TemporaryDirectory() as place:
            tree = PLT(place, threads=1, seed=0)
            tree.fit(sparse.csr_matrix(normalize(X)), [[one] for one in y.tolist()])
            answers = tree.predict(sparse.csr_matrix(normalize(test)), top_k=1)
        found["napkinXC"].append(error(np.ravel(answers), rows))
        code = OutputCodeClassifier(
            RidgeClassifier(), code_size=300 / (y.max() + 1), random_state=0
        )
        found["OutputCodeClassifier"].append(error(code.fit(X, y).predict(test), rows))
    figures = {f"{name} error": min(errors) for name, errors in found.items()}
    return figures | {"faiss seconds": seconds(lambda: index.search(test, 1), 3, 10)}


def exact_ridge(rows: Rows, kernel: str) -> Figures:
    """One-vs-all on all rows, tuned on a split of the first 120 classes' training rows."""
    (X, test), y = next(scalings(rows)), rows[2]
    metric = "sqeuclidean" if kernel == "rbf" else "cityblock"
    usual = 1 / np.median(pairwise_distances(X[y < 120][:500], metric=metric))

    def answers(ridge: KernelRidge, X: np.ndarray, y: np.ndarray, test: np.ndarray) -> np.ndarray:
        return ridge.fit(X, np.eye(y.max() + 1, dtype=np.float32)[y]).predict(test).argmax(axis=1)

    inner = train_test_split(X[y < 120], y[y < 120], random_state=0)
    grid = product((0.003, 0.03, 0.3), usual * np.array([0.5, 1, 2, 4, 8]))
    best = min(
        (KernelRidge(alpha, kernel=kernel, gamma=gamma) for alpha, gamma in grid),
        key=lambda one: np.mean(answers(one, inner[0], inner[2], inner[1]) != inner[3]),
    )
    took = seconds(lambda: best.fit(X, np.eye(y.max() + 1, dtype=np.float32)[y]))
    wrong = error(best.predict(test).argmax(axis=1), rows)
    return {f"exact {kernel} ridge error": wrong, f"exact {kernel} ridge seconds": took}


def boosting(rows: Rows) -> Figures:
    """With early stopping on 20,000 of the training rows."""
    import lightgbm

    X, test, y, _ = rows
    model = lightgbm.LGBMClassifier(n_estimators=500, num_leaves=255, n_jobs=1, verbose=-1)
    stopping = {
        "eval_set": (X[:20_000], y[:20_000]),
        "callbacks": [lightgbm.early_stopping(10, verbose=False)],
    }
    took = seconds(lambda: model.fit(X[20_000:], y[20_000:], **stopping))
    return {"LightGBM error": error(model.predict(test), rows), "LightGBM seconds": took}


def measure(case: str, folder: Path, path: Path) -> Figures:
    def named(name: str, figures: Figures) -> Figures:
        return {f"{name} {key}": value for key, value in figures.items()}

    if case == "rooms":
        rows = rooms(folder)
        return run(rows) | exact_ridge(rows, "rbf") | exact_ridge(rows, "laplacian") | peers(rows)
    if case in ("embeddings", "skewed"):
        rows = embeddings() if case == "embeddings" else skewed()
        return run(rows) | suited_peers(rows)
    if case == "million":
        rows = million()
        return run(rows) | named("linear", run(rows, "--learner", "linear")) | boosting(rows)
    if case in ("glyphs", "cores"):
        rows = glyphs(path, 3000)
        if case == "cores":
            return run(rows) | named("two cores", run(rows, "--jobs", "2"))
        return peers(rows) | run(
            rows,
            then=lambda model: {"predict seconds": seconds(lambda: model.predict(rows[1]), 3, 10)},
        )
    figures: Figures = {}
    for n_classes in (1000, 10_000) if case == "growth" else (49, 54, 199, 201):
        figures |= named(f"{n_classes} classes", run(glyphs(path, n_classes)))
    return figures


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--glyphs", type=Path, required=True)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments.add_argument("--results", type=Path, default=RESULTS / "many_classes.jsonl")
    given = arguments.parse_args()
    store, os.environ["OPENBLAS_NUM_THREADS"] = Store(given.results), "1"
    for case in given.cases:
        if case not in store.results:
            with threadpool_limits(1):
                store.put(case, measure(case, given.data, given.glyphs))
        print_table([case, ""], store.results[case].items())


if __name__ == "__main__":
    main()
