"""Text as sparse features: of words and pairs of words, or of the runs of letters within words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from codesearch.core.arrays import Array, thread_zeros
from codesearch.core.compressed import assembled
from codesearch.core.limits import MAX_TEXT_CHARACTERS
from codesearch.data.preprocessing.categories import factorize
from codesearch.data.preprocessing.letters import (
    CHARACTERS,
    alphabet_letters,
    alphabet_of,
    code_points,
    folded_letters,
)

FEWEST_TEXTS = 3  # that have each term of a portable lexicon
_MOST_TERMS, _MOST_TEXTS = 100_000, 100_000  # that are kept; from which they are chosen
_SPARE, _SPARE_IF_CUT = 64, 20_000  # features for the other terms
_MOST_COUNTED, _CHUNK_LETTERS = 2**21, 2**20
_FEW_TEXTS = 8  # that need no chunks
_RUN_BITS = 8, 20  # what the shortest and the longest run of letters tell, at about 4 a letter
_MOST_RUNS = 4e7  # in all training texts; past these, only the longer runs are read


@cache
def term_loops() -> Any:
    """They import Numba, which is slow."""
    from codesearch.data.preprocessing import term_loops

    return term_loops


def texts_of(column: Any) -> tuple[Array, list[str]]:
    """Each cell's index into the different texts, which end with the empty one."""
    codes, names = factorize(column)
    return codes, [name[:MAX_TEXT_CHARACTERS] for name in names] + [""]


