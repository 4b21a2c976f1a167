"""The peers of `quick.py`, on its sets and tables as they come. Each is fitted once and stored."""

import contextlib
import io
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from protocol import SETS, TABLES, Split, Store, parser, raw_split_of
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tuned_peers import STORED, tuned, tuned_lightgbm

PEERS = ("SVC", "LightGBM", "CatBoost", "xRFM")
RESULTS = STORED / "tables.jsonl"
_XRFM_VALIDATES_ON = 5  # one row in so many


def encoded(split: Split) -> Split:
    """Standardised numbers with their gaps filled and flagged, and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    X = encoder.fit_transform(pd.DataFrame(split.X))
    return replace(split, X=X, X_test=encoder.transform(pd.DataFrame(split.X_test)))


def catboost_labels(split: Split) -> Any:
    """500 rounds, with its own handling of categories and gaps."""
    from catboost import CatBoostClassifier

    frames = [pd.DataFrame(X) for X in (split.X, split.X_test)]
    categories = list(frames[0].select_dtypes(exclude="number"))
    for frame in frames:
        frame[categories] = frame[categories].astype(object).fillna("").astype(str)
    model = CatBoostClassifier(500, thread_count=1, verbose=0, allow_writing_files=False)
    return model.fit(frames[0], split.y, cat_features=categories).predict(frames[1]).ravel()


def xrfm_labels(split: Split) -> Any:
    """With its defaults. It needs rows to validate on."""
    import torch
    from xrfm import xRFM

    torch.set_num_threads(1)
    torch.manual_seed(0)
    labels, y = np.unique(split.y, return_inverse=True)
    X, is_held = split.X.astype(np.float32), np.zeros(len(y), bool)
    is_held[np.argsort(y, kind="stable")[1::_XRFM_VALIDATES_ON]] = True
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        model = xRFM(device="cpu", tuning_metric="accuracy")
        model.fit(X[~is_held], y[~is_held], X[is_held], y[is_held])
        return labels[model.predict(split.X_test.astype(np.float32))]


def wrong_count(split: Split, peer: str) -> int:
    if peer in ("SVC", "LightGBM"):
        split = encoded(split)
        return len((tuned(split, "rbf") if peer == "SVC" else tuned_lightgbm(split))["wrong"])
    labels = catboost_labels(split) if peer == "CatBoost" else xrfm_labels(encoded(split))
    return int(np.sum(labels != split.y_test))


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    arguments.add_argument("--seed", type=int, default=0)
    given, store = arguments.parse_args(), Store(RESULTS)
    warnings.simplefilter("ignore")
    for peer in given.peers:
        for name in given.sets or (*SETS, *TABLES):
            if (key := f"{peer}/{name}/{given.seed}") not in store.results:
                store.put(key, wrong_count(raw_split_of(given.data, name, given.seed), peer))


if __name__ == "__main__":
    main()
