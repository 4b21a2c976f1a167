"""A million generated texts in 1,000 classes: the default run beside fastText, each on one core."""

import argparse
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

_CLASSES, _WORDS, _TEST_ROWS = 1000, 40_000, 20_000


def generated(n_rows: int) -> tuple[list[str], np.ndarray]:
    """Five words each: of the class, of its family or of any, and a tenth of them mistyped."""
    rng = np.random.default_rng(0)
    letters = list("etaoinshrdlcumwfgypb")
    words = ["".join(rng.choice(letters, rng.integers(4, 9))) for _ in range(_WORDS)]
    spellings = np.array([words, [one[:2] + one[3:] for one in words]], object)
    shares = 1 / np.arange(10, _CLASSES + 10)
    y = rng.choice(_CLASSES, n_rows, p=shares / shares.sum())[:, None]
    kinds, ranks = rng.choice(3, (n_rows, 5), p=[0.35, 0.3, 0.35]), rng.zipf(1.4, (n_rows, 5)) % 60
    own, family = rng.integers(_WORDS, size=(2, _CLASSES, 60))
    picks = np.choose(
        kinds, [own[y, ranks], family[y % 100, ranks], rng.zipf(1.2, kinds.shape) % _WORDS]
    )
    return list(map(" ".join, spellings[1 * (rng.random(kinds.shape) < 0.1), picks])), y[:, 0]


def ours(texts: list[str], y: np.ndarray, new: list[str]) -> np.ndarray:
    from codesearch import ECOCSearch

    return (
        ECOCSearch(n_jobs=1)
        .fit(pd.DataFrame({"text": texts}), y)
        .predict(pd.DataFrame({"text": new}))
    )


def fast_text(texts: list[str], y: np.ndarray, new: list[str]) -> np.ndarray:
    """With the features of `coded_peers.py`, and its own usual five epochs."""
    import fasttext

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "train.txt"
        path.write_text("".join(f"__label__{c} {t}\n" for c, t in zip(y, texts, strict=True)))
        settings = {"dim": 64, "wordNgrams": 2, "minn": 3, "maxn": 5, "bucket": 500_000}
        model = fasttext.train_supervised(str(path), lr=1.0, thread=1, verbose=0, **settings)
    return np.array([int(one[0].removeprefix("__label__")) for one in model.predict(new)[0]])


def measure(name: str, n_rows: int) -> None:
    texts, y = generated(n_rows + _TEST_ROWS)
    started = time.process_time()
    answers = {"ours": ours, "fastText": fast_text}[name](
        texts[:n_rows], y[:n_rows], texts[n_rows:]
    )
    seconds = time.process_time() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{name}: {np.mean(answers != y[n_rows:]):.2%}, {seconds:.0f} s, {peak / 1024:.0f} MB")


if __name__ == "__main__":
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--rows", type=int, default=1_000_000)
    options.add_argument("--only", choices=["ours", "fastText"])
    arguments = options.parse_args()
    for name in [arguments.only] if arguments.only else ["ours", "fastText"]:
        child = multiprocessing.Process(target=measure, args=(name, arguments.rows))
        child.start()
        child.join()
