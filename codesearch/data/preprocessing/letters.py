"""Texts as arrays of letters: 0 for a space, and negative for a letter that is a word by itself."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate

import numpy as np

from codesearch.core.arrays import Array

ANALYZERS = WORDS, CHARACTERS = "words", "char_wb"
SKIPPED = 1  # in an alphabet: the letter of an accent, which is as if it were not there
_UNSEEN, _N_POINTS, _FIRST_LETTER = 2**30, 0x110000, 33
_FEWEST_TEXTS = 3  # that have a letter of an alphabet


def folded_letters(texts: Sequence[str], analyzer: str) -> tuple[Array, Array]:
    """The letters of the texts, without their case, and where each text starts."""
    points, ends = code_points([unicodedata.normalize("NFKC", text).casefold() for text in texts])
    table = _letters_so_far(analyzer)
    if len(letters := table.take(points)) and letters[letters.argmax()] == _UNSEEN:
        for point in np.unique(points[letters == _UNSEEN]).tolist():
            table[point] = point * _SIGNS[analyzer](chr(point))
        letters = table[points]
    return letters, ends


def alphabet_letters(texts: Sequence[str], alphabet: Array) -> tuple[Array, Array]:
    """The same by a table, in which any other character is a space."""
    points, ends = code_points(texts)
    places = np.searchsorted(alphabet[0], points).clip(max=alphabet.shape[1] - 1)
    letters = np.where(alphabet[0, places] == points, alphabet[1, places], np.int32(0))
    is_skipped = letters == SKIPPED
    return letters[~is_skipped], ends - np.searchsorted(np.flatnonzero(is_skipped), ends)


def alphabet_of(texts: Sequence[str]) -> Array:
    """The sorted characters that a small model reads, above their letters.

    They are those of a few training texts, with their other cases, widths and accents.
    """
    points, ends = code_points(texts)
    owners = np.repeat(np.arange(len(texts)), np.diff(ends))
    seen, places = np.unique(points, return_inverse=True)
    plain = np.array([ord(_plain(chr(point))) for point in seen.tolist()], np.int64)
    kept, counts = np.unique(np.unique(plain[places] << 32 | owners) >> 32, return_counts=True)
    bases = [one for one in map(chr, kept[counts >= _FEWEST_TEXTS].tolist()) if _word_sign(one)]
    letters = {one: _word_sign(one) * at for at, one in enumerate(bases, _FIRST_LETTER)}
    table = {ord(" "): 0}
    for one in {*map(chr, seen.tolist()), *map(chr, range(0xC0, 0x100)), *bases}:
        for form in (form for form in (one, one.upper(), one.lower()) if len(form) == 1):
            if letter := letters.get(_plain(form)):
                table[ord(form)] = letter
                marks = unicodedata.normalize("NFD", form)[1:]
                table |= {ord(mark): SKIPPED for mark in marks if _is_accent(mark)}
    return np.array(sorted(table.items()), np.int32).T.copy()


def code_points(texts: Sequence[str]) -> tuple[Array, Array]:
    """Those of all texts, and where each text starts and the last ends."""
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
    return points, np.array([0, *accumulate(map(len, texts))])


def words_in(text: str) -> list[str]:
    """Runs of letters, their marks and digits."""
    spaced = {ord(one): (" ", one, f" {one} ")[_word_sign(one)] for one in set(text)}
    return text.translate(spaced).split()


def _word_sign(letter: str) -> int:
    kind = unicodedata.category(letter)
    # Chinese and Japanese have no spaces, and many words of one character. So have emoji.
    is_word = kind in ("Lo", "So") and unicodedata.east_asian_width(letter) == "W"
    is_word &= not unicodedata.name(letter, "").startswith("HANGUL")
    return -1 if is_word else int(kind[0] in "LMN")


_SIGNS: dict[str, Callable[[str], int]] = {
    WORDS: _word_sign,
    CHARACTERS: lambda letter: not letter.isspace(),
    "word": lambda letter: bool(re.match(r"\w", letter)),  # in models of format 3
}


@cache
def _letters_so_far(analyzer: str) -> Array:
    return np.full(_N_POINTS, _UNSEEN, np.int32)


def _is_accent(mark: str) -> bool:
    return "\u0300" <= mark <= "\u036f"


def _plain(letter: str) -> str:
    """One character for all cases, widths and accents of a letter."""
    parts = unicodedata.normalize("NFKD", letter)
    base = unicodedata.normalize("NFC", "".join(one for one in parts if not _is_accent(one)))
    forms = (base.casefold(), base.lower(), letter.lower(), letter) if base else (" ",)
    return next(one for one in forms if len(one) == 1)
