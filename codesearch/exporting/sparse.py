"""The exporter of a sparse code under a size limit."""

import re
from itertools import chain
from typing import Any, Self

import numpy as np

from codesearch.core.arrays import Array
from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.lexicon import texts_of
from codesearch.data.preprocessing.term_loops import BASE, MIXER
from codesearch.exporting.c_header import made_up_rows, template
from codesearch.exporting.exporter import Exporter, raw_features
from codesearch.exporting.onnx_sparse import sparse_onnx
from codesearch.exporting.sparse_tables import (
    PLAIN_BITS,
    SparseTables,
    first_buckets,
    fixed_bytes,
    label_width,
    lexicons_of,
    text_positions,
    without_terms,
)
from codesearch.exporting.spellings import letter_forms
from codesearch.exporting.steps import NotExportable, input_step
from codesearch.learners.sparse.sizes import table_bytes, weight_bits
from codesearch.model.model import Model
from codesearch.model.sparse.columns import N_NAMED, bias_step
from codesearch.model.sparse.scorer import sparse_scorer

_TRIALS, _DRAWN, _CLEAR = 3, 30, 0.002  # The last is a lead that rounding cannot undo.


class SparseExporter(Exporter):
    """Writes a model that reads text by portable lexicons."""

    @classmethod
    def of(cls, model: Model, format: str, int8: bool) -> Self:
        if sparse_scorer(model).max_bytes is None:
            raise NotExportable(
                "This sparse code has no size limit, so it reads text as only Python can. Run "
                "optimize again under --max-size (max_size=), such as --max-size 1400KB."
            )
        return cls(model)

    @classmethod
    def size_of(cls, model: Model) -> int | None:
        return sparse_scorer(model).max_bytes and cls(model).size

    @property
    def size(self) -> int:
        columns = sparse_scorer(self.model).columns
        counts = columns.weights.nnz, np.count_nonzero(np.diff(columns.weights.indptr))
        fixed = fixed_bytes(self.model.preprocessor, self.model.labels)
        return fixed + table_bytes(*counts, columns.groups)

    @property
    def text_positions(self) -> list[int]:
        return text_positions(self.model.preprocessor)

    def raw_rows(self, X: Any) -> Array:
        X = self.model.matched(X)
        raw = raw_features(without_terms(self.model.preprocessor), X)
        raw = raw.astype(object) if self.text_positions else raw
        for at in self.text_positions:
            codes, texts = texts_of(X.iloc[:, at])
            # Neither format can take these, which count as spaces anyway.
            raw[:, at] = np.array([re.sub("[\0\ud800-\udfff]", " ", one) for one in texts], object)[
                codes
            ]
        return raw

    def content(self, format: str, name: str) -> bytes:
        if format == "onnx":
            return sparse_onnx(self.model, name)
        preprocessor, columns = self.model.preprocessor, sparse_scorer(self.model).columns
        parts = {
            "preprocessor": preprocessor,
            "letter_forms": letter_forms(chain(*preprocessor.categories.values())),
            "steps": [input_step(without_terms(preprocessor))[0]],
            "labels": [str(label) for label in self.model.labels.tolist()],
            "label_width": label_width(self.model.labels),
            "tables": vars(SparseTables.of(self.model)),
            "lexicons": lexicons_of(preprocessor),
            "first_buckets": first_buckets(preprocessor),
            "texts": self.text_positions,
            "columns": columns,
            "bias_step": bias_step(columns.biases),
            "weight_bits": weight_bits(columns.weights.shape[1]),
            "n_named": min(N_NAMED, len(self.model.labels)),
            "plain_bits": PLAIN_BITS,
            "base": int(BASE) % 2**32,
            "mixer": int(MIXER) % 2**32,
            "most_letters": MAX_TEXT_CHARACTERS,
        }
        header = template("sparse.h.jinja").render(
            parts, name=name, size=self.size, trials=self._trials()
        )
        return header.encode()

    def _trials(self) -> tuple[Array, Array, Array, Array]:
        """Made-up features and texts, with their answers and how likely those are."""
        rng = np.random.default_rng(0)
        raw, X = made_up_rows(self.model.preprocessor, _DRAWN, rng)
        for one in lexicons_of(self.model.preprocessor):
            points = np.r_[np.asarray(one.alphabet)[0], [32] * 10]
            odds = np.where(points < 128, 10, 1)
            drawn = rng.choice(points, (_DRAWN, 40), p=odds / odds.sum())
            X[:, one.position] = ["".join(map(chr, own)) for own in drawn]
        ((_, answers),) = self.model.answers(X)
        classes, shares = answers.top(2)
        classes = np.where(shares[:, 0] - shares[:, 1] > _CLEAR, classes[:, 0], -1)
        chosen = np.argsort(classes < 0, kind="stable")[:_TRIALS]
        return raw[chosen], X[chosen][:, self.text_positions], classes[chosen], shares[chosen, 0]
