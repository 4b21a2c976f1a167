"""Read LIBSVM text: a label, then `index:value` pairs, on each line."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import sparse

from codesearch.core import limits
from codesearch.core.arrays import Rows
from codesearch.core.errors import InputError
from codesearch.data.formats import files
from codesearch.data.preprocessing import Preprocessor
from codesearch.data.readers.array_data import check_finite, prediction_chunks
from codesearch.data.readers.dataset import Dataset, Layout, ReadOptions
from codesearch.data.readers.labels import has_label, typed_labels

PAIR = r"(qid:\d+\s+)?\d+:[^\s:,;]+"
# A single pair after a separator is more likely a time of day at the end of a table's row.
LINE = re.compile(rf"\s*(([^\s:]+\s+)?{PAIR}\s+{PAIR}|([^\s:,;|]+\s+)?{PAIR}\s*$)")


def is_libsvm(lines: list[str]) -> bool:
    content = [text for line in lines[:200] if len((text := line.partition("#")[0]).split()) > 1]
    content = content or [line for line in lines[:200] if line.strip()]
    return 2 * sum(bool(LINE.match(line)) for line in content) > len(content)


@dataclass
class LibsvmFile:
    path: Path
    options: ReadOptions
    notes: list[str] = field(default_factory=list)

    def for_training(self) -> Dataset:
        for flag in ("groups", "drop", "labels", "row-weights"):
            if getattr(self.options, flag.replace("-", "_")):
                raise InputError(f"--{flag} does not apply to LIBSVM files. Leave it out.")
        X, labels = self._read()
        zero_based = bool((X.indices == 0).any())
        return self._dataset(X if zero_based else X[:, 1:], labels, {"zero_based": zero_based})

    def for_evaluation(self, model: Preprocessor, layout: Layout) -> Dataset:
        X, labels = self._read()
        return self._dataset(self._at_width(X, model.n_features_in, layout), labels, layout)

    def for_prediction(self, model: Preprocessor, layout: Layout) -> Iterator[Rows]:
        X = self._at_width(self._read()[0], model.n_features_in, layout)
        return (X[chunk] for chunk in prediction_chunks(X))

    def _dataset(self, X: Rows, labels: list[str], layout: Layout) -> Dataset:
        texts = np.array(labels, dtype=object)
        if several := next((label for label in set(labels) if "," in label), None):
            raise InputError(f"A row has several labels, {several!r}. Give each row one class.")
        present = has_label(texts, self.notes)
        X = X if present.all() else X[present]
        y, rows = typed_labels(texts[present]), np.flatnonzero(present) + 1
        return Dataset(X, y, notes=self.notes, layout=layout, rows=rows)

    def _at_width(self, X: Rows, width: int, layout: Layout) -> Rows:
        has_zero = bool((X.indices == 0).any())
        if not layout.get("zero_based", has_zero):
            if has_zero:
                raise InputError(
                    f"{self.path} numbers its features from 0, but the training file did from 1. "
                    "Save both the same way."
                )
            X = X[:, 1:]
        if X.shape[1] > width:
            self.notes.append(f"Features past the model's {width:,} are ignored.")
        X.resize(X.shape[0], width)
        return X

    def _read(self) -> tuple[Rows, list[str]]:
        files.check_text_size(self.path)
        parts, labels, n_lines = [], [], 0
        with files.open_text(self.path, self.options.encoding) as stream:
            while lines := files.read_lines(stream, 2**22):
                pairs = {}
                for number, line in enumerate(lines, n_lines + 1):
                    words = line.partition("#")[0].split(maxsplit=1)
                    if words and not line.startswith("```"):
                        labels.append("" if ":" in words[0] else words.pop(0))
                        pairs[number] = " ".join(words).strip()
                n_lines += len(lines)
                if pairs:
                    parts.append(self._parse(pairs))
        width = max(part.shape[1] for part in parts)
        files.check_shape(self.path, (len(labels), width - 1))
        for part in parts:
            part.resize(part.shape[0], width)
        X = sparse.vstack(parts, format="csr")
        check_finite(X)
        return X, labels

    def _parse(self, pairs: dict[int, str]) -> Rows:
        from sklearn.datasets import load_svmlight_file

        # The labels are read apart, since scikit-learn takes only numbers for them.
        text = "".join(f"0 {line}\n" for line in pairs.values())
        try:
            return load_svmlight_file(io.BytesIO(text.encode()), zero_based=True)[0]
        except (ValueError, OverflowError) as error:
            if len(pairs) > 1:
                items = list(pairs.items())
                for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                    self._parse(dict(half))
            raise InputError(
                f"Line {min(pairs)} of {self.path} is not LIBSVM text ({error}). Write a label, "
                f"then index:value pairs with rising indices up to {limits.MAX_FEATURES:,}."
            ) from error
