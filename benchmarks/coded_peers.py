"""LinearSVC, fastText and napkinXC on the coded sets, tuned on a fifth of the training rows.

Their test errors are stored in `peers/coded.jsonl`, for `coded.py`.
"""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from protocol import CODED_SETS, Split, Store, chosen_sets, coded_split_of, parser
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

PEERS = Path(__file__).parent / "peers/coded.jsonl"
SIZES = {"1400KB": 1400 * 1024, "300KB": 300 * 1024}
_LONGEST, _MOST_CLASSES = 600, 5000  # characters; classes, past which the usual peers do not end


def texts_of(X: pd.DataFrame) -> list[str]:
    """The columns joined, in lower case."""
    rows = X.fillna("").agg(" ".join, axis=1)
    return [" ".join(text.lower().split())[:_LONGEST] for text in rows]


def runs_of(name: str) -> tuple[int, int]:
    """The lengths of the runs of characters. DNA has too few different short ones."""
    return (8, 8) if name == "fungi" else (2, 5)


def tf_idf(name: str) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")
    runs = TfidfVectorizer(analyzer="char_wb", ngram_range=runs_of(name), sublinear_tf=True)
    return make_union(words, runs)


def linear_svc(split: Split, C: float) -> Any:
    return make_pipeline(tf_idf(split.name), LinearSVC(C=C)).fit(texts_of(split.X), split.y)


def napkin_xc(split: Split, C: float) -> Any:
    from napkinxc.models import PLT

    features, (labels, classes) = tf_idf(split.name), np.unique(split.y, return_inverse=True)
    rows = features.fit_transform(texts_of(split.X)).astype(np.float32)
    trees = PLT(tempfile.mkdtemp(), liblinear_c=10 * C, threads=1, verbose=0)
    trees.fit(rows, classes[:, None].tolist())

    def predict(texts: list[str]) -> np.ndarray:
        return labels[
            np.ravel(trees.predict(features.transform(texts).astype(np.float32), top_k=1))
        ]

    return type("Trees", (), {"predict": staticmethod(predict)})


class FastText:
    """With 64 dimensions, word pairs and runs of characters."""

    def __init__(self, split: Split, rate: float, epochs: int = 40) -> None:
        import fasttext

        self.labels, classes = np.unique(split.y, return_inverse=True)
        self.file = Path(tempfile.mkdtemp()) / "train.txt"
        lines = (f"__label__{c} {t}\n" for c, t in zip(classes, texts_of(split.X), strict=True))
        self.file.write_text("".join(np.random.default_rng(0).permutation(list(lines))))
        shortest, longest = runs_of(split.name)
        settings = {"dim": 64, "wordNgrams": 2, "minn": max(3, shortest), "maxn": longest}
        self.model = fasttext.train_supervised(
            str(self.file), lr=rate, epoch=epochs, bucket=500_000, thread=1, verbose=0, **settings
        )

    def predict(self, texts: list[str]) -> np.ndarray:
        found = self.model.predict(texts)[0]
        return self.labels[[int(one[0].removeprefix("__label__")) if one else 0 for one in found]]

    def quantised(self, whole: Path, n_bytes: int) -> int:
        """Prune and retrain this file's model, to about so many bytes. Gives its size."""
        import fasttext

        room = n_bytes - 2 * 4 * 64 * 256 - 60 * len(self.labels) - 3000  # for the terms' vectors
        self.model = fasttext.load_model(str(whole))
        rounding = {"qnorm": True, "qout": True, "dsub": 2}
        self.model.quantize(
            str(self.file), cutoff=room // 43, retrain=True, epoch=15, thread=1, **rounding
        )
        self.model.save_model(str(small := whole.with_suffix(".ftz")))
        return small.stat().st_size


def error_of(model: Any, split: Split) -> float:
    return float(np.mean(model.predict(texts_of(split.X_test)) != split.y_test))


def tuned(fit: Any, split: Split, values: list[float]) -> float:
    X, X_out, y, y_out = train_test_split(split.X, split.y, test_size=0.2, random_state=0)
    inner = Split(split.name, 0, X, y, X_out, y_out)
    return min(values, key=lambda value: error_of(fit(inner, value), inner))


def main() -> None:
    arguments, store = parser(__doc__).parse_args(), Store(PEERS)
    warnings.simplefilter("ignore")
    for name in chosen_sets(arguments, CODED_SETS):
        split = coded_split_of(arguments.data, name)
        is_usual = len(np.unique(split.y)) <= _MOST_CLASSES
        fit = linear_svc if is_usual else napkin_xc
        if f"linear/{name}" not in store.results:
            C = tuned(fit, split, [0.3, 1, 3])
            store.put(f"linear/{name}", {"C": C, "error": error_of(fit(split, C), split)})
        if is_usual and f"fastText/{name}" not in store.results:
            rate = tuned(FastText, split, [1, 3])
            found = {"rate": rate, "error": error_of(model := FastText(split, rate), split)}
            model.model.save_model(str(whole := model.file.with_suffix(".bin")))
            for title, n_bytes in SIZES.items():
                found[title] = {
                    "bytes": model.quantised(whole, n_bytes),
                    "error": error_of(model, split),
                }
            store.put(f"fastText/{name}", found)


if __name__ == "__main__":
    main()
