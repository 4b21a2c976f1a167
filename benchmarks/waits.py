"""How long a user waits for each thing that they call, beside a peer in the same run.

`calls` times every command and its Python form, for each method, on generated data. `texts` and
`numbers` time predictions on public sets. `cores` times runs on one core and on two, and
`service` the example's web service. `release` times a run of blocks beside the earlier release
whose package lies in --baseline.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import million
import numpy as np
import pandas as pd
import psutil
from coded_peers import FastText, texts_of
from protocol import (
    QUICK_SEED,
    RESULTS,
    Split,
    Store,
    chosen_sets,
    coded_split_of,
    geometric_mean,
    parser,
    print_table,
    raw_split_of,
    seconds,
    split_of,
)
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits
from tuned_peers import peer

import codesearch
from codesearch import ECOCSearch

Action = Callable[[], Any]
Lines = Iterator[list[Any]]
_ALL_CORES = os.sched_getaffinity(0)
_N_NEW = 1000
_SERVICE = Path(__file__).resolve().parents[1] / "examples/web_service.py"


class Case(NamedTuple):
    """A method, with generated data that gets it."""

    rows: Callable[[int], tuple[pd.DataFrame, np.ndarray]]
    n_rows: int
    settings: dict[str, str] = {}  # noqa: RUF012
    export: str | None = None  # the file's name


def clouds(n_classes: int, width: int, n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Three clouds for each class, in features of unlike spread and skew."""
    rng = np.random.default_rng(36)
    centres, spreads = rng.normal(size=(3 * n_classes, width)), rng.uniform(0.6, 1.6, width)
    own = rng.integers(len(centres), size=n_rows)
    X = centres[own] + spreads * rng.normal(size=(n_rows, width))
    X[:, ::4] = np.exp(X[:, ::4] / 2)
    return pd.DataFrame(X.round(3)).add_prefix("x"), own % n_classes


