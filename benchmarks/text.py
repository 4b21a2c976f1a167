"""Text and mixed tables: the default run beside pipelines that a careful user would build.

Everything runs on one core. The encoder is fetched from the Hugging Face hub.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from many_classes import peak_megabytes
from protocol import RESULTS, Store, parser, print_table, seconds
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import Normalizer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

import codesearch

Figures = dict[str, Any]
CASES = ("banking77", "invoices", "encoder", "encoder, 25 rows", "growth")
ENCODER = "Xenova/all-MiniLM-L6-v2"


def split(folder: Path, name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    table = pd.read_csv(folder / "tables" / f"{name}.csv.gz")
    cut = 3000 if name == "invoices" else 10_003
    return table[:cut], table[cut:]


def run(train: pd.DataFrame, test: pd.DataFrame, *flags: str) -> Figures:
    """From the start of the process to its end."""
    with tempfile.TemporaryDirectory() as place:
        train.to_csv(f"{place}/train.csv", index=False)
        command = [sys.executable, "-m", "codesearch", "optimize", "--data", f"{place}/train.csv"]
        command += ["--target", "label", "--out", f"{place}/run", "--jobs", "1", *flags]
        started = time.perf_counter()
        peak = peak_megabytes(
            subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        )
        figures = {"seconds": time.perf_counter() - started, "MB": peak}
        line = json.loads(Path(place, "run/result.json").read_text())["comparison"][0]
        labels, probabilities = codesearch.load(f"{place}/run").predict_top(test, 1)
    return figures | {
        "error": error(labels, test),
        "reported error": 100 * line["check_score"],
        "its standard error": 100 * line["check_score_se"],
        "100 - mean confidence": 100 - 100 * float(probabilities.mean()),
    }


def error(answers: Any, test: pd.DataFrame) -> float:
    return 100 * float(np.mean(np.ravel(answers) != test["label"].to_numpy()))


def tfidf() -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    return make_pipeline(make_union(words, runs), Normalizer())


def linear_svc(train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    """Five C on five folds, with the TF-IDF made once."""
    model = make_pipeline(tfidf(), GridSearchCV(LinearSVC(), {"C": [0.1, 0.3, 1, 3, 10]}))
    took = seconds(lambda: model.fit(train["text"], train["label"]))
    return {"LinearSVC error": error(model.predict(test["text"]), test), "LinearSVC seconds": took}


def table_peers(train: pd.DataFrame, test: pd.DataFrame) -> Figures:
    from catboost import CatBoostClassifier
    from skrub import tabular_pipeline

    y, plain = train["label"], [one.drop(columns=["label", "invoice_id"]) for one in (train, test)]
    tidy = [
        one.assign(
            invoice_date=one["invoice_date"].str[5:7], cost_centre=one["cost_centre"].astype(str)
        )
        for one in plain
    ]
    categories = ["invoice_date", "vendor", "department", "cost_centre"]
    features = make_column_transformer(
        (tfidf(), "description"),
        (OneHotEncoder(handle_unknown="ignore"), categories),
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["amount", "po_days"]),
    )
    by_hand = make_pipeline(
        features, GridSearchCV(LogisticRegression(max_iter=2000), {"C": [1, 3, 10, 30, 100]})
    )
    quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
    boosted = CatBoostClassifier(
        500, cat_features=categories, text_features=["description"], **quiet
    )
    peers = {
        "by hand": (by_hand, tidy),
        "skrub": (tabular_pipeline("classifier"), plain),
        "CatBoost": (boosted, tidy),
    }
    return {
        f"{name} error": error(model.fit(X, y).predict(new), test)
        for name, (model, (X, new)) in peers.items()
    }


def recombined(table: pd.DataFrame, n_rows: int) -> pd.DataFrame:
    """More rows of the same kind: the first half of one sentence, and the rest of another's."""
    rng, first = np.random.default_rng(0), table.sample(n_rows, replace=True, random_state=0)
    by_label = {label: own.tolist() for label, own in table.groupby("label")["text"]}
    pairs = (
        (text.split(), by_label[label][rng.integers(len(by_label[label]))].split())
        for text, label in first.to_numpy()
    )
    return first.assign(text=[" ".join(a[: len(a) // 2] + b[len(b) // 2 :]) for a, b in pairs])


def measure(case: str, folder: Path) -> Figures:
    train, test = split(folder, "invoices" if case == "invoices" else "banking77")
    if case in ("banking77", "invoices"):
        return run(train, test) | (table_peers if case == "invoices" else linear_svc)(train, test)
    if case == "growth":
        runs = {n: run(recombined(train, n), test) for n in (5000, 50_000)}
        return {f"{n} rows {key}": own[key] for n, own in runs.items() for key in ("seconds", "MB")}
    if case != "encoder":
        train = train.groupby("label").sample(25, random_state=0)
    return run(train, test, "--encoder", ENCODER)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    arguments.add_argument("--results", type=Path, default=RESULTS / "text.jsonl")
    given = arguments.parse_args()
    store = Store(given.results)
    for case in given.cases:
        if case not in store.results:
            with threadpool_limits(1):
                store.put(case, measure(case, given.data))
        print_table([case, ""], store.results[case].items())


if __name__ == "__main__":
    main()