@dataclass(frozen=True, eq=False)
class Lexicon:
    """Logarithmic counts times the terms' rarity, at a length of √½. Terms are hashes.

    Other terms are hashed into spare features, as if one text had each. So a new text lies as far
    from the training texts as a held-out one does. The first spare feature marks an empty text,
    which would otherwise lie near all others.

    A portable lexicon does only what C and ONNX can do too. It reads letters by its `alphabet`,
    has short hashes, and divides plain counts by the root of twice their sum.
    """

    position: int
    analyzer: str
    lengths: Sequence[int]  # of the shortest and the longest run of letters; zeros for words
    hashes: Array
    counts: Array  # of the different training texts that have each term
    n_texts: int
    n_spare: int
    further: list[int] = field(default_factory=list)  # columns whose texts are joined to its own
    alphabet: Array | None = None
    bits: int = 64  # of a hash

    kind = "text"

    def __post_init__(self) -> None:
        (shortest, longest), n_terms = self.lengths, len(self.counts)
        is_sound = self.hashes.shape == (n_terms,) and self.hashes.dtype == np.uint64
        if not (
            is_sound and 0 <= shortest <= longest <= 20 and self.n_spare != 1 and self.n_spare >= 0
        ):
            raise ValueError("the terms of a text column do not fit together")

    @classmethod
    def of(cls, position: int, column: Any, analyzer: str, bits: int | None = None) -> Self:
        """From the column's different texts, so that neither their order nor a copy matters.

        With the `bits` of its hashes, it is portable.
        """
        every = sorted(set(texts_of(column)[1]))
        texts = every[:: 1 + len(every) // _MOST_TEXTS]
        lengths = _run_lengths(every) if analyzer == CHARACTERS else [0, 0]
        blank = cls(position, analyzer, lengths, np.empty(0, np.uint64), np.empty(0), len(texts), 0)
        if bits:
            blank = replace(blank, alphabet=alphabet_of(texts), bits=bits)
        hashes, counts = blank._counted(texts)
        is_whole = len(texts) == len(every) and len(hashes) <= _MOST_TERMS
        n_spare = 0 if bits else _SPARE if is_whole else _SPARE_IF_CUT
        kept = slice(_MOST_TERMS)
        return replace(blank, hashes=hashes[kept], counts=counts[kept], n_spare=n_spare)

    def including(self, column: Any) -> Self:
        """With the terms of further texts, after its own.

        Where training texts have hashed terms too, only texts that are mostly unknown add theirs.
        """
        texts = sorted(set(texts_of(column)[1]))
        if self.n_spare == _SPARE_IF_CUT:
            rows = self.rows(texts)
            is_new = 2 * rows[:, len(self.hashes) :].getnnz(axis=1) > rows.getnnz(axis=1)
            texts = [text for text, is_so in zip(texts, is_new, strict=True) if is_so]
        hashes = self._counted(texts)[0]
        added = hashes[~np.isin(hashes, self.hashes)][:_MOST_TERMS]
        counts = np.r_[self.counts, np.ones(len(added), np.int32)]
        return replace(self, hashes=np.r_[self.hashes, added], counts=counts)

    @property
    def is_portable(self) -> bool:
        """Whether C and ONNX can read a text as it does."""
        return self.alphabet is not None

    @property
    def is_of_words(self) -> bool:
        """And not of characters."""
        return self.analyzer != CHARACTERS

    @cached_property
    def sizes(self) -> list[int]:
        """It is one part."""
        return [len(self.hashes) + self.n_spare]

    def __call__(self, column: Any) -> sparse.csr_matrix:
        codes, texts = texts_of(column)
        return self.rows(texts)[codes].sorted_indices()

    def unread(self, column: Any) -> Array:
        """A new word is no surprise."""
        return np.zeros(len(column), bool)

    def rows(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """One for each text. The features of a row are not sorted."""
        if len(texts) > _FEW_TEXTS and len(chunks := self._chunks(texts)) > 1:
            return sparse.vstack(list(map(self._rows, chunks)), "csr")
        return self._rows(texts)

    def _rows(self, texts: Sequence[str]) -> sparse.csr_matrix:
        (letters, ends), (width,) = self._letters(texts), self.sizes
        room = self._most_terms(len(letters) + len(ends))
        rows = np.empty(room, np.float32), np.empty(room, np.int32), np.zeros(len(ends), np.int32)
        scratch = np.empty(room, np.uint64), thread_zeros(width)[:width]
        count = term_loops().fill_rows(letters, ends, *self._tables, *scratch, *rows)
        return assembled(rows[0][:count], rows[1][:count], rows[2], width)

    def _counted(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The terms' hashes and how many of the texts have each, the commonest first.

        A portable lexicon has only terms of several texts. It counts them by longer hashes than it
        keeps, so that rare ones do not add up.
        """
        room = min(_MOST_COUNTED, self._most_terms(sum(map(len, texts)) + len(texts)))
        table = _empty_table(room)
        for letters, ends in map(self._letters, self._chunks(texts)):
            table[:, 1] &= np.uint64(2**32 - 1)
            scratch = np.empty(self._most_terms(np.diff(ends).max(initial=0) + 1), np.uint64)
            room = term_loops().count_terms(
                letters, ends, (*self.lengths, max(self.bits, 32)), scratch, table, room
            )
        hashes, counts = table[table[:, 1] > 0].T
        order = np.lexsort((hashes, -(counts := counts.astype(np.int32))))
        if self.is_portable:
            order = order[counts[order] >= FEWEST_TEXTS]
            hashes = hashes >> np.uint64(32 - self.bits)
            order = order[np.sort(np.unique(hashes[order], return_index=True)[1])]
        return hashes[order], counts[order]

    def _chunks(self, texts: Sequence[str]) -> list[Sequence[str]]:
        count = max(1, _CHUNK_LETTERS * len(texts) // (1 + sum(map(len, texts))))
        return [texts[start : start + count] for start in range(0, len(texts) or 1, count)]

    def _letters(self, texts: Sequence[str]) -> tuple[Array, Array]:
        if self.alphabet is None:
            return folded_letters(texts, self.analyzer)
        return alphabet_letters(texts, self.alphabet)

    def _most_terms(self, n_letters: int) -> int:
        return 2 + n_letters * max(2, self.lengths[1] - self.lengths[0] + 1)

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        """The shape of its terms, their places by hash, the spare places, and the rarities."""
        term_loops().fill_table(table := _empty_table(len(self.hashes)), self.hashes)
        counts = np.r_[self.counts, np.ones(self.n_spare)][: 0 if self.is_portable else None]
        rarities = (1 + np.log((1 + self.n_texts) / (1 + counts))).astype(np.float32)
        return (*self.lengths, self.bits), table, self.n_spare, rarities


def _empty_table(n_keys: int) -> Array:
    return np.zeros((2 ** int(2 * n_keys).bit_length(), 2), np.uint64)


def _run_lengths(texts: Sequence[str]) -> list[int]:
    """Few different letters, as in DNA, take longer runs to say as much."""
    sample = texts[:: 1 + len(texts) // 2000]
    letters = folded_letters(sample, CHARACTERS)[0]
    shares = np.unique(letters, return_counts=True)[1] / max(1, len(letters))
    bits = min(max(float(-shares @ np.log2(shares)), 2), 4)
    shortest, longest = (round(one / bits) for one in _RUN_BITS)
    n_lengths = math.floor(_MOST_RUNS * len(sample) / len(texts) / (1 + len(letters)))
    return [max(shortest, longest + 1 - int(np.clip(n_lengths, 1, 4))), longest]


def term_hashes(terms: Sequence[str]) -> Array:
    """The full hashes of terms that are spelt out."""
    points, ends = code_points(terms)
    left = np.repeat(ends[1:], np.diff(ends)) - 1 - np.arange(len(points))
    sums = np.r_[
        np.uint64(0),
        np.cumsum(points.astype(np.uint64) * term_loops().BASE ** left.astype(np.uint64)),
    ]
    return np.diff(sums[ends])
