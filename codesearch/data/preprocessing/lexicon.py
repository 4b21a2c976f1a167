"""Text as TF-IDF: of words and pairs of words, or of the runs of characters within words."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.categories import MAX_CATEGORIES, factorize, is_free_text

ANALYZERS = {"word": (1, 2), "char_wb": (2, 5)}
_MOST_TERMS, _MOST_TEXTS = 60_000, 50_000  # that are kept; from which they are chosen
# Letters on their own, and not as part of a code such as INV-1042 or 3fa85f64.
_WORD = re.compile(r"(?<![\w#/-])[^\W\d_]{3,}(?![\w/#]|-\d)|[\u2e80-\ud7af]")
_NUMBERED = re.compile(r"[^\d\s]*\s*#?\d[\d-]*")  # such as Vendor 244
_SENTENCE = 3  # words


def holds_words(texts: list[str], n_rows: int, is_kept: bool = False) -> bool:
    """Whether these different values of so many rows are text, and not categories or IDs."""
    some = texts[:: 1 + len(texts) // 500]
    wordy = [text for text in some if _WORD.search(text) and not _NUMBERED.fullmatch(text)]
    if len(wordy) <= len(some) / 2:
        return False
    is_prose = np.mean([len(text.split()) for text in some]) >= _SENTENCE and not is_kept
    return is_free_text(len(texts), n_rows) or bool(is_prose and len(texts) > MAX_CATEGORIES)


def texts_of(column: Any) -> tuple[Array, list[str]]:
    """Each cell's index into the different texts, which end with the empty one."""
    codes, names = factorize(column)
    return codes, [*(name[:MAX_TEXT_CHARACTERS] for name in names), ""]


@dataclass(frozen=True)
class Lexicon:
    """Logarithmic counts times the terms' rarity, at a length of √½."""

    position: int
    analyzer: str
    terms: list[str]
    counts: list[int]  # of the different training texts that have each term
    n_texts: int

    kind = "text"

    @classmethod
    def of(cls, position: int, column: Any, analyzer: str) -> Self:
        """From the column's different texts, so that neither their order nor a copy matters."""
        texts = sorted(set(texts_of(column)[1]))
        texts = texts[:: 1 + len(texts) // _MOST_TEXTS]
        vectorizer = _vectorizer(analyzer, binary=True)
        counts = np.asarray(vectorizer.fit_transform(texts).sum(axis=0)).ravel()
        kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_TERMS])
        terms = vectorizer.get_feature_names_out()[kept].tolist()
        return cls(position, analyzer, terms, counts[kept].astype(int).tolist(), len(texts))

    @property
    def is_of_words(self) -> bool:
        """And not of characters."""
        return self.analyzer == "word"

    @property
    def sizes(self) -> list[int]:
        """It is one part."""
        return [len(self.terms)]

    def __call__(self, column: Any) -> sparse.csr_matrix:
        from sklearn.preprocessing import normalize

        codes, texts = texts_of(column)
        table = self._counter.transform(texts)
        table.data = (1 + np.log(table.data)) * self._rarities[table.indices]
        return (normalize(table, copy=False) * np.float32(0.5**0.5))[codes]

    def unread(self, column: Any) -> Array:
        """A new word is no surprise."""
        return np.zeros(len(column), bool)

    @cached_property
    def _counter(self) -> Any:
        return _vectorizer(self.analyzer, vocabulary=self.terms)

    @cached_property
    def _rarities(self) -> Array:
        return (1 + np.log((1 + self.n_texts) / (1 + np.array(self.counts)))).astype(np.float32)


def _vectorizer(analyzer: str, **settings: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(
        analyzer=analyzer,
        ngram_range=ANALYZERS[analyzer],
        preprocessor=_folded,
        token_pattern=r"\w+" if analyzer == "word" else None,
        dtype=np.float32,
        **settings,
    )


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