def phrases(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    texts, y = million.generated(n_rows)
    return pd.DataFrame({"text": texts}), y


CASES = {
    "dense": Case(partial(clouds, 12, 24), 8000, export="model.onnx"),
    "blocks": Case(partial(clouds, 300, 48), 30_000, export="model.onnx"),
    "text": Case(phrases, 40_000),
    "small text": Case(phrases, 15_000, {"max_size": "300KB"}, "model.onnx"),
    "device": Case(
        partial(clouds, 12, 24), 8000, {"device": "cortex-m0", "max_size": "8KB"}, "m.h"
    ),
}


def process(*words: Any, package: Path | None = None) -> Action:
    line = [sys.executable, "-P", *map(str, words)]
    variables = os.environ | ({"PYTHONPATH": str(package)} if package else {})
    return partial(subprocess.run, line, check=True, capture_output=True, env=variables)


def command(words: str, package: Path | None = None) -> Action:
    return process("-m", "codesearch", *words.split(), package=package)


def in_turn(*actions: Action | None, rounds: int = 5, budget: float = 4) -> list[float | None]:
    """The least seconds of each. They take turns, so that a busy moment hits all alike."""
    timings, started = [], time.perf_counter()
    while len(timings) < rounds and (not timings or time.perf_counter() - started < budget):
        timings.append([one and seconds(one) for one in actions])
    return [None if None in own else min(own) for own in zip(*timings, strict=True)]


def each(action: Callable[[Any], Any], rows: list[Any]) -> Action:
    """Different rows, so that no cache holds the answer."""
    return lambda: list(map(action, rows))


def written(case: Case, n_many: int) -> tuple[Split, pd.DataFrame]:
    """Write the training file, and new rows: one, a thousand and many."""
    X, y = case.rows(case.n_rows + max(n_many, _N_NEW))
    table, cut = X.assign(label=y), case.n_rows
    table[:cut].to_csv("train.csv", index=False)
    for name, count in {"one": 1, "hundred": 100, "some": _N_NEW, "many": n_many}.items():
        table[cut : cut + count].to_csv(f"{name}.csv", index=False)
    new = slice(cut, cut + _N_NEW)
    return Split("", 0, X[:cut], y[:cut], X[new], y[new]), X[cut:]


def optimizing(case: Case, n_jobs: int) -> Action:
    flags = " ".join(f"--{key.replace('_', '-')} {value}" for key, value in case.settings.items())
    return command(f"optimize --data train.csv --out run --force --jobs {n_jobs} {flags}")


class Rival:
    """fastText for text, and otherwise an `SVC`. Neither is tuned, so a fit is a single one."""

    def __init__(self, split: Split) -> None:
        self.is_text = "text" in split.X
        if self.is_text:
            self.model = FastText(split, 3, epochs=5).model
            self.model.save_model("rival")
        else:
            self.model = SVC(C=10).fit(split.X.to_numpy(), split.y)
            Path("rival").write_bytes(pickle.dumps(self.model))

    def load(self) -> Any:
        import fasttext

        return fasttext.load_model("rival") if self.is_text else pd.read_pickle("rival")

    def rows(self, X: pd.DataFrame) -> Any:
        return X["text"].tolist() if self.is_text else X.to_numpy()

    def predict(self, rows: Any) -> Any:
        return self.model.predict(rows, 5) if self.is_text else self.model.predict(rows)


def calls(given: Any, name: str) -> Lines:
    """Seconds: as a command, in Python, and the peer's in Python."""
    case, rivals = CASES[name], list[Rival]()
    split, many = written(case, given.many)
    search, X, y = ECOCSearch(**case.settings), split.X_test, split.y_test
    optimizing(case, 1)()  # It fills the compiler's cache.
    fit, rival_fit = partial(search.fit, split.X, split.y), lambda: rivals.append(Rival(split))
    yield ["optimize", *in_turn(optimizing(case, 1), fit, rival_fit, rounds=1)]
    model, rival = codesearch.load("run"), rivals[0]
    yield ["load", *in_turn(None, partial(codesearch.load, "run"), rival.load)]
    answer = partial(model.answer, top=5 if rival.is_text else None)
    predict = f"predict --model run --out out.csv --force --jobs 1 {'--top 5' * rival.is_text}"
    singles = [rival.rows(X[at : at + 1]) for at in range(200)]
    actions = each(answer, X[:200].to_dict("records")), each(rival.predict, singles)
    (whole,), ours_and_theirs = in_turn(command(f"{predict} --data one.csv")), in_turn(*actions)
    yield ["predict 1", whole, *(one / 200 for one in ours_and_theirs)]
    hundred = command("predict --model run --data hundred.csv"), process("-c", "import pandas")
    ours, pandas = in_turn(*hundred, rounds=9, budget=12)
    yield ["predict 100; importing pandas", ours, None, pandas]
    theirs = partial(rival.predict, rival.rows(X))
    yield [
        "predict 1,000",
        *in_turn(command(f"{predict} --data some.csv"), partial(answer, X), theirs),
    ]
    if given.many:
        times = in_turn(command(f"{predict} --data many.csv"), partial(answer, many), rounds=1)
        yield [f"predict {given.many:,}", *times, None]
    on = "--model run --data some.csv"
    yield ["evaluate 1,000", *in_turn(command(f"evaluate {on}"), partial(model.score, X, y), None)]
    yield ["explain 1", *in_turn(command(f"explain {on} --row 1"), partial(model.explain, X), None)]
    review = command(f"review {on} --accept 0.95 --out coders.xlsx --force")
    yield ["review 1,000", *in_turn(review, partial(model.answer, X, top=5, accept=0.95), None)]
    if case.export:
        flags = f"--model run --out {case.export} --force --with-training-rows"
        export = partial(
            codesearch.export, model, case.export, with_training_rows=True, overwrite=True
        )
        yield ["export", *in_turn(command(f"export {flags}"), export, None, rounds=2)]
    if "max_size" not in case.settings:  # A model under a limit is searched again.
        update = command(f"update {on} --out updated --force --jobs 1")
        learn = partial(search.partial_fit, X, y, old=(split.X, split.y))
        yield ["update 1,000", in_turn(update, rounds=2, budget=99)[0], seconds(learn), None]


def texts(given: Any, name: str) -> Lines:
    """The top five: how many times fastText's texts a second, and its time for one text."""
    split = coded_split_of(given.data, name)
    rival, rows = FastText(split, 3, epochs=5).model, texts_of(split.X_test)
    singles = split.X_test.iloc[:300, 0].tolist()
    for learner in ("sparse", None):
        model = ECOCSearch(learner).fit(split.X, split.y)
        batches = partial(model.predict_top, split.X_test, 5), partial(rival.predict, rows, 5)
        ours, theirs = in_turn(*batches, rounds=15)
        alone = each(partial(model.answer, top=5), singles)
        one, other = in_turn(alone, each(lambda text: rival.predict([text], 5), singles), rounds=15)
        yield [learner or "default", len(rows) / ours, theirs / ours, one / 300e-6, one / other]


def numbers(given: Any, name: str) -> Lines:
    """How many times as quick as the tuned `SVC`, on 5,000 rows and on one."""
    split = split_of(given.data, name, QUICK_SEED)
    model = ECOCSearch().fit(split.X, split.y)
    svc = SVC(**peer(split, "rbf")["settings"]).fit(split.X, split.y)
    rows = np.resize(split.X_test, (5000, split.X.shape[1]))
    ours, theirs = in_turn(partial(model.predict, rows), partial(svc.predict, rows), budget=1)
    alone = each(model.answer, list(rows[:100])), each(svc.predict, list(rows[:100, None]))
    one, other = in_turn(*alone, rounds=9)
    yield ["default", theirs / ours, other / one]


def cores(given: Any, name: str) -> Lines:
    """Seconds of the whole command."""
    written(case := CASES[name], 0)

    def on(n_jobs: int) -> None:
        os.sched_setaffinity(0, sorted(_ALL_CORES)[:n_jobs])
        optimizing(case, n_jobs)()

    one, two = in_turn(partial(on, 1), partial(on, 2), rounds=2, budget=300)
    yield ["optimize", one, two, one / two]


def service(given: Any, name: str) -> Lines:
    """The example's web service, for one client that sends one record at a time."""
    records = written(case := CASES[name], 0)[0].X_test.to_dict("records")
    optimizing(case, 1)()
    line = [sys.executable, _SERVICE, "run", "--port", "0", "--top", "5", "--accept", "0.95"]
    started = time.perf_counter()
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        connection = HTTPConnection(urlsplit(server.stdout.readline().split()[-1]).netloc)
        start = time.perf_counter() - started

        def ask(record: dict[str, Any]) -> None:
            connection.request(
                "POST", "/answer", json.dumps(record), {"Content-Type": "application/json"}
            )
            assert "label" in json.load(connection.getresponse())

        waits = [1000 * seconds(partial(ask, one)) for one in records]
        megabytes = psutil.Process(server.pid).memory_info().rss >> 20
        server.terminate()
    yield ["one record", start, *np.percentile(waits, [50, 99]).tolist(), megabytes]


def release(given: Any, name: str) -> Lines:
    """Seconds of the whole command. The first round of each fills its compiler's cache."""
    split = raw_split_of(given.data, name, QUICK_SEED)
    np.savez("train.npz", X=split.X.to_numpy(), y=split.y)
    words = "optimize --data train.npz --groups none --out run --force --jobs 1"
    runs = command(words), command(words.replace("run", "old"), given.baseline)
    ours, theirs = in_turn(*runs, rounds=3, budget=300)
    yield ["optimize", ours, theirs, ours / theirs]


PARTS = {
    calls: (CASES, ["command, s", "Python, s", "peer, s"]),
    texts: (("naics", "kldb"), ["texts/s", "over fastText's", "one text, µs", "over fastText's"]),
    numbers: (None, ["5,000 rows", "one row"]),
    cores: (CASES, ["one core, s", "two, s", "times as quick"]),
    service: (CASES, ["start, s", "median, ms", "99th percentile", "MB"]),
    release: (("wifi_rooms",), ["ours, s", "the baseline's", "ratio"]),
}


def main() -> None:
    arguments, names = parser(__doc__), [part.__name__ for part in PARTS]
    arguments.add_argument("--parts", nargs="+", choices=names, default=names[:-1])
    arguments.add_argument("--many", type=int, default=1_000_000, help="rows of the large file")
    arguments.add_argument("--baseline", type=lambda path: Path(path).resolve())
    arguments.add_argument("--results", type=Path, default=RESULTS / "waits.jsonl")
    given = arguments.parse_args()
    given.data, store = given.data.resolve(), Store(given.results.resolve())
    if "release" in given.parts and not given.baseline:
        arguments.error("The part release needs --baseline.")
    warnings.simplefilter("ignore")
    for part, (sets, header) in PARTS.items():
        if part.__name__ not in given.parts:
            continue
        table = []
        for name in given.sets or sets or chosen_sets(given):
            if (key := f"{part.__name__}/{name}") not in store.results:
                os.sched_setaffinity(0, [max(_ALL_CORES)])
                with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
                    store.put(key, list(part(given, name)))
            table += [
                [name, *("" if one is None else one for one in line)] for line in store.results[key]
            ]
        if part is numbers:
            means = map(geometric_mean, list(zip(*table, strict=True))[2:])
            table.append(["geometric mean", "", *means])
        print_table(["data", "", *header], table)


if __name__ == "__main__":
    main()
