"""The speed of single parts, as ratios to the faster of scikit-learn and its Intel extension.

Both sides get the same rows, C, γ and tolerance. Column timings use at most 6,000 rows.
Results are stored as they finish, and stored ones are only printed.
"""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from protocol import (
    RESULTS,
    SETS,
    Split,
    Store,
    chosen_sets,
    geometric_mean,
    load_set,
    parser,
    print_table,
    seconds,
    split_of,
)
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from threadpoolctl import threadpool_limits

from codesearch import ECOCClassifier, ECOCSearch, KernelSVM, LinearSVM, design
from codesearch.codes.matrix import PLAIN
from codesearch.core.threads import serial_blas
from codesearch.learners.kernel import loops, manhattan, smo
from codesearch.learners.trainer import Resources, TrainingSet
from codesearch.search.genes import signs_of
from codesearch.search.state import SearchState
from codesearch.training.dense.searching import search_codes
from codesearch.training.dense.tuning import Tuning
from codesearch.training.method import Journal
from codesearch.training.preparation import prepare_run
from codesearch.training.settings import Settings

C = 10.0
PEERS: dict[str, Callable[..., Any]] = {"sklearn": SVC}
try:
    from sklearnex.svm import SVC as IntelSVC

    PEERS["intelex"] = (
        partial(IntelSVC, n_jobs=1) if "n_jobs" in IntelSVC().get_params() else IntelSVC
    )
except ImportError:
    print("scikit-learn-intelex is not installed, so scikit-learn is the only peer.\n")


def whole_set(folder: Path, name: str) -> Split:
    X, y = load_set(folder, name)
    rows = np.random.default_rng(0).permutation(len(y))[:6000]
    return Split(name, 0, StandardScaler().fit_transform(X[rows]), y[rows], X[:0], y[:0])


def by_class(X: np.ndarray, y: np.ndarray) -> TrainingSet:
    classes = np.unique(y, return_inverse=True)[1]
    order = np.argsort(classes, kind="stable")
    return TrainingSet(X[order], classes[order], np.ones(len(y)), classes.max() + 1)


def some_columns(n_classes: int) -> np.ndarray:
    return np.vstack([design("dense", n_classes).T[:2], design("sparse", n_classes).T[:2]])


def peer_column_seconds(data: TrainingSet, columns: np.ndarray, **settings: float) -> float:
    """The mean time to train one column and score all rows, by the faster peer."""

    def train(peer: Any) -> None:
        for signs in columns:
            y = signs[data.codewords]
            peer(**settings).fit(data.X[y != 0], y[y != 0]).decision_function(data.X)

    return min(seconds(partial(train, peer), 3, 0.5) for peer in PEERS.values()) / len(columns)


def columns(whole: Split, split: Split) -> dict[str, float]:
    data, gamma = by_class(whole.X, whole.y), 1 / whole.X.shape[1]
    trainer: Any = KernelSVM(C, gamma=gamma)._trainer(data, Resources())
    trainer.prepare()
    signs = some_columns(data.n_codewords)
    ours = seconds(lambda: [trainer.train(signs[[j]]) for j in range(4)], 5) / 4
    gram, rows = trainer._shared, np.arange(0, len(data), 3, dtype=np.int32)
    everything, f = np.array([[0, len(data)]]), np.zeros(len(data))
    update = seconds(
        lambda: smo.add_rows(gram.rows, gram.slot, rows, np.ones(len(rows)), everything, f), 5
    )
    block = gram.rows[: len(rows)].view(np.int32)
    return {
        "RBF column, cold": peer_column_seconds(data, signs, C=C, gamma=gamma) / ours,
        "ms for each": 1000 * ours,
        "gradient update, GB/s": block.nbytes / update / 1e9,
        "plain read of as many bytes, GB/s": block.nbytes / seconds(block.max, 5) / 1e9,
    }


def linear(whole: Split, split: Split) -> dict[str, float]:
    """Our tolerance is tightened until the primal objective is no higher than liblinear's."""
    data, ours, theirs = by_class(whole.X, whole.y), 0.0, 0.0
    for signs in some_columns(data.n_codewords):
        y = signs[data.codewords]
        X, y = data.X[y != 0], y[y != 0]

        def primal(model: Any, X: np.ndarray = X, y: np.ndarray = y) -> float:
            penalty = ((model.coef_**2).sum() + model.intercept_[0] ** 2) / 2
            return penalty + np.maximum(1 - y * model.decision_function(X), 0).sum()

        peer = LinearSVC(loss="hinge", tol=0.1, max_iter=100_000, random_state=0)
        theirs += seconds(partial(peer.fit, X, y), 3, 0.3)
        for tol in 0.1 * 0.5 ** np.arange(10):
            model = LinearSVM(tol=tol, max_steps=10**10)
            if primal(model.fit(X, y)) <= primal(peer) * (1 + 1e-4):
                break
        ours += seconds(partial(model.fit, X, y), 3, 0.3)
    return {"linear column": theirs / ours}


