"""Read LIBSVM text: a label, then `index:value` pairs, on each line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from codesearch.core import limits
from codesearch.core.arrays import Array, Rows
from codesearch.core.errors import InputError
from codesearch.core.read_options import ReadOptions
from codesearch.data.dataset import Chunk, Copied, Dataset, Layout
from codesearch.data.preprocessing import Preprocessor
from codesearch.files.array_data import check_finite, prediction_chunks
from codesearch.files.formats.files import check_shape
from codesearch.files.formats.text import TextFile
from codesearch.files.labels import has_label, typed_labels

PAIR = r"(qid:\d+\s+)?\d+:[^\s:,;]+"
# A single pair after a separator is more likely a time of day at the end of a table's row.
LINE = re.compile(
    rf"\s*(([^\s:]+\s+)?{PAIR}\s+{PAIR}|([^\s:,;|]+\s+)?{PAIR}\s*$"
    rf"|([^\s:,;|]+\s+){{2,3}}(?!\d\d?:\d\d\s){PAIR}\s+{PAIR})"
)


def is_libsvm(lines: list[str]) -> bool:
    content = [text for line in lines[:200] if len((text := line.partition("#")[0]).split()) > 1]
    content = content or [line for line in lines[:200] if line.strip()]
    return 2 * sum(bool(LINE.match(line)) for line in content) > len(content)


class _LibsvmRows:
    """The file as scikit-learn reads it. It takes only numbers for labels, so they stay here."""

    def __init__(self, text: TextFile) -> None:
        self.text, self.line_number = text, 0
        self.labels: list[str] = []

    def read(self) -> bytes:
        return b"\n".join(self)

    def __iter__(self) -> Iterator[bytes]:
        for line in self.text.lines():
            self.line_number += 1
            if words := line.partition("#")[0].split(maxsplit=1):
                self.labels.append("" if ":" in words[0] else words.pop(0))
                yield " ".join(["0", *words]).strip().encode()


@dataclass
class LibsvmFile:
    text: TextFile
    options: ReadOptions
    notes: list[str]

    def for_training(self) -> Dataset:
        for flag in ("groups", "drop", "labels", "row-weights"):
            if getattr(self.options, flag.replace("-", "_")):
                raise InputError(f"--{flag} does not apply to LIBSVM files. Leave it out.")
        return self.for_evaluation(None, {})

    def for_evaluation(self, model: Preprocessor | None, layout: Layout) -> Dataset:
        X, labels, layout = self._read(model, layout)
        if several := next((label for label in set(labels) if "," in label), None):
            raise InputError(f"A row has several labels, {several!r}. Give each row one class.")
        present = has_label(labels, self.notes)
        X, y = X if present.all() else X[present], typed_labels(labels[present], are_numbers=True)
        return Dataset(X, y, notes=self.notes, layout=layout, rows=np.flatnonzero(present) + 1)

    def for_prediction(
        self, model: Preprocessor, layout: Layout, copied: Copied
    ) -> Iterator[Chunk]:
        if copied and list(copied) != ["label"]:
            raise InputError("A LIBSVM file has one column to copy: give --id label.")
        X, labels, _ = self._read(model, layout)
        return prediction_chunks(X, {} if copied == () else {"label": labels})

    def _read(self, model: Preprocessor | None, layout: Layout) -> tuple[Rows, Array, Layout]:
        from sklearn.datasets import load_svmlight_file

        self.text.check_size()
        path, pairs = self.text.path, _LibsvmRows(self.text)
        try:
            X = load_svmlight_file(pairs, zero_based=True)[0]
        except (InputError, UnicodeError):
            raise
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"Line {pairs.line_number} of {path} is not LIBSVM text ({error}). Write a label, "
                f"then index:value pairs with rising indices up to {limits.MAX_FEATURES:,}."
            ) from error
        check_shape(path, (X.shape[0], X.shape[1] - 1))
        has_zero = bool((X.indices == 0).any())
        zero_based = layout.get("zero_based", has_zero)
        if has_zero and not zero_based:
            raise InputError(
                f"{path} numbers its features from 0, but the training file did from 1. "
                "Save both the same way."
            )
        X = X if zero_based else X[:, 1:]
        if model is not None:
            if X.shape[1] > model.n_features_in:
                self.notes.append(f"Features past the model's {model.n_features_in:,} are ignored.")
            X.resize(X.shape[0], model.n_features_in)
        check_finite(X)
        return X, np.array(pairs.labels, dtype=object), {"zero_based": zero_based}
