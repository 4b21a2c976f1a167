"""Text as TF-IDF: of words and pairs of words, or of the runs of characters within words."""

import unicodedata
import zlib
from array import array
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array
from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.categories import factorize

ANALYZERS = WORDS, CHARACTERS = "words", "char_wb"
_MOST_TERMS, _MOST_TEXTS = 60_000, 50_000  # that are kept; from which they are chosen
_SPARE, _SPARE_IF_CUT = 64, 20_000  # features for the other terms


def texts_of(column: Any) -> tuple[Array, list[str]]:
    """Each cell's index into the different texts, which end with the empty one."""
    codes, names = factorize(column)
    return codes, [*(name[:MAX_TEXT_CHARACTERS] for name in names), ""]


@dataclass(frozen=True)
class Lexicon:
    """Logarithmic counts times the terms' rarity, at a length of √½.

    Other terms are hashed into spare features, as if one text had each. So a new text lies as far
    from the training texts as a held-out one does. The first spare feature marks an empty text,
    which would otherwise lie near all others.
    """

    position: int
    analyzer: str
    terms: list[str]
    counts: list[int]  # of the different training texts that have each term
    n_texts: int
    n_spare: int
    further: list[int] = field(default_factory=list)  # columns whose texts are joined to its own

    kind = "text"

    @classmethod
    def of(cls, position: int, column: Any, analyzer: str) -> Self:
        """From the column's different texts, so that neither their order nor a copy matters."""
        every = sorted(set(texts_of(column)[1]))
        texts = every[:: 1 + len(every) // _MOST_TEXTS]
        counts = Counter(chain.from_iterable(map(set, map(_analyzer(analyzer), texts))))
        terms = sorted(sorted(sorted(counts), key=counts.__getitem__, reverse=True)[:_MOST_TERMS])
        n_spare = _SPARE if (len(terms), len(texts)) == (len(counts), len(every)) else _SPARE_IF_CUT
        return cls(position, analyzer, terms, [counts[one] for one in terms], len(texts), n_spare)

    def including(self, column: Any) -> Self:
        """With the terms of further texts, after its own.

        Where training texts have hashed terms too, only texts that are mostly unknown add theirs.
        """
        new = set[str]()
        for terms in map(_analyzer(self.analyzer), texts_of(column)[1]):
            unknown = [term for term in terms if term not in self._places]
            if self.n_spare < _SPARE_IF_CUT or 2 * len(unknown) > len(terms):
                new.update(unknown)
        added = sorted(new)[:: 1 + len(new) // _MOST_TERMS]
        return replace(self, terms=self.terms + added, counts=self.counts + [1] * len(added))

    @property
    def is_of_words(self) -> bool:
        """And not of characters."""
        return self.analyzer != CHARACTERS

    @property
    def sizes(self) -> list[int]:
        """It is one part."""
        return [len(self.terms) + self.n_spare]

    def __call__(self, column: Any) -> sparse.csr_matrix:
        from sklearn.preprocessing import normalize

        codes, texts = texts_of(column)
        analyze, place_of, places, ends = _analyzer(self.analyzer), self._places, array("i"), [0]
        for text in texts:
            places.extend(map(place_of.__getitem__, analyze(text) or [""]))
            ends.append(len(places))
        cells = np.ones(len(places), np.float32), np.asarray(places), ends
        table = sparse.csr_matrix(cells, (len(texts), self.sizes[0] + 1))[:, :-1]
        table.sum_duplicates()
        table.data = (1 + np.log(table.data)) * self._rarities[table.indices]
        return (normalize(table, copy=False) * np.float32(0.5**0.5))[codes]

    def unread(self, column: Any) -> Array:
        """A new word is no surprise."""
        return np.zeros(len(column), bool)

    @cached_property
    def _places(self) -> "_TermPlaces":
        return _TermPlaces(self.terms, self.n_spare)

    @cached_property
    def _rarities(self) -> Array:
        counts = np.r_[self.counts, np.ones(self.n_spare)]
        return (1 + np.log((1 + self.n_texts) / (1 + counts))).astype(np.float32)


class _TermPlaces(dict[str, int]):
    """The feature of any term. Without spare features, an unknown one falls just past the end."""

    def __init__(self, terms: list[str], n_spare: int) -> None:
        super().__init__(zip([*terms, ""], range(len(terms) + 1), strict=True))
        self._first, self._n_hashed = len(terms) + min(1, n_spare), max(1, n_spare - 1)

    def __missing__(self, term: str) -> int:
        return self._first + zlib.crc32(term.encode(errors="replace")) % self._n_hashed


class _Spacing(dict[int, str]):
    """For `str.translate`: what leaves spaces between the words of any script, and nowhere else."""

    def __missing__(self, code: int) -> str:
        kind = unicodedata.category(letter := chr(code))
        # Chinese and Japanese have no spaces, and many words of one character. So have emoji.
        is_word = kind in ("Lo", "So") and unicodedata.east_asian_width(letter) == "W"
        is_word &= not unicodedata.name(letter, "").startswith("HANGUL")
        self[code] = f" {letter} " if is_word else letter if kind[0] in "LMN" else " "
        return self[code]


_SPACING = _Spacing()


def words_in(text: str) -> list[str]:
    """Runs of letters, their marks and digits."""
    return text.translate(_SPACING).split()


@cache
def _analyzer(name: str) -> Callable[[str], list[str]]:
    from sklearn.feature_extraction.text import CountVectorizer

    settings: dict[str, dict[str, Any]] = {
        WORDS: {"tokenizer": words_in, "token_pattern": None, "ngram_range": (1, 2)},
        CHARACTERS: {"analyzer": name, "ngram_range": (2, 5)},
        "word": {"token_pattern": r"\w+", "ngram_range": (1, 2)},  # in models of format 3
    }
    return CountVectorizer(preprocessor=_folded, **settings[name]).build_analyzer()


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