def search(whole: Split, split: Split) -> dict[str, float]:
    """The peers are timed on the search's own rows, and on a sample of its own columns."""
    job, rng = prepare_run(Settings("rbf"), whole.X, whole.y), np.random.default_rng(0)
    with serial_blas():
        tuned = Tuning.of(job, job.plan.learners[0]).run()
        state = SearchState(rng)
        journal = Journal()
        journal.recall = lambda _: (tuned, state)  # The search fills this state's pool.
        learner = job.plan.learners[0].with_settings(tuned)
        found = search_codes(job, learner, tuned, journal)
    work, estimator = found.work, learner.estimator
    trainer: Any = job.search_trainers(learner, screening=True).of(PLAIN)
    settings = {"C": estimator.C, "gamma": estimator.gamma, "tol": trainer.settings.tol}
    data, pool, best = trainer.data, signs_of(list(state.pool)), found.codes[0].code.signs
    tried = pool[rng.permutation(len(pool))[:8]]
    in_search = seconds(lambda: trainer.train(tried), 5) / len(tried)
    one_matrix = len(best) * peer_column_seconds(data, rng.permutation(best)[:8], **settings)
    rate = work["evaluations"] / work["search_seconds"]
    return {
        "RBF column, in a search": peer_column_seconds(data, tried, **settings) / in_search,
        "matrices scored": rate * one_matrix,
        "matrices/s": rate,
        "new columns/s": work["columns_trained"] / work["search_seconds"],
    }


def models(whole: Split, split: Split) -> dict[str, float]:
    gamma, rng = 1 / split.X.shape[1], np.random.default_rng(0)
    X, y = split.X, np.unique(split.y, return_inverse=True)[1]
    many = split.X_test[rng.integers(len(split.X_test), size=10_000)]
    fitted = {name: peer(C=C, gamma=gamma) for name, peer in PEERS.items()}
    fitted["ours"] = ours = ECOCClassifier(KernelSVM(C, gamma=gamma), "ovo")
    fit = {name: seconds(partial(model.fit, X, y), 5) for name, model in fitted.items()}
    bulk = {name: seconds(partial(model.predict, many), 3) for name, model in fitted.items()}
    one = {name: seconds(partial(model.predict, many[:1]), 100) for name, model in fitted.items()}
    vectors, rows = ours.model_.scorer.column_sets[0].bank.vectors.astype("f4"), many.astype("f4")  # type: ignore[attr-defined]
    product = seconds(lambda: [(part @ vectors.T).shape for part in np.split(rows, 40)], 5)
    return {
        "ovo fit": min(fit[name] for name in PEERS) / fit["ours"],
        **{f"predict 10,000, {name}": bulk[name] / bulk["ours"] for name in PEERS},
        "its time over a bare product's": bulk["ours"] / product,
        "predict one row": min(one[name] for name in PEERS) / one["ours"],
    }


def laplacian(whole: Split, split: Split) -> dict[str, float]:
    """The limit of each loop is a bare product of its shape, or a plain write of its result."""
    X, y = split.X[:6000], np.unique(split.y[:6000], return_inverse=True)[1]
    svm, data = KernelSVM(C, kernel="laplacian"), by_class(X, y)
    many = np.resize(split.X_test, (5000, X.shape[1]))
    models = {"one column": svm.fit(X, y % 2), "ovo": ECOCClassifier(svm, "ovo").fit(X, y)}
    vectors = {name: X[model.support_] for name, model in models.items()}
    gram = seconds(lambda: svm._trainer(data, Resources()).prepare(), 5)
    points = np.resize(X, (784, X.shape[1])).astype("f4")
    panels, rows = manhattan.Panels.of(points), points[:128]
    distances = seconds(partial(panels.negated_distances, rows, panels.sums[:128]), 200)
    tile = panels.negated_distances(rows, panels.sums[:128]).reshape(-1)
    write = seconds(lambda: np.empty((len(X), len(X)), "f4").fill(1), 5)
    return {
        "Laplacian Gram matrix": seconds(partial(laplacian_kernel, X), 3) / gram,
        **{
            f"Laplacian predict, {name}": seconds(partial(laplacian_kernel, many, vectors[name]), 3)
            / seconds(partial(model.predict, many), 5)
            for name, model in models.items()
        },
        "Gram matrix's time over a plain write's": gram / write,
        "L1 distances' time over a bare product's": distances
        / seconds(lambda: rows @ points.T, 200),
        "exponentials' time over NumPy's": seconds(partial(loops.exponentiate, tile.copy()), 200)
        / seconds(partial(np.exp, -tile.clip(0, 1), out=tile), 200),
    }


ENGINE_SETS = SETS[2:11]
PARTS = dict.fromkeys((columns, linear, search, models, laplacian), ENGINE_SETS)


def main() -> None:
    arguments, names = parser(__doc__), [part.__name__ for part in PARTS]
    arguments.add_argument("--parts", nargs="+", default=names, choices=names)
    arguments.add_argument("--results", type=Path, default=RESULTS / "engine.jsonl")
    given = arguments.parse_args()
    warnings.simplefilter("ignore")
    store, table, is_warm = Store(given.results), [], False
    for part in (one for one in PARTS if one.__name__ in given.parts):
        keys = {name: f"{part.__name__}/{name}" for name in chosen_sets(given, PARTS[part])}
        for name in (name for name, key in keys.items() if key not in store.results):
            with threadpool_limits(1):
                if not is_warm:  # Loads the compiled code.
                    first, is_warm = split_of(given.data, "glass", 0), True
                    ECOCSearch().fit(first.X, first.y)
                figures = part(whole_set(given.data, name), split_of(given.data, name, 0))
            store.put(keys[name], {key: float(f"{value:.4g}") for key, value in figures.items()})
        for figure in store.results[next(iter(keys.values()))]:
            own = sorted((store.results[key][figure], name) for name, key in keys.items())
            ends = (f"{value:.3g} ({name})" for value, name in (own[0], own[-1]))
            table.append([figure, geometric_mean(value for value, _ in own), *ends])
    print_table(["times faster, unless stated", "geometric mean", "lowest", "highest"], table)


if __name__ == "__main__":
    main()
