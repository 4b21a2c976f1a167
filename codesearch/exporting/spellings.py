"""The spellings of a category, in forms that C and ONNX can match without Unicode's tables."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from codesearch.data.preprocessing.categories import (
    DECIMAL,
    SPACES,
    folded,
    looseness,
    spelling_key,
    trimmed,
)

EMPTY = f"[{SPACES}]*"  # in RE2's syntax


def letter_forms(categories: Iterable[str]) -> list[tuple[str, int]]:
    """Each form beyond ASCII of the letters in these names, with its letter. The longest first."""
    letters = {letter for name in categories for letter in spelling_key(name)}
    pairs = {(form, ord(one)) for one in letters for form in _forms(one) if not form.isascii()}
    return sorted(pairs, key=lambda pair: (-len(pair[0]), pair))


def patterns(categories: Sequence[str]) -> list[str]:
    """For each category, a regular expression in RE2's syntax that its spellings match."""
    return [
        EMPTY + (_any_spelling(name) if level > 1 else _literal(trimmed(name))) + EMPTY
        if level
        else _literal(name)
        for name, level in zip(categories, looseness(categories), strict=True)
    ]


def _any_spelling(name: str) -> str:
    key = spelling_key(name)
    if DECIMAL.fullmatch(key):
        return _literal(key) + ("0*" if "." in key else r"(?:\.0*)?")
    return "".join(f"(?:{'|'.join(map(_literal, _forms(letter)))})" for letter in key)


def _literal(text: str) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):x}}}" for c in text)


def _forms(letter: str) -> list[str]:
    """In every case, and with its accents joined or apart."""
    cases = {letter, *_other_cases().get(letter, ())}
    apart = {unicodedata.normalize("NFD", one) for one in cases}
    return sorted(form for form in cases | apart if spelling_key(f"<{form}>") == f"<{letter}>")


@cache
def _other_cases() -> dict[str, list[str]]:
    cases = defaultdict(list)
    for letter in map(chr, range(0x20000)):  # No later letter has cases.
        if letter.casefold() != letter:
            cases[folded(letter)].append(letter)
    return cases
