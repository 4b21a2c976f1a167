"""What a scheme adds on the coded sets: errors, levels, backing off, and codes without rows.

python benchmarks/schemes.py DATA [--sets naics kldb] [--encoder NAME] [--unseen]
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from codesearch import ECOCSearch

SETS = "naics", "kldb", "products", "offers", "fungi"


def read(data, name):
    parts = ("train", "test", "scheme")
    train, test, scheme = (
        pd.read_csv(data / f"coded/{name}_{one}.csv.gz", dtype=str) for one in parts
    )
    return (
        train.drop(columns="label"),
        train["label"],
        test.drop(columns="label"),
        test["label"],
        scheme,
    )


def paths_of(scheme):
    """Each code with its ancestors, from the top."""
    parents = dict(zip(scheme["code"], scheme["parent"].fillna(""), strict=True))

    def path(code):
        return [*path(parents[code]), code] if code else []

    return {code: path(code) for code in parents}


def is_under(codes, truths, paths):
    return np.array([code in paths[true] for code, true in zip(codes, truths, strict=True)])


def with_and_without(data, name, encoder):
    X, y, X_test, y_test, scheme = read(data, name)
    paths, errors = paths_of(scheme), []
    for own in (None, scheme):
        started = time.process_time()
        model = ECOCSearch(scheme=own, encoder=encoder, n_jobs=1).fit(X, y)
        seconds, labels = time.process_time() - started, model.predict(X_test)
        errors.append(np.mean(labels != y_test))
        said = model.comparison_[0]["check_score"]
        print(f"{name}: {errors[-1]:.2%} (reported {said:.2%}) in {seconds:.0f} s", flush=True)
    summed = np.mean(~is_under(model.answer(X_test, level=1)["label"], y_test, paths))
    cut = np.mean(~is_under([paths[one][0] for one in labels], y_test, paths))
    print(f"  ratio {errors[1] / errors[0]:.3f}; at the top {summed:.2%}, cut short {cut:.2%}")
    for backs_off in (False, True):
        found = model.answer(X_test, accept=0.95, back_off=backs_off)
        right = is_under(found["label"], y_test, paths)[found["accepted"]]
        print(
            f"  back_off={backs_off}: {found['accepted'].mean():.1%} accepted, {right.mean():.1%} "
            "right",
            flush=True,
        )
    return errors[1] / errors[0]


def unseen(data, name, encoder):
    """A tenth of the classes lose their training rows."""
    X, y, X_test, y_test, scheme = read(data, name)
    gone = np.random.default_rng(0).choice(np.unique(y), y.nunique() // 10, False)
    is_kept, is_asked, paths = ~y.isin(gone), y_test.isin(gone), paths_of(scheme)
    model = ECOCSearch(scheme=scheme, encoder=encoder, n_jobs=1).fit(X[is_kept], y[is_kept])
    found = model.answer(X_test[is_asked], top=5, accept=0.95, back_off=True)
    truths = y_test[is_asked]
    named = found[[f"top{rank}" for rank in range(1, 6)]].to_numpy() == truths.to_numpy()[:, None]
    is_class = ~found["label"].isin(scheme["parent"])
    is_right = is_under(found["label"], truths, paths)
    is_near = found["label"].to_numpy() == [paths[one][-2:][0] for one in truths]
    print(
        f"{name}: of {len(truths)} rows of unseen classes, {named.any(axis=1).mean():.1%} have "
        f"theirs in the top five. Accepted: {np.mean(found['accepted'] & is_class):.1%} with a "
        f"class, {np.mean(found['accepted'] & is_near):.1%} with their parent, "
        f"{np.mean(found['accepted'] & is_right):.1%} rightly at any level, and "
        f"{np.mean(found['accepted'] & ~is_right):.1%} wrongly"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--encoder")
    parser.add_argument("--unseen", action="store_true")
    flags = parser.parse_args()
    warnings.simplefilter("ignore")
    ratios = [
        (unseen if flags.unseen else with_and_without)(flags.data, one, flags.encoder)
        for one in flags.sets
    ]
    if not flags.unseen:
        print(f"The geometric mean of the ratios is {np.exp(np.log(ratios).mean()):.3f}.")
